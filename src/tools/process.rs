//! Child processes: a clean environment, a process group of their own, and bounded output.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::reaper;
use crate::config::file::Named;
use crate::config::secret::{SecretText, Secrets};

/// All the variables that a child inherits. The others may hold the daemon's API keys.
const INHERITED: [&str; 9] =
    ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR"];
/// How much of the end of stderr is kept.
pub const STDERR_TAIL: usize = 1500;
/// How long output is read after a command has exited. Something that it left running may hold the
/// pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(250);

/// Where commands run, and with what environment.
pub struct Launcher {
    folder: PathBuf,
    env: Vec<(String, SecretString)>,
    pub secrets: Secrets,
}

impl Launcher {
    pub fn new(folder: PathBuf, env: &Named<SecretText>) -> Result<Self, String> {
        let mut secrets = Secrets::default();
        let env = env.iter().map(|(name, value)| Ok((name.clone(), value.resolve(&mut secrets)?)));
        Ok(Self { folder, env: env.collect::<Result<_, String>>()?, secrets })
    }

    pub fn command(&self, words: &[String]) -> Command {
        let program = Path::new(words.first().map_or("", String::as_str));
        let mut command =
            Command::new(if program.components().count() > 1 { self.folder.join(program) } else { program.into() });
        command
            .args(words.iter().skip(1))
            .current_dir(&self.folder)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(self.env.iter().map(|(name, value)| (name, value.expose_secret())));
        command
    }
}

/// A child with piped streams. Dropping it ends its whole process group.
pub struct Group {
    pub child: Box<dyn ChildWrapper>,
    leader: Option<Pid>,
    /// The child has finished, so what it left running is not killed.
    is_spared: bool,
}

impl Group {
    /// Never call this from `spawn_blocking`: the child is tied to the thread that starts it.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = CommandWrap::from(command);
        #[cfg(target_os = "linux")]
        command.wrap(process_wrap::tokio::PropagateThreadDeath::new(Signal::SIGKILL as _)?);
        let child = command.spawn()?;
        let leader = child.id().map(|id| Pid::from_raw(id as i32)).inspect(|leader| reaper::watch(*leader));
        Ok(Self { leader, child, is_spared: false })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        match self.leader.filter(|_| !self.is_spared).map(|leader| killpg(leader, Signal::SIGKILL)) {
            None | Some(Ok(()) | Err(nix::Error::ESRCH)) => {}
            Some(Err(error)) => tracing::warn!(%error, "cannot end a command's process group"),
        }
        self.leader.into_iter().for_each(reaper::forget);
    }
}

pub struct Ran {
    /// `None` if it was ended for taking too long.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub is_whole: bool,
    pub stderr: Vec<u8>,
}

/// An error means that no process was started.
pub async fn run(command: Command, input: Vec<u8>, time_limit: Duration, stdout_limit: usize) -> io::Result<Ran> {
    run_keeping(command, input, time_limit, stdout_limit, STDERR_TAIL).await
}

/// The same, keeping this much of the end of stderr.
pub async fn run_keeping(
    command: Command,
    input: Vec<u8>,
    time_limit: Duration,
    stdout_limit: usize,
    stderr_limit: usize,
) -> io::Result<Ran> {
    let mut group = Group::spawn(command)?;
    let (stdin, out, err) = (group.child.stdin().take(), group.child.stdout().take(), group.child.stderr().take());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let status = {
        let feed = async {
            // A command need not read its input.
            if let Some(mut stdin) = stdin
                && let Err(error) = stdin.write_all(&input).await
            {
                tracing::debug!(%error, "a command left its input unread");
            }
        };
        let keep_head = |chunk: &[u8]| stdout.extend(chunk.iter().take(stdout_limit + 1 - stdout.len()));
        let streams = async {
            tokio::join!(feed, drain(out, keep_head), drain(err, |chunk| keep_last(&mut stderr, chunk, stderr_limit)))
        };
        let mut streams = std::pin::pin!(futures_util::FutureExt::fuse(streams));
        let exit = async {
            loop {
                tokio::select! {
                    status = group.child.wait() => return status.ok(),
                    _ = &mut streams => {}
                }
            }
        };
        let status = timeout(time_limit, exit).await.ok().flatten();
        if status.is_some() {
            group.is_spared = true;
            if !futures_util::future::FusedFuture::is_terminated(&streams)
                && timeout(LAST_OUTPUT, streams).await.is_err()
            {
                tracing::debug!("a command left a process that holds its output open");
            }
        }
        status
    };
    let is_whole = stdout.len() <= stdout_limit;
    stdout.truncate(stdout_limit);
    Ok(Ran { status, stdout, is_whole, stderr })
}

/// Reads to the end, however little is kept, so that the child never blocks on a full pipe.
pub async fn drain(stream: Option<impl AsyncRead + Unpin>, mut keep: impl FnMut(&[u8])) {
    let Some(mut stream) = stream else { return };
    let mut buffer = vec![0; 8192];
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        keep(&buffer[..length]);
    }
}

pub fn keep_tail(kept: &mut Vec<u8>, chunk: &[u8]) {
    keep_last(kept, chunk, STDERR_TAIL);
}

fn keep_last(kept: &mut Vec<u8>, chunk: &[u8], limit: usize) {
    kept.extend_from_slice(chunk);
    kept.drain(..kept.len().saturating_sub(limit));
}
