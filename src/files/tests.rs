use std::future::ready;

use axum::http::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use rienda_actors::job::State;
use rienda_actors::store::{Sweep, Write};
use rienda_actors::time::HOUR;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::store::contract::{Subject, at, finished, job};
use crate::store::{Postgres, Schema, Sqlite};

struct Bench {
    files: Files,
    jobs: Subject,
    store: Arc<dyn FileStore>,
    _surroundings: (TempDir, Option<Schema>),
}

impl Bench {
    fn new(store: Arc<dyn FileStore>, schema: Option<Schema>) -> Self {
        let (files, folder) = (Files::default(), TempDir::new().unwrap());
        files.open(store.clone(), folder.path().to_owned());
        Self { files, jobs: Subject(store.clone()), store, _surroundings: (folder, schema) }
    }

    fn sqlite() -> Self {
        Self::new(Arc::new(Sqlite::in_memory().unwrap()), None)
    }

    async fn on_each_store() -> Vec<Self> {
        let Some(schema) = Schema::new() else { return vec![Self::sqlite()] };
        vec![Self::sqlite(), Self::new(Arc::new(Postgres::open(&schema.url).await.unwrap()), Some(schema))]
    }

    /// In pieces that end inside characters and chunks.
    async fn take(&self, name: &str, bytes: impl AsRef<[u8]>) -> StoredFile {
        let pieces = bytes.as_ref().chunks(40_001).map(|piece| Ok(Bytes::copy_from_slice(piece)));
        self.files.take(name, stream::iter(pieces)).await.unwrap()
    }

    async fn submit(&self, name: &str, input: Value) {
        self.jobs.add([rienda_actors::store::NewJob { input: input.to_string(), ..job(name) }]).await;
    }

    async fn remove_job(&self, name: &str) {
        self.jobs.set(name, finished(State::Done, 1)).await;
        self.store.sweep(Sweep { jobs_before: at(2), keys_before: at(0), tallies_before: at(0) }).await.unwrap();
    }

    async fn survives(&self, file: &StoredFile, hours: u32) -> bool {
        self.files.sweep(Timestamp::now() + HOUR * hours).await.unwrap();
        let is_kept = self.files.find(&file.id).await.unwrap().is_some();
        assert_eq!(self.store.chunk(&file.id, 0).await.unwrap().is_some(), is_kept);
        is_kept
    }
}

fn noise(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at * at / 7) as u8).collect()
}

