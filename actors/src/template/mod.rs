//! Templates from the config. What they are filled with is data, and is never evaluated.

mod figures;
mod operands;
mod pieces;
mod program;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::operands::{Misread, Source};
use self::program::Program;
pub use self::scope::Scope;
use crate::json::Json;

/// Ends a loop that runs away, at far more work than any prompt needs.
const FUEL: u64 = 5_000_000;

static PLAIN: LazyLock<Environment> = LazyLock::new(|| environment(Ok, Source::Json));
static URL: LazyLock<Environment> = LazyLock::new(|| environment(escape_for_url, Source::Json));
/// For conditions. A strict environment fails at the first missing name, so `a or b` would fail though `b` is true.
static LENIENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = environment(Ok, Source::Json);
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment
});
/// For trial runs, which go on past what is not known yet, such as the results of steps.
static TRIAL: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = environment(Ok, Source::Table);
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_formatter(|_, _, _| Ok(()));
    environment
});

fn environment(escape: fn(String) -> Result<String, Error>, source: Source) -> Environment<'static> {
    let mut environment = Environment::new();
    operands::replace_tests(&mut environment, source);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.add_filter("pieces", pieces::pieces);
    environment.set_fuel(Some(FUEL));
    environment.set_formatter(move |out, state, value| Ok(out.write_str(&escape(scope::to_text(state, value)?)?)?));
    environment
}

fn escape_for_url(text: String) -> Result<String, Error> {
    // URL parsers fold these into the path above, even when they are percent-encoded.
    if text == "." || text == ".." {
        return Err(Error::new(ErrorKind::InvalidOperation, format!("`{text}` cannot be part of a URL")));
    }
    Ok(percent_encoding::utf8_percent_encode(&text, RESERVED).to_string())
}

const RESERVED: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A minijinja template that is known to compile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Template(String);

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        PLAIN.template_from_str(&source).map_err(|error| not_valid(&error))?;
        Ok(Self(source))
    }
}

/// Why a template could not be filled.
#[derive(Debug, thiserror::Error)]
pub enum Unfilled {
    /// The scope lacks this dotted name.
    #[error("`{0}` is missing")]
    Missing(String),
    #[error("{0}")]
    Failed(String),
}

fn not_valid(error: &Error) -> String {
    format!("not a valid template: {}", cause(error))
}

impl Template {
    /// Also refuses [unknown calls](Self::unknown_calls). A fault comes with its line.
    pub fn checked(source: &str) -> Result<Self, (Option<usize>, String)> {
        let compiled = PLAIN.template_from_str(source).map_err(|error| (error.line(), not_valid(&error)))?;
        program::first_unknown_call(&PLAIN, &compiled).map_or_else(|| Ok(Self(source.into())), Err)
    }

    pub fn source(&self) -> &str {
        &self.0
    }

    pub fn is_literal(&self) -> bool {
        !["{{", "{%", "{#"].iter().any(|opener| self.0.contains(opener))
    }

    pub fn text(&self, scope: &Scope) -> Result<String, String> {
        self.render(&PLAIN, scope).map_err(|why| why.to_string())
    }

    /// Whether [`text`](Self::text) would succeed.
    pub fn try_on(&self, scope: &Scope) -> Result<(), Unfilled> {
        self.render(&PLAIN, scope).map(drop)
    }

    /// Renders with every value percent-encoded.
    pub fn url(&self, scope: &Scope) -> Result<String, String> {
        self.render(&URL, scope).map_err(|why| why.to_string())
    }

    /// Renders to JSON: a template that is exactly one `{{ expression }}` keeps that value's type.
    pub fn value(&self, scope: &Scope) -> Result<Json, String> {
        let Some(program) = self.expression() else { return self.text(scope).map(|text| Json::of(&text)) };
        let value = program.run(&PLAIN, Source::Json, scope).and_then(|(_, value)| scope.to_json(&value));
        value.map_err(|error| self.explain(&error, scope).to_string())
    }

