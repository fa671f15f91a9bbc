//! A question from the config about some data, in which a field may well be missing.

use std::collections::BTreeSet;

use crate::template::{Scope, Template};

/// One `{{ expression }}` that is known to compile.
#[derive(Clone, Debug)]
pub struct Condition(Template);

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let template = Template::try_from(source.trim().to_owned())?;
        if !template.is_expression() {
            return Err(r#"a condition is one expression in braces, such as "{{ result.ok == false }}""#.into());
        }
        template.unknown_calls().pop().map_or(Ok(Self(template)), Err)
    }
}

impl Condition {
    pub fn reads(&self) -> BTreeSet<String> {
        self.0.reads()
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool, String> {
        self.0.holds(scope)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_text_is_compared_as_the_number_or_flag_that_it_spells() {
        let scope = Scope::new(&json!({"code": "0", "status": "500", "ok": "false"}));
        let holds = |source: &str| Condition::try_from(format!("{{{{ {source} }}}}"))?.holds(&scope);
        for source in ["code == 0", "status == 500", "status < 600", "ok == false", "gone.away or code == 0"] {
            assert_eq!(holds(source), Ok(true), "{source}");
        }
        assert_eq!(holds("code != 0"), Ok(false));
        assert!(holds("ok > 1").unwrap_err().contains("`ok` is the text"));
        assert!(holds("ok | shout").unwrap_err().contains("no filter `shout`"));
    }
}
