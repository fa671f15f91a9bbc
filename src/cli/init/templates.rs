//! What `init` can write: a starter, and each config in `examples/`.

use clap::ValueEnum;
use clap::builder::PossibleValue;

#[derive(Clone, Copy)]
pub struct Template {
    name: &'static str,
    about: &'static str,
    pub config: &'static str,
    pub readme: Option<&'static str>,
    /// Each file's path from the config's folder, and its bytes.
    pub files: &'static [(&'static str, &'static [u8])],
    /// Shell commands that come before `run`. In both, `<PATH>` stands for a path from the config's folder.
    pub setup: &'static [&'static str],
    pub run: &'static str,
    /// What would surprise someone who runs those commands.
    pub caveat: Option<&'static str>,
}

/// Files are listed one by one, since the folder of an example that has been run also holds its state and packages.
macro_rules! example {
    ($name:literal, [$($file:literal),*]) => {
        Template {
            name: $name,
            config: include_str!(concat!("../../../examples/", $name, "/config.toml")),
            readme: Some(include_str!(concat!("../../../examples/", $name, "/README.md"))),
            files: &[$(($file, include_bytes!(concat!("../../../examples/", $name, "/", $file)))),*],
            ..STARTER
        }
    };
}

const STARTER: Template = Template {
    name: "support",
    about: "An agent that answers a sheet of tickets, and refunds each order once",
    config: include_str!("support/config.toml"),
    readme: None,
    files: &[("tickets.csv", include_bytes!("support/tickets.csv"))],
    setup: &[],
    run: "rienda run support --file <tickets.csv>",
    caveat: None,
};

const PIP: &[&str] = &["python3 -m venv <.venv>", "<.venv/bin/pip> install -r <requirements.txt>"];
const ASK_FOR_REFUND: &str = r#"rienda run support --key first --thread ana --input '{"message": "order: A-17"}'"#;
const STOPS_FOR_APPROVAL: &str = "the job stops for your approval, and goes on when you repeat the last command";
const ASK_THE_BOT: &str = "rienda run assistant --input @<message.json>";
const AGENT_ALONE: &str = "this posts nothing, and README.md says how to connect the bot";

const ALL: &[Template] = &[
    STARTER,
    Template {
        about: "A folder of PDFs that becomes a workbook",
        run: "rienda run read --file <inbox> --batch spring --out <invoices.xlsx>",
        ..example!("invoices", ["claims.csv", "inbox/april/paper.pdf", "inbox/april/repair.pdf", "inbox/may/tea.pdf"])
    },
    Template {
        about: "An agent that hands questions to other agents",
        run: r#"rienda run lead --input '{"question": "Is there parking?"}'"#,
        ..example!("research", ["handbook.txt"])
    },
    Template {
        about: "A Telegram bot that asks a colleague before a refund",
        run: ASK_THE_BOT,
        caveat: Some(AGENT_ALONE),
        ..example!("telegram", ["message.json"])
    },
    Template {
        about: "A Slack bot that asks a colleague before a refund",
        run: ASK_THE_BOT,
        caveat: Some(AGENT_ALONE),
        ..example!("slack", ["message.json"])
    },
    Template {
        about: "A workflow that undoes itself when a step fails, with tools in Python",
        run: "rienda run order --file <succeeds.jsonl>",
        ..example!("order", ["shop.py", "succeeds.jsonl", "undone.jsonl"])
    },
    Template {
        about: "A workflow that undoes itself when a step fails, with tools in sh",
        run: "rienda run register --file <succeeds.jsonl>",
        ..example!("registration", ["users.sh", "succeeds.jsonl", "undone.jsonl"])
    },
    Template {
        about: "A workflow that waits days for a signature",
        setup: &[
            "rienda run claim --key C-1 --input @<paid.json> --max-wait 2s",
            r#"rienda signal signed:C-1 --data '{"by": "Ana"}'"#,
        ],
        caveat: Some("the first command exits 1, and leaves the job waiting for its signature"),
        run: "rienda run claim --key C-1 --input @<paid.json>",
        ..example!("claim", ["paid.json", "undone.json", "policies.jsonl"])
    },
    Template {
        about: "A shell script that survives a crash",
        run: r#"rienda run invoice --input '{"customer": "ana"}'"#,
        ..example!("shell", ["invoice.sh"])
    },
    Template {
        about: "Your own agent in Python, on LangGraph",
        setup: PIP,
        run: ASK_FOR_REFUND,
        caveat: Some(STOPS_FOR_APPROVAL),
        ..example!("python", ["agent.py", "rienda.py", "requirements.txt"])
    },
    Template {
        about: "Your own agent in Python, on openai-agents",
        setup: PIP,
        run: r#"rienda run support --input '{"message": "order: A-17"}'"#,
        ..example!("openai-agents", ["agent.py", "requirements.txt"])
    },
    Template {
        about: "Your own agent in TypeScript, on Vercel's AI SDK",
        setup: &["npm --prefix <.> install", "npm --prefix <.> run build"],
        run: ASK_FOR_REFUND,
        caveat: Some(STOPS_FOR_APPROVAL),
        ..example!("typescript", ["agent.ts", "rienda.ts", "package.json", "tsconfig.json"])
    },
];

impl ValueEnum for Template {
    fn value_variants<'a>() -> &'a [Self] {
        ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.about))
    }
}
