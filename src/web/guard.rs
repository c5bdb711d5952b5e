//! Which requests are answered. Any account on this machine, and any site in its browser, can reach loopback.

use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{Method, Request, StatusCode};
use subtle::ConstantTimeEq;

/// With any port, since a tunnel may have another.
const OWN_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

/// Returns the path after the token.
pub fn admit<'a, B>(request: &'a Request<B>, token: &str) -> Result<&'a str, (StatusCode, &'static str)> {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_own_host = host.parse::<Authority>().is_ok_and(|name| OWN_NAMES.contains(&name.host()));
    let is_own_origin = request.headers().get(ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"));
    let path = request.uri().path().trim_start_matches('/');
    match path.split_once('/').filter(|(given, _)| given.as_bytes().ct_eq(token.as_bytes()).into()) {
        _ if !is_own_host || !is_own_origin => Err((StatusCode::FORBIDDEN, "This page is only for this machine.")),
        None => Err((StatusCode::FORBIDDEN, "Open the whole address that `fleet ui` printed.")),
        Some(_) if ![Method::GET, Method::HEAD].contains(request.method()) => {
            Err((StatusCode::METHOD_NOT_ALLOWED, "This page changes nothing. Edit the files, and run `fleet apply`."))
        }
        Some((_, rest)) => Ok(rest),
    }
}
