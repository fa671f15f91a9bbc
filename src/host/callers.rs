//! Who a token belongs to.

use std::collections::HashMap;
use std::sync::Arc;

use rienda_actors::json;
use secrecy::ExposeSecret;

use crate::config::ConfigError;
use crate::config::file::{File, Names};
use crate::config::secret::Secrets;

#[derive(Clone)]
pub enum Caller {
    /// Whoever can open the control socket, or a browser that they have signed in.
    Socket,
    /// The holder of `[daemon] token`.
    Daemon,
    Client(Arc<Client>),
}

pub struct Client {
    name: String,
    tasks: Names,
    providers: Names,
    is_operator: bool,
}

impl Caller {
    /// The client who owns the jobs and files that this caller makes.
    pub fn client(&self) -> Option<&str> {
        self.as_client().map(|client| client.name.as_str())
    }

    /// The one client whose jobs and files it sees. With none, it sees all.
    pub fn confined_to(&self) -> Option<&str> {
        self.client().filter(|_| !self.is_operator())
    }

    pub fn sees(&self, owner: Option<&str>) -> bool {
        self.confined_to().is_none_or(|client| Some(client) == owner)
    }

    pub fn is_operator(&self) -> bool {
        self.as_client().map_or(matches!(self, Self::Socket), |client| client.is_operator)
    }

    pub fn may_run(&self, task: &str) -> bool {
        self.as_client().is_none_or(|client| client.tasks.covers(task))
    }

    pub fn may_use(&self, provider: &str) -> bool {
        self.as_client().is_none_or(|client| client.providers.covers(provider))
    }

    fn as_client(&self) -> Option<&Client> {
        if let Self::Client(client) = self { Some(client) } else { None }
    }
}

/// By the hash of their tokens, so that the time a look-up takes says nothing of a token.
pub struct Callers(HashMap<String, Caller>);

impl Callers {
    /// A caller whose token cannot be looked up is left out, and `disabled` is told which and why.
    pub fn new(file: &File, mut disabled: impl FnMut(&str, &String)) -> Result<Self, ConfigError> {
        let clients = file.clients.iter().map(|(name, it)| {
            let (tasks, providers) = (it.tasks.clone(), it.providers.clone());
            (
                &it.token,
                Caller::Client(Arc::new(Client { name: name.clone(), tasks, providers, is_operator: it.operator })),
            )
        });
        let called =
            |caller: &Caller, daemon: &str| caller.client().map_or(daemon.into(), |it| format!("the client `{it}`"));
        let mut callers = HashMap::new();
        for (token, caller) in [(&file.daemon.token, Caller::Daemon)].into_iter().chain(clients) {
            let token = token.as_ref().map(|token| token.resolve(&mut Secrets::default()));
            let token = token
                .and_then(|it| it.inspect_err(|why| disabled(&called(&caller, "the HTTP API on `listen`"), why)).ok());
            let Some(token) = token.filter(|token| !token.expose_secret().is_empty()) else { continue };
            if let Some(other) = callers.insert(json::hash(token.expose_secret()), caller.clone()) {
                let (one, other) = (called(&other, "[daemon]"), called(&caller, "[daemon]"));
                let cure = "give each its own, such as from `openssl rand -hex 32`";
                return Err(ConfigError(format!("error: {one} and {other} have the same `token`; {cure}")));
            }
        }
        Ok(Self(callers))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each with the hash of its token.
    pub fn operators(&self) -> impl Iterator<Item = (&str, &Caller)> {
        self.0.iter().filter(|(_, caller)| caller.is_operator()).map(|(hash, caller)| (&**hash, caller))
    }

    pub fn by_token(&self, token: &str) -> Option<&Caller> {
        self.0.get(&json::hash(token))
    }
}
