//! Tables as people save them, and templates that could never do right by them.

use super::*;
use crate::support::assert_mentions;

const RUN: [&str; 4] = ["run", "a", "--file", "rows.csv"];

fn with_prompt(model: &Mock, prompt: &str, rows: impl AsRef<[u8]>) -> Rig {
    let rig = Rig::new(&config(model, "").replace("{{ input.text }}", prompt));
    rig.write("rows.csv", rows);
    rig
}

fn outputs(rig: &Rig, flags: &[&str]) -> Vec<String> {
    column(&rig.ask(&[&RUN, flags].concat()), "output")
}

/// The workflow `w`: the agent `c`, then the agent `a` with this as its text.
fn two_steps(model: &Mock, schema: &str, text: &str) -> Rig {
    let steps =
        format!("[{{ name = 'c', agent = 'c' }}, {{ name = 'a', agent = 'a', input = {{ text = '{text}' }} }}]");
    Rig::new(&config(model, &format!("[agents.c]\nmodel = 'p/m'\n{schema}\n[workflows.w]\nsteps = {steps}")))
}

#[test]
fn a_cell_is_compared_as_a_number_and_written_as_it_was_typed() {
    let prompt = "{{ input.amount }} {% if input.amount > 100 %}big{% else %}small{% endif %}";
    let rig = with_prompt(&model(), prompt, "amount\n005\n250.50\n");
    assert_eq!(outputs(&rig, &[]), ["done 005 small", "done 250.50 big"]);
    rig.write("rows.csv", "amount\n5\n\"1,200\"\n");
    assert_mentions(&rig.fails(2, &RUN).stderr, &["line 3: `input.amount` is the text \"1,200\"", "| float"]);
}

#[test]
fn a_cell_that_a_later_step_would_misread_is_named_before_the_first_is_paid() {
    let model = model();
    let rig = two_steps(&model, "", "{{ steps.c }}{% if input.is_vip %}!{% endif %}");
    rig.write("rows.csv", "Is VIP\nTRUE\nFALSE\n");
    let run = ["run", "w", "--file", "rows.csv"];
    assert_mentions(&rig.fails(2, &run).stderr, &["line 3: `input.is_vip`", "| bool"]);
    assert_eq!(model.count(), 0);
    rig.write("config.toml", rig.read("config.toml").replace("is_vip", "is_vip | bool"));
    assert_eq!(column(&rig.ask(&run), "output").iter().map(|it| it.ends_with('!')).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn excels_plain_csv_is_read_with_the_flag_that_its_refusal_names() {
    let rig = with_prompt(&model(), "{{ input.text }}", b"text\r\ncaf\xe9 \x80\r\n");
    assert_mentions(&rig.fails(2, &RUN).stderr, &["line 2", "--encoding windows-1252"]);
    assert_eq!(outputs(&rig, &["--encoding", "windows-1252"]), ["done café €"]);
}

#[test]
fn a_header_with_no_rows_is_no_jobs() {
    let rig = with_prompt(&model(), "{{ input.text }}", "id,text\n");
    assert!(outputs(&rig, &[]).is_empty());
    assert_eq!(rig.fails(0, &[&RUN[..], &["--csv"]].concat()).stdout, "id,text,output,state,error,job\n");
}

#[test]
fn a_row_of_totals_is_pointed_out_before_anything_is_paid_for() {
    let model = model();
    let rig = with_prompt(&model, "{{ input.text }}", "text,amount\nx,1\nTotal,1\n");
    assert_mentions(&rig.fails(2, &RUN).stderr, &["line 3", "totals", "--every-row"]);
    assert_eq!(model.count(), 0);
    assert_eq!(outputs(&rig, &["--every-row"]), ["done x", "done Total"]);
}

#[test]
fn check_finds_a_template_that_would_fail_after_the_first_step() {
    let schema = "output_schema = { properties = { category = { type = 'string' }, about = { properties = { age = {} } }, \
         lines = { type = 'array', items = { properties = { sku = {} } } } } }";
    let model = model();
    for (schema, text, code, words) in [
        (schema, "{{ steps.c.category | shout }}", 2, "no filter `shout`"),
        (schema, "{{ steps.c.category.strip() }}", 2, "no methods"),
        (schema, "{{ steps.c.catagory }}", 2, "did you mean `category`?"),
        (schema, r#"{{ steps.c["catagory"] }}"#, 2, "did you mean `category`?"),
        (schema, "{{ steps.c.lines[0].skuu }}", 2, "did you mean `sku`?"),
        (schema, r#"{{ steps.c.lines | map("uper") | list }}"#, 2, "no filter `uper`"),
        (schema, r#"{{ steps.c.lines | selectattr("sku", "evn") | list }}"#, 2, "no test `evn`"),
        (schema, "{{ steps.c.about.aeg }}", 2, "has no `aeg`"),
        (schema, "{{ steps.c.category.name }}", 2, "of type string"),
        ("", "{{ steps.c.category }}", 2, "give its agent an `output_schema`"),
        (schema, "{{ steps.c.catagory | default(1) }}", 0, "warning: `steps.c.catagory`"),
        (schema, "{{ steps.c.unlisted }}", 0, "warning: `steps.c.unlisted`"),
    ] {
        assert_mentions(&two_steps(&model, schema, text).fails(code, &["check"]).stderr, &[words]);
    }
    let rig = two_steps(
        &model,
        schema,
        r#"{{ steps.c.about.age }} {{ steps.c.category[0] | upper }} {{ steps.c.lines[-1].sku }} {{ steps.c.lines | map(attribute="sku") | list }}"#,
    );
    assert!(!rig.fails(0, &["check"]).stderr.contains("warning"));
    rig.write("config.toml", rig.read("config.toml").replace("{ text =", "{ txet ="));
    assert_mentions(&rig.fails(2, &["check"]).stderr, &["reads `input.text`, which this does not give it"]);
}
