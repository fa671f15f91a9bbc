//! Files in each API's own form, and what each API is known to refuse.

use std::collections::BTreeSet;

use rienda_actors::conversation::{Conversation, Message, ToolResult};
use rienda_actors::json::{self, Json};
use serde_json::{Value, json};

use crate::files::{Enclosed, Encoding, Kind, StoredFile};
use crate::models::Api;
use crate::text::size;

const MB: u64 = 1_000_000;
const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const OFFICE: &str = "application/vnd.openxmlformats-officedocument.";

/// A file in a request.
pub struct Attachment {
    file: StoredFile,
    /// Stands for the file's bytes until the body is sent.
    marker: String,
}

/// An API's limits on files, as its vendor states them.
struct Limits {
    /// Which media types it takes beside text.
    takes: fn(&str) -> bool,
    named: &'static str,
    /// The size limit for one file of each kind, before base64.
    largest: &'static [(Kind, u64)],
    /// The size limit for all of a request's files, as they are sent.
    request: u64,
}

impl Api {
    fn file_limits(self) -> Limits {
        match self {
            Self::Openai | Self::Simulated => Limits {
                takes: |it| PICTURES.contains(&it) || matches!(it, "application/pdf" | "audio/wav" | "audio/mpeg"),
                named: "PNG, JPEG, WebP, GIF, PDF, WAV, MP3",
                largest: &[(Kind::Pdf, 50 * MB)],
                request: 512 * MB,
            },
            Self::OpenaiResponses => Limits {
                takes: |it| {
                    PICTURES.contains(&it) || it.starts_with(OFFICE) || matches!(Kind::of(it), Kind::Pdf | Kind::Audio)
                },
                named: "PNG, JPEG, WebP, GIF, PDF, audio, DOCX, XLSX, PPTX",
                largest: &[(Kind::Pdf, 50 * MB), (Kind::Other, 50 * MB), (Kind::Audio, (50 << 20) / 4 * 3)],
                request: 512 * MB,
            },
            Self::Anthropic => Limits {
                takes: |it| PICTURES.contains(&it) || Kind::of(it) == Kind::Pdf,
                named: "PNG, JPEG, WebP, GIF, PDF",
                largest: &[(Kind::Image, (10 << 20) / 4 * 3)],
                request: 32 << 20,
            },
            Self::Gemini => Limits {
                takes: |it| {
                    PICTURES.contains(&it) || it == "image/heif" || matches!(Kind::of(it), Kind::Pdf | Kind::Audio)
                },
                named: "PNG, JPEG, WebP, GIF, HEIC, PDF, audio",
                largest: &[(Kind::Pdf, 50 * MB)],
                request: 100 * MB,
            },
        }
    }

    /// The ids of the history's files that are sent again: the latest that this API takes, up to half of what a
    /// request may hold. Any other stays out, since it would fail every later job of the thread.
    pub(super) fn remembered_files(self, conversation: &Conversation, enclosed: &Enclosed) -> BTreeSet<String> {
        let Limits { takes, largest, request, .. } = self.file_limits();
        let is_taken = |file: &&StoredFile| {
            let kind = Kind::of(&file.media_type);
            (kind == Kind::Text || takes(&file.media_type))
                && largest.iter().all(|(of, most)| *of != kind || file.size <= *most)
        };
        let (mut room, latest_first) = (request / 2, earlier_values(conversation).rev());
        let mut fits = |file: &&StoredFile| room.checked_sub(file.base64_size()).map(|left| room = left).is_some();
        latest_first
            .flat_map(|value| enclosed.within(value))
            .filter(is_taken)
            .filter(|file| fits(file))
            .map(|file| file.id.clone())
            .collect()
    }

    /// Says why the conversation's files cannot be sent.
    pub fn check_files(self, conversation: &Conversation, enclosed: &Enclosed) -> Result<(), String> {
        let Limits { takes, named, largest, request } = self.file_limits();
        let mut files = attached(&conversation.attached, enclosed)?;
        files.extend(results(conversation).flat_map(|result| returned(result, enclosed)));
        for StoredFile { name, media_type, size: bytes, .. } in &files {
            let kind = Kind::of(media_type);
            if kind != Kind::Text && !takes(media_type) {
                return Err(format!(
                    "the file `{name}` is {media_type}, which this API does not take; it takes {named} and UTF-8 text"
                ));
            }
            if let Some((_, most)) = largest.iter().find(|(of, most)| *of == kind && bytes > most) {
                return Err(format!("the file `{name}` has {bytes} bytes, and this API takes {most} of {media_type}"));
            }
        }
        let sent = |file: &&StoredFile| if encoding(file) == Encoding::Base64 { file.base64_size() } else { file.size };
        match (files.iter().map(sent).sum::<u64>(), files.iter().max_by_key(|file| file.size)) {
            (total, Some(file)) if total > request => Err(format!(
                "its files come to {} as they are sent, and this API takes {} in a request; the largest is `{}`",
                size(total),
                size(request),
                file.name
            )),
            _ => Ok(()),
        }
    }
}

pub fn encoding(file: &StoredFile) -> Encoding {
    if Kind::of(&file.media_type) == Kind::Text { Encoding::JsonText } else { Encoding::Base64 }
}