    /// Renders a template that must come to true or false, or to a plain word for either.
    pub fn decide(&self, scope: &Scope) -> Result<bool, String> {
        match &*self.value(scope)?.text().trim().to_lowercase() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            other => Err(format!("it came to `{}`, which is neither true nor false", crate::json::clip(other, 60))),
        }
    }

    pub(crate) fn is_expression(&self) -> bool {
        self.expression().is_some()
    }

    /// Whether it is an expression that is true. A missing name is false.
    pub(crate) fn holds(&self, scope: &Scope) -> Result<bool, String> {
        let Some(program) = self.expression() else { return Ok(false) };
        let value = program.run(&LENIENT, Source::Json, scope);
        value.map(|(_, value)| value.is_true()).map_err(|error| self.explain(&error, scope).to_string())
    }

    /// The dotted names that it reads, such as `input.order`.
    pub fn reads(&self) -> BTreeSet<String> {
        let names = PLAIN.template_from_str(&self.0).map(|template| template.undeclared_variables(true));
        let is_builtin = |name: &String| PLAIN.globals().any(|(global, _)| global == name);
        names.into_iter().flatten().filter(|name| !is_builtin(name)).collect()
    }

    /// Like `reads`, but split into parts, and following constant brackets, as in `steps.c["lines"][0].sku`.
    pub fn paths(&self) -> BTreeSet<Vec<String>> {
        let reads = self.reads();
        let is_from_outside = |path: &Vec<String>| reads.iter().any(|read| read.split('.').next() == Some(&path[0]));
        self.program().iter().flat_map(Program::paths).filter(is_from_outside).collect()
    }

    pub fn has_branches(&self) -> bool {
        self.program().is_ok_and(|program| program.has_branches())
    }

    /// Whether it may do without the dotted name, as with `default` or `is defined`.
    pub fn is_prepared_to_miss(&self, name: &str) -> bool {
        self.program().is_ok_and(|program| program.is_prepared_to_miss(name))
    }

    /// Its calls of unknown filters, tests or methods. Such templates still compile, since stored jobs may hold them.
    pub fn unknown_calls(&self) -> Vec<String> {
        self.program().map(|program| program.unknown_calls(&PLAIN)).unwrap_or_default()
    }

    /// Whether it may do more with a text than to write it out.
    pub fn computes(&self) -> bool {
        self.program().is_ok_and(|program| program.computes())
    }

    /// A trial run on a table's cells, which are all text but may be meant as numbers or flags. Fails where
    /// the template would silently give another result for the number or flag.
    pub fn try_on_cells(&self, scope: &Scope) -> Result<(), String> {
        match self.program().and_then(|program| program.run(&TRIAL, Source::Table, scope)) {
            Err(error) if Misread::within(&error).is_some() => Err(self.explain(&error, scope).to_string()),
            _ => Ok(()),
        }
    }

    fn program(&self) -> Result<Program<'_>, Error> {
        Program::of_template(&PLAIN, &self.0)
    }

    fn expression(&self) -> Option<Program<'_>> {
        let inner = self.0.strip_prefix("{{")?.strip_suffix("}}").filter(|inner| !inner.contains("{{"))?;
        Program::of_expression(inner).ok()
    }

    fn render(&self, environment: &Environment, scope: &Scope) -> Result<String, Unfilled> {
        if self.is_literal() {
            return Ok(self.0.clone());
        }
        let rendered = self.program().and_then(|program| program.run(environment, Source::Json, scope));
        rendered.map(|(text, _)| text).map_err(|error| self.explain(&error, scope))
    }

    fn explain(&self, error: &Error, scope: &Scope) -> Unfilled {
        let (reads, source) = (self.reads(), crate::json::clip(&self.0, 60));
        if let Some(Misread { text, why }) = Misread::within(error) {
            let holds_it = |name: &&String| scope.get(name).is_some_and(|value| value.as_str() == Some(text));
            let names: Vec<_> = reads.iter().filter(holds_it).map(String::as_str).collect();
            let what =
                if names.is_empty() { format!("a value in `{source}`") } else { format!("`{}`", names.join("` or `")) };
            return Unfilled::Failed(format!("{what} is the text {:?}, {why}", crate::json::clip(text, 60)));
        }
        let missing = reads.into_iter().find(|name| scope.get(name).is_none());
        match missing.filter(|_| error.kind() == ErrorKind::UndefinedError) {
            Some(name) => Unfilled::Missing(name),
            None => Unfilled::Failed(format!("`{source}` failed: {}", cause(error))),
        }
    }
}

fn cause(error: &Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

/// A JSON value in which every string is a template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct JsonTemplate(Value);

impl TryFrom<Value> for JsonTemplate {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let template = Self(value);
        template.leaves().into_iter().try_for_each(|leaf| Template::try_from(leaf.0).map(drop))?;
        Ok(template)
    }
}

impl Default for JsonTemplate {
    fn default() -> Self {
        Self(Value::Object(serde_json::Map::new()))
    }
}

impl JsonTemplate {
    pub fn render(&self, scope: &Scope) -> Result<Json, String> {
        fn fill(value: &Value, scope: &Scope) -> Result<Json, String> {
            match value {
                Value::String(source) => Template(source.clone()).value(scope),
                Value::Array(items) => {
                    items.iter().map(|item| fill(item, scope)).collect::<Result<Vec<_>, _>>().map(Json::list)
                }
                Value::Object(fields) => {
                    let fields = fields.iter().map(|(name, field)| Ok((name, fill(field, scope)?)));
                    fields.collect::<Result<Vec<_>, _>>().map(Json::object)
                }
                other => Ok(Json::of(other)),
            }
        }
        let value = fill(&self.0, scope)?;
        if value.is_too_deep() {
            return Err(format!("the result is nested more than {} deep", crate::json::MAX_DEPTH));
        }
        Ok(value)
    }

    /// Without the fields that cannot be made yet.
    pub fn render_what_is_known(&self, scope: &Scope) -> Json {
        let render = |value: &Value| Self(value.clone()).render(scope).ok();
        match &self.0 {
            Value::Object(fields) => {
                Json::object(fields.iter().filter_map(|(name, field)| Some((name, render(field)?))))
            }
            other => render(other).unwrap_or_default(),
        }
    }

    pub fn leaves(&self) -> Vec<Template> {
        fn walk(value: &Value) -> Vec<Template> {
            match value {
                Value::String(source) => vec![Template(source.clone())],
                Value::Array(items) => items.iter().flat_map(walk).collect(),
                Value::Object(fields) => fields.values().flat_map(walk).collect(),
                _ => Vec::new(),
            }
        }
        walk(&self.0)
    }

    pub fn reads(&self) -> BTreeSet<String> {
        self.leaves().iter().flat_map(Template::reads).collect()
    }
}
