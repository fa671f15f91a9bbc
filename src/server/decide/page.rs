//! What the holder of a link reads. The page has no script, and all that a model or a customer wrote is escaped.

use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{Html, IntoResponse, Response};
use jiff::tz::TimeZone;
use rienda_actors::fault::Reason;
use rienda_actors::job::{Command, Question};
use rienda_actors::json::{self, Json};
use rienda_actors::{program, time};

use crate::desk::view::Job;
use crate::server::console::GUARDS;

pub struct Page {
    status: StatusCode,
    /// A class of the style sheet.
    tone: &'static str,
    html: String,
}

impl Page {
    pub fn asking(job: &Job, question: &Question, zone: &TimeZone) -> Self {
        let tool = escape(question.call.as_ref().map_or("", |call| program::shown(&call.tool)));
        let (eyebrow, heading, [yes, no]) = match question.reason {
            Reason::Approval => {
                ("Approval needed", format!("Run {tool}?"), [("approve", "Approve"), ("reject", "Reject")])
            }
            _ => (
                "Outcome unknown",
                format!("Did {tool} run?"),
                [("ran", "It ran"), ("not_run", "It did not: send it again")],
            ),
        };
        let doubt = question.call.as_ref().filter(|_| question.reason == Reason::InDoubt).map(|call| {
            format!("No clear answer came. Look for the call id {} at the other end before you choose.", call.id)
        });
        let leads =
            question.description.iter().chain(&doubt).map(|lead| format!(r#"<p class="lead">{}</p>"#, escape(lead)));
        let fields = question.call.as_ref().map(|call| fields(&call.args)).unwrap_or_default();
        let result = r#"<label>What it returned, if it ran<textarea name="result"></textarea></label>"#;
        let until = question.until.map(|until| format!(" It counts as rejected at {}.", time::show(until, zone)));
        let html = format!(
            r#"<p class="eyebrow">{eyebrow}</p><h1>{heading}</h1>{}{fields}<form method="post" class="choices">{}
<button name="decision" value="{}" class="primary">{}</button><button name="decision" value="{}">{}</button></form>
<p class="note">{}</p>"#,
            String::from_iter(leads),
            if question.needs_result { result } else { "" },
            yes.0,
            yes.1,
            no.0,
            no.1,
            escape(&format!("Asked by {}, job {}.{}", job.task, job.id, until.unwrap_or_default())),
        );
        Self { status: StatusCode::OK, tone: "", html }
    }

    pub fn decided(command: &Command) -> Self {
        let (heading, lead) = match command {
            Command::Approve { .. } => ("Approved", "The call runs now."),
            Command::Reject { .. } => ("Rejected", "The call will not run."),
            Command::Ran { .. } => ("Settled", "The job goes on, and the call is not sent again."),
            _ => ("Settled", "The call is sent again."),
        };
        Self::telling(StatusCode::OK, heading, &format!("{lead} You can close this page."))
    }

    pub fn not_a_link() -> Self {
        Self::telling(
            StatusCode::NOT_FOUND,
            "This link is not valid",
            "It may have been cut short or changed on its way.",
        )
    }

    pub fn closed(why: &str) -> Self {
        Self::telling(StatusCode::CONFLICT, "Already decided", &format!("{why} This link changes nothing."))
    }

    pub fn expired() -> Self {
        let lead = "A link lasts 7 days. The call still waits, and an operator can decide it in the console.";
        Self::telling(StatusCode::GONE, "This link has expired", lead)
    }

    pub fn incomplete(why: &str) -> Self {
        Self::telling(StatusCode::BAD_REQUEST, "Nothing was decided", why)
    }

    pub fn refused(why: &str) -> Self {
        Self::telling(StatusCode::CONFLICT, "Nothing was decided", &format!("It was refused: {why}."))
    }

    pub fn unavailable(error: &dyn std::fmt::Display) -> Self {
        tracing::warn!(%error, "a link cannot be served");
        let lead =
            "The database does not answer. Open the link again in a moment, to see whether the call still waits.";
        Self::telling(StatusCode::SERVICE_UNAVAILABLE, "Try again", lead)
    }

    fn telling(status: StatusCode, heading: &str, lead: &str) -> Self {
        let tone = if status.is_success() { "good" } else { "bad" };
        Self { status, tone, html: format!(r#"<h1>{heading}</h1><p class="lead">{}</p>"#, escape(lead)) }
    }
}

/// No argument is left out, since the person approves all of them.
fn fields(args: &Json) -> String {
    let fields = if args.is_object() { args.fields() } else { vec![("arguments".into(), args.clone())] };
    let row =
        |(name, value): &(_, Json)| format!("<dt>{}</dt><dd>{}</dd>", escape(AsRef::<str>::as_ref(name)), field(value));
    format!(r#"<dl class="fields">{}</dl>"#, String::from_iter(fields.iter().map(row)))
}

/// Pretty-printing would round a long number, so a value that has one stays on one line.
fn field(value: &Json) -> String {
    match (value.is_object() || value.is_list()) && !json::has_long_number(value.as_str()) {
        true => format!("<pre>{}</pre>", escape(&format!("{:#}", value.to_value()))),
        false => escape(&value.text()),
    }
}

/// Also makes visible the direction marks that would reverse how an amount or an address reads.
fn escape(text: &str) -> String {
    quick_xml::escape::escape(crate::text::printable(text)).into_owned()
}

impl IntoResponse for Page {
    /// The title is all that a chat's preview shows, so it says nothing of the call.
    fn into_response(self) -> Response {
        let Self { status, tone, html } = self;
        let page = format!(
            r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="robots" content="noindex"><title>A decision · Rienda</title><link rel="icon" href="../console/icon.svg">
<link rel="stylesheet" href="../console/css/base.css"><link rel="stylesheet" href="../console/css/link.css"></head>
<body class="link"><main class="card {tone}"><p class="brand">Rienda</p>{html}</main></body></html>
"#
        );
        (status, GUARDS, [(CACHE_CONTROL, "no-store")], Html(page)).into_response()
    }
}
