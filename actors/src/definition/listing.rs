//! The tools of MCP servers, which a job learns by asking each server.

use std::collections::BTreeMap;

use super::{Definition, ToolSpec};
use crate::spelling::did_you_mean;

const ALL: &str = ".*";

/// The name that stands for all of a server's tools. A call of it lists them.
pub fn all_tools_of(server: &str) -> String {
    format!("{server}{ALL}")
}

/// The server, if `name` stands for [all of its tools](all_tools_of).
pub fn whole_server(name: &str) -> Option<&str> {
    name.strip_suffix(ALL)
}

/// Whether `tool` is among `names`, in which `server.*` stands for all of an MCP server's.
pub(super) fn covers(names: &[String], tool: &str) -> bool {
    names.iter().any(|name| name.strip_suffix('*').map_or(name == tool, |server| tool.starts_with(server)))
}

impl Definition {
    /// Takes in the tools that an MCP server listed, under their full names. A server that lacks one
    /// which is needed stays unlisted, so that the job stops there and a retry asks again.
    pub fn with_listing(mut self, server: &str, listed: BTreeMap<String, ToolSpec>) -> Self {
        let named = self.tool_names();
        let all = named.contains(&all_tools_of(server));
        if self.check_listing(server, &listed.keys().cloned().collect::<Vec<_>>()).is_ok() {
            self.unlisted.remove(server);
        }
        self.tools.extend(listed.into_iter().filter(|(name, _)| all || named.contains(name)));
        self
    }

    /// Whether the `names` that an MCP server listed include all that the task needs of it.
    pub fn check_listing(&self, server: &str, names: &[String]) -> Result<(), String> {
        let required = self.task.steps().iter().filter(|step| !step.optional);
        let called = required.flat_map(|step| step.tool.iter().chain(step.undo.as_ref().map(|undo| &undo.tool)));
        for needed in self.offered_tools().chain(called) {
            let Some(tool) = needed.strip_prefix(server).and_then(|rest| rest.strip_prefix('.')) else { continue };
            if !names.iter().any(|name| whole_server(needed) == Some(server) || name == needed) {
                let own = names.iter().filter_map(|name| name.get(server.len() + 1..));
                return Err(format!("the MCP server has no tool {needed}; {}", did_you_mean(tool, own)));
            }
        }
        Ok(())
    }
}
