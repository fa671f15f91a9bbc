//! Whoever sends signals. Each has a number of its own as its data.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rienda_actors::Engine;
use rienda_actors::store::{Post, Topic};

use super::graph::{MOST_SIGNALS, SIGNALS};
use super::outside::{Outside, Seen};
use super::workload::LONG_KEEP;

#[derive(Clone, Copy)]
pub struct Signal {
    name: &'static str,
    has_key: bool,
}

/// Sends a new one, or once more one that has a key.
pub async fn send(outside: &Outside, engine: &Engine) {
    let (number, Signal { name, has_key }) = {
        let state = &mut *outside.state();
        let number = state.rng.random_range(0..=state.signals.len() * 2);
        match state.signals.get(number) {
            // A key is forgotten with its signal.
            Some(signal) if signal.has_key && outside.workload.keep == LONG_KEEP => (number, *signal),
            _ => {
                let signal = Signal { name: SIGNALS.choose(&mut state.rng).unwrap(), has_key: state.rng.random() };
                if state.signals.iter().filter(|sent| sent.name == signal.name).count() == MOST_SIGNALS as usize {
                    return;
                }
                state.signals.push(signal);
                (state.signals.len() - 1, signal)
            }
        }
    };
    let (data, at) = (number.to_string(), engine.now());
    let post = Post { topic: Topic::signal(None, name), key: has_key.then(|| data.clone()), data, at, is_kept: true };
    if engine.post(post).await.is_ok() {
        outside.state().seen.push(Seen::Signalled { number, name, at });
    }
}
