//! Files to and from tools.

use super::*;

#[test]
fn a_command_and_a_program_find_a_path_for_as_long_as_they_run() {
    let tool = "[tools.copy]\ncommand = ['sh', '-c', 'cp \"$0\" copy; cat', '{{ args.scans[0].path }}']";
    let program = r#"[programs.read]
        command = ['sh', '-c', 'cat "$(sed "s/.*\"path\":\"//; s/\".*//")"']"#;
    let (rig, picture) = (Rig::serving(&format!("{DAEMON}{tool}{}{program}", passing("copy"))), sample(PNG, 200_000));
    let (id, plain) = (upload(&rig, "a.png", &picture)["$file"].take(), json!({"$file": "x", "path": "as it is"}));
    let job = rig.outcome("copy", json!({"scans": [{"$file": id, "path": "config.toml", "size": 1}, plain]}));
    let [file, other] = [0, 1].map(|at| &job["output"]["scans"][at]);
    assert!(std::fs::read(rig.path("copy")).unwrap() == picture);
    assert_eq!((&file["size"], other), (&json!(200_000), &plain));
    let path = std::path::Path::new(file["path"].as_str().unwrap());
    assert!(path.is_absolute() && path.ends_with("a.png") && !path.exists(), "{file}");
    assert_eq!(rig.outcome("read", upload(&rig, "notes", b"the text"))["output"], "the text");
}

#[test]
fn an_http_tool_finds_data_in_json_and_in_a_form() {
    let (tool, picture) = (Mock::tool(), sample(PNG, 200_000));
    let form = "headers.content-type = 'application/x-www-form-urlencoded'\nbody.image = 'x,{{ args.scan.data }}'";
    let tools = format!("[tools.json]\nurl = '{0}'\n[tools.form]\nurl = '{0}'\n{form}", tool.url);
    let rig = Rig::serving(&format!("{DAEMON}{tools}{}{}", passing("json"), passing("form")));
    let mut file = upload(&rig, "a.png", &picture);
    for task in ["json", "form"] {
        assert_eq!(fate(&rig.outcome(task, json!({"scan": file}))), "done");
    }
    file["data"] = json!(base64(&picture));
    assert!(tool.bodies()[0] == json!({"scan": file}));
    let sent: Vec<_> = form_urlencoded::parse(&tool.requests()[1].body).into_owned().collect();
    assert!(sent == [("image".to_owned(), format!("x,{}", base64(&picture)))]);
}

#[test]
fn a_tools_templates_find_the_files_of_the_jobs_input_too() {
    let tool = Mock::tool();
    let rig = Rig::serving(&format!(
        "{DAEMON}[tools.post]\nurl = '{}'\nbody = '{{{{ job.input.scan.data }}}}'
        [tools.read]\ncommand = ['cat', '{{{{ job.input.scan.path }}}}']
        [workflows.w]\nsteps = [{{ name = 'a', tool = 'post' }}, {{ name = 'b', tool = 'read' }}]",
        tool.url
    ));
    let mut scan = upload(&rig, "notes", b"the text");
    scan["path"] = json!("config.toml");
    assert_eq!(rig.outcome("w", json!({"scan": scan}))["output"], "the text");
    assert_eq!(tool.bodies(), [base64(b"the text")]);
}

#[test]
fn an_http_answer_is_a_file_by_its_bytes_and_half_of_one_is_no_result() {
    let document = sample(PDF, 5 << 20);
    let tool = serves(&document);
    let rig = Rig::serving(&format!("{DAEMON}[tools.print]\nurl = '{}'{}", tool.url, passing("print")));
    let file = rig.outcome("print", json!({}))["output"].take();
    assert_eq!([&file["name"], &file["type"]], ["print.pdf", "application/pdf"]);
    assert!(download(&rig, &file).unwrap() == document);

    tool.answer(|_| binary(b"BMI,age".into(), 7));
    assert_eq!(rig.outcome("print", json!({}))["output"], "BMI,age");
    for length in [100, 100_000] {
        tool.answer(move |_| binary(sample(PNG, length), length + 1));
        let job = rig.outcome("print", json!({}));
        assert_eq!(fate(&job), "held in_doubt");
        assert_mentions(&job["message"], &["could not be kept"]);
    }
}

#[test]
fn a_kill_after_a_tools_file_is_stored_and_before_its_record_loses_nothing() {
    let picture = sample(PNG, 200_000);
    let tool = Mock::new(|_| Reply::never());
    let mut rig =
        Rig::serving(&format!("{DAEMON}{QUICK}[tools.draw]\nurl = '{}'\neffect = 'none'{}", tool.url, passing("draw")));
    let id = rig.submit("draw", json!({}));
    tool.until_asked(1);
    // The store is now as such a kill leaves it: the file is whole, and no job holds it.
    let file = upload(&rig, "draw.png", &picture);
    tool.answer(|_| binary(sample(PNG, 200_000), 200_000));
    rig.crash();
    assert_eq!(rig.settled(&id)["output"], file);
    assert!(download(&rig, &file).unwrap() == picture);
}

#[test]
fn an_mcp_servers_pictures_and_documents_become_files() {
    let model = Mock::counting(|turn, _| match turn {
        0 => Reply::calls(&[("s__write", r#"{"order":"A"}"#)]),
        _ => Reply::says("seen"),
    });
    let tasks = "[[workflows.w.steps]]\nname = 'only'\ntool = 's.write'\nargs.order = 'A'
        [agents.a]\nmodel = 'p/m'\ntools = ['s.write']\n[mcp.s]\ncommand = ['sh', 'server.sh']";
    let mut rig = Rig::new(&format!("{DAEMON}{}{tasks}", provider(&model)));
    rig.write("server.sh", include_str!("../fixtures/mcp-server.sh"));
    rig.serve();
    let image = json!({"type": "image", "mimeType": "image/jpeg", "data": base64(PNG)});
    let document = json!({"type": "resource", "resource": {"uri": "file:///docs/terms.pdf", "blob": base64(PDF)}});
    let text = json!({"type": "text", "text": "Here."});
    let output = |answer: Value| {
        rig.write("result", answer.to_string());
        rig.outcome("w", json!({}))["output"].take()
    };
    let file = output(json!({"content": [image]}));
    assert_eq!((&file["name"], download(&rig, &file).unwrap()), (&json!("write.png"), PNG.to_vec()));
    let both = output(json!({"content": [text, image, document]}));
    assert_eq!(both, json!({"result": "Here.", "files": [file, upload(&rig, "known", PDF)]}));
    assert_eq!(both["files"][1]["name"], "terms.pdf");
    assert_eq!(output(json!({"content": [image], "structuredContent": {"shot": image}}))["shot"]["data"], file);
    assert_eq!(
        output(json!({"content": [text, image], "structuredContent": {"n": 1}})),
        json!({"n": 1, "files": [file]})
    );

    assert_eq!(rig.outcome("a", json!("go"))["output"], "seen");
    let messages = &model.bodies()[1]["messages"];
    assert_mentions(&messages[2], &["Here."]);
    assert_mentions(&messages[3], &[&base64(PNG)]);
}
