//! GET with redirects and retries. The token goes to the Hub's own address, and nowhere else.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use ureq::http::{Response, Uri};

use super::refusal::{self, HubFailure, header};
use super::{Account, FileService, Watcher};
use crate::deploy::{Transfer, VERSION};

const MAX_REDIRECTS: usize = 10;
const MAX_LISTING_BYTES: u64 = 64 << 20;
/// For a connection to open, and then for each further byte.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses between attempts, where the server names none.
const PAUSES_MS: [u64; 6] = [250, 1000, 2000, 4000, 8000, 16_000];
/// The Hub counts requests in windows of this length.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct HubClient<'a> {
    agent: ureq::Agent,
    account: Account,
    /// Once anything has answered, a server that cannot be reached is an outage and not a wrong address.
    has_connected: Cell<bool>,
    /// What is public is then asked for without it.
    is_token_refused: Cell<bool>,
    pub watch: Watcher<'a>,
}

impl<'a> HubClient<'a> {
    /// Proxies are taken from the usual variables.
    pub fn new(account: Account, watch: Watcher<'a>) -> HubClient<'a> {
        let tls = crate::base::tls::config().root_certs(crate::base::tls::trusted()).build();
        let config = ureq::Agent::config_builder().tls_config(tls).user_agent(format!("llama-fleet/{VERSION}"));
        let config = config.max_redirects(0).http_status_as_error(false).accept_encoding("identity");
        let config =
            config.timeout_resolve(Some(TIMEOUT)).timeout_connect(Some(TIMEOUT)).timeout_per_read(Some(TIMEOUT));
        HubClient {
            agent: config.build().into(),
            account,
            has_connected: Cell::new(false),
            is_token_refused: Cell::new(false),
            watch,
        }
    }

    pub fn endpoint(&self) -> &str {
        &self.account.endpoint
    }

    pub fn read_all(&self, url: &str) -> Result<Vec<u8>> {
        Ok(self.read_page(url)?.0)
    }

    /// Also returns the address of the next page, if there is one.
    pub fn read_page(&self, url: &str) -> Result<(Vec<u8>, Option<String>)> {
        self.retrying(|| {
            let response = self.get(url, None)?;
            let next =
                header(&response, "link").and_then(|links| links.split(',').find(|it| it.contains("rel=\"next\"")));
            let next = next.and_then(|link| Some(link.split_once('<')?.1.split_once('>')?.0.to_owned()));
            let bytes = response.into_body().with_config().limit(MAX_LISTING_BYTES).read_to_vec();
            Ok((bytes.map_err(|error| self.unanswered(url, &error))?, next))
        })
    }

    /// Repeats an attempt for as long as its failure may pass.
    pub fn retrying<T>(&self, mut attempt: impl FnMut() -> Result<T, HubFailure>) -> Result<T> {
        let mut pauses = PAUSES_MS.into_iter().map(Duration::from_millis);
        loop {
            let (cause, asked) = match attempt() {
                Ok(value) => return Ok(value),
                Err(HubFailure::Lasting(cause)) => bail!(cause),
                Err(HubFailure::Passing { cause, pause }) => (cause, pause),
            };
            let usual =
                pauses.next().ok_or_else(|| anyhow!("{cause}, {} times; try again later", PAUSES_MS.len() + 1))?;
            let pause = asked.unwrap_or(usual);
            let shown = humantime::format_duration(pause);
            if pause > LONGEST_PAUSE {
                bail!("{cause}; try again in {shown}");
            }
            (self.watch)(Transfer::Delayed(format!("{cause}; trying again in {shown}")))?;
            std::thread::sleep(pause);
        }
    }

    /// One attempt. `range` is the value of a `Range` header.
    pub fn get(&self, url: &str, range: Option<&str>) -> Result<Response<ureq::Body>, HubFailure> {
        let (mut url, mut refusal) = (url.to_owned(), None);
        for _ in 0..=MAX_REDIRECTS {
            let is_hub = origin(&url) == origin(&self.account.endpoint);
            let token =
                self.account.token.as_ref().filter(|_| is_hub && refusal.is_none() && !self.is_token_refused.get());
            let is_github = self.account.service == FileService::GitHub;
            let of_api = |value: &str| (is_github && is_hub && range.is_none()).then(|| value.to_owned());
            let headers = [
                ("Accept", of_api("application/vnd.github+json")),
                ("X-GitHub-Api-Version", of_api("2022-11-28")),
                ("Range", range.map(str::to_owned)),
                ("Authorization", token.map(|token| format!("Bearer {}", token.0))),
            ];
            let request = headers.into_iter().fold(self.agent.get(&url), |request, (name, value)| match value {
                Some(value) => request.header(name, value),
                None => request,
            });
            tracing::debug!("GET {} {}", super::label(&url), range.unwrap_or_default());
            let response = request.call().map_err(|error| self.unanswered(&url, &error))?;
            self.has_connected.set(true);
            match header(&response, "location").filter(|_| response.status().is_redirection()) {
                Some(location) => url = redirected(&url, location).map_err(HubFailure::Lasting)?,
                None if response.status().is_success() => {
                    self.is_token_refused.set(self.is_token_refused.get() || refusal.is_some());
                    return Ok(response);
                }
                None if response.status() == 401 && token.is_some() && !is_github => {
                    refusal = Some(refusal::of_status(&response, &site(&url), is_hub, true));
                }
                None if let Some(refusal) = refusal.take_if(|_| response.status() == 401) => return Err(refusal),
                None if is_github => return Err(refusal::of_github(&response, &site(&url), token.is_some())),
                None => return Err(refusal::of_status(&response, &site(&url), is_hub, token.is_some())),
            }
        }
        Err(HubFailure::Lasting(format!("{} redirects in a circle; check the address", site(&url))))
    }

    fn unanswered(&self, url: &str, error: &ureq::Error) -> HubFailure {
        refusal::of_error(error, &site(url), self.has_connected.get())
    }
}

/// Whether it is HTTPS, its host and its port.
pub fn origin(url: &str) -> Option<(bool, String, u16)> {
    let uri: Uri = url.parse().ok()?;
    let is_secure = ["http", "https"].iter().position(|&scheme| uri.scheme_str() == Some(scheme))? == 1;
    Some((is_secure, uri.host()?.to_ascii_lowercase(), uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 })))
}