/// The values of a conversation whose files are sent.
pub fn values(conversation: &Conversation) -> Vec<&Json> {
    results(conversation)
        .map(|result| &result.value)
        .chain([&conversation.attached])
        .chain(earlier_values(conversation))
        .collect()
}

fn earlier_values(conversation: &Conversation) -> impl DoubleEndedIterator<Item = &Json> {
    let history = conversation
        .messages
        .iter()
        .filter_map(|it| if let Message::Earlier(exchange) = it { Some(exchange) } else { None });
    history.flat_map(|it| {
        [&it.attached].into_iter().chain(it.turns.iter().flat_map(|turn| &turn.results).map(|result| &result.value))
    })
}

fn results(conversation: &Conversation) -> impl Iterator<Item = &ToolResult> {
    conversation.messages.iter().flat_map(|it| if let Message::Turn(turn) = it { &turn.results[..] } else { &[] })
}

/// What an agent's `attach` came to.
pub(super) fn attached<'a>(value: &Json, enclosed: &'a Enclosed) -> Result<Vec<&'a StoredFile>, String> {
    if value.is_null() || value.is_list() {
        return Ok(value.items().map(|item| attached(&item, enclosed)).collect::<Result<Vec<_>, _>>()?.concat());
    }
    let (id, shown) = (value.file_id(), json::clip(value.as_str(), 120));
    let why = match id {
        Some(_) => "which is no file that is kept; upload it with `POST /v1/files`",
        None => "which is not a file; no path or URL is opened, so upload it with `POST /v1/files` and pass the answer",
    };
    id.and_then(|id| enclosed.get(&id)).map(|file| vec![file]).ok_or_else(|| format!("`attach` has {shown}, {why}"))
}

/// A file of a kind that no model reads, such as an archive, is only a value that it can pass on.
pub(super) fn returned<'a>(result: &ToolResult, enclosed: &'a Enclosed) -> Vec<&'a StoredFile> {
    enclosed.within(&result.value).into_iter().filter(|file| Kind::of(&file.media_type) != Kind::Other).collect()
}

/// A message's `content`: its files and then its words, or plain text where it has no file.
pub(super) fn content(text: &str, text_type: &str, files: impl Iterator<Item = Value>) -> Value {
    let mut parts: Vec<_> = files.collect();
    if parts.is_empty() {
        return text.into();
    }
    // Providers refuse a blank part.
    parts.extend((!text.trim().is_empty()).then(|| json!({"type": text_type, "text": text})));
    parts.into()
}

impl Attachment {
    pub(super) fn all(files: Vec<&StoredFile>, enclosed: &Enclosed) -> Vec<Self> {
        files.into_iter().map(|file| Self { file: file.clone(), marker: enclosed.marker(file) }).collect()
    }

    fn kind(&self) -> Kind {
        Kind::of(&self.file.media_type)
    }

    fn text(&self) -> String {
        format!("<file name={}>\n{}\n</file>\n", json::encode(&self.file.name), self.marker)
    }

    fn url(&self) -> String {
        format!("data:{};base64,{}", self.file.media_type, self.marker)
    }

    /// OpenAI tells a file's type by its name, and people misname files.
    fn filename(&self) -> String {
        let name = &self.file.name;
        if self.kind() == Kind::Pdf && !name.ends_with(".pdf") { format!("{name}.pdf") } else { name.clone() }
    }

    /// For a file that cannot stand beside the result that holds it.
    pub(super) fn label(&self) -> String {
        format!("This is the file {} from a tool's result above:", self.file.id)
    }

    pub(super) fn chat(&self) -> Value {
        match self.kind() {
            Kind::Text => json!({"type": "text", "text": self.text()}),
            Kind::Image => json!({"type": "image_url", "image_url": {"url": self.url()}}),
            Kind::Audio => {
                let format = if self.file.media_type == "audio/wav" { "wav" } else { "mp3" };
                json!({"type": "input_audio", "input_audio": {"data": self.marker, "format": format}})
            }
            Kind::Pdf | Kind::Other => {
                json!({"type": "file", "file": {"filename": self.filename(), "file_data": self.url()}})
            }
        }
    }

    pub(super) fn responses(&self) -> Value {
        match self.kind() {
            Kind::Text => json!({"type": "input_text", "text": self.text()}),
            Kind::Image => json!({"type": "input_image", "image_url": self.url(), "detail": "auto"}),
            Kind::Audio => json!({"type": "input_audio", "audio_url": self.url()}),
            Kind::Pdf | Kind::Other => {
                json!({"type": "input_file", "filename": self.filename(), "file_data": self.url()})
            }
        }
    }

    pub(super) fn anthropic(&self) -> Value {
        let source = json!({"type": "base64", "media_type": self.file.media_type, "data": self.marker});
        match self.kind() {
            Kind::Text => json!({"type": "text", "text": self.text()}),
            Kind::Image => json!({"type": "image", "source": source}),
            _ => json!({"type": "document", "source": source, "title": self.file.name}),
        }
    }

    pub(super) fn gemini(&self) -> Value {
        match self.kind() {
            Kind::Text => json!({"text": self.text()}),
            _ => json!({"inlineData": {"mimeType": self.file.media_type, "data": self.marker}}),
        }
    }
}
