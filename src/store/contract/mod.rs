//! What every store must do, written against [`Store`] alone.
//!
//! A store runs all of it with one call of [`suite!`]. Each rule starts with an empty store.

pub mod batching;
pub mod booking;
pub mod claiming;
pub mod keeping;
pub mod linking;
pub mod reading;
pub mod submitting;
pub mod waiting;
pub mod writing;

use std::sync::Arc;

use rienda_actors::alert::{Alert, AlertKind};
use rienda_actors::format::Format;
use rienda_actors::job::{JobId, Queue, State, Summary};
use rienda_actors::store::{
    Accepted, Attach, Batches, Claim, Claimed, Clash, EffectKey, Filter, Frozen, Group, KeyChange, KeyState, Keyed,
    NewBatch, NewJob, Past, Store, Stored, StoredBatch, Submission, Want, Write, Written,
};
use rienda_actors::time::Timestamp;

/// Makes a module of tests. `$open` gives an empty store, and whatever must live as long as it does.
macro_rules! suite {
    ($module:ident, $open:expr) => {
        mod $module {
            use super::*;

            $crate::store::contract::suite!(@rules $open;
                submitting {
                    a_job_is_stored_as_it_was_given
                    a_submission_that_fails_midway_leaves_nothing
                    a_failed_submission_spares_those_beside_it
                    a_key_names_one_job_of_its_task
                    a_key_with_another_input_refuses_the_whole_submission
                    racing_submissions_of_a_key_make_one_job
                    a_named_batch_always_attaches_and_refuses_other_rows
                    equal_rows_attach_while_any_is_unfinished
                    a_run_attaches_until_the_batch_is_finished_and_closed
                    a_batch_attaches_under_any_of_its_digests
                    a_row_with_a_known_key_stands_for_the_earlier_job
                }
                batching {
                    a_sample_stays_open_until_its_file_adds_the_other_rows
                    a_redo_replaces_the_rows_that_ended_so
                    a_redone_row_takes_its_key_along
                    a_job_can_be_stored_with_its_end
                    a_batch_knows_when_its_max_dead_is_reached
                    a_large_batch_is_stored_whole_or_not_at_all
                }
                writing {
                    a_write_appends_to_the_journal_and_replaces_the_summary
                    a_stale_write_changes_nothing
                    one_of_racing_writes_wins
                    a_claim_fences_out_earlier_readers
                    a_write_can_move_a_job_to_another_definition
                    an_effect_key_has_one_owner
                    only_its_owner_settles_or_frees_an_effect_key
                }
                claiming {
                    jobs_go_by_priority_then_progress_then_age
                    a_want_stops_at_its_least_priority_and_the_backlog_gives_the_next
                    untried_jobs_can_go_first_within_a_priority
                    wants_are_served_in_order_up_to_the_limit
                    a_want_ends_with_the_job_that_uses_up_its_bytes
                    racing_claims_never_share_a_job
                    a_claim_raises_a_jobs_format_and_never_lowers_it
                    a_sleeper_wakes_into_the_immediate_queue_when_due
                    a_deadline_takes_a_job_out_of_a_stalled_queue
                    held_and_finished_jobs_are_never_claimed
                    a_guest_claims_only_what_it_was_invited_to
                    an_invitation_takes_in_the_jobs_that_are_in_the_way
                }
                waiting {
                    a_thread_runs_one_job_at_a_time_oldest_first
                    a_held_job_blocks_its_thread_and_a_dead_one_does_not
                    cancelling_a_waiting_job_does_not_pass_the_thread_on
                    a_retried_job_waits_for_the_one_that_has_its_thread
                    a_job_behind_a_key_stays_until_the_key_is_settled_or_freed
                    a_job_is_not_left_behind_a_key_that_has_just_settled
                    a_deadline_ends_the_wait_for_a_key
                    a_job_behind_another_waits_for_what_that_one_does
                    jobs_behind_each_other_are_reported_as_circular
                }
                linking {
                    posts_and_waits_pair_oldest_first_whichever_comes_first
                    a_job_that_parks_with_mail_is_left_ready
                    a_wait_that_closes_passes_its_post_on
                    a_keyed_post_is_taken_once_until_it_is_swept
                    a_child_is_made_only_with_its_parents_write_and_is_waited_for
                    a_delayed_job_joins_its_thread_when_its_time_comes
                    a_held_job_wakes_at_its_time
                    a_further_key_names_the_same_job
                    a_job_that_has_its_thread_keeps_it_when_its_time_is_ahead_again
                    waits_are_listed_by_topic
                }
                booking {
                    a_draw_commits_with_its_write_or_refuses_it_whole
                    a_repeated_draw_is_stale_and_counts_once
                    racing_draws_never_pass_a_limit
                    a_settlement_puts_the_cost_in_place_of_the_hold
                    a_hold_that_nobody_settles_stays_counted
                    accounts_are_listed_by_prefix_until_they_are_swept
                    a_batch_keeps_its_latest_max_cost
                }
                reading {
                    lists_come_in_pages_oldest_first
                    every_filter_narrows_a_list
                    a_name_with_a_nul_finds_nothing
                    counts_follow_each_change_of_state
                    recall_gives_the_last_done_jobs_of_a_thread_and_the_others_among_them
                }
                keeping {
                    a_note_changes_only_from_what_it_was
                    alerts_of_a_topic_become_the_latest_and_a_count
                    an_alert_raised_during_a_send_stays_unsent
                    tallies_add_up_by_period_and_series
                    a_sweep_takes_only_old_settled_jobs_that_are_done_or_cancelled
                    a_job_key_outlives_its_job_and_then_expires
                    an_effect_key_outlives_its_job_and_then_expires
                    a_batch_goes_with_its_last_job
                    a_sweep_says_when_more_is_left
                }
            );
        }
    };
    (@rules $open:expr; $($group:ident { $($rule:ident)* })*) => {
        $($(
            #[tokio::test]
            async fn $rule() {
                let (store, _surroundings) = $open;
                let subject = $crate::store::contract::Subject(std::sync::Arc::new(store));
                $crate::store::contract::$group::$rule(subject).await;
            }
        )*)*
    };
}
pub(super) use suite;

