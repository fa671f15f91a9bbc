//! Files on SQLite.

use async_trait::async_trait;
use rienda_actors::json::encode;
use rienda_actors::store::Result;
use rienda_actors::time::Timestamp;
use rusqlite::{Connection, Row, params};

use super::Sqlite;
use super::rows::Cached;
use crate::store::files::{FileStore, PORTION, StoredFile, UNWANTED};

#[async_trait]
impl FileStore for Sqlite {
    async fn announce_file(&self, file: &StoredFile, at: Timestamp) -> Result<bool> {
        let (StoredFile { id, name, media_type, size, client }, at) = (file.clone(), at.as_microsecond());
        let sql = "INSERT INTO files (id, name, type, size, came_at, client) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT DO UPDATE SET came_at = max(came_at, ?5), untaken = untaken + 1 RETURNING whole";
        let announce =
            move |db: &Connection| db.all(sql, params![id, name, media_type, size as i64, at, client], |it| it.get(0));
        Ok(self.commit(announce).await?.contains(&true))
    }

    async fn put_chunk(&self, id: &str, seq: i64, bytes: Vec<u8>) -> Result<()> {
        let (id, sql) = (id.to_owned(), "INSERT OR IGNORE INTO file_chunks (file, seq, bytes) VALUES (?, ?, ?)");
        self.commit(move |db| db.run(sql, params![id, seq, bytes]).map(drop)).await
    }

    async fn complete_file(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.commit(|db| db.run("UPDATE files SET whole = 1 WHERE id = ?", [id]).map(drop)).await
    }

    async fn files(&self, ids: Vec<String>) -> Result<Vec<StoredFile>> {
        let sql =
            "SELECT id, name, type, size, client FROM files WHERE whole AND id IN (SELECT value FROM json_each(?))";
        let file = |row: &Row| {
            let (id, name, media_type, size, client) = row.try_into()?;
            Ok(StoredFile { id, name, media_type, size: i64::unsigned_abs(size), client })
        };
        self.read(move |db| db.all(sql, [encode(&ids)], file)).await
    }

    async fn chunk(&self, id: &str, seq: i64) -> Result<Option<Vec<u8>>> {
        let (id, sql) = (id.to_owned(), "SELECT bytes FROM file_chunks WHERE file = ? AND seq = ?");
        self.read(move |db| db.one(sql, params![id, seq], |row| row.get(0))).await
    }

    /// The search is a reader's. The writer looks again, and removes one file in each change.
    async fn sweep_files(&self, came_before: Timestamp) -> Result<()> {
        let (before, mut after) = (came_before.as_microsecond(), String::new());
        loop {
            let sql = format!("SELECT id FROM files f WHERE {UNWANTED} AND id > $2 ORDER BY id LIMIT {PORTION}");
            let unwanted: Vec<String> =
                self.read(move |db| db.all(&sql, params![before, after], |it| it.get(0))).await?;
            let Some(last) = unwanted.last() else { return Ok(()) };
            after = last.clone();
            for id in unwanted {
                self.commit(move |db| remove(db, &id, before)).await?;
            }
        }
    }
}

fn remove(db: &Connection, id: &str, before: i64) -> rusqlite::Result<()> {
    if db.run(&format!("DELETE FROM files AS f WHERE {UNWANTED} AND id = $2"), params![before, id])? > 0 {
        db.run("DELETE FROM file_chunks WHERE file = ?", [id])?;
        super::scrub::note_removal(db)?;
    }
    Ok(())
}
