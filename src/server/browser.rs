//! The console's cookie, and what keeps other sites from using it.
//!
//! `SameSite` is not enough: every port of `localhost` is one site, and so is every subdomain of a company.

use std::net::IpAddr;

use axum::http::header::{COOKIE, HOST, ORIGIN};
use axum::http::request::Parts;
use reqwest::Url;

use super::ApiError;
use crate::host::Host;
use crate::host::passes::SESSION_LIFE;

const PREFIX: &str = "rienda-";

/// The secret in the request's cookie, if it has one. The request is refused if the console did not make it.
pub async fn session(host: &Host, head: &Parts) -> Result<Option<String>, ApiError> {
    let cookies = head.headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut ours = Vec::from_iter(cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('=')));
    ours.retain(|(name, _)| name.starts_with(PREFIX));
    if ours.is_empty() {
        return Ok(None);
    }
    let own = cookie_name(host).await?;
    let Some((_, secret)) = ours.into_iter().find(|(name, _)| *name == own) else { return Ok(None) };
    check(host, head)?;
    Ok(Some(secret.to_owned()))
}

pub fn check(host: &Host, head: &Parts) -> Result<(), ApiError> {
    check_against(public_url(host).as_ref(), head).map_err(ApiError::forbidden)
}

fn check_against(public_url: Option<&Url>, head: &Parts) -> Result<(), &'static str> {
    let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    // Guards against DNS rebinding: a stranger's name can be made to lead here, and their page would have our origin.
    let is_own_name = |name: &str| {
        name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || public_url.and_then(Url::host_str) == Some(name)
    };
    let authority = header(HOST.as_str()).unwrap_or_default();
    if !Url::parse(&format!("http://{authority}")).is_ok_and(|url| url.host_str().is_some_and(is_own_name)) {
        return Err(
            "the console is not served under this name; open it by its IP address, or set `public_url` under [daemon]",
        );
    }
    let is_own_origin = match header(ORIGIN.as_str()) {
        Some(origin) => {
            origin.split_once("://").is_some_and(|(_, it)| it == authority) || is_public(public_url, origin)
        }
        None => head.method.is_safe(),
    };
    let is_own_page = header("sec-fetch-site").is_none_or(|site| matches!(site, "same-origin" | "none"));
    (is_own_origin && is_own_page).then_some(()).ok_or(
        "this request does not come from the console's own page; behind a proxy, set `public_url` under [daemon]",
    )
}

/// A value for `Set-Cookie`. It outlasts its session, so that a browser hears that the session has ended.
pub async fn cookie(host: &Host, head: &Parts, secret: &str) -> Result<String, ApiError> {
    let (origin, public_url) =
        (head.headers.get(ORIGIN).and_then(|it| it.to_str().ok()).unwrap_or_default(), public_url(host));
    let path = public_url.as_ref().filter(|url| is_public(Some(url), origin)).map_or("/", Url::path);
    let secure = if origin.starts_with("https:") { "; Secure" } else { "" };
    let (name, life) = (cookie_name(host).await?, SESSION_LIFE.as_secs() * 4);
    Ok(format!("{name}={secret}; Path={path}; Max-Age={life}; HttpOnly; SameSite=Strict{secure}"))
}

/// Each store has its own cookie name, since daemons on different ports of one host share their cookies.
async fn cookie_name(host: &Host) -> Result<String, ApiError> {
    Ok(format!("{PREFIX}{:.8}", host.loaded().seals.of("cookie").await?))
}

fn public_url(host: &Host) -> Option<Url> {
    host.loaded().config.file.daemon.public_url.as_ref().map(|url| url.0.clone())
}

fn is_public(public_url: Option<&Url>, origin: &str) -> bool {
    public_url.is_some_and(|url| url.origin().ascii_serialization() == origin)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_consoles_own_page_under_its_own_name_passes() {
        let public_url = Url::parse("https://ops.example/rienda/").unwrap();
        for (method, host, origin, site, passes) in [
            ("POST", "127.0.0.1:8787", "http://127.0.0.1:8787", "same-origin", true),
            ("POST", "[::1]:8787", "http://[::1]:8787", "", true),
            ("POST", "localhost:9000", "http://localhost:9000", "", true),
            ("POST", "ops.example", "https://ops.example", "same-origin", true),
            ("POST", "127.0.0.1:8787", "https://ops.example", "same-origin", true),
            ("GET", "ops.example", "", "none", true),
            ("POST", "127.0.0.1:8787", "", "", false),
            ("POST", "127.0.0.1:8787", "null", "", false),
            ("POST", "127.0.0.1:8787", "http://127.0.0.1:3000", "", false),
            ("POST", "ops.example", "https://wiki.ops.example", "", false),
            ("GET", "127.0.0.1:8787", "", "same-site", false),
            ("GET", "rebound.example:8787", "", "same-origin", false),
            ("GET", "127.0.0.1.rebound.example", "", "", false),
            ("GET", "", "", "", false),
        ] {
            let headers = [("host", host), ("origin", origin), ("sec-fetch-site", site)];
            let given = headers.into_iter().filter(|(_, value)| !value.is_empty());
            let request =
                given.fold(axum::http::Request::builder().method(method), |it, (name, value)| it.header(name, value));
            let (head, ()) = request.body(()).unwrap().into_parts();
            assert_eq!(check_against(Some(&public_url), &head).is_ok(), passes, "{method} {headers:?}");
        }
    }
}
