//! A user's program: it makes calls side by side and in a row, may die between any two, and may change its mind.

use std::time::Duration;

use rienda_actors::fault::{Class, Fault};
use rienda_actors::program::Link;
use rienda_actors::world::Outcome;
use serde_json::json;

use super::outside::Port;

const TIMEOUT: Duration = Duration::from_secs(600);

pub async fn run(port: &Port, job: Link) -> Outcome {
    // The audit knows an effect by its tool and its `turn`.
    let call = async |tool: &str, turn: u32| {
        port.outside.pause_up_to(500).await;
        port.when_awake().await;
        let is_alive = !port.outside.state().happens(0.08);
        is_alive && job.call(tool.into(), json!({"turn": turn}).into(), None).await.is_ok()
    };
    let script = async {
        let strays = port.outside.state().happens(0.1);
        (!strays || call("mail", 9).await)
            && tokio::join!(biased; call("mail", 0), call("upsert", 0)) == (true, true)
            && call("charge", 1).await
            && call("mail", 2).await
    };
    match tokio::time::timeout(TIMEOUT, script).await {
        Ok(true) => Outcome::Done(json!("finished").into()),
        _ => Outcome::Unknown(Fault::new(Class::Server, "planted")),
    }
}
