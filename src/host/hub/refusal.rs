//! Why a request failed, whether to try it again, and the cure.

use std::io::ErrorKind;
use std::time::{Duration, SystemTime};

use ureq::http::Response;

use crate::base::unix_time;

const GIVE_A_TOKEN: &str = "set HF_TOKEN, or run `hf auth login`";

#[derive(Debug, PartialEq)]
pub enum HubFailure {
    /// With the pause that the server asked for.
    Passing {
        cause: String,
        pause: Option<Duration>,
    },
    Lasting(String),
}

impl HubFailure {
    pub fn passing(cause: String) -> HubFailure {
        HubFailure::Passing { cause, pause: None }
    }
}

/// The Hub's codes are those that `hf_raise_for_status` in its own client tells apart.
pub fn of_status<B>(response: &Response<B>, site: &str, is_hub: bool, has_token: bool) -> HubFailure {
    let status = response.status();
    let said = header(response, "x-error-message").map(|text| format!(" ({text:.200})")).unwrap_or_default();
    let answered = format!("{site} answered {status}{said}");
    HubFailure::Lasting(match (status.as_u16(), header(response, "x-error-code").unwrap_or_default()) {
        (408 | 429 | 500 | 502..=504, _) => return HubFailure::Passing { cause: answered, pause: pause(response) },
        (_, "GatedRepo") if has_token => {
            format!(
                "the repository is gated, and the token has no access{said}; accept its terms on its page at {site}"
            )
        }
        (_, "GatedRepo") => {
            format!("the repository is gated; accept its terms on its page at {site}, then {GIVE_A_TOKEN}")
        }
        (_, "RevisionNotFound") => "the repository has no such revision; name a branch, a tag or a commit".into(),
        (_, "EntryNotFound") => "the file is no longer there; run `fleet lock --update`".into(),
        (_, "RepoNotFound") if has_token => {
            format!(
                "{site} has no such repository that the token may read; check the name, and the token's permissions"
            )
        }
        (401, _) if has_token => format!("{answered}; the token is wrong or has expired, so {GIVE_A_TOKEN}"),
        // To a stranger, the Hub does not admit whether a repository exists.
        (401, _) | (_, "RepoNotFound") if is_hub => {
            format!("{site} has no such public repository; check the name, and for a private one {GIVE_A_TOKEN}")
        }
        (416, _) => "the file is empty, or shorter than it was".into(),
        _ => format!("{answered}; check the address, and that it needs no login"),
    })
}

/// As docs.github.com describes them under "Rate limits for the REST API".
pub fn of_github<B>(response: &Response<B>, site: &str, has_token: bool) -> HubFailure {
    let answered = format!("{site} answered {}", response.status());
    let reset =
        header(response, "x-ratelimit-reset").filter(|_| header(response, "x-ratelimit-remaining") == Some("0"));
    let until_reset = reset.and_then(|time| time.parse::<u64>().ok()).map(|time| time.saturating_sub(unix_time()) + 1);
    match (response.status().as_u16(), pause(response).or(until_reset.map(Duration::from_secs))) {
        (403, pause @ Some(_)) | (429, pause) => {
            let cure = if has_token { "" } else { ", which is higher with a token in GITHUB_TOKEN" };
            let pause = pause.or(Some(Duration::from_secs(60)));
            HubFailure::Passing { cause: format!("{site} has reached its rate limit{cure}"), pause }
        }
        (401, _) if has_token => HubFailure::Lasting(format!("{answered}; renew or unset GH_TOKEN and GITHUB_TOKEN")),
        (404, _) => HubFailure::Lasting(format!("{answered}; check the name, or run `fleet lock --update`")),
        _ => of_status(response, site, false, false),
    }
}

/// From `Retry-After`, or from the Hub's `RateLimit: "api";r=0;t=55`.
fn pause<B>(response: &Response<B>) -> Option<Duration> {
    let seconds = |text: &str| text.trim().parse().ok().map(Duration::from_secs);
    let until = |date| {
        Some(Duration::from_secs(http_date(date)?.duration_since(SystemTime::now()).unwrap_or_default().as_secs()))
    };
    let limit =
        || header(response, "ratelimit")?.split([';', ',']).find_map(|part| seconds(part.trim().strip_prefix("t=")?));
    let after = header(response, "retry-after").and_then(|text| seconds(text).or_else(|| until(text)));
    // Every answer of the Hub's says when its window ends, and only this one must wait for that.
    after.or_else(|| limit().filter(|_| response.status() == 429))
}

/// `Wed, 21 Oct 2026 07:28:00 GMT`.
fn http_date(text: &str) -> Option<SystemTime> {
    let [_, day, month, year, time, "GMT"] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
    let month = "JanFebMarAprMayJunJulAugSepOctNovDec".find(month)? / 3 + 1;
    humantime::parse_rfc3339(&format!("{year}-{month:02}-{day}T{time}Z")).ok()
}

pub fn of_error(error: &ureq::Error, site: &str, has_connected: bool) -> HubFailure {
    let text = error.to_string();
    let cause = format!("cannot reach {site}: {}", text.trim_start_matches("io: "));
    let cuts = [ErrorKind::ConnectionReset, ErrorKind::UnexpectedEof];
    let was_cut = matches!(error, ureq::Error::Io(error) if cuts.contains(&error.kind()));
    if text.contains("certificate") {
        HubFailure::Lasting(format!(
            "{cause}; if a private authority signed it, add that to the system's, or name it in SSL_CERT_FILE"
        ))
    } else if has_connected || was_cut {
        HubFailure::passing(cause)
    } else {
        HubFailure::Lasting(format!("{cause}; check the network, and HTTPS_PROXY if it needs a proxy"))
    }
}

pub fn header<'a, B>(response: &'a Response<B>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_may_ask_for_a_pause_in_three_ways() {
        let asked =
            |status, name, value| pause(&Response::builder().status(status).header(name, value).body(()).unwrap());
        assert_eq!(asked(503, "Retry-After", "7"), Some(Duration::from_secs(7)));
        assert_eq!(asked(429, "RateLimit", "\"api\";r=0;t=55"), Some(Duration::from_secs(55)));
        assert_eq!(asked(503, "RateLimit", "\"api\";r=400;t=55"), None);
        assert_eq!(asked(503, "Retry-After", "Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert_eq!(asked(503, "Retry-After", "soon"), None);
    }
}
