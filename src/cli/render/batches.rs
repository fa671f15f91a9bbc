//! Batches of rows, and the vendors' batches of requests.

use rienda_actors::time::Period;
use rienda_actors::vendor::{Shipment, Stage};

use super::{table, tally};
use crate::desk::batches::BatchStatus;
use crate::desk::forecast::Forecast;
use crate::text::{count, one_line};

pub fn batches(batches: &[BatchStatus]) -> String {
    let rows = batches.iter().map(|it| {
        let of = it.about.rows.filter(|_| it.is_sample).map(|rows| format!(", a sample of {rows}")).unwrap_or_default();
        let most = it.max_cost.map(|most| format!(" of {most}")).unwrap_or_default();
        [
            one_line(&it.name),
            it.created_at.strftime("%m-%d %H:%MZ").to_string(),
            it.about.task.clone().unwrap_or_default(),
            one_line(it.about.file_name.as_deref().unwrap_or_default()),
            tally(&it.jobs) + &of,
            it.cost.map(|cost| format!("{cost}{most}")).unwrap_or_default(),
        ]
    });
    table(["BATCH", "CREATED", "TASK", "FILE", "JOBS", "COST"], rows)
}

pub fn forecast(rows: u64, Forecast { cost, seconds, limit }: &Forecast) -> String {
    let cost = match cost {
        Some(cost) => format!("All {} should cost about {cost}.", count(rows, "row")),
        None => "The cost of all rows is not known, since the model has no price in the config.".into(),
    };
    let time = match (seconds, limit) {
        (Some(seconds), Some(limit)) => {
            format!(" The rest should take about {}, at the pace of {limit}.", roughly(*seconds))
        }
        (Some(seconds), None) => format!(" The rest should take about {}.", roughly(*seconds)),
        (None, _) => " The rest go through the vendor's Batch API, which may take a day for each turn.".into(),
    };
    cost + &time
}

fn roughly(seconds: u64) -> Period {
    let unit = [600, 60, 5].into_iter().find(|unit| seconds >= unit * 5).unwrap_or(1);
    Period::secs(seconds.max(1).div_ceil(unit).saturating_mul(unit))
}

pub fn shipments(shipments: &[Shipment]) -> String {
    let rows = shipments.iter().map(|it| {
        let requests = match it.stage {
            Stage::Running => format!("{} of {} finished", it.finished, it.requests),
            _ => it.requests.to_string(),
        };
        let (mark, id) =
            (it.mark.clone().unwrap_or("(the next)".into()), one_line(it.id.as_deref().unwrap_or_default()));
        [mark, it.model.to_string(), it.stage.to_string(), requests, format!("{:.0}", it.since), id]
    });
    let troubles = shipments.iter().filter_map(|it| {
        let which = it.mark.as_ref().map_or("The next batch".into(), |mark| format!("The batch {mark}"));
        Some(format!("\n\n{which} of {} is held up: {}", it.model, it.trouble.as_ref()?))
    });
    table(["VENDOR BATCH", "MODEL", "STAGE", "REQUESTS", "SINCE", "VENDOR'S ID"], rows) + &troubles.collect::<String>()
}
