//! Finds, reads and checks the config file.

mod advice;
pub mod file;
mod included;
mod price_file;
mod prices;
mod problem;
mod schema;
pub mod secret;
mod settings;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rienda_actors::json;
use rienda_actors::lane::LaneId;
use rienda_actors::settings::Settings;
use serde::Deserialize;

use self::file::File;
use self::prices::Prices;
use self::problem::Problem;
pub use self::schema::schema;
pub use self::settings::Disabled;

const LARGEST_CONFIG: u64 = 4 << 20;
pub const NAME: &str = "config.toml";
const USUAL_PLACES: [&str; 2] = [NAME, "/etc/rienda/config.toml"];

/// Ready to print, with every fault at its line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

pub struct Config {
    pub path: PathBuf,
    source: String,
    /// The texts of the files that it names.
    included: Vec<String>,
    pub file: File,
    prices: Prices,
}

/// `chosen` comes from `--config` or `$RIENDA_CONFIG`.
pub fn locate(chosen: Option<&Path>) -> Result<PathBuf, ConfigError> {
    let usual = || USUAL_PLACES.iter().map(Path::new).find(|path| path.exists());
    let missing = || {
        let next = "write a starter with `rienda init`, or name a file with --config FILE";
        ConfigError(format!("error: there is no {NAME} here or in /etc/rienda; {next}"))
    };
    chosen.or_else(usual).map(Path::to_owned).ok_or_else(missing)
}

/// The state folder, read without judging the rest, so that a slip in the file locks nobody out of
/// the daemon that is running.
pub fn state_dir(path: &Path) -> Result<PathBuf, ConfigError> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outline {
        daemon: Daemon,
    }
    #[derive(Default, Deserialize)]
    struct Daemon {
        state_dir: Option<PathBuf>,
    }
    let outline: Outline = parse(path, &read(path)?)?;
    Ok(folder(path).join(outline.daemon.state_dir.unwrap_or(file::Daemon::default().state_dir)))
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn read(path: &Path) -> Result<String, ConfigError> {
    let unreadable = |error| ConfigError(format!("error: cannot read the config {}: {error}", path.display()));
    crate::text::read_file(path, LARGEST_CONFIG).map_err(unreadable)
}

fn parse<T: serde::de::DeserializeOwned>(path: &Path, source: &str) -> Result<T, ConfigError> {
    toml::from_str(source).map_err(|error| ConfigError(Problem::from_toml(&error).render(path, source)))
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(path, read(path)?)
    }

    pub fn parse(path: &Path, source: String) -> Result<Self, ConfigError> {
        let misread = |error| ConfigError(Problem::from_toml(&error).render(path, &source));
        let mut document = toml::de::DeTable::parse(&source).map_err(misread)?;
        let named = included::take(document.get_mut(), folder(path));
        let mut file = File::deserialize(toml::de::Deserializer::from(document)).map_err(misread)?;
        let (mut included, mut problems) = (Vec::new(), Vec::new());
        for one in named {
            let Some(agent) = file.agents.get_mut(&one.agent) else { continue };
            match one.read_into(agent, folder(path)) {
                Ok(text) => included.push(text),
                Err(problem) => problems.push(problem),
            }
        }
        let prices = Prices::read(&file.providers, folder(path), &mut problems);
        // Not validated if an included file is at fault, since its agent would then get misleading errors too.
        if problems.is_empty() {
            problems = validate::validate(&file, &prices.lists);
        }
        let config = Self { path: path.to_owned(), source, included, file, prices };
        let errors: Vec<_> = problems.iter().filter(|it| it.is_error).map(|problem| config.render(problem)).collect();
        if errors.is_empty() { Ok(config) } else { Err(ConfigError(errors.join("\n\n"))) }
    }

    pub fn render(&self, problem: &Problem) -> String {
        problem.render(&self.path, &self.source)
    }

    /// The same for files that differ only in comments and layout.
    pub fn digest(&self) -> String {
        let values = toml::from_str::<toml::Table>(&self.source).unwrap_or_default();
        let files = self.included.iter().map(json::hash).chain(self.prices.digests.iter().cloned());
        json::hash(json::encode(&values) + &files.collect::<String>())
    }

    /// Where relative paths start.
    pub fn folder(&self) -> PathBuf {
        let folder = Path::new(".").join(folder(&self.path));
        std::path::absolute(&folder).unwrap_or(folder)
    }

    /// Relative if the config's path was, since the path of a socket must be short.
    pub fn state_dir(&self) -> PathBuf {
        folder(&self.path).join(&self.file.daemon.state_dir)
    }

    pub fn shutdown_grace(&self) -> Duration {
        let slowest = self.slowest_effect().map(|(_, timeout)| timeout.0).unwrap_or_default();
        let enough = slowest.max(Duration::from_secs(30)) + Duration::from_secs(5);
        self.file.daemon.shutdown_grace.map_or(enough, |grace| grace.0)
    }

    pub fn settings(&self, disabled: &Disabled) -> Settings {
        settings::settings(self, disabled)
    }

    /// The providers that the program names, or else all that are usable and not simulated, in the config's order.
    pub fn providers_of(&self, program: &file::Program, disabled: &Disabled) -> Vec<String> {
        #[derive(Default, Deserialize)]
        struct Outline {
            providers: BTreeMap<toml::Spanned<String>, serde::de::IgnoredAny>,
        }
        program.providers.clone().unwrap_or_else(|| {
            let mut names: Vec<_> =
                toml::from_str::<Outline>(&self.source).unwrap_or_default().providers.into_keys().collect();
            names.sort_by_key(|name| name.span().start);
            let is_real =
                |name: &String| self.file.providers.get(name).is_some_and(|it| it.api != file::Api::Simulated);
            names
                .into_iter()
                .map(toml::Spanned::into_inner)
                .filter(|it| is_real(it) && !disabled.providers.contains_key(it))
                .collect()
        })
    }

    /// Whether a task or the gateway may reach the provider. One that only `--model` would choose does not count.
    pub fn may_use_provider(&self, name: &str) -> bool {
        let File { daemon, agents, programs, clients, .. } = &self.file;
        (daemon.listen.is_some() && daemon.token.is_some())
            || clients.values().any(|client| client.providers.covers(name))
            || agents.values().flat_map(|agent| agent.models()).any(|model| model.provider() == name)
            || programs.values().any(|it| it.providers.as_ref().is_none_or(|own| own.iter().any(|it| it == name)))
    }

    /// The entry of a price file that each model in the config takes.
    pub fn chosen_prices(&self, settings: &Settings) -> BTreeMap<String, String> {
        let providers = self.file.providers.iter();
        let named = providers.flat_map(|(name, it)| it.models.keys().map(|model| LaneId::new(name, model)));
        let models = self.file.agents.values().flat_map(|agent| agent.models()).cloned().chain(named);
        models.filter_map(|model| Some((model.to_string(), settings.price(&model)?.entry.clone()?))).collect()
    }

    pub fn advice(&self, settings: &Settings) -> Vec<Problem> {
        advice::advise(self, settings)
    }
}
