use std::cell::RefCell;
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use rienda_actors::job::State;
use rienda_actors::store::{Attach, NewJob, Want};
use rusqlite::StatementStatus;
use tempfile::TempDir;

use super::*;
use crate::store::contract::keeping::before;
use crate::store::contract::{
    LANE, Subject, batch, claim, claimed, claimed_ids, finished, id, job, keyed, of_batch, settled, submission, suite,
    threaded, want,
};

suite!(in_a_file, {
    let folder = TempDir::new().unwrap();
    (Sqlite::open(&folder.path().join("rienda.db")).unwrap(), folder)
});
suite!(in_memory, (Sqlite::in_memory().unwrap(), ()));

fn scratch() -> (TempDir, std::path::PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("rienda.db");
    (folder, path)
}

fn open(path: &Path) -> Subject {
    Subject(Arc::new(Sqlite::open(path).unwrap()))
}

#[tokio::test]
async fn the_writer_syncs_its_log_at_every_commit() {
    const FULL: i64 = 2;
    let (_folder, path) = scratch();
    drop(open(&path));
    let sql = "SELECT * FROM pragma_journal_mode, pragma_synchronous";
    let store = Sqlite::open(&path).unwrap();
    let settings = store.commit(|db| db.query_row(sql, [], |row| <(String, i64)>::try_from(row))).await;
    assert_eq!(settings.unwrap(), ("wal".into(), FULL));
}

#[tokio::test]
async fn its_files_are_private_and_a_clean_close_leaves_one_that_holds_everything() {
    let (folder, path) = scratch();
    let modes = || -> Vec<_> {
        folder
            .path()
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().metadata().unwrap().permissions().mode() & 0o777)
            .collect()
    };
    let store = open(&path);
    store.add([job("a")]).await;
    store.get("a").await;
    assert_eq!(modes(), [0o600; 3]);
    drop(store);
    assert_eq!(modes(), [0o600]);
    assert_eq!(open(&path).take().await, ["a"]);
}

