//! The providers that `init` adds to a config, so that `--model` needs only a key.

const HEADING: &str = "
# For a real model, set its provider's variable and add --model PROVIDER/MODEL, or change `model` above.
# A provider whose variable is unset is disabled, and nothing else is. Delete those that you will not use.
";

const LOCAL: &str = r#"
# llama.cpp, vLLM or Ollama, for example LOCAL_URL=http://127.0.0.1:8080/v1
[providers.local]
api = "openai"
base_url = "${LOCAL_URL}"
limits = { concurrency = 2 }    # its queue would otherwise outlast the timeout
"#;

/// Each with its `api`, and its `base_url` unless that is the API's own.
const VENDORS: [(&str, &str, Option<&str>); 8] = [
    ("openai", "openai-responses", None),
    ("anthropic", "anthropic", None),
    ("gemini", "gemini", None),
    ("deepseek", "openai", Some("https://api.deepseek.com")),
    ("groq", "openai", Some("https://api.groq.com/openai/v1")),
    ("mistral", "openai", Some("https://api.mistral.ai/v1")),
    ("openrouter", "openai", Some("https://openrouter.ai/api/v1")),
    ("xai", "openai", Some("https://api.x.ai/v1")),
];

/// The tables to append to a template's config. `--model` reaches only agents, so one with none gets nothing.
pub fn missing_from(config: &str) -> String {
    if !config.contains("\n[agents.") {
        return String::new();
    }
    let missing = VENDORS.iter().filter(|(name, ..)| !config.contains(&format!("\n[providers.{name}]")));
    let tables = missing.map(|(name, api, base_url)| {
        let base_url = base_url.map(|url| format!("base_url = \"{url}\"\n")).unwrap_or_default();
        let variable = name.to_uppercase() + "_API_KEY";
        format!("\n[providers.{name}]\napi = \"{api}\"\n{base_url}api_key = \"${{{variable}}}\"\n")
    });
    format!("{HEADING}{}{LOCAL}", tables.collect::<String>())
}
