//! Draws, settlements and balances.

use std::collections::BTreeMap;

use rienda_actors::money::Money;
use rienda_actors::store::{AccountKey, Balance, Bookings, Draw, Settlement, Statement};
use rienda_actors::time::Timestamp;
use rusqlite::{Connection, Result, params};

use super::rows::Cached;
use crate::store::decode;

fn used(db: &Connection, key: &AccountKey) -> Result<Money> {
    let sql = "SELECT used FROM accounts WHERE period = ? AND name = ?";
    let used = db.one(sql, params![key.period.as_microsecond(), key.name], |row| row.get::<_, i64>(0))?;
    Ok(Money::from_ticks(used.unwrap_or(0)))
}

pub fn has_room(db: &Connection, bookings: &Bookings) -> Result<bool> {
    let Some(draw) = &bookings.draw else { return Ok(true) };
    for (key, most) in &draw.limits {
        if draw.amount > *most - used(db, key)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Only after [`has_room`].
pub fn book(db: &Connection, bookings: &Bookings) -> Result<()> {
    bookings.settlements.iter().try_for_each(|it| settle(db, it))?;
    bookings.draw.iter().try_for_each(|it| draw(db, it))
}

fn add(db: &Connection, key: &AccountKey, amount: Money) -> Result<()> {
    let sql = "INSERT INTO accounts VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET used = min(used + ?3, ?5)";
    let (period, ends_at) = (key.period.as_microsecond(), key.ends_at.as_microsecond());
    db.run(sql, params![period, key.name, amount.ticks(), ends_at, Money::MOST.ticks()]).map(drop)
}

fn draw(db: &Connection, Draw { hold, amount, until, limits }: &Draw) -> Result<()> {
    for (key, _) in limits {
        add(db, key, *amount)?;
        // A hold of the same name was never settled. Replacing it leaves its worst case counted.
        let values = params![hold, key.period.as_microsecond(), key.name, amount.ticks(), until.as_microsecond()];
        db.run("INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?, ?)", values)?;
    }
    Ok(())
}

fn settle(db: &Connection, Settlement { hold, cost, also }: &Settlement) -> Result<()> {
    let mut held = Vec::new();
    if let Some(hold) = hold {
        let read = |row: &rusqlite::Row| <(i64, String, i64)>::try_from(row);
        held = db.all("SELECT period, name, amount FROM holds WHERE hold = ?", [hold], read)?;
        db.run("DELETE FROM holds WHERE hold = ?", [hold])?;
    }
    for (period, name, amount) in &held {
        let sql = "UPDATE accounts SET used = min(used + ?, ?) WHERE period = ? AND name = ?";
        db.run(sql, params![cost.ticks() - amount, Money::MOST.ticks(), period, name])?;
    }
    also.iter().filter(|key| held.iter().all(|(_, name, _)| *name != key.name)).try_for_each(|key| add(db, key, *cost))
}

pub fn balances(db: &Connection, keys: &[AccountKey], now: Timestamp) -> Result<Vec<Balance>> {
    let sql = "SELECT period, name, sum(amount), min(until) FROM holds WHERE until > ? GROUP BY 1, 2";
    let holds = db.all(sql, [now.as_microsecond()], |row| <(i64, String, i64, i64)>::try_from(row))?;
    let holds: BTreeMap<_, _> =
        holds.iter().map(|(period, name, held, until)| ((*period, name), (*held, *until))).collect();
    let balance = |key: &AccountKey| {
        let (held, until) = holds.get(&(key.period.as_microsecond(), &key.name)).copied().unzip();
        Ok(Balance {
            used: used(db, key)?,
            held: Money::from_ticks(held.unwrap_or(0)),
            held_until: decode::time(until),
        })
    };
    keys.iter().map(balance).collect()
}

pub fn statements(db: &Connection, prefix: &str, since: Timestamp) -> Result<Vec<Statement>> {
    // A command with no daemon reads an older schema as it is.
    if !db.table_exists(None::<&str>, "accounts")? {
        return Ok(Vec::new());
    }
    let sql = "SELECT name, period, used FROM accounts WHERE period >= ? AND instr(name, ?) = 1";
    db.all(sql, params![since.as_microsecond(), prefix], |row| {
        Ok(decode::statement(row.get(0)?, row.get(1)?, row.get(2)?))
    })
}

/// Returns how many accounts went.
pub fn sweep(db: &Connection, before: i64, portion: usize) -> Result<usize> {
    db.run("DELETE FROM holds WHERE until < ?", [before])?;
    let sql = "SELECT period, name FROM accounts WHERE period < ?1 AND ends_at < ?1 LIMIT ?2";
    let ended = db.all(sql, [before, portion as i64], |row| <(i64, String)>::try_from(row))?;
    for (period, name) in &ended {
        db.run("DELETE FROM accounts WHERE period = ? AND name = ?", params![period, name])?;
    }
    Ok(ended.len())
}
