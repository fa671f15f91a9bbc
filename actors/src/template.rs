//! Templates from the config. What they are filled with is data, and is never evaluated.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Ends a loop that runs away, at far more work than any prompt needs.
const FUEL: u64 = 5_000_000;

static PLAIN: LazyLock<Environment> = LazyLock::new(|| environment(Ok));
static URL: LazyLock<Environment> = LazyLock::new(|| environment(escape_for_url));

fn environment(escape: fn(String) -> Result<String, Error>) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.set_formatter(move |out, _, value| {
        let text = crate::json::text(&to_json(value)?).into_owned();
        Ok(out.write_str(&escape(text)?)?)
    });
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

fn to_json(value: &minijinja::Value) -> Result<Value, Error> {
    if value.kind() == ValueKind::Undefined {
        return Err(ErrorKind::UndefinedError.into());
    }
    serde_json::to_value(value).map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))
}

/// The names that a template can read.
#[derive(Clone)]
pub struct Scope(minijinja::Value);

impl Scope {
    pub fn new(names: &impl Serialize) -> Self {
        Self(Serde(names).into())
    }

    fn has(&self, path: &str) -> bool {
        let found = path.split('.').try_fold(self.0.clone(), |value, name| value.get_attr(name));
        found.is_ok_and(|value| !value.is_undefined())
    }
}

/// A minijinja template that is known to compile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Template(String);

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        if let Err(error) = PLAIN.template_from_str(&source) {
            return Err(format!("not a valid template: {}", cause(&error)));
        }
        Ok(Self(source))
    }
}

impl Template {
    pub fn source(&self) -> &str {
        &self.0
    }

    pub fn is_literal(&self) -> bool {
        !["{{", "{%", "{#"].iter().any(|opener| self.0.contains(opener))
    }

    pub fn text(&self, scope: &Scope) -> Result<String, String> {
        self.render(&PLAIN, scope)
    }

    /// Renders with every value percent-encoded.
    pub fn url(&self, scope: &Scope) -> Result<String, String> {
        self.render(&URL, scope)
    }

    /// Renders to JSON: a template that is exactly one `{{ expression }}` keeps that value's type.
    pub fn value(&self, scope: &Scope) -> Result<Value, String> {
        let inner = self.0.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        match inner.filter(|inner| !inner.contains("{{")).map(|inner| PLAIN.compile_expression(inner)) {
            Some(Ok(expression)) => expression
                .eval(scope.0.clone())
                .and_then(|value| to_json(&value))
                .map_err(|error| self.explain(&error, scope)),
            _ => self.text(scope).map(Value::String),
        }
    }

    /// The dotted names that it reads, such as `input.order`.
    pub fn reads(&self) -> BTreeSet<String> {
        let names = PLAIN.template_from_str(&self.0).map(|template| template.undeclared_variables(true));
        let is_builtin = |name: &String| PLAIN.globals().any(|(global, _)| global == name);
        names.into_iter().flatten().filter(|name| !is_builtin(name)).collect()
    }

    fn render(&self, environment: &Environment, scope: &Scope) -> Result<String, String> {
        if self.is_literal() {
            return Ok(self.0.clone());
        }
        environment.render_str(&self.0, scope.0.clone()).map_err(|error| self.explain(&error, scope))
    }

    fn explain(&self, error: &Error, scope: &Scope) -> String {
        let missing = self.reads().into_iter().find(|name| !scope.has(name));
        match missing.filter(|_| error.kind() == ErrorKind::UndefinedError) {
            Some(name) => format!("`{name}` is missing"),
            None => format!("`{}` failed: {}", crate::json::clip(&self.0, 60), cause(error)),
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
    pub fn render(&self, scope: &Scope) -> Result<Value, String> {
        fn fill(value: &Value, scope: &Scope) -> Result<Value, String> {
            match value {
                Value::String(source) => Template(source.clone()).value(scope),
                Value::Array(items) => items.iter().map(|item| fill(item, scope)).collect(),
                Value::Object(fields) => fields.iter().map(|(name, field)| Ok((name, fill(field, scope)?))).collect(),
                other => Ok(other.clone()),
            }
        }
        let value = fill(&self.0, scope)?;
        if crate::json::too_deep(&value) {
            return Err(format!("the result is nested more than {} deep", crate::json::MAX_DEPTH));
        }
        Ok(value)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(source: &str) -> Template {
        source.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_lone_expression_keeps_its_type_and_others_become_text() {
        let scope = Scope::new(&json!({"a": {"n": 7, "list": [true, null]}}));
        assert_eq!(template("{{ a.n }}").value(&scope), Ok(json!(7)));
        assert_eq!(template("{{ a.n }}{{ a.n }}").value(&scope), Ok(json!("77")));
        assert_eq!(template("is {{ a.list }}").value(&scope), Ok(json!("is [true,null]")));
    }

    #[test]
    fn data_is_never_evaluated() {
        let scope = Scope::new(&json!({"text": "{{ 7*7 }} <b>"}));
        assert_eq!(template("> {{ text }}").text(&scope).unwrap(), "> {{ 7*7 }} <b>");
    }

    #[test]
    fn a_missing_name_is_named() {
        let scope = Scope::new(&json!({"input": {}}));
        assert_eq!(template("{{ input.order }}").value(&scope).unwrap_err(), "`input.order` is missing");
        assert_eq!(template("a {{ input.a.b }}").text(&scope).unwrap_err(), "`input.a.b` is missing");
        assert_eq!(template("{{ input.order | default(1) }}").value(&scope), Ok(json!(1)));
    }

    #[test]
    fn a_value_cannot_leave_its_place_in_a_url() {
        let url = |id: &str| template("http://h/o/{{ id }}/x").url(&Scope::new(&json!({"id": id})));
        assert_eq!(url("../a?b=c#d").unwrap(), "http://h/o/..%2Fa%3Fb%3Dc%23d/x");
        assert!(url("..").is_err());
    }
}
