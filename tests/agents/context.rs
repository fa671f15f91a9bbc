//! A full context.

use super::*;

/// A model whose context is 3,000 tokens, at four bytes each.
fn narrow(says: fn(usize) -> String) -> Mock {
    Mock::new(move |request| match request.body.len() / 4 {
        ..=3000 => Reply::chat(request),
        tokens => Reply::json(400, json!({"error": {"message": says(tokens)}})),
    })
}

fn with_figures(tokens: usize) -> String {
    format!("prompt is too long: {tokens} tokens > 3000 maximum")
}

fn refusals(model: &Mock) -> usize {
    model.requests().iter().filter(|request| request.body.len() / 4 > 3000).count()
}

#[test]
fn a_chat_that_outgrows_its_model_goes_on_and_the_limit_is_learned() {
    for says in [with_figures, |_| "Your input exceeds the context window of this model.".into()] {
        let model = narrow(says);
        let rig = Rig::serving(&format!("{}[agents.a]\nmodel = 'p/m'\nhistory = 50", provider(&model)));
        rig.write("rows.jsonl", (0..12).map(|n| format!("\"m{n} {}\"\n", "word ".repeat(200))).collect::<String>());
        let jobs = rig.ask(&["run", "a", "--file", "rows.jsonl", "--thread", "chat"]);
        assert_eq!(refusals(&model), 1);
        let last = model.bodies().pop().unwrap().to_string();
        assert_mentions(&last, &["left out", "m9 ", "m10 ", "m11 "]);
        assert!(!last.contains("m0 "));
        let story = rig.run(&["show", jobs[11]["id"].as_str().unwrap()]).stdout;
        assert_mentions(&story, &["recalled 11 exchanges", "exchanges of history"]);
    }
}

#[test]
fn a_huge_result_reaches_the_model_cut_and_with_context_nothing_is_refused() {
    for (keys, refused) in [("", 1), ("context = 3000", 0)] {
        let rows = json!(vec![json!({"city": "Lima", "total": 12.5}); 30_000]);
        let (model, tool) = (narrow(with_figures), Mock::new(move |_| Reply::json(200, rows.clone())));
        let rig = serving(&model, &tool, keys);
        let job = rig.outcome("a", json!("go"));
        assert_eq!((fate(&job), refusals(&model), tool.count()), ("done".into(), refused, 1));
        assert_mentions(
            results(&model)[0]["content"].as_str().unwrap(),
            &[r#"[{"city":"Lima""#, "of its 870001 bytes"],
        );
        assert_mentions(
            &rig.run(&["show", job["id"].as_str().unwrap()]).stdout,
            &["turn-1.call-1 after", "fit 3000 tokens"],
        );
    }
}
