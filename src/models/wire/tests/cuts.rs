//! However a conversation is cut, it is one that a strict server takes.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rienda_actors::cut::{Cut, removable};

use super::*;

fn text(rng: &mut StdRng) -> String {
    let piece = ["word ", "ñ", "🙂", "\"\\", "\n", "\0"].choose(rng).unwrap();
    format!("x{}", piece.repeat(*[0, 20, 70, 2000].choose(rng).unwrap()))
}

fn conversation(api: Api, rng: &mut StdRng) -> Conversation {
    let mut conversation = Conversation::default();
    for _ in 0..rng.random_range(0..4) {
        let (prompt, answer) = (text(rng), text(rng));
        conversation.messages.push(Message::Earlier(Exchange { prompt, answer, ..Exchange::default() }));
    }
    conversation.messages.push(Message::User("The prompt".into()));
    for _ in 0..rng.random_range(0..4) {
        let Some(Message::Turn(mut turn)) = after(answered(api), Some(MODEL)).messages.pop() else { unreachable!() };
        for result in &mut turn.results {
            result.value = if rng.random() { json!(text(rng)) } else { json!({"rows": [text(rng)]}) }.into();
        }
        conversation.messages.push(Message::Turn(turn));
    }
    conversation
}

#[test]
fn every_cut_keeps_calls_and_results_paired_on_every_wire_and_halving_comes_to_an_end() {
    let mut cuts = 0;
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let whole = conversation(APIS[seed as usize % APIS.len()], rng);
        let (mut cut, mut request) = (Cut::default(), whole.clone());
        for round in 0.. {
            let more = cut.further(&request, removable(&request) / rng.random_range(2..9));
            if more.is_empty() {
                break;
            }
            assert!(round < 20, "seed {seed}: the cuts never end");
            cut.add(&more);
            request = whole.clone();
            cut.apply(&mut request);
            cuts += 1;
            for api in APIS {
                // The strict reader knows no system message.
                let sent = body(api, &Conversation { system: None, ..request.clone() });
                assert!(std::panic::catch_unwind(|| strict::read(api, &sent)).is_ok(), "seed {seed}: {sent}");
                assert!(sent.to_string().contains("The prompt"));
                assert!(body(api, &request).to_string().contains("left out"), "seed {seed}: no marker");
            }
        }
        assert_eq!(removable(&request), 0, "seed {seed}");
    }
    assert!(cuts > 80, "only {cuts} cuts were made");
}
