//! One large input, from a file or a pipe.

use super::*;
use crate::support::assert_mentions;

const SUM: &str = "[agents.sum]\nmodel = 'p/m'\nprompt = '{% for job in input %}{{ job.output }};{% endfor %}'";

#[test]
fn the_results_of_a_batch_are_a_list_however_many_they_are() {
    let rig = Rig::new(&config(&model(), SUM));
    for (rows, sum) in [("text\nx\ny\n", "done done x;done y;\n"), ("text\nz\n", "done done z;\n")] {
        rig.write("rows.csv", rows);
        let results = rig.fails(0, &["--json", "run", "a", "--file", "rows.csv"]).stdout;
        assert_eq!(run_with_stdin(&rig, &["run", "sum", "--input", "-"], results).stdout, sum);
    }
}

#[test]
fn a_file_holds_more_than_an_argument_can_up_to_the_limit() {
    let model = model();
    let rig = Rig::new(&config(&model, ""));
    let text = "long ".repeat(40_000);
    rig.write("input.json", format!("\u{feff}{{\r\n  \"text\": \"{text}\"\r\n}}\r\n"));
    rig.ask(&["run", "a", "--input", "@input.json"]);
    rig.write("input.json", vec![b'1'; (8 << 20) + 1]);
    assert_mentions(&rig.fails(2, &["run", "a", "--input", "@input.json"]).stderr, &["input.json", "8 MiB"]);
    assert_mentions(&rig.fails(2, &["run", "a", "--input", "@gone.json"]).stderr, &["gone.json", "No such file"]);
    assert_mentions(&rig.fails(2, &["run", "a", "--input", "-"]).stderr, &["stdin", "empty"]);
    assert_eq!(prompts(&model), [text]);
}
