//! The `invalid` failures that every request on a lane would meet. They halt it, so that a batch waits for the
//! config to be corrected and does not die job by job.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::evidence::Evidence;
use super::rules::When::{self, All, Code, Is, Says, Status};
use crate::text::pattern;

/// Each with its cure, unless the provider's own words are enough.
pub type Table = &'static [(When, Option<&'static str>)];

const WORKSPACE: &str = r#"give the provider headers = { anthropic-workspace-id = "ID" }, with its workspace's id"#;
const RESPONSES: &str = r#"give the provider api = "openai-responses""#;
const TOKENS_FIELD: &str = r#"give the provider max_tokens_field = "max_completion_tokens""#;

pub const OF_THE_PROVIDER: Table = &[
    (Code(&["model_not_found", "model_decommissioned", "deploymentnotfound", "invalid_model", "unknown_model"]), None),
    (All(&[Status(&[404, 410]), Says(&["model", "deployment", "no endpoints found for"])]), None),
    (All(&[Status(&[400]), Says(&["not a valid model", "model not exist", "model not found"])]), None),
    (All(&[Status(&[400]), Says(&["invalid model", "unknown model", "unexpected model name"])]), None),
    (Says(&["must be verified to use the model"]), None),
    (Says(&["anthropic-workspace-id"]), Some(WORKSPACE)),
    (All(&[Status(&[404]), Says(&["workspace"])]), Some(WORKSPACE)),
];

pub const OF_OWN_REQUESTS: Table = &[
    (All(&[Says(&["v1/responses"]), Says(&["function tools", "chat/completions", "only supported"])]), Some(RESPONSES)),
    (All(&[Says(&["v1/responses"]), Is(|evidence| evidence.error["param"] == "reasoning_effort")]), Some(RESPONSES)),
    (Says(&["use 'max_completion_tokens' instead"]), Some(TOKENS_FIELD)),
    (Says(&["anthropic-version", "api-version", "api version"]), Some("check the provider's `api_version`")),
    (Says(&["anthropic-beta"]), Some("check the provider's `headers`")),
    (Says(&["--enable-auto-tool-choice", "--jinja", "does not support tools"]), None),
    (Is(|evidence| (300..400).contains(&evidence.status)), None),
    (Is(knows_no_such_path), Some("check the provider's `base_url` and `api`")),
];

/// Whether this is a web server's bare "not found", and not an API's about something that the request names.
pub fn knows_no_such_path(evidence: &Evidence) -> bool {
    static BARE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(404:? )?(page |file |resource )?not found\W*$|^invalid url|^unknown request url|has no message$")
    });
    evidence.status == 405 || (evidence.status == 404 && BARE.is_match(&evidence.wording))
}
