//! The values in a job's data that have the shape of a file. Only the store knows which of them are files.

use super::Json;

const FIELD: &str = "$file";
/// How that field is written in any [`Json`]. Inside a string, its quotation marks would be escaped.
const WRITTEN: &str = r#""$file":"#;
/// The bytes of text that cost about as many tokens as a picture or a page does.
const PICTURE: u64 = 6_000;
/// A rough size of what costs as much as a picture: a scanned page of a PDF, or up to a minute of a recording.
const BYTES_PER_PICTURE: u64 = 200 << 10;

impl Json {
    pub fn mentions_files(&self) -> bool {
        self.as_str().contains(WRITTEN)
    }

    /// The file's id, if this value itself has the shape of a file.
    pub fn file_id(&self) -> Option<String> {
        Some(self.mentions_files().then(|| self.get(FIELD))??.string()?.into_owned())
    }

    /// The values of that shape at any depth, each with its id, in the order written.
    pub fn file_values(&self) -> Vec<(String, Self)> {
        if !self.mentions_files() {
            return Vec::new();
        }
        let inner = self.fields().into_iter().map(|(_, field)| field).chain(self.items());
        self.file_id().map(|id| (id, self.clone())).into_iter().chain(inner.flat_map(|it| it.file_values())).collect()
    }

    /// Replaces each file value, at any depth, with what `value_of` gives for its id, if anything.
    pub fn replace_files(&self, value_of: &impl Fn(&str) -> Option<Self>) -> Self {
        let inner = |it: &Self| it.replace_files(value_of);
        match self.file_id().and_then(|id| value_of(&id)) {
            Some(value) => value,
            None if !self.mentions_files() => self.clone(),
            None if self.is_list() => Self::list(self.items().map(|item| inner(&item))),
            None => Self::object(self.fields().iter().map(|(name, field)| (name, inner(field)))),
        }
    }

    /// The bytes of text that would cost about as many tokens as its files, going by their stated `size` and `type`.
    pub fn weight_of_files(&self) -> usize {
        let weight = |(_, file): (String, Self)| {
            let size = file.get("size").and_then(|size| size.parse::<u32>().ok()).map_or(0, u64::from);
            match file.get("type").unwrap_or_default().text().split_once('/') {
                Some(("text", _)) => size,
                Some(("image", _)) => PICTURE,
                _ => PICTURE * (1 + size / BYTES_PER_PICTURE),
            }
        };
        self.file_values().into_iter().map(weight).sum::<u64>() as usize
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_are_found_at_any_depth_and_never_inside_text() {
        let text = r#"{"a":[{"$file":"x"},"{\"$file\":\"y\"}"],"b":{"$file":7,"c":{"$file":"z"}},"n":1e-400}"#;
        let value = Json::read(text).unwrap();
        assert_eq!(value.file_values().into_iter().map(|(id, _)| id).collect::<Vec<_>>(), ["x", "z"]);
        let replaced = value.replace_files(&|id| (id == "z").then(|| Json::of(&true)));
        assert_eq!(replaced.as_str(), text.replace(r#"{"$file":"z"}"#, "true"));
    }

    #[test]
    fn only_a_text_weighs_what_its_bytes_do() {
        let weight = |kind| Json::from(json!([{"$file": "x", "type": kind, "size": 5_000_000}])).weight_of_files();
        assert_eq!(["text/plain", "image/png", "application/pdf"].map(weight), [5_000_000, 6_000, 150_000]);
    }
}
