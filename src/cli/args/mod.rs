//! The command line. Its doc comments are the help text.

mod work;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use rienda_actors::fault::Reason;
use rienda_actors::job::{JobId, Record, State};
use rienda_actors::json::Json;
use rienda_actors::lane::LaneId;
use rienda_actors::time::Period;
use strum::VariantNames;

pub use self::work::Work;

const ID: &str = "A job's id, or at least 5 characters of its end or its beginning";
const EXIT_STATUS: &str = "Exit status:
  0  success
  1  a job that was waited for is not done, or the request was refused
  2  wrong usage, config or input file
  3  no daemon";

/// Supervises AI-agent jobs: none is lost, no side effect happens twice, and no provider is sent
/// more than it will take.
#[derive(Parser)]
#[command(name = "rienda", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The config file [default: ./config.toml, then /etc/rienda/config.toml]
    #[arg(long, global = true, env = "RIENDA_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print results as JSON, one value a line
    #[arg(long, global = true)]
    pub json: bool,
    /// What a daemon logs [default: info for serve, else warn]
    #[arg(long, global = true, env = "RIENDA_LOG", value_name = "LEVEL", value_parser = PossibleValuesParser::new(["off", "error", "warn", "info", "debug", "trace"]).try_map(|it| it.parse::<tracing::level_filters::LevelFilter>()))]
    pub log: Option<tracing::level_filters::LevelFilter>,
    /// How it logs [default: json with --json, else text]
    #[arg(long, global = true, env = "RIENDA_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a starter config, its schema and sample input, overwriting nothing
    Init {
        /// Which one to write
        #[arg(long, value_name = "NAME", default_value = "support")]
        template: super::init::Template,
    },
    /// Run jobs and print their results, hosting the daemon meanwhile if none is up
    Run(Work),
    /// Queue jobs with the daemon and print them
    Submit {
        #[command(flatten)]
        work: Work,
        /// Wait for the results
        #[arg(long)]
        wait: bool,
    },
    /// Run the daemon in the foreground
    Serve,
    /// Check the config
    Check {
        /// Print a task, or all of them, as a Mermaid chart
        #[arg(long, value_name = "TASK")]
        graph: Option<Option<String>>,
    },
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Show counts of jobs, lanes and schedules
    Status,
    /// Watch lanes and jobs live, and act on them
    Top(super::top::Args),
    /// Print a link that signs one browser in to the console
    Console,
    /// Offer the tasks to an assistant, as an MCP server on standard input and output
    Mcp,
    /// Sum up past requests and failures
    Report(super::report::Args),
    /// Try the config against simulated failures
    Drill(super::drill::Args),
    /// List jobs, oldest first
    Jobs {
        /// Only jobs in this state
        #[arg(long, value_parser = word::<State>())]
        state: Option<State>,
        #[command(flatten)]
        among: Among,
        /// Write the rows of the batch with their results to an .xlsx, .csv or .jsonl file
        #[arg(long, value_name = "FILE", requires = "batch")]
        out: Option<PathBuf>,
    },
    /// List batches, newest first
    Batches,
    /// Tell one job's story
    Show {
        #[arg(help = ID)]
        id: JobId,
    },
    /// Wait for a job and print its result
    Wait {
        #[arg(help = ID)]
        id: JobId,
        /// Print its text as it comes
        #[arg(long)]
        stream: bool,
        /// How long to sit through a sleep or a wait for a signal [default: 10m]
        #[arg(long, value_name = "DURATION")]
        max_wait: Option<Period>,
    },
    /// Send a signal to the job that waits for it, now or later
    Signal {
        /// As in the step's `wait_for`
        name: String,
        /// What the wait's result is
        #[arg(long, value_name = "JSON", value_parser = json, default_value = "true", allow_hyphen_values = true)]
        data: Json,
        /// A second signal of this name with the same key is dropped
        #[arg(long)]
        key: Option<String>,
        /// For the jobs of this client
        #[arg(long, value_name = "NAME")]
        client: Option<String>,
    },
    /// Show or reset a thread's history
    #[command(subcommand)]
    Thread(Thread),
    /// Stop unfinished jobs, and undo their finished steps
    Cancel(Chosen),
    /// List, retry or discard dead jobs
    #[command(subcommand)]
    Dead(Dead),
    /// Settle a call that may or may not have run, or a program that was cut off
    Resolve(Resolve),
    /// Let a call that waits for approval run
    Approve(OneCall),
    /// Refuse a call that waits for approval
    Reject {
        #[command(flatten)]
        call: OneCall,
        /// What the model or the journal is told
        #[arg(long, value_name = "TEXT")]
        why: Option<String>,
    },
    /// Let restored or diverged jobs go on
    Release {
        #[command(flatten)]
        chosen: Chosen,
        /// Only if this is still the call with which the program diverged
        #[arg(long, value_name = "CALL_ID")]
        call: Option<String>,
    },
    /// Remove finished jobs for good, with their copies, from the database and its bytes
    Erase(super::erase::Args),
    /// Pause or resume a provider
    #[command(subcommand)]
    Provider(Provider),
    /// Print what happens to jobs, as it happens
    Events {
        /// Only this job's
        #[arg(long, value_name = "ID")]
        job: Option<JobId>,
        /// Only this task's
        #[arg(long)]
        task: Option<String>,
        /// Only these kinds, with commas between them
        #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Record::VARIANTS))]
        kind: Vec<String>,
    },
    /// Make the daemon read its config again
    Reload,
    /// Start no more jobs, and wait until none is running
    Drain {
        /// Start jobs again
        #[arg(long)]
        resume: bool,
    },
    /// Copy the database while the daemon runs
    Backup {
        /// Where to write the copy; a file that is there is replaced
        file: PathBuf,
    },
    /// Move the state folder's jobs and keys into the PostgreSQL database that the config names
    Migrate,
    /// Inside a program: call a tool, or get its recorded result
    Call {
        /// One of the program's `tools`
        tool: String,
        /// Its arguments
        #[arg(long, value_name = "JSON", value_parser = json, default_value = "{}")]
        args: Json,
    },
    /// Inside a program: run a command at most once in this job, or get its recorded output
    Once {
        /// Names the effect within the job
        key: String,
        /// The command and its arguments, after --
        #[arg(last = true, required = true, value_name = "COMMAND")]
        words: Vec<String>,
    },
    /// Inside a program: wait for a while, or until a time
    #[command(group(ArgGroup::new("when").required(true).args(["duration", "until"])))]
    Sleep {
        /// Such as 2h
        duration: Option<Period>,
        /// Such as "2030-01-31 09:00"
        #[arg(long, value_name = "TIME")]
        until: Option<String>,
    },
    /// Inside a program: wait for a signal and print its data, or null at the timeout
    Await {
        /// The signal's name
        name: String,
        /// Such as 3d
        #[arg(long, value_name = "DURATION")]
        timeout: Period,
    },
    /// Inside a program: print the job's messages and the earlier jobs of its thread, as JSON
    History,
    /// Exit 0 if the daemon answers and can write to its database
    Health,
    /// The daemon starts this itself
    #[command(hide = true)]
    Reap,
    /// Print a completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    Man {
        /// It is made if need be
        folder: PathBuf,
    },
}

