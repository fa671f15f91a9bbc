//! One job's input, from a file or a pipe.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rienda_actors::json::{self, Json};

use crate::cli::exit::Exit;
use crate::desk::view::Job;
use crate::intake::LARGEST_INPUT;
use crate::server::view::Submit;
use crate::text;

#[derive(Clone)]
pub enum Input {
    Typed(Json),
    /// `-` is stdin.
    File(PathBuf),
}

pub fn read(input: Option<Input>) -> Result<Json, Exit> {
    match input {
        None => Ok(Json::default()),
        Some(Input::Typed(value)) => Ok(value),
        Some(Input::File(path)) => {
            let name = super::source::name_of(&path);
            let extension = path.extension().map(|it| it.to_string_lossy().to_lowercase());
            let value = text_of(&path).and_then(|text| parse(&text, extension.as_deref()));
            value.map_err(|why| Exit::Usage(format!("cannot take {name} as the input: {why}")))
        }
    }
}

/// Checked before sending, since a daemon that refuses a body in mid-upload cannot say why.
pub fn check_size(submit: &Submit) -> Result<(), Exit> {
    let fits = json::encode(submit).len() <= LARGEST_INPUT;
    if fits { Ok(()) } else { Err(Exit::Usage(format!("cannot take the input: {}", too_large()))) }
}

fn too_large() -> String {
    format!("it is larger than {}; pass on only the fields that the task needs", text::size(LARGEST_INPUT as u64))
}

fn text_of(path: &Path) -> Result<String, String> {
    let file: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(File::open(path).map_err(|error| error.to_string())?),
    };
    let mut bytes = Vec::new();
    text::decode(file).take(LARGEST_INPUT as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > LARGEST_INPUT {
        return Err(too_large());
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| "it is not UTF-8 text; for a workbook, or a folder of pictures or PDFs, use --file".into())
}

/// One JSON value is itself, several are a list, and what is not meant as JSON is text.
fn parse(text: &str, extension: Option<&str>) -> Result<Json, String> {
    if text.trim().is_empty() {
        return Err("it is empty".into());
    }
    let is_lines = matches!(extension, Some("jsonl" | "ndjson"));
    let is_json = is_lines || extension.map_or(text.trim_start().starts_with(['{', '[']), |it| it == "json");
    let mended = json::mend(text.as_bytes());
    match serde_json::Deserializer::from_slice(&mended).into_iter().collect::<Result<Vec<Json>, _>>() {
        Ok(values) => Ok(match &values[..] {
            [only] if !is_lines && !is_row_of_batch(only) => only.clone(),
            _ => Json::list(values),
        }),
        Err(error) if is_json => Err(format!("it is not valid JSON ({error})")),
        Err(_) => Ok(Json::of(text)),
    }
}

/// The results of a batch are a list even when it had one row.
fn is_row_of_batch(value: &Json) -> bool {
    value.parse::<Job>().is_ok_and(|job| job.batch.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shape_of_an_input_follows_from_its_name_and_its_values() {
        for (text, extension, expected) in [
            ("{\n \"a\": 12345678901234567890123\n}\n", None, r#"{"a":12345678901234567890123}"#),
            ("{\"a\": 1}\r\n\r\n{\"a\": 2}\r\n", None, r#"[{"a":1},{"a":2}]"#),
            ("{\"a\": 1}\n", Some("jsonl"), r#"[{"a":1}]"#),
            ("\"one\"\n\"two\"\n", None, r#"["one","two"]"#),
            ("3 kettles\n", None, r#""3 kettles\n""#),
            ("[INFO] up", Some("log"), r#""[INFO] up""#),
        ] {
            assert_eq!(parse(text, extension).unwrap().as_str(), expected);
        }
    }

    #[test]
    fn what_a_failed_command_left_in_the_pipe_is_refused() {
        assert_eq!(parse("\n", None).unwrap_err(), "it is empty");
        assert!(parse("{\"a\": 1}\n{\"a\"", None).unwrap_err().contains("line 2"));
        assert!(parse("hello", Some("json")).unwrap_err().contains("not valid JSON"));
    }
}
