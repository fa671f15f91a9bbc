//! Prices, and budgets drawn from a seed that a few requests use up.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rienda_actors::conversation::Usage;

pub const MAX_TOKENS: u64 = 100;
/// Amounts are in millionths, so that a price for a million tokens is that of one.
pub const UNIT: u64 = 1_000_000;
/// A budget that makes jobs wait is raised to this many times as much, once the faults have stopped.
pub const RAISE: u64 = 1000;

/// Of a token of input, and of output. The longest answer costs about one unit at `p`.
fn price(provider: &str) -> (u64, u64) {
    (1, if provider == "p" { UNIT / MAX_TOKENS } else { 2 * UNIT / MAX_TOKENS })
}

/// Often the worst case, so that any request which is not counted shows.
pub fn draw_usage(rng: &mut StdRng) -> Usage {
    Usage::new(1, *[MAX_TOKENS, MAX_TOKENS, MAX_TOKENS, MAX_TOKENS / 2, 5].choose(rng).unwrap())
}

pub fn cost(provider: &str, usage: Usage) -> u64 {
    let (input, output) = price(provider);
    usage.input_tokens * input + usage.output_tokens * output
}

/// In whole units.
pub struct Budgets {
    /// For a month at the provider `p`.
    pub provider: Option<u64>,
    /// The other three are this task's.
    pub task: &'static str,
    pub job: Option<u64>,
    pub thread_day: Option<u64>,
    pub month: Option<u64>,
}

impl Budgets {
    pub fn draw(task: &'static str, rng: &mut StdRng) -> Self {
        let mut draw = |most| rng.random_bool(0.6).then(|| rng.random_range(2..=most));
        Self { provider: draw(12), task, job: draw(8), thread_day: draw(10), month: draw(12) }
    }

    pub fn config(&self, is_raised: bool) -> String {
        let raised = |month: Option<u64>| month.map(|month| if is_raised { month * RAISE } else { month });
        let table = |owner: &str, limits: &[(&str, Option<u64>)]| {
            let lines: String =
                limits.iter().filter_map(|(key, most)| Some(format!("{key} = {}\n", (*most)?))).collect();
            if lines.is_empty() { lines } else { format!("[{owner}.budget]\n{lines}") }
        };
        let prices = ["p", "q"].map(|provider| {
            let (input, output) = price(provider);
            format!("[providers.{provider}.models.m]\nprice = {{ input = {input}, output = {output} }}\n")
        });
        let kind = if ["helper", "boss"].contains(&self.task) { "agents" } else { "workflows" };
        let of_task = [("job", self.job), ("thread_day", self.thread_day), ("month", raised(self.month))];
        prices.concat()
            + &table("providers.p", &[("month", raised(self.provider))])
            + &table(&format!("{kind}.{}", self.task), &of_task)
    }
}
