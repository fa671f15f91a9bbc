use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rienda_actors::fleet::Fleet;
use rienda_actors::job::{State, Summary};
use rienda_actors::store::{Attach, Frozen, KeyOwner};

use super::*;
use crate::store::contract::{
    ALL, LANE, Subject, at, batch, claim, claimed, claimed_ids, finished, job, jobs, key_change, keyed, submission,
    suite, threaded, want,
};

const MINUTE: Duration = Duration::from_secs(60);

#[path = "../../../tests/support/schema.rs"]
mod schema;
pub use self::schema::Schema;

suite!(contract, {
    let Some(schema) = Schema::new() else { return };
    (Postgres::open(&schema.url).await.unwrap(), schema)
});

/// Hosts that start at the same moment on an empty schema, and so race to migrate it.
async fn hosts<const N: usize>(schema: &Schema) -> [Arc<Postgres>; N] {
    let opened = join_all((0..N).map(|_| Postgres::open(&schema.url))).await;
    let mut opened = opened.into_iter().map(|store| Arc::new(store.unwrap()));
    std::array::from_fn(|_| opened.next().unwrap())
}

async fn subjects<const N: usize>(schema: &Schema) -> [Subject; N] {
    hosts::<N>(schema).await.map(|store| Subject(store))
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let Some(schema) = Schema::new() else { return };
    let [store] = hosts(&schema).await;
    store.run("INSERT INTO rienda_migrations VALUES (999)", &[]).await.unwrap();
    let error = format!("{:#}", Postgres::open(&schema.url).await.err().unwrap());
    assert!(error.contains("schema version 999") && error.contains("Upgrade Rienda"), "{error}");
}

#[tokio::test]
async fn commits_are_synchronous_whatever_the_server_says() {
    let Some(schema) = Schema::new() else { return };
    let store = Postgres::open(&format!("{}%20-csynchronous_commit%3Doff", schema.url)).await.unwrap();
    assert_eq!(store.value::<String>("SHOW synchronous_commit", &[]).await.unwrap().unwrap(), "on");
}

