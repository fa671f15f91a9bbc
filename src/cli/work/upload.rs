//! The body of a batch. Rows that the daemon cannot read for itself are read here, as it would for the same task.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::BufWriter;
use std::sync::Arc;

use encoding_rs::Encoding;
use rienda_actors::definition::{Definition, Task};

use super::attachments::Attachments;
use super::source::{Content, Source};
use crate::cli::args::Work;
use crate::cli::client::Client;
use crate::cli::exit::Exit;
use crate::cli::hosting::HostingClient;
use crate::cli::log;
use crate::intake::batch::{self, LARGEST_FILE, Uses};
use crate::intake::rows::workbook::{self, Selection};
use crate::intake::rows::{Format, Header, Reading, Row, Sink, prepared};
use crate::server::view::{Definitions, Survey};

pub async fn body(daemon: &mut HostingClient, work: &Work, source: Source) -> Result<File, Exit> {
    let source = match source {
        Source { content: Content::Text(file), attached, .. } if attached.is_empty() => return Ok(file),
        source => source,
    };
    let survey = Survey { task: work.task.clone(), group: None };
    let Definitions { current, .. } = daemon.once(async |client| client.post(&["definitions"], &survey).await).await?;
    // An unknown task is left for the daemon to refuse, since it can list the tasks that it has.
    let Some(definition) = current else { return scratch() };
    warn_of_unseen_files(&work.task, &definition, &source);
    let uses = Uses::of(&definition);
    let preparation = Arc::new(Preparation {
        needed: batch::with_columns(uses.fields(), work.key_field.iter().chain(&source.attached)),
        reads_whole_rows: uses.reads_whole_rows(),
        sheet: work.sheet.clone(),
        encoding: work.encoding,
        every_row: work.every_row,
        source,
    });
    // Equal bytes are the same file, so an upload may be repeated.
    daemon.resuming(async |client| preparation.run(client).await).await
}

fn warn_of_unseen_files(task: &str, definition: &Definition, source: &Source) {
    let is_blind = matches!(&definition.task, Task::Agent(agent) if agent.attach.is_none() && agent.tools.is_empty());
    if let Some(field) = source.attached.first().filter(|_| is_blind) {
        log::note(format!(
            "warning: `{task}` has no `attach`, so its model is sent none of the files.\n  \
             To send them, give the agent attach = \"{{{{ input.{field} }}}}\""
        ));
    }
}

struct Preparation {
    source: Source,
    needed: BTreeSet<String>,
    reads_whole_rows: bool,
    sheet: Option<String>,
    encoding: Option<&'static Encoding>,
    every_row: bool,
}

impl Preparation {
    async fn run(self: &Arc<Self>, client: &Client) -> Result<File, Exit> {
        let mut attachments = self.aside(Self::find_attachments).await?;
        attachments.upload(client).await?;
        let body = scratch()?;
        self.aside(move |this| this.write(&attachments, &body).map(|()| body)).await
    }

    /// Runs `work` on a plain thread. An interrupted command would have to wait for one of the runtime's.
    async fn aside<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, String> + Send + 'static,
    ) -> Result<T, Exit> {
        let (this, (sender, outcome)) = (self.clone(), tokio::sync::oneshot::channel());
        std::thread::spawn(move || sender.send(work(&this)).is_ok());
        let outcome = outcome.await.unwrap_or_else(|_| Err(workbook::broken("its reader gave up")));
        outcome.map_err(|why| Exit::Usage(format!("{}, {why}. Nothing was queued.", self.source.name)))
    }

    fn read(&self, sink: Sink) -> Result<Option<Header>, String> {
        let Self { source, needed, encoding, every_row, .. } = self;
        let (sheet, reads_whole_rows) = (self.sheet.as_deref(), self.reads_whole_rows);
        let selection = Selection { sheet, reads_whole_rows, largest: workbook::LARGEST_UNPACKED };
        let reading = Reading { format: Format::of(&source.name), encoding: *encoding, needed, every_row: *every_row };
        let mut rows = 0;
        source.read(selection, reading, &mut |row| {
            rows += 1;
            batch::check_count(rows).and_then(|()| sink(row))
        })
    }

    fn find_attachments(&self) -> Result<Attachments, String> {
        let mut attachments = Attachments::new(self.source.attached.clone(), self.source.folder.clone());
        if !self.source.attached.is_empty() {
            self.read(&mut |row| attachments.note(&row.value))?;
        }
        Ok(attachments)
    }

    fn write(&self, attachments: &Attachments, body: &File) -> Result<(), String> {
        let mut rows = prepared::Writer::new(BufWriter::new(body)).map_err(no_room)?;
        let header = self.read(&mut |row| {
            rows.push(Row { value: attachments.fill(row.value)?, ..row }).map_err(no_room)?;
            if rows.bytes > LARGEST_FILE {
                return Err(format!("the rows come to more than {}; split them", crate::text::size(LARGEST_FILE)));
            }
            Ok(())
        })?;
        rows.finish(header.as_ref()).map_err(no_room)
    }
}

fn scratch() -> Result<File, Exit> {
    tempfile::tempfile().map_err(|error| Exit::Refused(no_room(error)))
}

fn no_room(error: std::io::Error) -> String {
    format!("cannot keep the rows in the temporary folder ({error}); make room there, or set TMPDIR")
}
