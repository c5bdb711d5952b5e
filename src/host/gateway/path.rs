//! What a request's path asks for.

use hyper::Method;
use percent_encoding::percent_decode_str;

/// Under this, a path names its model: `/upstream/MODEL/...`.
pub const UPSTREAM: &str = "/upstream/";
/// Where a gateway tells its peers what it serves.
pub const OFFERS: &str = "/fleet/models";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RoutePurpose {
    Health,
    Models,
    Model(String),
    Metrics,
    Offers,
    /// llama-server's own page, which needs no key until it asks for something.
    Page,
    /// It changes the server, or has it act on its host.
    Administration,
    /// A reply that is streamed if the request says so.
    Generation,
    Other,
}

/// `prefix` is the `api_prefix` that the path may start with. It is read as llama-server would, after decoding.
pub fn purpose(method: &Method, path: &str, prefix: &str) -> RoutePurpose {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let mut parts = Vec::new();
    for part in decoded.strip_prefix(prefix).unwrap_or(&decoded).split(['/', '\\', '\0', '?', '#']) {
        match part {
            "" | "." => {}
            // llama-server has no such route, and nothing behind it should be asked to make sense of one.
            ".." => return RoutePurpose::Administration,
            part => parts.push(part),
        }
    }
    let reads = matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS);
    match parts.strip_prefix(&["v1"]).unwrap_or(&parts) {
        ["slots", _, ..] | ["lora-adapters" | "tools" | "cors-proxy", ..] => RoutePurpose::Administration,
        ["props" | "models" | "slots", ..] if !reads => RoutePurpose::Administration,
        ["health"] if reads => RoutePurpose::Health,
        ["models"] => RoutePurpose::Models,
        ["models", name @ ..] if parts[0] == "v1" => RoutePurpose::Model(name.join("/")),
        ["metrics"] if reads => RoutePurpose::Metrics,
        ["fleet", "models"] if reads => RoutePurpose::Offers,
        [.., "completion" | "completions" | "messages" | "responses" | "infill"] => RoutePurpose::Generation,
        [] if reads => RoutePurpose::Page,
        [.., file] if reads && file.contains('.') => RoutePurpose::Page,
        _ => RoutePurpose::Other,
    }
}

/// The model that a path under `/upstream/` names, and the rest of it. A name may hold slashes, so the longest known
/// one is taken, or else the first part.
pub fn named_model(path: &str, is_known: impl Fn(&str) -> bool) -> Option<(String, &str)> {
    let named = path.strip_prefix(UPSTREAM)?;
    let ends = named.match_indices('/').map(|(end, _)| end).take(8).chain([named.len()]);
    let readings = ends.map(|end| (percent_decode_str(&named[..end]).decode_utf8_lossy().into_owned(), &named[end..]));
    let mut readings: Vec<_> = readings.collect();
    Some(readings.swap_remove(readings.iter().rposition(|(model, _)| is_known(model)).unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_administrative_route_is_known_however_it_is_spelt() {
        let paths = [
            "/slots/0",
            "/%73lots/0",
            "//slots//0/",
            "/llm/slots/1",
            "/slots%2f0",
            "/props",
            "/a/../props",
            "/tools",
            "/models/unload",
        ];
        for path in paths {
            assert_eq!(purpose(&Method::POST, path, "/llm"), RoutePurpose::Administration, "{path}");
        }
        assert_eq!(
            ["/slots", "/props"].map(|path| purpose(&Method::GET, path, "")),
            [RoutePurpose::Other, RoutePurpose::Other]
        );
    }

    #[test]
    fn only_reading_a_file_is_the_page() {
        assert_eq!(
            ["/", "/bundle.js", "/_app/a.css"].map(|path| purpose(&Method::GET, path, "") == RoutePurpose::Page),
            [true; 3]
        );
        assert_eq!(purpose(&Method::POST, "/a.js", ""), RoutePurpose::Other);
        assert_eq!(purpose(&Method::GET, "/v1/models/org/qwen3.5", ""), RoutePurpose::Model("org/qwen3.5".into()));
    }

    #[test]
    fn a_models_name_may_hold_slashes() {
        let named = |path| named_model(path, |model| ["org", "org/big one"].contains(&model));
        assert_eq!(named("/upstream/org/big%20one/v1/x"), Some(("org/big one".into(), "/v1/x")));
        assert_eq!(named("/upstream/org%2Fbig%20one"), Some(("org/big one".into(), "")));
        assert_eq!(named("/upstream/other/props"), Some(("other".into(), "/props")));
        assert_eq!(named("/v1/models"), None);
    }
}