#[test]
fn a_url_that_is_wrong_is_not_repeated() {
    for url in ["host=x password=hunter2", "postgres://a:hunter2@b:port/c", "postgres://a:hunter2@b/c?sslmode=yes"] {
        let error = format!("{:#}", Address::parse(url).err().unwrap());
        assert!(error.contains("`database`") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_url_that_names_a_certificate_is_never_served_without_tls() {
    let address = Address::parse("postgres://a@127.0.0.1/b?sslrootcert=system").unwrap();
    assert_eq!(address.config.get_ssl_mode(), tokio_postgres::config::SslMode::Require);
}

#[tokio::test]
async fn batches_with_the_same_keys_in_opposite_orders_are_both_stored() {
    const ROWS: u64 = 2500;
    let Some(schema) = Schema::new() else { return };
    let [one, other] = subjects(&schema).await;
    let file = |name: &str, key: fn(u64) -> u64| {
        let rows = (0..ROWS).map(|row| keyed(&format!("{name}{row}"), &key(row).to_string(), "d"));
        batch(name, name, Attach::ByName, rows)
    };
    let (up, down) = tokio::join!(one.offer(file("up", |row| row)), other.offer(file("down", |row| ROWS - 1 - row)));
    assert_eq!(up.unwrap().created + down.unwrap().created, ROWS);
}

#[tokio::test]
async fn a_page_of_a_batch_reads_no_row_past_its_own() {
    let Some(schema) = Schema::new() else { return };
    let [store] = hosts(&schema).await;
    let rows = (0..2000).map(|row| job(&row.to_string()));
    Subject(store.clone()).offer(batch("sheet", "rows", Attach::ByName, rows)).await.unwrap();
    let page = read::page_query(&store.columns, &Group::Batch("sheet".into()).filter());
    let plan = store.link.rows(&format!("EXPLAIN ANALYZE {page}"), &[&100_i64, &5_i64, &"sheet"]).await.unwrap();
    let plan: Vec<String> = plan.iter().map(|line| line.get(0)).collect();
    let scan = plan.iter().find(|line| line.contains("on batch_rows")).unwrap();
    assert!(scan.rsplit_once("rows=").unwrap().1.split([' ', '.']).next() == Some("5"), "{plan:#?}");
}

#[tokio::test]
async fn a_key_is_found_without_reading_the_others_though_there_were_none_at_first() {
    const READ: &str = "SELECT pg_stat_get_xact_tuples_returned('effect_keys_pkey'::regclass)
                             + pg_stat_get_xact_tuples_returned('job_keys_pkey'::regclass)";
    let Some(schema) = Schema::new() else { return };
    let [postgres] = hosts(&schema).await;
    let (store, names) = (Subject(postgres.clone()), Vec::from_iter((0..10).map(|n| n.to_string())));
    store.add(names.iter().map(|name| keyed(name, name, "d"))).await;
    let mut connection = postgres.connect().await.unwrap();
    let session = connection.client().unwrap().transaction().await.unwrap();
    let claim_key_and_leave = async |name: &str| {
        let mut change = key_change(name, claimed());
        change.key.key = name.into();
        let write = Write { keys: vec![change], ..store.draft(name, finished(State::Done, 1)).await };
        let writes = json!([writer::as_json(&write)]).to_string();
        session.execute("SELECT write_jobs($1::text::jsonb)", &[&writes]).await.unwrap();
        session.execute("SELECT erase_jobs(ARRAY(SELECT n FROM jobs WHERE id = $1))", &[&name]).await.unwrap();
        session.query_one(READ, &[]).await.unwrap().get::<_, i64>(0)
    };
    let mut before = 0;
    for name in &names[1..] {
        before = claim_key_and_leave(name).await;
    }
    let more = "INSERT INTO effect_keys SELECT (SELECT tool FROM effect_keys LIMIT 1), 'k' || n, '', 0, ''
                FROM generate_series(1, 1000) AS n;
                INSERT INTO job_keys SELECT (SELECT task FROM jobs LIMIT 1), 'k' || n, '', '' FROM generate_series(1, 1000) AS n";
    session.batch_execute(more).await.unwrap();
    let read = claim_key_and_leave(&names[0]).await - before;
    assert!((1..100).contains(&read), "{read} keys were read");
}

/// Waits until the sessions of that name which wait for a lock are as `wanted`, and returns them.
async fn until_waiting(store: &Postgres, name: &str, wanted: impl Fn(&[i32]) -> bool) -> Vec<i32> {
    let sql = "SELECT ARRAY(SELECT pid FROM pg_stat_activity WHERE application_name = $1 AND wait_event_type = 'Lock')";
    let looking = async {
        loop {
            let sessions: Vec<i32> = store.value(sql, &[&name]).await.unwrap().unwrap();
            if wanted(&sessions) {
                return sessions;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(MINUTE, looking).await.unwrap()
}

async fn named_host(schema: &Schema) -> Postgres {
    Postgres::open(&format!("{}&application_name={}", schema.url, schema.name)).await.unwrap()
}

#[tokio::test]
async fn a_submission_whose_first_try_commits_during_its_second_is_accepted() {
    let Some(schema) = Schema::new() else { return };
    let (store, [other]) = (named_host(&schema).await, hosts(&schema).await);
    let mut connection = other.connect().await.unwrap();
    let first_try = connection.client().unwrap().transaction().await.unwrap();
    let insert = "INSERT INTO jobs (id, task, priority, created_at, definition, state) VALUES ('a', '', 0, 0, '', '')";
    first_try.batch_execute(insert).await.unwrap();
    let meddling = async {
        let cut = until_waiting(&other, &schema.name, |it| !it.is_empty()).await[0];
        other.run("SELECT pg_terminate_backend($1)", &[&cut]).await.unwrap();
        until_waiting(&other, &schema.name, |it| it.iter().any(|session| *session != cut)).await;
        first_try.commit().await.unwrap();
    };
    let (accepted, ()) = tokio::join!(store.submit(submission(jobs(["a"]))), meddling);
    assert_eq!(accepted.unwrap().unwrap().jobs, [job("a").id]);
}

#[tokio::test]
async fn a_statement_that_was_given_up_leaves_no_session_behind() {
    let Some(schema) = Schema::new() else { return };
    let (store, [other]) = (named_host(&schema).await, hosts(&schema).await);
    let mut holder = other.connect().await.unwrap();
    let lock = "SELECT pg_advisory_lock('jobs'::regclass::oid::bigint)";
    holder.client().unwrap().batch_execute(lock).await.unwrap();
    tokio::select! {
        ran = store.run("SELECT lock_ties()", &[]) => panic!("{ran:?}"),
        _ = until_waiting(&other, &schema.name, |it| !it.is_empty()) => {}
    }
    until_waiting(&other, &schema.name, <[_]>::is_empty).await;
}

#[tokio::test]
async fn a_host_that_freezes_before_it_has_read_an_answer_loses_its_locks() {
    let Some(schema) = Schema::new() else { return };
    let [frozen, other] = hosts(&schema).await;
    let mut connection = frozen.connect().await.unwrap();
    let large = "SELECT lock_ties()::text, repeat('x', 1000000) FROM generate_series(1, 200)";
    let _unread = connection.client().unwrap().query_raw(large, [0; 0]).await.unwrap();
    let mut waiter = other.connect().await.unwrap();
    let locking = waiter.client().unwrap().batch_execute("SELECT lock_ties()");
    tokio::time::timeout(MINUTE, locking).await.unwrap().unwrap();
}

#[tokio::test]
async fn hosts_that_race_never_share_a_job_a_key_or_a_batch() {
    let Some(schema) = Schema::new() else { return };
    let hosts = subjects::<3>(&schema).await;
    let named = |host: usize, n: usize| format!("{n}-{host}");
    let rows = |host| (0..50).map(move |n| keyed(&named(host, n), &n.to_string(), "d"));
    let added = join_all(hosts.iter().enumerate().map(|(n, host)| host.add(rows(n)))).await;
    assert_eq!(added.iter().map(|it| it.created).sum::<u64>(), 50);

    let file = |host: usize| batch(&format!("b{host}"), "rows", Attach::WhileUnfinished, [job(&named(host, 99))]);
    let added = join_all(hosts.iter().enumerate().map(|(n, host)| host.offer(file(n)))).await;
    assert_eq!(added.iter().map(|it| it.as_ref().unwrap().created).sum::<u64>(), 1);

    let claims = join_all(hosts.iter().cycle().take(30).map(|host| host.claim_at(0, vec![want(LANE, 2)]))).await;
    let mut taken: Vec<_> = claims.iter().flat_map(claimed_ids).chain(hosts[0].take().await).collect();
    let mut all = hosts[0].all_ids().await;
    taken.sort();
    all.sort();
    assert_eq!(taken, all);
    assert_eq!(hosts[0].counts(None).await.unwrap()[&State::Running], 51);

    let written = join_all(hosts.iter().cycle().zip(&all).map(|(host, name)| host.change_key(name, claimed()))).await;
    let is_taken = |written: &&Written| matches!(written, Written::KeyTaken(KeyOwner { result: None, .. }));
    assert_eq!(written.iter().filter(is_taken).count(), 50);
}

#[tokio::test]
async fn a_job_that_arrives_as_its_thread_is_left_is_never_stranded() {
    let Some(schema) = Schema::new() else { return };
    let [one, other] = subjects(&schema).await;
    one.add([threaded("0", "chat")]).await;
    for n in 0..40 {
        let (last, next) = (n.to_string(), (n + 1).to_string());
        assert_eq!(one.take().await, [&*last]);
        let finishing = one.draft(&last, finished(State::Done, 1)).await;
        tokio::join!(one.commit(finishing), other.add([threaded(&next, "chat")]));
    }
}

#[tokio::test]
async fn a_host_sees_only_the_jobs_that_it_can_run() {
    let Some(schema) = Schema::new() else { return };
    let [store] = subjects(&schema).await;
    let definition = Frozen { hash: "second".into(), body: "{}".into() };
    store.offer(Submission { definition, priority: 1, ..submission(jobs(["urgent", "too"])) }).await.unwrap();
    store.add(jobs(["a", "b"])).await;

    let only = |hashes: &[&str], jobs| Claim {
        only: Some(hashes.iter().map(|&hash| hash.into()).collect()),
        ..claim(0, vec![want(LANE, jobs)])
    };
    let none = store.claim(only(&[], ALL)).await.unwrap();
    assert_eq!((none.jobs.len(), none.backlog, none.passed_over), (0, vec![], vec!["first".into(), "second".into()]));
    assert_eq!(claimed_ids(&store.claim(only(&["first", "second"], 1)).await.unwrap()), ["urgent"]);
    let first = store.claim(only(&["first"], ALL)).await.unwrap();
    assert_eq!((claimed_ids(&first), first.backlog), (vec!["a".into(), "b".into()], vec![]));
}

#[tokio::test]
async fn a_write_that_the_server_refuses_spares_its_group() {
    let Some(schema) = Schema::new() else { return };
    let [store] = subjects(&schema).await;
    store.add(jobs(["bad", "good"])).await;
    let with =
        async |name, entry: &str| Write { entries: vec![entry.into()], ..store.draft(name, Summary::default()).await };
    let (bad, good) = (with("bad", "\0").await, with("good", "1").await);
    let (bad, good) = tokio::join!(store.write(bad), store.write(good));
    assert!(bad.is_err() && good.is_ok(), "{bad:?} {good:?}");
}

#[tokio::test]
async fn the_roll_names_hosts_that_have_jobs_and_no_lease() {
    let Some(schema) = Schema::new() else { return };
    let [store] = hosts(&schema).await;
    Subject(store.clone()).add(jobs(["a", "b"])).await;
    for host in ["gone", "here"] {
        store.beat(host, MINUTE, format!("report of {host}")).await.unwrap();
        store.claim(Claim { host: host.into(), now: at(0), ..claim(0, vec![want(LANE, 1)]) }).await.unwrap();
    }
    assert_eq!(store.beat("here", MINUTE, "new".into()).await.unwrap().lapsed, [""; 0]);

    let roll = store.beat("gone", Duration::ZERO, String::new()).await.unwrap();
    let hosts: Vec<_> = roll.hosts.iter().map(|it| (&*it.host, &*it.report, it.until > roll.at)).collect();
    assert_eq!((hosts, &*roll.lapsed), (vec![("gone", "", false), ("here", "new", true)], &["gone".to_owned()][..]));
}

#[tokio::test]
async fn a_message_of_any_length_arrives_whole_and_a_broken_connection_is_owned_up_to() {
    let Some(schema) = Schema::new() else { return };
    let name = format!("listener-{}", schema.name);
    let listener = Postgres::open(&format!("{}&application_name={name}", schema.url)).await.unwrap();
    let [speaker] = hosts(&schema).await;
    for message in ["ñ".repeat(20_000), "short".into()] {
        assert_eq!(listener.hear().await, None);
        speaker.say(message.clone()).await.unwrap();
        assert_eq!(listener.hear().await, Some(message));
        let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1";
        speaker.run(cut, &[&name]).await.unwrap();
    }
}

#[tokio::test]
async fn a_claim_passes_over_jobs_of_a_newer_format_than_its_host_reads() {
    let Some(schema) = Schema::new() else { return };
    let [postgres] = hosts(&schema).await;
    let store = Subject(postgres.clone());
    store.add(jobs(["newer", "present", "first"])).await;
    postgres
        .run("UPDATE jobs SET format = CASE id WHEN 'newer' THEN 99 ELSE 2 END WHERE id <> 'first'", &[])
        .await
        .unwrap();

    // As a host of the first format asks, which names none.
    let (old, connection) = tokio_postgres::connect(&schema.url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let wants = json!([{"queue": LANE, "jobs": 9, "untried_first": false}]);
    old.batch_execute(&format!("SELECT claim_jobs('old', NULL, 0, '{wants}', 9)")).await.unwrap();
    assert_eq!(store.get("first").await.row.host, "old");

    let claimed = store.claim_at(0, vec![want(LANE, ALL)]).await;
    assert_eq!((claimed_ids(&claimed), claimed.backlog), (vec!["present".to_owned()], vec![]));
}