#[derive(Args, Default)]
pub struct Among {
    /// Only jobs that wait, are held or died for this reason
    #[arg(long, value_parser = word::<Reason>())]
    pub reason: Option<Reason>,
    /// Only jobs of this task
    #[arg(long)]
    pub task: Option<String>,
    /// Only jobs of this thread
    #[arg(long, value_name = "NAME")]
    pub thread: Option<String>,
    /// Only the rows of this batch
    #[arg(long, value_name = "NAME")]
    pub batch: Option<String>,
    /// Only jobs of this client, whose thread --thread then names
    #[arg(long, value_name = "NAME")]
    pub client: Option<String>,
}

#[derive(Subcommand)]
pub enum Dead {
    /// List dead jobs, with why they died
    List {
        /// Only these jobs
        #[arg(value_name = "ID", conflicts_with_all = ["all", "reason", "task", "thread", "batch", "client"])]
        ids: Vec<JobId>,
        #[command(flatten)]
        among: Among,
        /// Every dead job, which is the default
        #[arg(long)]
        all: bool,
    },
    /// Resume dead jobs at the step that failed, under the present config
    Retry {
        #[command(flatten)]
        chosen: Chosen,
        /// Use this model from now on
        #[arg(long, value_name = "PROVIDER/MODEL")]
        model: Option<LaneId>,
        /// Wait and print the results, hosting the daemon if none is up
        #[arg(long)]
        wait: bool,
    },
    /// Give dead jobs up; they become cancelled
    Discard(Chosen),
}