#[tokio::test]
async fn equal_bytes_are_one_file_whose_id_is_the_stores_own() {
    for bench in Bench::on_each_store().await {
        for length in [0, 1, CHUNK, CHUNK + 1, 5 * CHUNK - 1] {
            let bytes = noise(length);
            let (file, again) = tokio::join!(bench.take("a", &bytes), bench.take("a", &bytes));
            assert_eq!([&again, &bench.take("b", &bytes).await], [&file, &file]);
            assert_eq!(bench.files.read(&file).try_collect::<Vec<_>>().await.unwrap().concat(), bytes);
            assert_ne!(Bench::sqlite().take("a", &bytes).await.id, file.id);
        }
        assert_eq!(bench.files.find("a\0b").await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_file_that_no_job_takes_up_stays_for_a_day() {
    for bench in Bench::on_each_store().await {
        let file = bench.take("a", "text").await;
        assert_eq!([bench.survives(&file, 23).await, bench.survives(&file, 25).await], [true, false]);
    }
}

#[tokio::test]
async fn a_file_goes_with_the_last_input_or_journal_that_holds_it() {
    for bench in Bench::on_each_store().await {
        let file = bench.take("a", "text").await;
        bench.submit("first", json!({"deep": [{"scan": file}]})).await;
        bench.submit("second", json!(null)).await;
        let entries = vec![json!({"kind": "returned", "result": file}).to_string()];
        bench.jobs.commit(Write { entries, ..bench.jobs.draft("second", finished(State::Dead, 1)).await }).await;
        bench.remove_job("first").await;
        assert!(bench.survives(&file, 1000).await, "a dead job may be retried");
        bench.remove_job("second").await;
        assert!(!bench.survives(&file, 0).await);
    }
}

#[tokio::test]
async fn a_second_upload_outlasts_the_job_of_the_first() {
    for bench in Bench::on_each_store().await {
        let file = bench.take("a", "text").await;
        bench.submit("first", json!(file)).await;
        bench.take("a", "text").await;
        bench.remove_job("first").await;
        assert!(bench.survives(&file, 1).await);
    }
}

#[tokio::test]
async fn a_file_whose_storing_was_cut_short_is_not_found_until_it_comes_again() {
    for bench in Bench::on_each_store().await {
        let bytes = noise(2 * CHUNK);
        let file = bench.take("a", &bytes).await;
        assert!(!bench.survives(&file, 25).await);
        bench.store.announce_file(&file, Timestamp::now()).await.unwrap();
        bench.store.put_chunk(&file.id, 1, bytes[CHUNK..].to_vec()).await.unwrap();
        assert_eq!(bench.files.find(&file.id).await.unwrap(), None);
        assert_eq!(bench.take("a", &bytes).await, file);
        assert_eq!(bench.files.read(&file).try_collect::<Vec<_>>().await.unwrap().concat(), bytes);
    }
}

#[tokio::test]
async fn a_file_that_is_too_large_or_breaks_off_is_refused() {
    let files = &Bench::sqlite();
    let huge = stream::once(ready(Ok(vec![0; LARGEST_FILE as usize + 1].into())));
    assert_eq!(files.files.take("a", huge).await.unwrap_err().to_string(), "a file is at most 64 MiB");
    let broken = stream::iter([Ok("half".into()), Err("reset".into())]);
    assert!(matches!(files.files.take("a", broken).await, Err(FileError::Broken(_))));
}

#[tokio::test]
async fn the_type_comes_from_the_bytes_and_the_name_has_no_folders() {
    let (bench, long_text) = (Bench::sqlite(), "ñ".repeat(CHUNK));
    let cases: [(&[u8], &str); 9] = [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png"),
        (b"%PDF-1.4\n", "application/pdf"),
        (b"RIFF\0\0\0\0WAVEfmt ", "audio/wav"),
        (b"BMI,age\n22,40\n", "text/plain"),
        (b"a file begins with %PDF-1.4", "text/plain"),
        (b"<html><script></script>", "text/plain"),
        (long_text.as_bytes(), "text/plain"),
        (&long_text.as_bytes()[..CHUNK + 1], "application/octet-stream"),
        (b"BMI;Gr\xf6\xdfe", "application/octet-stream"),
    ];
    for (bytes, media_type) in cases {
        assert_eq!(bench.take("scan.jpg", bytes).await.media_type, media_type);
    }
    for (given, name) in [("../../etc/a.png", "a.png"), (r"C:\scans\b", "b"), ("..", "file"), ("a\n\0b", "a  b")] {
        assert_eq!(bench.take(given, given).await.name, name);
    }
    assert_eq!(bench.take(&format!("{long_text}.txt"), "long").await.name.len(), 254);
}

#[tokio::test]
async fn a_spliced_body_is_what_the_whole_bytes_would_have_made() {
    let (bench, text) = (Bench::sqlite(), "ñ\"\\\n\t€".repeat(CHUNK / 3));
    let file = bench.take("a", &text).await;
    let enclosed = bench.files.within(&[&Json::of(&file)]).await.unwrap();
    let (marker, base64) = (enclosed.marker(&file), BASE64_STANDARD.encode(&text));
    let in_form = String::from_iter(form_urlencoded::byte_serialize(base64.as_bytes()));
    for (encoding, expected) in
        [(Encoding::JsonText, text), (Encoding::Base64, base64), (Encoding::FormBase64, in_form)]
    {
        let (body, length) = enclosed.splice(json!([marker, file.id, marker]).to_string(), |_| encoding).await.unwrap();
        let sent = reqwest::Response::from(Response::new(body)).bytes().await.unwrap();
        assert_eq!(sent.len() as u64, length);
        assert!(serde_json::from_slice::<Value>(&sent).unwrap() == json!([expected, file.id, expected]));
    }
}
