//! The command line. It is a client of the socket, and with no daemon reads and settles jobs in the store.

mod args;
mod batches;
mod client;
mod console;
mod desk;
mod drift;
mod drill;
mod effects;
mod erase;
mod exit;
mod hosting;
mod ids;
mod init;
mod inspect;
mod lifecycle;
mod live;
mod log;
mod manuals;
mod mcp;
mod migrate;
mod operate;
mod out;
mod render;
mod repeat;
mod report;
mod results;
mod serve;
mod signals;
mod top;
mod work;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rienda_actors::job::{self, JobId, State};
use rienda_actors::store::{Filter, Group};
use tracing::level_filters::LevelFilter;

use self::args::{Among, Cli, Command, Dead, Resolve, Thread};
use self::client::Client;
use self::desk::DeskClient;
use self::exit::{Exit, Result};
use self::render::Style;
use self::work::Mode;
use crate::desk::Purpose;
use crate::desk::view::Signal;
use crate::{config, text};

pub async fn main() -> ExitCode {
    let cli = Cli::parse();
    log::init(&cli.global, if matches!(cli.command, Command::Serve) { LevelFilter::INFO } else { LevelFilter::WARN });
    match run(cli).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(exit) => {
            if !matches!(exit, Exit::NotDone) {
                log::note(exit.to_string());
            }
            exit.code()
        }
    }
}

async fn run(Cli { global, mut command }: Cli) -> Result {
    let context = &match config::locate(global.config.as_deref()) {
        Err(missing) if command.needs_config() => return Err(missing.into()),
        found => Context {
            config_path: found.unwrap_or_default(),
            is_config_chosen: global.config.is_some(),
            json: global.json,
        },
    };
    let advice = command.needs_config().then(|| context.how_to_serve(&command));
    let outcome = async {
        if let ids @ [_, ..] = command.ids() {
            let desk = DeskClient::new(context, Purpose::Read)?;
            for id in ids {
                *id = ids::complete(&desk, id).await?;
            }
        }
        perform(context, command).await
    };
    outcome.await.map_err(|exit| match (exit, advice) {
        (Exit::NoDaemon(why), Some(advice)) => Exit::NoDaemon(format!("{why}\n{advice}")),
        (exit, _) => exit,
    })
}

async fn perform(context: &Context, command: Command) -> Result {
    use Purpose::{Read, Settle};
    match command {
        Command::Init { template } => init::init(context, template),
        Command::Schema => init::schema(context),
        Command::Run(work) => work::submit(context, work, Mode::Run).await,
        Command::Submit { work, wait } => {
            work::submit(context, work, if wait { Mode::Wait } else { Mode::Queue }).await
        }
        Command::Serve => serve::serve(context).await,
        Command::Check { graph: None } => serve::check(context),
        Command::Check { graph: Some(task) } => serve::graph(context, task),
        Command::Status => inspect::status(context).await,
        Command::Jobs { state, among, out: Some(path) } => {
            let filter = Filter { state, ..among.into() };
            context.at_desk(Read, async |desk| batches::write(desk, filter, &path).await).await
        }
        Command::Batches => context.at_desk(Read, async |desk| batches::list(context, desk).await).await,
        Command::Jobs { state, among, out: None } => {
            context
                .at_desk(Read, async |desk| inspect::jobs(context, desk, Filter { state, ..among.into() }).await)
                .await
        }
        Command::Console => console::link(context).await,
        Command::Mcp => mcp::serve(context).await,
        Command::Erase(args) => context.at_desk(Settle, async |desk| erase::run(context, desk, args).await).await,
        Command::Top(args) => top::run(context, args).await,
        Command::Report(args) => context.at_desk(Read, async |desk| report::run(context, desk, args).await).await,
        Command::Drill(args) => drill::run(context, args).await,
        Command::Show { id } => context.at_desk(Read, async |desk| inspect::show(context, desk, &id).await).await,
        Command::Wait { id, stream, max_wait } => inspect::wait(context, id, stream, max_wait).await,
        Command::Signal { name, data, key, client } => signals::send(context, Signal { name, data, key, client }).await,
        Command::Thread(Thread::Show(thread)) => signals::show_thread(context, thread.into()).await,
        Command::Thread(Thread::Reset(thread)) => signals::reset_thread(context, thread.into()).await,
        Command::Events { job, task, kind } => {
            let kind = (!kind.is_empty()).then(|| kind.join(","));
            inspect::events(context, [("job", job.map(|id| id.to_string())), ("task", task), ("kind", kind)]).await
        }
        Command::Cancel(chosen) => {
            context.at_desk(Settle, async |desk| operate::cancel(context, desk, chosen).await).await
        }
        Command::Resolve(resolve) => {
            context.at_desk(Settle, async |desk| operate::resolve(context, desk, resolve).await).await
        }
        Command::Approve(it) => {
            let approve = job::Command::Approve { call: it.call };
            context.at_desk(Settle, async |desk| operate::command(context, desk, &it.id, approve).await).await
        }
        Command::Reject { call: it, why } => {
            let reject = job::Command::Reject { call: it.call, why };
            context.at_desk(Settle, async |desk| operate::command(context, desk, &it.id, reject).await).await
        }
        Command::Dead(Dead::List { ids, .. }) if !ids.is_empty() => {
            context.at_desk(Read, async |desk| inspect::dead(context, desk, &ids).await).await
        }
        Command::Dead(Dead::List { among, .. }) => {
            let filter = Filter { state: Some(State::Dead), ..among.into() };
            context.at_desk(Read, async |desk| inspect::jobs(context, desk, filter).await).await
        }
        Command::Dead(Dead::Retry { chosen, model, wait: true }) => {
            operate::retry_and_wait(context, chosen, model).await
        }
        Command::Dead(Dead::Retry { chosen, model, .. }) => {
            context.at_desk(Settle, async |desk| operate::retry(context, desk, chosen, model).await).await
        }
        Command::Dead(Dead::Discard(chosen)) => {
            context.at_desk(Settle, async |desk| operate::discard(context, desk, chosen).await).await
        }
        Command::Provider(action) => operate::provider(context, action).await,
        Command::Release { chosen, call } => {
            context.at_desk(Settle, async |desk| operate::release(context, desk, chosen, call).await).await
        }
        Command::Reload => lifecycle::reload(context).await,
        Command::Drain { resume } => lifecycle::drain(context, resume).await,
        Command::Backup { file } => lifecycle::backup(context, &file).await,
        Command::Migrate => migrate::run(context).await,
        Command::Call { tool, args } => effects::call(tool, args, context.json).await,
        Command::Once { key, words } => effects::once(key, words).await,
        Command::Sleep { duration, until } => effects::sleep(duration, until).await,
        Command::Await { name, timeout } => effects::await_signal(name, timeout, context.json).await,
        Command::History => effects::history().await,
        Command::Completions { shell } => manuals::completions(shell),
        Command::Health => lifecycle::health(context).await,
        Command::Reap => {
            crate::tools::reaper::run();
            Ok(())
        }
        Command::Man { folder } => manuals::man(&folder),
    }
}

