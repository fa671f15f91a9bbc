//! Bookings and balances, as `002-money.sql` takes and gives them.

use rienda_actors::alert::Alert;
use rienda_actors::money::Money;
use rienda_actors::store::{AccountKey, Balance, Bookings, Statement};
use rienda_actors::time::Timestamp;
use serde_json::{Value, json};

use super::link::{Connections, QueryError};
use crate::store::decode;

/// The draws and the settlements of a group, each with the job and version that fence it if it has them.
pub fn as_json<'a>(group: impl IntoIterator<Item = (&'a Bookings, Option<(&'a str, i64)>)>) -> [String; 2] {
    let (mut draws, mut settlements) = (Vec::new(), Vec::new());
    let on = |key: &AccountKey, mut row: Value| {
        (row["name"], row["period"]) = (key.name.as_str().into(), key.period.as_microsecond().into());
        row["ends_at"] = key.ends_at.as_microsecond().into();
        row
    };
    for (write, (bookings, fence)) in (1..).zip(group) {
        let (job, version) = fence.unzip();
        for it in &bookings.settlements {
            let row = json!({"write": write, "hold": it.hold, "cost": it.cost.ticks()});
            settlements.extend(it.also.iter().map(|key| on(key, row.clone())));
            settlements.push(row);
        }
        let Some(it) = &bookings.draw else { continue };
        let (amount, until) = (it.amount.ticks(), it.until.as_microsecond());
        draws.extend(it.limits.iter().map(|(key, most)| {
            let most = most.ticks();
            on(key, json!({"write": write, "job": job, "version": version, "hold": it.hold, "amount": amount, "until": until, "most": most}))
        }));
    }
    [draws, settlements].map(|rows| Value::from(rows).to_string())
}

pub async fn book(link: &Connections, bookings: &Bookings, alerts: &[Alert]) -> Result<bool, QueryError> {
    let ([draws, settlements], alerts) =
        (as_json([(bookings, None)]), super::writer::alerts_as_json(alerts).to_string());
    let sql = "SELECT book($1::text::jsonb, $2::text::jsonb, $3::text::jsonb)";
    Ok(link.row(sql, &[&draws, &settlements, &alerts]).await?.try_get(0)?)
}

pub async fn balances(link: &Connections, keys: &[AccountKey], now: Timestamp) -> Result<Vec<Balance>, QueryError> {
    let (periods, names): (Vec<_>, Vec<_>) = keys.iter().map(|key| (key.period.as_microsecond(), &key.name)).unzip();
    let sql = "SELECT (SELECT used FROM accounts a WHERE a.period = k.period AND a.name = k.name), h.held, h.until
        FROM unnest($1::bigint[], $2::text[]) WITH ORDINALITY AS k (period, name, place)
        LEFT JOIN (SELECT period, name, sum(amount)::bigint AS held, min(until) AS until
                   FROM holds WHERE until > $3 GROUP BY 1, 2) AS h ON h.period = k.period AND h.name = k.name
        ORDER BY place";
    let read = |row: &tokio_postgres::Row| {
        let money = |column| row.try_get(column).map(|ticks: Option<i64>| Money::from_ticks(ticks.unwrap_or(0)));
        Ok(Balance { used: money(0)?, held: money(1)?, held_until: decode::time(row.try_get(2)?) })
    };
    link.rows(sql, &[&periods, &names, &now.as_microsecond()]).await?.iter().map(read).collect()
}

pub async fn statements(link: &Connections, prefix: &str, since: Timestamp) -> Result<Vec<Statement>, QueryError> {
    let sql = "SELECT name, period, used FROM accounts WHERE period >= $1 AND starts_with(name, $2)";
    let read = |row: &tokio_postgres::Row| Ok(decode::statement(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?));
    link.rows(sql, &[&since.as_microsecond(), &prefix]).await?.iter().map(read).collect()
}