/// The queue that jobs are submitted to, unless a test says otherwise.
pub const LANE: &str = "provider/model";
/// More than any test has jobs.
pub const ALL: usize = 10_000;
pub const NONE: [&str; 0] = [];

/// The store under test, with short words for what tests do to it.
pub struct Subject(pub Arc<dyn Store>);

impl std::ops::Deref for Subject {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Subject {
    pub async fn offer(&self, submission: Submission) -> Result<Accepted, Clash> {
        self.submit(submission).await.unwrap()
    }

    pub async fn add(&self, jobs: impl IntoIterator<Item = NewJob>) -> Accepted {
        self.offer(submission(jobs)).await.unwrap()
    }

    pub async fn get(&self, name: &str) -> Stored {
        self.load(&id(name)).await.unwrap().unwrap()
    }

    pub async fn batch(&self, name: &str) -> Option<StoredBatch> {
        self.batches(Batches::Named(name.into())).await.unwrap().pop()
    }

    pub async fn ids(&self, filter: Filter) -> Vec<String> {
        self.list(&filter, 0, ALL).await.unwrap().iter().map(|job| job.row.id.to_string()).collect()
    }

    pub async fn all_ids(&self) -> Vec<String> {
        self.ids(Filter::default()).await
    }

    /// A write of this summary alone, at the job's present version.
    pub async fn draft(&self, name: &str, summary: Summary) -> Write {
        write(name, self.get(name).await.row.version, summary)
    }

    pub async fn commit(&self, write: Write) {
        assert_eq!(self.write(write).await.unwrap(), Written::Committed);
    }

    pub async fn set(&self, name: &str, summary: Summary) {
        self.commit(self.draft(name, summary).await).await;
    }

    /// Changes [`effect_key`] for the job's one call, which has the job's own name.
    pub async fn change_key(&self, name: &str, to: KeyState) -> Written {
        let write = self.draft(name, self.get(name).await.row.summary).await;
        self.write(Write { keys: vec![key_change(name, to)], ..write }).await.unwrap()
    }

