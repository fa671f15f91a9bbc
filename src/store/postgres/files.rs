//! Files on PostgreSQL.

use async_trait::async_trait;
use rienda_actors::store::Result;
use rienda_actors::time::Timestamp;
use tokio_postgres::Row;

use super::{Postgres, link};
use crate::store::files::{FileStore, PORTION, StoredFile, UNWANTED};

#[async_trait]
impl FileStore for Postgres {
    async fn announce_file(&self, file: &StoredFile, at: Timestamp) -> Result<bool> {
        let sql = "INSERT INTO files (id, name, type, size, came_at, client) VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (id)
                   DO UPDATE SET came_at = greatest(files.came_at, $5), untaken = files.untaken + 1 RETURNING whole";
        let (size, at) = (file.size as i64, at.as_microsecond());
        Ok(self.value(sql, &[&file.id, &file.name, &file.media_type, &size, &at, &file.client]).await? == Some(true))
    }

    async fn put_chunk(&self, id: &str, seq: i64, bytes: Vec<u8>) -> Result<()> {
        self.run("INSERT INTO file_chunks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", &[&id, &seq, &bytes]).await
    }

    async fn complete_file(&self, id: &str) -> Result<()> {
        self.run("UPDATE files SET whole = true WHERE id = $1", &[&id]).await
    }

    async fn files(&self, ids: Vec<String>) -> Result<Vec<StoredFile>> {
        let rows = self
            .link
            .rows("SELECT id, name, type, size, client FROM files WHERE whole AND id = ANY ($1)", &[&ids])
            .await?;
        let file = |row: &Row| {
            let size = i64::unsigned_abs(row.try_get(3)?);
            Ok(StoredFile {
                id: row.try_get(0)?,
                name: row.try_get(1)?,
                media_type: row.try_get(2)?,
                size,
                client: row.try_get(4)?,
            })
        };
        rows.iter().map(file).collect::<Result<_, _>>().map_err(link::explain)
    }

    async fn chunk(&self, id: &str, seq: i64) -> Result<Option<Vec<u8>>> {
        self.value("SELECT bytes FROM file_chunks WHERE file = $1 AND seq = $2", &[&id, &seq]).await
    }

    /// A statement removes one file, so that two hosts never wait for each other's rows.
    async fn sweep_files(&self, came_before: Timestamp) -> Result<()> {
        let find =
            format!("SELECT ARRAY(SELECT id FROM files f WHERE {UNWANTED} AND id > $2 ORDER BY id LIMIT {PORTION})");
        let remove = format!(
            "WITH gone AS (DELETE FROM files f WHERE {UNWANTED} AND id = $2 RETURNING id)
             DELETE FROM file_chunks WHERE file IN (SELECT id FROM gone)"
        );
        let (before, mut after) = (came_before.as_microsecond(), String::new());
        loop {
            let unwanted: Vec<String> = self.value(&find, &[&before, &after]).await?.unwrap_or_default();
            let Some(last) = unwanted.last() else { return Ok(()) };
            after = last.clone();
            for id in &unwanted {
                self.run(&remove, &[&before, id]).await?;
            }
        }
    }
}
