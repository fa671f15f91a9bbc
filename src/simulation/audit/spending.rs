//! What the providers billed never passes a budget, whether or not the answers arrived.

use std::collections::BTreeMap;

use super::{Breach, Evidence, require};
use crate::simulation::budgets::{RAISE, UNIT};
use crate::simulation::outside::Seen;

pub fn audit(&Evidence { workload, outside, jobs, .. }: &Evidence) -> Result<(), Breach> {
    let Some(budgets) = &workload.budgets else { return Ok(()) };
    let mut spent = BTreeMap::<String, u64>::new();
    for event in &outside.seen {
        let &Seen::Billed { job, ref provider, cost, day, is_raised } = event else { continue };
        let raised = |month: Option<u64>| month.map(|month| if is_raised { month * RAISE } else { month });
        let row = &jobs[job].row;
        let ancestors = row.ancestors.iter().flat_map(|id| jobs.iter().find(|job| job.row.id == *id));
        let line: Vec<_> = ancestors.map(|job| &job.row).chain([row]).collect();

        let mut limits = vec![("the provider".to_owned(), raised(budgets.provider).filter(|_| provider == "p"))];
        if let Some(sponsor) = line.iter().find(|row| row.task == budgets.task) {
            limits.push((format!("job {}", sponsor.id), budgets.job));
            limits.push(("the task".into(), raised(budgets.month)));
            limits.extend(line[0].thread.iter().map(|thread| (format!("{thread} on day {day}"), budgets.thread_day)));
        }
        for (account, most) in limits.into_iter().filter_map(|(account, most)| Some((account, most? * UNIT))) {
            let spent = *spent.entry(account.clone()).and_modify(|spent| *spent += cost).or_insert(cost);
            require(spent <= most, job, || format!("{account} was billed {spent} millionths, of {most}"))?;
        }
    }
    Ok(())
}
