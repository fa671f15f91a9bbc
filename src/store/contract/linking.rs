//! Children, waits, posts and delays.

use rienda_actors::store::{Child, Delay, Links, Post, Posted, Topic, WaitChange, WaitState};

use super::keeping::before;
use super::*;

fn post(data: &str) -> Post {
    Post { topic: Topic::signal(None, "s"), key: None, data: data.into(), at: at(0), is_kept: true }
}

fn open() -> WaitState {
    WaitState::Open(Topic::signal(None, "s"))
}

impl Subject {
    async fn link(&self, name: &str, summary: Summary, links: Links) {
        self.commit(Write { links, ..self.draft(name, summary).await }).await;
    }

    /// Changes the job's one wait, and leaves the job asleep.
    async fn wait(&self, name: &str, to: WaitState) {
        let waits = vec![WaitChange { name: "w".into(), to }];
        self.link(name, Summary::default(), Links { waits, listens: true, ..Links::default() }).await;
    }

    async fn letters(&self, name: &str) -> Vec<String> {
        self.mail(&id(name)).await.unwrap().into_iter().map(|letter| letter.data).collect()
    }
}

pub async fn posts_and_waits_pair_oldest_first_whichever_comes_first(store: Subject) {
    store.add(jobs(["a", "b", "c", "ended"])).await;
    assert_eq!(store.post(Post { is_kept: false, ..post("0") }).await.unwrap(), Posted::Dropped);
    store.wait("ended", open()).await;
    store.set("ended", finished(State::Dead, 0)).await;
    for name in ["b", "a"] {
        store.wait(name, open()).await;
    }
    for (data, posted) in
        [("1", Posted::Delivered(id("b"))), ("2", Posted::Delivered(id("a"))), ("3", Posted::Kept), ("4", Posted::Kept)]
    {
        assert_eq!(store.post(post(data)).await.unwrap(), posted);
    }
    store.wait("c", open()).await;
    assert_eq!([store.letters("a").await, store.letters("b").await, store.letters("c").await], [["2"], ["1"], ["3"]]);
    assert_eq!(store.take().await, ["a", "b", "c"]);
}

pub async fn a_job_that_parks_with_mail_is_left_ready(store: Subject) {
    store.add([job("a")]).await;
    store.wait("a", open()).await;
    store.set("a", state(State::Running)).await;
    store.post(post("1")).await.unwrap();
    assert_eq!(store.take().await, NONE);
    store.link("a", Summary::default(), Links { listens: true, ..Links::default() }).await;
    assert_eq!(store.take().await, ["a"]);
    store.wait("a", WaitState::Taken).await;
    store.wait("a", open()).await;
    assert_eq!((store.take().await, store.letters("a").await), (vec![], vec![]));
}

pub async fn a_wait_that_closes_passes_its_post_on(store: Subject) {
    store.add(jobs(["a", "b"])).await;
    store.wait("a", open()).await;
    store.wait("b", open()).await;
    store.post(post("1")).await.unwrap();
    store.wait("a", WaitState::Closed).await;
    assert_eq!((store.take().await, store.letters("b").await), (vec!["b".to_owned()], vec!["1".to_owned()]));
}

pub async fn a_keyed_post_is_taken_once_until_it_is_swept(store: Subject) {
    let send = async |key: &str| store.post(Post { key: Some(key.into()), ..post("1") }).await.unwrap();
    store.add([job("a")]).await;
    assert_eq!(
        [send("used").await, send("used").await, send("unread").await],
        [Posted::Kept, Posted::Repeated, Posted::Kept]
    );
    for to in [open(), WaitState::Taken, open()] {
        store.wait("a", to).await;
    }
    assert_eq!(send("used").await, Posted::Repeated);
    store.sweep(before(1, 1)).await.unwrap();
    assert_eq!([send("used").await, send("unread").await], [Posted::Kept, Posted::Repeated]);
    assert_eq!(store.letters("a").await, ["1"]);
}

pub async fn a_child_is_made_only_with_its_parents_write_and_is_waited_for(store: Subject) {
    let Submission { task, definition, queue, .. } = submission([]);
    let making = |name: &str| {
        let (task, definition, queue) = (task.clone(), definition.clone(), queue.clone());
        Links {
            children: vec![Child {
                id: id(name),
                task,
                definition,
                thread: None,
                input: "1".into(),
                queue,
                wake_at: None,
                at: at(1),
            }],
            waits: vec![WaitChange { name: "w".into(), to: WaitState::Open(Topic::end_of(&id(name))) }],
            ..Links::default()
        }
    };
    store
        .offer(Submission { priority: 3, client: Some("shop".into()), ..submission([threaded("root", "chat")]) })
        .await
        .unwrap();
    let stale = Write { links: making("never"), ..write("root", 7, Summary::default()) };
    assert_eq!(store.write(stale).await.unwrap(), Written::Stale);
    store.link("root", Summary::default(), making("child")).await;
    store.link("child", Summary::default(), making("leaf")).await;
    let Stored { row, input, .. } = store.get("leaf").await;
    let sponsors: Vec<_> = row.sponsors.iter().map(|it| (&*it.run, it.thread.as_deref(), it.since)).collect();
    assert_eq!(
        (row.client.as_deref(), sponsors),
        (Some("shop"), vec![("root", Some("chat"), at(0)), ("child", None, at(1))])
    );
    assert_eq!((row.ancestors, row.priority, &*input), (vec![id("root"), id("child")], 3, "1"));
    assert_eq!(store.counts(None).await.unwrap()[&State::Queued], 3);
    let root = Group::Job(id("root"));
    assert!(store.waits(&root).await.unwrap().iter().any(|wait| wait.example == id("leaf")));
    assert_eq!(store.invite("guest", &root).await.unwrap(), 3);

    store.commit(Write::of_summary(&store.get("leaf").await.row, finished(State::Done, 2))).await;
    assert_eq!((store.take().await, store.letters("child").await.len()), (vec!["child".to_owned()], 1));

    for (parent, is_kept) in [(State::Dead, true), (State::Cancelled, false)] {
        store.commit(Write::of_summary(&store.get("child").await.row, finished(parent, 3))).await;
        store.sweep(super::keeping::before(10, 0)).await.unwrap();
        assert_eq!(store.load(&id("leaf")).await.unwrap().is_some(), is_kept, "under a parent that is {parent}");
    }
}

