//! One budget over several hosts.

use super::*;
use crate::money::{AGENT, PRICE, until_spent};

#[test]
fn hosts_share_a_budget_and_the_requests_of_one_that_dies_stay_counted() {
    let Some(schema) = Schema::new() else { return };
    let latch = Latch::default();
    let model = Mock::new(latch.before(Reply::chat));
    let [mut dying, living] =
        hosts(&schema.url, &format!("max_running = 3\n{}{PRICE}budget.month = 2\n{AGENT}", provider(&model)));
    submit_rows(&living, "a", 60);
    model.until_asked(6);
    dying.stop(Signal::SIGKILL);
    latch.open();
    until_spent(&living, 1.95);
    until_true("the rest to wait", || living.ask(&["jobs", "--reason", "budget"]).len() == 27);
    assert_eq!((jobs_in(&living, "done"), model.count()), (33, 36));

    dying.serve();
    [&dying, &living].into_iter().for_each(|rig| rig.reconfigure("month = 2", "month = 9"));
    until_true("the rest to be done", || jobs_in(&living, "done") == 60);
    assert_eq!(living.ask(&["report", "--by", "day"])[0]["total"], 3.3);
}
