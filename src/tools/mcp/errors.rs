//! What a server's error says of whether the tool ran.
//!
//! The protocol does not say. The official SDKs give `isError`, or the code -32602, for arguments that they
//! turned away, for an exception, and for a result that they found malformed after the tool had acted. Only
//! their wording tells the first from the others.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::text::pattern;

/// How the SDKs begin an error that comes before the handler. `TOOL` is the name that was called, since a
/// handler may pass on the error of another tool.
const BEFORE_THE_HANDLER: [&str; 7] = [
    // TypeScript
    r"(Input validation error: )?Invalid arguments for tool TOOL:",
    r"Tool TOOL (not found|disabled)$",
    // Python. Its "Input validation error" names no tool, and must not match TypeScript's for another.
    r"Error executing tool TOOL: \d+ validation errors? for \w+Arguments\n",
    r"Input validation error: ([^I]|$)",
    r"Unknown tool: '?TOOL'?$",
    r"Invalid request parameters$",
    // FastMCP
    r"\d+ validation errors? for call\[\w+\]\n",
];

pub fn proves_that_nothing_ran(tool: &str, error: &str) -> bool {
    let openings = BEFORE_THE_HANDLER.join("|").replace("TOOL", &regex_lite::escape(tool));
    Regex::new(&format!(r"^(MCP error -3260\d: )?({openings})")).is_ok_and(|openings| openings.is_match(error))
}

/// Whether an SDK has found fault with what the tool returned, as far as its words show.
pub fn is_about_the_result(error: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)output ?(validation|schema)|structured content|tools/call result|return (type|value)|",
            r"serializ|validation errors? for|cannot read properties of|'in' operator",
        ))
    });
    WORDS.is_match(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    // What servers on TypeScript 1.12 to 2.6, Python 1.9 to 2.4 and FastMCP 4.2 said of a tool named `pay`.

    #[test]
    fn arguments_that_were_turned_away_prove_it() {
        for error in [
            "MCP error -32602: Invalid arguments for tool pay: [",
            "MCP error -32602: Input validation error: Invalid arguments for tool pay: no at order",
            "Input validation error: Invalid arguments for tool pay: order: no",
            "MCP error -32602: Tool pay not found",
            "Error executing tool pay: 1 validation error for payArguments\norder",
            "Input validation error: 5 is not of type 'string'",
            "Unknown tool: pay",
            "Unknown tool: 'pay'",
            "2 validation errors for call[pay]\norder",
        ] {
            assert!(proves_that_nothing_ran("pay", error), "{error}");
        }
    }

    #[test]
    fn a_malformed_result_is_known_and_proves_nothing() {
        for error in [
            "MCP error -32602: Invalid structured content for tool pay: [",
            "MCP error -32602: Tool pay has an output schema but no structured content was provided",
            "Output validation error: Invalid structured content for tool pay: n: Invalid input",
            "MCP error -32602: Invalid tools/call result: [",
            "Cannot read properties of undefined (reading 'content')",
            "Cannot use 'in' operator to search for 'content' in undefined",
            "Error executing tool pay: 1 validation error for payOutput\nresult",
            "Error executing tool pay: Unable to serialize unknown type: <class 'object'>",
            "Unexpected return type from tool: int",
            "Could not serialize the return value of tool 'pay' for its output schema",
        ] {
            assert!(is_about_the_result(error) && !proves_that_nothing_ran("pay", error), "{error}");
        }
    }

    #[test]
    fn an_exception_or_the_error_of_another_tool_proves_nothing() {
        for error in [
            "Error executing tool pay",
            "Error executing tool pay: Unknown tool: pay",
            "MCP error -32602: Input validation error: Invalid arguments for tool mail: no at to",
            "Tool pay_later not found",
        ] {
            assert!(!proves_that_nothing_ran("pay", error), "{error}");
        }
    }
}
