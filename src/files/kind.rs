//! What a file is, by its bytes.

/// How much of its beginning tells a file's type.
pub const HEAD: usize = 8 << 10;
const PDF: &str = "application/pdf";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Image,
    Pdf,
    Audio,
    Text,
    Other,
}

impl Kind {
    pub fn of(media_type: &str) -> Self {
        match media_type.split_once('/') {
            Some(("image", _)) => Self::Image,
            Some(("audio", _)) => Self::Audio,
            Some(("text", _)) => Self::Text,
            _ if media_type == PDF => Self::Pdf,
            _ => Self::Other,
        }
    }
}

/// Text can begin like a binary format, as `BMI,age` does like a bitmap. So a match also needs a NUL, except for PDF.
fn sniff(head: &[u8]) -> Option<infer::Type> {
    infer::get(head).filter(|_| head.contains(&0) || head.trim_ascii_start().starts_with(b"%PDF-"))
}

pub fn media_type(head: &[u8], is_utf8: bool) -> &'static str {
    match sniff(head).map(|found| found.mime_type()).filter(|found| Kind::of(found) != Kind::Text) {
        Some("audio/x-wav") => "audio/wav",
        Some("audio/x-flac") => "audio/flac",
        Some("audio/x-aiff") => "audio/aiff",
        Some("audio/m4a") => "audio/mp4",
        // Opus in Ogg, which voice notes are.
        Some("audio/opus") => "audio/ogg",
        Some(found) => found,
        None if is_utf8 && !head.contains(&0) => "text/plain",
        None => "application/octet-stream",
    }
}

/// `None` unless it is a picture, a PDF or a recording.
pub fn media_extension(head: &[u8]) -> Option<&'static str> {
    let found = sniff(&head[..head.len().min(HEAD)])?;
    matches!(Kind::of(found.mime_type()), Kind::Image | Kind::Pdf | Kind::Audio).then(|| found.extension())
}
