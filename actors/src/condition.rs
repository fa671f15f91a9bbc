//! A question from the config about some data, in which a field may well be missing.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;

use crate::template::Template;

/// A template fails at the first missing name, which would make `a or b` fail where `b` holds.
static LENIENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment
});

/// One `{{ expression }}` that is known to compile.
#[derive(Clone, Debug)]
pub struct Condition(Template);

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let condition = Self(source.try_into()?);
        if condition.compile().is_none() {
            return Err(r#"a condition is one expression in braces, such as "{{ result.ok == false }}""#.into());
        }
        Ok(condition)
    }
}

impl Condition {
    fn compile(&self) -> Option<minijinja::Expression<'_, '_>> {
        LENIENT.compile_expression(self.0.source().trim().strip_prefix("{{")?.strip_suffix("}}")?).ok()
    }

    pub fn reads(&self) -> BTreeSet<String> {
        self.0.reads()
    }

    pub fn holds(&self, names: &Value) -> Result<bool, String> {
        let value = self.compile().expect("it compiled when it was made").eval(Serde(names));
        value.map(|value| value.is_true()).map_err(|error| format!("`{}` failed: {error}", self.0.source()))
    }
}