/// `https://HOST`: all that is shown of an address, since the rest may hold a signature.
pub fn site(url: &str) -> String {
    super::label(url).splitn(4, '/').take(3).collect::<Vec<_>>().join("/")
}

fn redirected(from: &str, location: &str) -> Result<String, String> {
    let is_absolute = super::label(location).contains("://");
    let to = match location.as_bytes() {
        _ if is_absolute => location.to_owned(),
        [b'/', b'/', ..] => format!("{}{location}", from.split('/').next().unwrap_or_default()),
        [b'/', ..] => site(from) + location,
        _ => format!("{}/{location}", super::label(from).rsplit_once('/').unwrap_or_default().0),
    };
    match (origin(from), origin(&to)) {
        (Some((true, ..)), Some((false, ..))) => {
            Err(format!("{} redirects to {}, which is not encrypted", site(from), site(&to)))
        }
        (_, Some(_)) => Ok(to),
        (_, None) => Err(format!("{} redirects to something that is not an HTTP address", site(from))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_may_be_relative_and_may_not_drop_tls() {
        let to = |location| redirected("https://a:8/x/y?next=/z", location);
        assert_eq!(to("/p?u=http://c"), Ok("https://a:8/p?u=http://c".into()));
        assert_eq!(to("//b/p"), Ok("https://b/p".into()));
        assert_eq!(to("p"), Ok("https://a:8/x/p".into()));
        assert!(to("http://b/p?signature=s").unwrap_err().ends_with("http://b, which is not encrypted"));
        assert!(to("file:///p").is_err());
    }

    #[test]
    fn an_origin_is_its_scheme_host_and_port() {
        assert_eq!(origin("https://Hub.example/a"), origin("https://hub.example:443"));
        for other in ["http://hub.example", "https://hub.example:8443", "https://cdn.hub.example"] {
            assert_ne!(origin(other), origin("https://hub.example"));
        }
    }
}
