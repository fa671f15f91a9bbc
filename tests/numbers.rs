//! Numbers that a float cannot hold, on each way in and out.

use serde_json::json;

use crate::support::{Mock, Reply, Rig, assert_mentions, provider};

const ID: &str = "123456789012345678901234567890";
const ROW: &str = r#"{"id":123456789012345678901234567890,"rate":0.1000000000000000055511151231257827}"#;

fn echo() -> Mock {
    Mock::new(|request| Reply::with_headers(200, &[], String::from_utf8(request.body.clone()).unwrap()))
}

#[test]
fn they_pass_from_a_file_through_every_kind_of_tool_to_the_output() {
    let http = echo();
    let step = |name: &str, tool: &str, from: &str| {
        let args = format!("{{ order = 'A', id = '{{{{ {from}.id }}}}', rate = '{{{{ {from}.rate }}}}' }}");
        format!("[[workflows.w.steps]]\nname = '{name}'\ntool = '{tool}'\nargs = {args}\n")
    };
    let steps = [step("a", "web", "input"), step("b", "cat", "steps.a"), step("c", "s.write", "steps.b")].concat();
    let rig = Rig::new(&format!(
        "tools.web.url = '{}/{{{{ args.id }}}}'\ntools.cat.command = ['cat']\nmcp.s.command = ['sh', 'server.sh']\n{steps}",
        http.url
    ));
    rig.write("server.sh", include_str!("fixtures/mcp-server.sh"));
    rig.write("result", format!(r#"{{"content":[],"structuredContent":{ROW}}}"#));
    rig.write("rows.jsonl", format!("{ROW}\n{}\n", ROW.replace("890,", "891,")));

    let ran = rig.run(&["--json", "run", "w", "--file", "rows.jsonl", "--key-field", "id"]);
    assert_mentions(&ran.stdout, &[&format!(r#""key":"{ID}""#), &format!(r#""input":{ROW},"output":{ROW}"#)]);
    assert_mentions(&rig.read("calls"), &[&ROW[1..], "891,"]);
    assert!(http.paths().contains(&format!("/{ID}")), "{:?}", http.paths());
}

#[test]
fn they_pass_from_an_input_to_a_model_and_from_the_model_to_a_tool_and_the_output() {
    let model = Mock::counting(|turn, _| if turn == 0 { Reply::calls(&[("t", ROW)]) } else { Reply::says(ROW) });
    let tool = echo();
    let agent = "[agents.a]\nmodel = 'p/m'\ntools = ['t']\nprompt = 'Look up {{ input.id }}'\noutput_schema = {}";
    let rig = Rig::serving(&format!("{}[tools.t]\nurl = '{}'\n{agent}", provider(&model), tool.url));

    assert_eq!(rig.run(&["run", "a", "--input", ROW]).stdout.trim(), ROW);
    let messages = &model.bodies()[1]["messages"];
    assert_eq!((&messages[1]["content"], &messages[3]["content"]), (&json!(format!("Look up {ID}")), &json!(ROW)));
    let id = rig.ask(&["jobs"])[0]["id"].as_str().unwrap().to_owned();
    assert_mentions(&rig.run(&["--json", "show", &id]).stdout, &[&format!(r#""result":{ROW}"#)]);
}

#[test]
fn a_key_is_known_again_in_any_spelling_of_its_numbers() {
    let rig = Rig::serving(&format!("[tools.t]\ncommand = ['cat']{}", crate::support::one_step("t")));
    let submit = |order: &str| rig.ask(&["submit", "t", "--key", "k", "--input", &format!(r#"{{"order": {order}}}"#)]);
    assert_eq!(submit("1.50")[0]["id"], submit("15e-1")[0]["id"]);

    let long = |status, id: &str| {
        rig.fails(status, &["submit", "t", "--key", "long", "--input", &format!(r#"{{"order": {id}}}"#)])
    };
    assert_eq!(long(0, ID).stdout[..20], long(0, ID).stdout[..20]);
    assert_mentions(&long(1, &format!("{}1", &ID[..29])).stderr, &["already used with another input"]);
}