#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true).args(["ids", "all", "reason", "task", "thread", "batch", "client"])))]
pub struct Chosen {
    /// These jobs, each by its id or at least 5 characters of its end or its beginning
    #[arg(value_name = "ID", conflicts_with_all = ["all", "reason", "task", "thread", "batch", "client"])]
    pub ids: Vec<JobId>,
    #[command(flatten)]
    pub among: Among,
    /// Every job that the command applies to
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct OneCall {
    #[arg(help = ID)]
    pub id: JobId,
    /// Refuse if the job has moved on from the call with this id
    #[arg(long, value_name = "CALL_ID")]
    pub call: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("verdict").required(true).args(["ran", "not_run", "fail"])))]
pub struct Resolve {
    #[command(flatten)]
    pub call: OneCall,
    /// It ran: go on
    #[arg(long)]
    pub ran: bool,
    /// What it returned; needed if a workflow's templates read it
    #[arg(long, value_name = "JSON", value_parser = json, conflicts_with_all = ["not_run", "fail"])]
    pub result: Option<Json>,
    /// It did not run: send it again. A program is started again, with replay
    #[arg(long)]
    pub not_run: bool,
    /// Fail the step without sending it
    #[arg(long)]
    pub fail: bool,
}

#[derive(Subcommand)]
pub enum Thread {
    /// Print what the thread's next job will remember
    Show(OneThread),
    /// Start its history anew; its jobs stay stored
    Reset(OneThread),
}

#[derive(Args)]
pub struct OneThread {
    /// The thread's name
    pub name: String,
    /// The thread is this client's
    #[arg(long, value_name = "NAME")]
    pub client: Option<String>,
}

#[derive(Subcommand)]
pub enum Provider {
    /// Send it nothing more; its jobs wait, or use their fallback
    Pause {
        /// A provider in the config, or `tools` for all tools
        name: String,
    },
    /// Lift a pause, a halt or an open breaker
    Resume {
        /// A provider in the config, or `tools` for all tools
        name: String,
    },
}

pub fn json(text: &str) -> Result<Json, String> {
    Json::read(text)
        .map_err(|error| format!(r#"not JSON ({error}); write an object as '{{"a": 1}}' and text as '"hello"'"#))
}

fn word<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|word| word.parse::<T>())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn with_subcommands(command: &clap::Command) -> Vec<&clap::Command> {
        let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
        shown.flat_map(with_subcommands).chain([command]).collect()
    }

    #[test]
    fn every_command_and_flag_has_help_and_is_in_the_manual() {
        let (cli, manual) = (Cli::command(), include_str!("../../../docs/cli.md"));
        for command in with_subcommands(&cli) {
            let name = command.get_name();
            assert!(command.get_about().is_some() && manual.contains(name), "{name}");
            for arg in command.get_arguments() {
                let is_in_manual = arg.get_long().is_none_or(|flag| manual.contains(&format!("--{flag}")));
                assert!(arg.get_help().is_some() && is_in_manual, "{name}: {}", arg.get_id());
            }
        }
    }

    #[test]
    fn every_kind_of_event_is_in_the_manual() {
        let (_, events) = include_str!("../../../docs/http-api.md").split_once("## Events").unwrap();
        for kind in Record::VARIANTS {
            assert!(events.contains(&format!("`{kind}`")), "{kind}");
        }
    }
}
