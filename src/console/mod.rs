//! The console's page, which is in `web/` as browsers get it. `build.rs` puts each file there into the binary.

use std::borrow::Cow;

static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/console.rs"));

/// No script or style but these files runs, and no text can become markup.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// Its media type and its bytes.
pub fn file(path: &str) -> Option<(&'static str, Cow<'static, [u8]>)> {
    let media_type = match path.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        _ => return None,
    };
    // Lets whoever works on the page see a change without a build.
    if cfg!(debug_assertions)
        && let Some(folder) = std::env::var_os("RIENDA_CONSOLE_DIR")
    {
        let path = (!path.contains("..")).then(|| std::path::Path::new(&folder).join(path.trim_start_matches('/')))?;
        return Some((media_type, std::fs::read(path).ok()?.into()));
    }
    FILES.iter().find(|(name, _)| *name == path).map(|(_, bytes)| (media_type, (*bytes).into()))
}
