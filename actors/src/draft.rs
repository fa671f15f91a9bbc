//! The text of answers that are on their way.

use std::collections::BTreeMap;

use tokio::sync::watch;

use crate::id::JobId;

/// Drafts by job and by the number of its model request. A step id would not tell one attempt from the next.
pub(crate) type Pages = BTreeMap<(JobId, u32), watch::Receiver<String>>;

/// This host's answers that are on their way.
#[derive(Clone, Default)]
pub struct Drafts(watch::Sender<Pages>);

impl Drafts {
    pub(crate) fn begin(&self, job: JobId, request: u32) -> Draft {
        let (text, page) = watch::channel(String::new());
        self.0.send_modify(|pages| drop(pages.insert((job.clone(), request), page)));
        Draft { text, listed: Some((self.clone(), (job, request))) }
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Pages> {
        self.0.subscribe()
    }
}

/// The text of one attempt. The default is one that nobody can read.
#[derive(Default)]
pub struct Draft {
    text: watch::Sender<String>,
    listed: Option<(Drafts, (JobId, u32))>,
}

impl Draft {
    pub fn write(&self, more: &str) {
        if !more.is_empty() {
            self.text.send_modify(|text| text.push_str(more));
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let Some((drafts, key)) = &self.listed else { return };
        drafts.0.send_if_modified(|pages| {
            pages.remove(key);
            false
        });
    }
}
