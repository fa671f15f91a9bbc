//! What this host lets the daemon have: work is fitted to its limit on open files, and a shortage is told
//! from the other side's failure.

use std::error::Error;
use std::fs::File;
use std::io;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rienda_actors::fault::Fault;

/// The limit that is asked for even if the jobs need fewer files, since clients need some too.
const AMPLE: u64 = 65_536;
/// Files that are kept for the database, the log, the listeners and alerts.
const OWN: u64 = 48;
/// Three pipes, and a handle on the process.
const PER_CHILD: u64 = 4;
/// Clients' connections get one in this many of the allowed files.
const CLIENTS_SHARE: u64 = 4;

/// What a config would have open.
#[derive(Clone, Copy)]
pub struct Demand {
    pub jobs: usize,
    pub jobs_start_children: bool,
    pub lasting_children: usize,
}

/// How many jobs may be active at once.
pub struct Fit {
    pub jobs: usize,
    /// If that is fewer than were asked for: why, and what to do.
    pub shortfall: Option<String>,
}

impl Demand {
    /// Raises the limit on open files as far as it needs to and may.
    pub fn fit(self) -> Fit {
        let raised = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(soft, hard)| {
            setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(self.files().max(AMPLE))), hard)
        });
        if let Err(error) = raised {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
        self.within(file_limit())
    }

    fn within(self, limit: u64) -> Fit {
        let for_jobs = (limit - limit / CLIENTS_SHARE).saturating_sub(self.fixed());
        let jobs = (self.jobs as u64).min(for_jobs / self.per_job()).max(1) as usize;
        let shortfall = (jobs < self.jobs).then(|| {
            format!(
                "the limit of {limit} open files leaves room for {jobs} jobs at once, and `max_running` is {}; raise it \
                 to {} (`ulimit -n`, or `LimitNOFILE` under systemd), or lower `max_running`",
                self.jobs,
                self.files()
            )
        });
        Fit { jobs, shortfall }
    }

    fn files(self) -> u64 {
        let own = (self.jobs as u64).saturating_mul(self.per_job()).saturating_add(self.fixed());
        own.saturating_add(own.div_ceil(CLIENTS_SHARE - 1))
    }

    fn fixed(self) -> u64 {
        OWN + self.lasting_children as u64 * PER_CHILD
    }

    /// The files that a job's request uses, and the idle connection that its previous request has left.
    fn per_job(self) -> u64 {
        1 + if self.jobs_start_children { PER_CHILD } else { 1 }
    }
}

fn file_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(AMPLE, |(soft, _)| soft)
}

/// How many connections one listener may have.
pub fn room_for_clients() -> usize {
    (file_limit() / CLIENTS_SHARE).try_into().unwrap_or(usize::MAX)
}

/// The fault of a request that could not be sent, or a process that could not be started.
pub fn unsent(message: String, cause: Option<&(dyn Error + 'static)>) -> Fault {
    let causes = std::iter::successors(cause, |error| Error::source(*error));
    // Resolvers and certificate readers do not always report a lack of files as such, so test for one.
    let probe = (0..PER_CHILD).map(|_| File::open("/dev/null")).collect::<io::Result<Vec<_>>>().err();
    if causes.filter_map(<dyn Error>::downcast_ref).any(is_shortage) || probe.as_ref().is_some_and(is_shortage) {
        Fault::shortage(format!("{message}; the daemon is short of files, memory or processes, and will try again"))
    } else {
        Fault::unsent(message)
    }
}

fn is_shortage(error: &io::Error) -> bool {
    use Errno::{EAGAIN, EMFILE, ENFILE, ENOBUFS, ENOMEM};
    matches!(error.raw_os_error().map(Errno::from_raw), Some(EMFILE | ENFILE | ENOBUFS | ENOMEM | EAGAIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_that_is_advised_is_enough_and_a_tiny_one_still_runs_a_job() {
        for (jobs, jobs_start_children) in (2..2000).flat_map(|jobs| [(jobs, false), (jobs, true)]) {
            let demand = Demand { jobs, jobs_start_children, lasting_children: 3 };
            assert_eq!(demand.within(demand.files()).shortfall, None);
            assert!(demand.within(demand.files() - 3).shortfall.is_some());
            assert_eq!(demand.within(20).jobs, 1);
        }
    }

    #[test]
    fn only_this_hosts_own_lack_is_a_shortage() {
        let is_ours = |errno: Errno| unsent(String::new(), Some(&io::Error::from(errno))).is_shortage();
        assert_eq!(
            [Errno::EMFILE, Errno::EAGAIN, Errno::ECONNREFUSED, Errno::ENOENT].map(is_ours),
            [true, true, false, false]
        );
    }
}
