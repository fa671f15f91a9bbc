//! Figures, and the Markdown table that they are printed in.

use std::fmt;
use std::time::Instant;

use anyhow::{Context, Result};

pub const HEADING: &str =
    "| Measure | Rienda | Against | Ratio | Target | Met |\n| --- | --- | --- | --- | --- | --- |";

pub struct Row {
    pub measure: &'static str,
    pub figure: f64,
    pub unit: &'static str,
    /// Where there is one, the target is for the ratio to it.
    pub baseline: Option<(&'static str, f64)>,
    pub target: Option<Target>,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Row {
    pub fn new(measure: &'static str, figure: f64, unit: &'static str, target: Target) -> Self {
        Self { target: Some(target), ..Self::stated(measure, figure, unit) }
    }

    /// A figure that has no target.
    pub fn stated(measure: &'static str, figure: f64, unit: &'static str) -> Self {
        Self { measure, figure, unit, baseline: None, target: None }
    }

    pub fn against(self, name: &'static str, figure: f64) -> Self {
        Self { baseline: Some((name, figure)), ..self }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = |it: f64| format!("{it:.*} {}", if it < 10.0 && it.fract() != 0.0 { 2 } else { 0 }, self.unit);
        write!(f, "| {} | {} | ", self.measure, amount(self.figure))?;
        let (judged, unit) = match self.baseline {
            Some((name, baseline)) => {
                write!(f, "{name}: {} | {:.2} | ", amount(baseline), self.figure / baseline)?;
                (self.figure / baseline, String::new())
            }
            None => {
                write!(f, "| | ")?;
                (self.figure, format!(" {}", self.unit))
            }
        };
        let (sign, bound, is_met) = match self.target {
            Some(Target::AtLeast(bound)) => ('≥', bound, judged >= bound),
            Some(Target::AtMost(bound)) => ('≤', bound, judged <= bound),
            None => return write!(f, "| |"),
        };
        write!(f, "{sign} {bound}{unit} | {} |", if is_met { "yes" } else { "**no**" })
    }
}

pub fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() * percent / 100]
}

pub fn median(samples: Vec<f64>) -> f64 {
    percentile(samples, 50)
}

pub async fn milliseconds<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let began = Instant::now();
    work.await?;
    Ok(began.elapsed().as_secs_f64() * 1000.0)
}

/// The value on a `name: value` line of a file under `/proc`.
pub fn proc_field(path: &str, name: &str) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}; this needs Linux"))?;
    let (_, value) = (text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name))
        .with_context(|| format!("{path} has no {name}"))?;
    Ok(value.trim().to_owned())
}

pub fn proc_megabytes(path: &str, name: &str) -> Result<f64> {
    Ok(proc_field(path, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// User and system time, which Linux counts in hundredths of a second.
pub fn cpu_milliseconds(pid: u32) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("the process has no name")?;
    fields.split_whitespace().skip(11).take(2).map(|ticks| Ok(ticks.parse::<f64>()? * 10.0)).sum()
}

pub fn machine() -> Result<String> {
    // ARM kernels give no model name.
    let processor = proc_field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.into());
    let (cores, memory) = (std::thread::available_parallelism()?, proc_megabytes("/proc/meminfo", "MemTotal")?);
    let load = std::fs::read_to_string("/proc/loadavg")?;
    Ok(format!(
        "{cores} cores of {processor}, {:.0} GB of memory, {:.2} ms for an fsync, load average {}.",
        memory / 1024.0,
        fsync_milliseconds()?,
        load.split(' ').next().unwrap_or_default(),
    ))
}

fn fsync_milliseconds() -> Result<f64> {
    let mut file = tempfile::tempfile_in(crate::rig::SCRATCH)?;
    let append = |_| {
        let began = Instant::now();
        std::io::Write::write_all(&mut file, &[1; 4096])?;
        file.sync_all()?;
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    };
    Ok(median((0..100).map(append).collect::<Result<_>>()?))
}
