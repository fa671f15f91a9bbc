//! The config's JSON Schema agrees with the configs that readers are shown, and with the manual.

use std::fs;
use std::path::{Path, PathBuf};

use rienda_actors::schema::Schema;
use serde_json::Value;

use crate::support::Rig;

fn schema() -> Schema {
    Schema::try_from(Rig::new("").ask(&["schema"]).remove(0)).unwrap()
}

fn check(schema: &Schema, config: &str) -> Result<(), String> {
    schema.check(&toml::from_str(config).unwrap())
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let shown = entries.map(Result::unwrap).filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    shown.flat_map(|entry| files_under(&entry.path())).collect()
}

/// The blocks of a page build on each other, so they are read as one file.
fn config_in(path: &Path) -> Option<String> {
    let read = || fs::read_to_string(path).unwrap();
    let block = |rest: &str| rest.split_once("```").unwrap().0.to_owned();
    match path.extension().and_then(|it| it.to_str()) {
        Some("md") => read().split("```toml\n").skip(1).map(block).reduce(|all, next| all + &next),
        _ => path.ends_with("config.toml").then(read),
    }
}

/// Every key at any depth, with its own schema.
fn keys(schema: &Value) -> Vec<(&String, &Value)> {
    let own: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    let inner = ["additionalProperties", "items"].into_iter().filter_map(|keyword| schema.get(keyword));
    let below: Vec<_> = own.iter().map(|(_, it)| *it).chain(inner).flat_map(keys).collect();
    [own, below].concat()
}

#[test]
fn every_config_in_the_docs_and_examples_fits_it() {
    let (schema, mut checked) = (schema(), 0);
    for place in ["README.md", "config.toml", "docs", "examples", "systemd", "src/cli/init"] {
        for path in files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join(place)) {
            if let Some(config) = config_in(&path) {
                assert_eq!(check(&schema, &config), Ok(()), "{}:\n{config}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 15, "only {checked} configs were found");
}

#[test]
fn a_misspelt_key_or_a_wrong_value_does_not_fit_it() {
    let schema = schema();
    for (config, word) in [
        ("agent.a.model = 'p/m'", "agent"),
        ("daemon.statedir = 'x'", "statedir"),
        ("retry.base = 1", "base"),
        ("providers.p.api = 'antropic'", "antropic"),
        ("providers.p = { api = 'openai', ramp.start_rmp = 1 }", "start_rmp"),
        ("providers.p = { api = 'openai', limits.rpm = 0 }", "rpm"),
        ("tools.t = { url = 'http://a', effect = 'twice' }", "twice"),
        ("agents.a.system = 'x'", "model"),
        ("workflows.w.steps = [{ name = 'a', undo = { tool = 't', arg = 1 } }]", "arg"),
    ] {
        assert!(check(&schema, config).is_err_and(|why| why.contains(word)), "{config}");
    }
    assert_eq!(check(&schema, "providers.p = { api = 'openai', ramp = false, breaker.failures = 2 }"), Ok(()));
}

#[test]
fn every_key_is_described_in_it_and_named_in_the_manual() {
    let (schema, manual) = (schema(), include_str!("../docs/config.md"));
    let words: Vec<_> = manual.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let keys = keys(schema.as_json());
    assert!(keys.iter().any(|(key, _)| *key == "double_every"));
    for (key, its_schema) in keys {
        assert!(its_schema["description"].is_string() && words.contains(&key.as_str()), "{key}: {its_schema}");
    }
    assert!(!schema.as_json().to_string().contains(r#""null""#), "TOML has no null");
}