#[test]
fn a_newer_schema_is_refused_and_left_as_it_is() {
    let (_folder, path) = scratch();
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = std::fs::read(&path).unwrap();
    let error = format!("{:#}", Sqlite::open(&path).err().unwrap());
    assert!(error.contains("schema version 999") && error.contains("Upgrade Rienda"), "{error}");
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[tokio::test]
async fn a_locked_database_is_read_but_not_written_until_the_lock_ends() {
    let (_folder, path) = scratch();
    let impatient = schema::open_writer(&path).unwrap();
    impatient.busy_timeout(Duration::ZERO).unwrap();
    let store = Subject(Arc::new(Sqlite(Access::File(Readers::new(&path), Writer::start(impatient).unwrap()))));
    store.add([job("before")]).await;

    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let error = store.submit(submission([job("during")])).await.unwrap_err();
    assert!(error.0.contains("another process has locked the database"), "{error}");
    assert_eq!(store.all_ids().await, ["before"]);

    drop(other);
    store.add([job("after")]).await;
    assert_eq!(store.all_ids().await, ["before", "after"]);
}

#[tokio::test]
async fn a_full_disk_takes_no_part_of_a_submission_and_work_goes_on_with_room() {
    let (_folder, path) = scratch();
    let sqlite = Arc::new(Sqlite::open(&path).unwrap());
    let allow_pages = |pages: i64| sqlite.commit(move |db| db.pragma_update(None, "max_page_count", pages));
    let rows = || [job("small"), NewJob { input: "1".repeat(1 << 20), ..job("large") }];
    let store = Subject(sqlite.clone());

    allow_pages(100).await.unwrap();
    let error = store.submit(submission(rows())).await.unwrap_err();
    assert!(error.0.contains("disk is full"), "{error}");
    assert!(store.all_ids().await.is_empty());

    allow_pages(100_000).await.unwrap();
    assert_eq!(store.add(rows()).await.created, 2);
}

#[tokio::test]
async fn a_page_of_large_jobs_ends_early() {
    let store = Subject(Arc::new(Sqlite::in_memory().unwrap()));
    store.add(["a", "b", "c"].map(|name| NewJob { input: "1".repeat(3 << 20), ..job(name) })).await;
    assert_eq!(store.all_ids().await, ["a", "b"]);
}

thread_local! {
    /// Set while a test is measuring. The store in memory runs its statements on the caller's thread.
    static STATEMENTS: RefCell<Option<BTreeSet<String>>> = const { RefCell::new(None) };
}

pub fn note_statement(sql: &str) {
    STATEMENTS.with_borrow_mut(|seen| seen.as_mut().map(|seen| seen.insert(sql.to_owned())));
}

/// How many steps of SQLite's machine each statement has taken since this was last asked.
async fn steps(sqlite: &Sqlite) -> Vec<(i32, String)> {
    let seen = STATEMENTS.replace(Some(BTreeSet::new())).unwrap_or_default();
    let count = |db: &Connection, sql: String| {
        let steps = db.prepare_cached(&sql)?.reset_status(StatementStatus::VmStep);
        Ok((steps, sql))
    };
    sqlite.read(move |db| seen.into_iter().map(|sql| count(db, sql)).collect()).await.unwrap()
}

#[tokio::test]
async fn no_everyday_statement_walks_the_backlog() {
    /// A walk takes several steps for each job.
    const BACKLOG: i32 = 1500;
    let sqlite = Arc::new(Sqlite::in_memory().unwrap());
    let store = Subject(sqlite.clone());
    let named = |kind: &'static str| (0..BACKLOG).map(move |n| format!("{kind}{n}"));
    steps(&sqlite).await;
    store.add(named("done").map(|name| threaded(&name, "chat"))).await;
    let finish =
        "UPDATE jobs SET state = 'done', queue = NULL, blocked = 0, finished_at = unixepoch('2100-01-01') * 1000000";
    sqlite.commit(|db| db.execute(finish, [])).await.unwrap();
    store.add(named("blocked").map(|name| threaded(&name, "chat"))).await;
    let ready = named("ready").map(|name| keyed(&name, &name, "d"));
    store.offer(batch("b", "rows", Attach::WhileUnfinished, ready)).await.unwrap();
    steps(&sqlite).await;

    store.add([threaded("last", "chat"), threaded("alone", "quiet"), keyed("again", "ready7", "d")]).await;
    store.offer(batch("c", "rows", Attach::WhileUnfinished, [job("attached")])).await.unwrap();
    store.claim_at(0, vec![want(LANE, 2), Want { untried_first: true, ..want(LANE, 2) }, want("empty", 2)]).await;
    store.invite("guest", &Group::Job(id("ready1499"))).await.unwrap();
    let wants = vec![want(LANE, 2), Want { untried_first: true, ..want(LANE, 2) }];
    let invited = store.claim(Claim { guest: Some("guest".into()), ..claim(0, wants) }).await.unwrap();
    assert_eq!(claimed_ids(&invited), ["ready1499"]);
    store.change_key("ready0", claimed()).await;
    store.change_key("ready0", settled()).await;
    store.set("ready0", finished(State::Done, 1)).await;
    store.set("blocked0", finished(State::Done, 1)).await;
    for filter in [
        Filter::default(),
        Filter { id: Some(id("last")), ..Filter::default() },
        Filter { state: Some(State::Held), ..Filter::default() },
        Filter { thread: Some("quiet".into()), ..Filter::default() },
        of_batch("b"),
    ] {
        store.list(&filter, 1000, 5).await.unwrap();
    }
    store
        .recall(&Past { thread: "chat".into(), since: Timestamp::UNIX_EPOCH, through: Timestamp::MAX, jobs: 5 })
        .await
        .unwrap();
    store.counts(None).await.unwrap();
    store.waits(&Group::Job(id("last"))).await.unwrap();
    store.sweep(before(10, 10)).await.unwrap();

    let (cheap, costly): (Vec<_>, Vec<_>) = steps(&sqlite).await.into_iter().partition(|(steps, _)| *steps < BACKLOG);
    assert_eq!(costly, []);
    assert!(cheap.len() > 30, "{cheap:#?}");
    // A statement that had dropped out of the cache would seem to have cost nothing.
    assert!(cheap.iter().all(|(steps, _)| *steps > 0), "{cheap:#?}");
}
