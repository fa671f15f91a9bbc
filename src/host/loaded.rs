//! One reading of the config, with its secrets looked up and its adapters built.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rienda_actors::settings::Settings;
use rienda_actors::world::Setup;

use super::alerts::Sink;
use super::callers::Callers;
use super::links::Sealing;
use super::seals::Seals;
use crate::config::file::File;
use crate::config::{Config, ConfigError, Disabled};
use crate::files::Files;
use crate::intake::webhook::Hook;
use crate::models::Providers;
use crate::programs::{self, Sessions};
use crate::resources::{Demand, Fit};
use crate::state::Location;
use crate::tools::Toolbox;

pub struct Loaded {
    pub config: Config,
    pub setup: Setup,
    pub providers: Arc<Providers>,
    pub sessions: Arc<Sessions>,
    pub files: Files,
    pub seals: Seals,
    pub callers: Callers,
    pub database: Location,
    /// `None` for one that is disabled.
    pub hooks: BTreeMap<String, Option<Hook>>,
    pub alerts: Option<Result<Sink, String>>,
    /// Each entry that lacks a secret, and which.
    pub disabled: Vec<String>,
    /// Why fewer jobs are run at once than `max_running` allows.
    pub shortfall: Option<String>,
}

impl AsRef<Config> for Loaded {
    fn as_ref(&self) -> &Config {
        &self.config
    }
}

impl Loaded {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Self::new(Config::load(path)?, Arc::default(), Files::default(), Seals::default())
    }

    /// Programs that are running keep their keys.
    pub fn read_again(&self) -> Result<Self, ConfigError> {
        Self::new(Config::load(&self.config.path)?, self.sessions.clone(), self.files.clone(), self.seals.clone())
    }

    fn new(config: Config, sessions: Arc<Sessions>, files: Files, seals: Seals) -> Result<Self, ConfigError> {
        let (file, mut disabled) = (&config.file, Vec::new());
        let mut note = |what: &str, why: &String| disabled.push(format!("{what} is disabled: {why}"));

        let providers = Arc::new(Providers::new(&file.providers, &files));
        let mut lanes = Disabled { providers: providers.disabled(), tools: BTreeMap::new() };
        let tools = Toolbox::new(&config, &files, programs::adapters(&config, &lanes, &sessions, &files));
        lanes.tools = tools.disabled();
        let missed = lanes.providers.iter().filter(|(name, _)| config.may_use_provider(name));
        missed.for_each(|(name, why)| note(&format!("the provider `{name}`"), why));
        lanes.tools.iter().for_each(|(name, why)| note(&format!("the tool `{name}`"), why));
        let Fit { jobs, shortfall } = demand(file).fit();
        let settings = Arc::new(Settings { max_running: jobs, ..config.settings(&lanes) });
        let setup = Setup { settings, models: providers.clone(), tools: Arc::new(Sealing(tools, seals.clone())) };

        let callers = Callers::new(file, &mut note)?;
        let database = Location::of(&config);
        database.missing_secret().into_iter().for_each(|why| note("the daemon", why));
        let hooks = file.webhooks.iter().map(|(name, hook)| {
            (name.clone(), Hook::new(name, hook).inspect_err(|why| note(&format!("the webhook `{name}`"), why)).ok())
        });
        let hooks = hooks.collect();
        let alerts = file
            .alerts
            .as_ref()
            .map(|alerts| Sink::new(alerts, config.folder()).inspect_err(|why| note("[alerts]", why)));
        if let Some(Err(why)) = file.traces.as_ref().map(crate::config::file::Traces::collector) {
            note("[traces]", &why);
        }
        Ok(Self {
            config,
            setup,
            providers,
            sessions,
            files,
            seals,
            callers,
            database,
            hooks,
            alerts,
            disabled,
            shortfall,
        })
    }
}

fn demand(file: &File) -> Demand {
    Demand {
        jobs: file.daemon.max_running.get(),
        jobs_start_children: !file.programs.is_empty() || file.tools.values().any(|tool| tool.command.is_some()),
        lasting_children: file.mcp.values().filter(|server| server.command.is_some()).count(),
    }
}
