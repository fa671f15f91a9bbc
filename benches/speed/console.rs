//! How long the console's screens wait for their data.

use anyhow::{Context, Result, ensure};

use crate::jobs::rig_with_a_million;
use crate::report::Target::AtMost;
use crate::report::{Row, median, milliseconds};
use crate::world::World;

/// Makes one job in twenty dead, of five tasks, and one in a hundred held. The older half is in 5,000 threads.
const VARIETY: &str = "
    UPDATE jobs SET state = 'dead', reason = 'invalid', task = 'task-' || (n / 20 % 5) WHERE n % 20 = 0;
    UPDATE jobs SET state = 'held', reason = 'approval', finished_at = NULL WHERE n % 100 = 1;
    UPDATE jobs SET thread = 'chat-' || (n / 2 % 5000) WHERE n <= 500000 AND state <> 'held';
    UPDATE counts SET jobs = (SELECT count(*) FROM jobs WHERE jobs.state = counts.state);
    WITH RECURSIVE hours (ago) AS (SELECT 1 UNION ALL SELECT ago + 1 FROM hours WHERE ago < 720)
    INSERT OR IGNORE INTO tallies SELECT period - ago * 3600000000, series, amount FROM tallies, hours;";

pub async fn screens(world: &World) -> Result<Vec<Row>> {
    let rig = rig_with_a_million(world).await?;
    rig.database()?.execute_batch(VARIETY)?;
    let daemon = rig.serve().await?;
    let newest = daemon.get("search?limit=1").await?["jobs"][0].take();
    let (job, batch) = newest["id"].as_str().zip(newest["batch"].as_str()).context("no job is listed")?;
    let screens: [(_, &[&str]); 8] = [
        (
            "Console with 1,000,000 jobs: the overview of 30 days",
            &["status", "report?since=30d", "costs?since=30d&by=task"],
        ),
        ("The same: the inbox", &["inbox"]),
        ("The same: the list of jobs", &["search"]),
        ("The same: a search that finds nothing", &["search?q=absent&state=done"]),
        ("The same: the threads, and one of them", &["threads", "search?thread=chat-7&whole=true"]),
        ("The same: the dead jobs by cause", &["dead", "search?state=dead&task=task-3"]),
        ("The same: one job", &[&format!("jobs/{job}"), &format!("search?parent={job}")]),
        (
            "The same: the tasks, the batches, and a batch's rows",
            &["tasks", "batches", &format!("search?batch={batch}")],
        ),
    ];
    ensure!(daemon.get("inbox").await?["jobs"][49].is_object(), "the inbox is not full");
    let mut rows = Vec::new();
    for (screen, paths) in screens {
        let load = async || {
            for path in paths {
                daemon.get(path).await?;
            }
            Ok(())
        };
        let mut times = Vec::new();
        for _ in 0..9 {
            times.push(milliseconds(load()).await?);
        }
        rows.push(Row::new(screen, median(times), "ms", AtMost(200.0)));
    }
    Ok(rows)
}
