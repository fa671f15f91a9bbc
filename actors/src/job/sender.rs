//! Who gave a command. This is a stored format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub via: Via,
    /// The client whose token was used. Over the API, `None` means the daemon's own token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The number of the one hold that a link may decide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Cli,
    Api,
    Console,
    Link,
    /// A way that only a later release knows.
    #[serde(other)]
    Other,
}

impl Sender {
    pub const CLI: Self = Self { via: Via::Cli, client: None, hold: None };

    /// Whether a person clicked, who must be told if another decided first. A script may just be repeating itself.
    pub fn is_a_tap(&self) -> bool {
        matches!(self.via, Via::Console | Via::Link)
    }
}

impl std::fmt::Display for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self.via {
            Via::Cli => "on the command line",
            Via::Api if self.client.is_none() => "over HTTP, with the daemon's token",
            Via::Api => "over HTTP",
            Via::Console => "in the console",
            Via::Link => "through a link",
            Via::Other => "in another way",
        })?;
        self.client.iter().try_for_each(|client| write!(f, ", with the token of `{client}`"))
    }
}