impl Command {
    fn needs_config(&self) -> bool {
        !matches!(
            self,
            Self::Init { .. }
                | Self::Schema
                | Self::Call { .. }
                | Self::Once { .. }
                | Self::Sleep { .. }
                | Self::Await { .. }
                | Self::History
                | Self::Completions { .. }
                | Self::Man { .. }
                | Self::Reap
        )
    }

    fn ids(&mut self) -> &mut [JobId] {
        match self {
            Self::Show { id } | Self::Wait { id, .. } | Self::Events { job: Some(id), .. } => std::slice::from_mut(id),
            Self::Approve(call) | Self::Reject { call, .. } | Self::Resolve(Resolve { call, .. }) => {
                std::slice::from_mut(&mut call.id)
            }
            Self::Cancel(chosen)
            | Self::Release { chosen, .. }
            | Self::Dead(Dead::Retry { chosen, .. } | Dead::Discard(chosen)) => &mut chosen.ids,
            Self::Dead(Dead::List { ids, .. }) | Self::Erase(erase::Args { ids, .. }) => ids,
            _ => &mut [],
        }
    }
}

impl From<Among> for Filter {
    fn from(Among { reason, task, thread, batch, client }: Among) -> Self {
        Self { reason, task, thread, batch, client, ..Self::default() }
    }
}

/// What every command knows.
#[derive(Clone)]
struct Context {
    config_path: PathBuf,
    is_config_chosen: bool,
    json: bool,
}

impl Context {
    fn client(&self) -> Result<Client> {
        Client::new(&config::state_dir(&self.config_path)?)
    }

    fn style(&self, for_people: Style) -> Style {
        if self.json { Style::Json } else { for_people }
    }

    fn print(&self, value: &impl serde::Serialize, for_people: impl FnOnce() -> String) -> Result {
        let shown = if self.json { render::json(value) } else { text::printable(for_people().trim_end()) };
        Ok(writeln!(std::io::stdout(), "{shown}")?)
    }

    fn how_to_serve(&self, command: &Command) -> String {
        let advice = match command {
            Command::Submit { .. } => "Use `run`, which needs none, or start one in another terminal:",
            _ => "To start one, which also resumes the unfinished jobs:",
        };
        format!("{advice}\n  {} serve", self.command_prefix())
    }

    fn how_to_cancel(&self, group: &Group) -> String {
        match group {
            Group::Job(id) => format!("{} cancel {id}", self.command_prefix()),
            Group::Batch(name) => format!("{} cancel --batch {}", self.command_prefix(), text::shell_word(name)),
        }
    }

    /// The start of any command that is printed for the user to paste.
    fn command_prefix(&self) -> String {
        let config = text::shell_word(&self.config_path.display().to_string());
        if self.is_config_chosen { format!("rienda --config {config}") } else { "rienda".into() }
    }
}
