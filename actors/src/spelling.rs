//! What to say of a name that is not known.

/// The nearest of `known`, or else a list of them.
pub fn did_you_mean<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let written = written.to_lowercase().chars().take(100).collect::<String>();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&written, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness >= 0.8 => format!("did you mean `{name}`?"),
        Some(_) => format!("choose from {}", crate::json::clip(&known.join(", "), 400)),
        None => "there are none".into(),
    }
}