    pub async fn claim_at(&self, second: i64, wants: Vec<Want>) -> Claimed {
        self.claim(claim(second, wants)).await.unwrap()
    }

    /// Claims whatever is ready in the immediate queue and in [`LANE`].
    pub async fn take_at(&self, second: i64) -> Vec<String> {
        claimed_ids(&self.claim_at(second, vec![want("", ALL), want(LANE, ALL)]).await)
    }

    pub async fn take(&self) -> Vec<String> {
        self.take_at(0).await
    }
}

/// Has microseconds, which a store must keep.
pub fn at(second: i64) -> Timestamp {
    Timestamp::new(1_800_000_000 + second, 123_456_000).unwrap()
}

pub fn id(name: &str) -> JobId {
    name.to_owned().into()
}

pub fn job(name: &str) -> NewJob {
    NewJob::new(id(name), format!("\"input of {name}\""))
}

pub fn jobs<const N: usize>(names: [&str; N]) -> [NewJob; N] {
    names.map(job)
}

pub fn keyed(name: &str, key: &str, digest: &str) -> NewJob {
    NewJob { key: Some(Keyed { key: key.into(), digest: digest.into() }), ..job(name) }
}

pub fn threaded(name: &str, thread: &str) -> NewJob {
    NewJob { thread: Some(thread.into()), ..job(name) }
}

pub fn submission(jobs: impl IntoIterator<Item = NewJob>) -> Submission {
    Submission {
        client: None,
        max_cost: None,
        task: "task".into(),
        definition: Frozen { hash: "first".into(), body: "{\"v\": 1}".into() },
        priority: 0,
        queue: Queue(LANE.into()),
        wake_at: None,
        delay: None,
        at: at(0),
        batch: None,
        jobs: Box::new(jobs.into_iter().map(Ok).collect::<Vec<_>>().into_iter()),
    }
}

pub fn batch(name: &str, digest: &str, attach: Attach, jobs: impl IntoIterator<Item = NewJob>) -> Submission {
    Submission {
        batch: Some(NewBatch { name: name.into(), digest: digest.into(), attach, ..NewBatch::default() }),
        ..submission(jobs)
    }
}

pub fn of_batch(name: &str) -> Filter {
    Filter { batch: Some(name.into()), ..Filter::default() }
}

pub fn write(name: &str, version: i64, summary: Summary) -> Write {
    let (entries, keys, alerts, links, bookings) = Default::default();
    Write { job: id(name), version, entries, summary, definition: None, keys, behind: None, alerts, links, bookings }
}

pub fn state(state: State) -> Summary {
    Summary { state, ..Summary::default() }
}

pub fn queued(queue: &str) -> Summary {
    Summary { queue: Some(Queue(queue.into())), ..Summary::default() }
}

pub fn finished(state: State, second: i64) -> Summary {
    Summary { state, finished_at: Some(at(second)), ..Summary::default() }
}

pub fn claim(second: i64, wants: Vec<Want>) -> Claim {
    Claim { host: "host".into(), only: None, guest: None, format: Format::FIRST, now: at(second), wants, limit: ALL }
}

pub fn want(queue: &str, jobs: usize) -> Want {
    Want { queue: Queue(queue.into()), jobs, bytes: usize::MAX, untried_first: false, least_priority: i32::MIN }
}

pub fn claimed_ids(claimed: &Claimed) -> Vec<String> {
    claimed.jobs.iter().map(|(_, job)| job.row.id.to_string()).collect()
}

pub fn effect_key() -> EffectKey {
    EffectKey { tool: "charge".into(), key: "order-1".into() }
}

pub fn key_change(call: &str, to: KeyState) -> KeyChange {
    KeyChange { key: effect_key(), call_id: call.into(), to }
}

pub fn claimed() -> KeyState {
    KeyState::Claimed { args_digest: "args".into() }
}

pub fn settled() -> KeyState {
    KeyState::Settled { result: "\"receipt\"".into() }
}

pub fn alert(kind: AlertKind, text: &str) -> Alert {
    Alert::new(kind, text.into())
}
