//! `${NAME}` in the config: where its value comes from, and keeping it out of what is written down.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex_lite::Regex;
use rienda_actors::template::{Scope, Template};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| crate::text::pattern(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}"));

/// Shorter values are not secrets, and would be found in text that has nothing to do with them.
const SHORTEST_SECRET: usize = 6;
const LARGEST_FILE: u64 = 64 << 10;

/// The variable, else the file that `NAME_FILE` names, else the systemd credential.
fn look_up(name: &str) -> Result<SecretString, String> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let credential = variable("CREDENTIALS_DIRECTORY").map(|folder| PathBuf::from(folder).join(name));
    let file = variable(&format!("{name}_FILE")).map(PathBuf::from).or(credential.filter(|path| path.exists()));
    let value = match (variable(name), file) {
        (Some(value), _) => value.into_string().map_err(|_| format!("{name} is not UTF-8"))?,
        (None, Some(path)) => crate::text::read_file(&path, LARGEST_FILE)
            .map_err(|error| format!("{name} cannot be read from {}: {error}", path.display()))?,
        (None, None) => String::new(),
    };
    match value.trim() {
        "" => Err(format!("{name} is not set; export it, or name a file that holds it in {name}_FILE")),
        value => Ok(value.into()),
    }
}

pub fn has_reference(text: &str) -> bool {
    REFERENCE.is_match(text)
}

/// Taken as it stands, `$NAME` would be a secret that anyone can guess.
fn require_braces(text: &str) -> Result<(), String> {
    let is_bare = crate::text::pattern(r"^(Bearer )?\$[A-Z][A-Z0-9_]*$").is_match(text);
    if is_bare { Err("a variable needs braces here; write ${NAME}".into()) } else { Ok(()) }
}

#[derive(Clone)]
enum Part<T> {
    Written(T),
    Reference(String),
}

fn split(text: &str) -> Vec<Part<String>> {
    let names = REFERENCE.captures_iter(text).map(|found| Some(Part::Reference(found[1].to_owned())));
    let written = REFERENCE.split(text).map(|text| Part::Written(text.to_owned()));
    written.zip(names.chain([None])).flat_map(|(written, name)| [Some(written), name]).flatten().collect()
}

/// The secrets that one entry of the config has looked up.
#[derive(Clone, Default)]
pub struct Secrets(Vec<SecretString>);

impl Secrets {
    /// Also for a secret that is written in the config itself, and so was never looked up.
    pub fn add(&mut self, secret: &SecretString) {
        if secret.expose_secret().len() >= SHORTEST_SECRET {
            self.0.push(secret.clone());
        }
    }

    fn look_up(&mut self, name: &str) -> Result<SecretString, String> {
        look_up(name).inspect(|secret| self.add(secret))
    }

    /// Servers echo keys and URLs in their errors, and commands print their environment.
    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret.expose_secret(), "[secret]"))
    }
}

/// Text that may hold `${NAME}`.
#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct SecretText(String);

impl TryFrom<String> for SecretText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        require_braces(&text).map(|()| Self(text))
    }
}

impl SecretText {
    pub fn resolve(&self, seen: &mut Secrets) -> Result<SecretString, String> {
        let mut text = String::new();
        for part in split(&self.0) {
            match part {
                Part::Written(written) => text += &written,
                Part::Reference(name) => text += seen.look_up(&name)?.expose_secret(),
            }
        }
        Ok(text.into())
    }

    /// The text, if it holds no reference.
    pub fn literal(&self) -> Option<&str> {
        (!has_reference(&self.0)).then_some(&self.0)
    }
}

/// A template that may hold `${NAME}`. The two never meet: a secret is not evaluated, and a
/// `${NAME}` in a template's data is not looked up.
#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct SecretTemplate(Vec<Part<Template>>);

impl TryFrom<String> for SecretTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        require_braces(&text)?;
        let compile = |part| match part {
            Part::Written(source) => Template::try_from(source).map(Part::Written),
            Part::Reference(name) => Ok(Part::Reference(name)),
        };
        split(&text).into_iter().map(compile).collect::<Result<_, _>>().map(Self)
    }
}

impl SecretTemplate {
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.0.iter().filter_map(|part| if let Part::Written(template) = part { Some(template) } else { None })
    }

    pub fn resolve(&self, seen: &mut Secrets) -> Result<FilledTemplate, String> {
        let fill = |part: &Part<Template>| match part {
            Part::Written(template) => Ok(Filled::Template(template.clone())),
            Part::Reference(name) => seen.look_up(name).map(Filled::Secret),
        };
        self.0.iter().map(fill).collect::<Result<_, _>>().map(FilledTemplate)
    }
}

enum Filled {
    Template(Template),
    Secret(SecretString),
}

/// A [`SecretTemplate`] whose secrets have been looked up.
pub struct FilledTemplate(Vec<Filled>);

impl FilledTemplate {
    pub fn render(
        &self,
        scope: &Scope,
        how: fn(&Template, &Scope) -> Result<String, String>,
    ) -> Result<String, String> {
        let render = |part: &Filled| match part {
            Filled::Template(template) => how(template, scope),
            Filled::Secret(secret) => Ok(secret.expose_secret().to_owned()),
        };
        self.0.iter().map(render).collect()
    }
}

impl std::fmt::Debug for SecretText {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SecretText(..)")
    }
}

impl std::fmt::Debug for SecretTemplate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SecretTemplate(..)")
    }
}