pub async fn a_delayed_job_joins_its_thread_when_its_time_comes(store: Subject) {
    let delayed =
        |name, second| Submission { delay: Some(Delay::Apart(at(second))), ..submission([threaded(name, "chat")]) };
    store.offer(delayed("later", 10)).await.unwrap();
    store.offer(delayed("last", 20)).await.unwrap();
    assert!(!store.waits(&Group::Job(id("later"))).await.unwrap()[0].is_circular);
    store.add([threaded("now", "chat")]).await;
    assert_eq!(store.take().await, ["now"]);
    assert_eq!(store.take_at(10).await, NONE);
    store.set("now", finished(State::Dead, 11)).await;
    assert_eq!(store.take_at(11).await, ["later"]);
    store.set("later", finished(State::Done, 12)).await;

    store.commit(Write::of_summary(&store.get("now").await.row, queued(LANE))).await;
    assert_eq!(store.take_at(13).await, ["now"]);
    store.set("now", finished(State::Done, 14)).await;
    assert_eq!([store.take_at(19).await.concat(), store.take_at(20).await.concat()], ["", "last"]);
}

pub async fn a_held_job_wakes_at_its_time(store: Subject) {
    store.add([job("a")]).await;
    store.set("a", Summary { wake_at: Some(at(5)), ..state(State::Held) }).await;
    assert_eq!([store.take_at(4).await.concat(), store.take_at(5).await.concat()], ["", "a"]);
    let counts = store.counts(None).await.unwrap();
    assert_eq!([State::Held, State::Queued, State::Running].map(|state| counts[&state]), [0, 0, 1]);
}

pub async fn a_further_key_names_the_same_job(store: Subject) {
    store.add([keyed("a", "first", "")]).await;
    store.link("a", queued(LANE), Links { job_keys: vec!["second".into()], ..Links::default() }).await;
    assert_eq!(store.add([keyed("b", "second", "")]).await.jobs, [id("a")]);
}

pub async fn a_job_that_has_its_thread_keeps_it_when_its_time_is_ahead_again(store: Subject) {
    store
        .offer(Submission { delay: Some(Delay::Apart(at(10))), ..submission([threaded("delayed", "chat")]) })
        .await
        .unwrap();
    assert_eq!(store.take_at(10).await, ["delayed"]);
    store.add([threaded("next", "chat"), threaded("dropped", "chat")]).await;
    store.set("delayed", Summary { wake_at: Some(at(10)), ..Summary::default() }).await;
    store.set("dropped", finished(State::Cancelled, 0)).await;
    assert_eq!(store.take_at(0).await, NONE);
}

pub async fn waits_are_listed_by_topic(store: Subject) {
    let waiting = [("a", "line p/m"), ("b", "line p/m x"), ("c", "line p/m"), ("held", "line p/m"), ("e", "line q/m")];
    for (name, topic) in waiting {
        store.add([job(name)]).await;
        let waits = vec![WaitChange { name: "turn".into(), to: WaitState::Open(Topic(topic.into())) }];
        let summary = if name == "held" { state(State::Held) } else { Summary::default() };
        store.commit(Write { links: Links { waits, ..Links::default() }, ..store.draft(name, summary).await }).await;
    }
    store.invite("guest", &Group::Job(id("c"))).await.unwrap();
    let (topic, audiences) = (Topic("line p/m".into()), store.audiences("line p/").await.unwrap());
    assert_eq!(
        Vec::from_iter(audiences.iter().map(|it| (&*it.topic.0, it.waits))),
        [("line p/m", 2), ("line p/m x", 1)]
    );

    let first = store.waiters(&topic, None, 0, 1).await.unwrap();
    let rest = store.waiters(&topic, None, first[0].cursor, ALL).await.unwrap();
    assert_eq!((first.len(), &first[0].job, &*first[0].name), (1, &id("a"), "turn"));
    assert_eq!(Vec::from_iter(rest.iter().map(|it| (it.job.as_str(), it.cursor))), [("c", audiences[0].newest)]);
    assert_eq!(store.waiters(&topic, Some("guest"), 0, ALL).await.unwrap(), rest);
}
