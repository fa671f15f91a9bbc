//! A job's stream, on a host that does not run the job.

use super::*;
use crate::streams::{LISTEN, brief, greets, watch};

#[test]
fn a_reader_on_another_host_gets_each_answer_whole() {
    let Some(schema) = Schema::new() else { return };
    let latch = Latch::default();
    let go_on = latch.clone();
    let model = Mock::new(move |_| greets(&go_on));
    let config = format!("{LISTEN}{}", agent(&model, ""));
    let [runner] = hosts(&schema.url, &config);
    let id = runner.submit("a", json!("x"));
    assert_eq!(watch(&runner, &id).map(brief).next().unwrap(), "text Hello");

    let [other] = hosts(&schema.url, &config);
    let afar = watch(&other, &id).map(brief);
    latch.open();
    assert_eq!(afar.collect::<Vec<_>>(), ["text Hello there", "end done"]);
}
