//! Posts messages on a thread of its own, so that a dead or slow receiver delays nothing.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use serde::Serialize;

use super::alarms::Alarm;
use crate::base::{expand_home, files, text, tls};
use crate::config::NotifyUrl;
use crate::deploy::{FleetEvent, MAX_SECRET_BYTES, VERSION};
use crate::host::agent::this_host::ThisHost;

const MOST_WAITING: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Before each try. After a power cut, the network may come minutes after the host.
const PAUSE_SECONDS: [u64; 8] = [0, 2, 5, 15, 30, 60, 180, 300];

#[derive(Serialize)]
struct Notification {
    #[serde(flatten)]
    event: FleetEvent,
    fleet: String,
    text: String,
}

struct Letter {
    body: String,
    url_file: PathBuf,
    trouble_file: PathBuf,
}

#[derive(Default)]
pub struct Post(Option<SyncSender<Letter>>);

impl Post {
    /// Does nothing on a host without `notify`.
    pub fn send(&mut self, host: &ThisHost, Alarm { event, text }: Alarm) {
        let Some(generation) = &host.generation else { return };
        let Some(notify) = &generation.notify else { return };
        let subject = if event.name.is_empty() { String::new() } else { format!("{} on ", event.name) };
        let text = format!("{subject}{} {text}", notify.host);
        let notification = Notification { event: event.on(&notify.host), fleet: host.site.fleet.clone(), text };
        let letter = Letter {
            body: serde_json::to_string(&notification).unwrap_or_default(),
            url_file: expand_home(&notify.url_file, &generation.pins.home).into(),
            trouble_file: host.notify_trouble_file(),
        };
        let outbox = self.0.get_or_insert_with(|| {
            let (outbox, letters) = sync_channel(MOST_WAITING);
            std::thread::spawn(move || letters.into_iter().for_each(deliver));
            outbox
        });
        // It is full only while the receiver is away, which `status` says.
        let _ = outbox.try_send(letter);
    }
}

fn deliver(Letter { body, url_file, trouble_file }: Letter) {
    for pause in PAUSE_SECONDS {
        std::thread::sleep(Duration::from_secs(pause));
        match try_posting(&body, &url_file) {
            Ok(()) => return drop(files::remove(&trouble_file)),
            Err(trouble) => drop(std::fs::write(&trouble_file, trouble)),
        }
    }
}

/// The error never holds the URL.
fn try_posting(body: &str, url_file: &Path) -> Result<(), String> {
    let file = url_file.display();
    let content = text::read(url_file, MAX_SECRET_BYTES).map_err(|error| format!("cannot read {file}: {error}"))?;
    let url = NotifyUrl::in_file(&content).ok_or(format!("{file} holds no URL"))?;
    let config = ureq::Agent::config_builder().tls_config(tls::config().root_certs(tls::trusted()).build());
    // A redirect would turn the message into a GET, which a receiver answers with success.
    let config = config.user_agent(format!("llama-fleet/{VERSION}")).timeout_global(Some(TIMEOUT)).max_redirects(0);
    let agent: ureq::Agent = config.http_status_as_error(false).build().into();
    match agent.post(url).content_type("application/json").send(body) {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("the receiver answered {}", response.status())),
        Err(error) => Err(format!("the receiver cannot be reached: {}", error.to_string().replace(url, "the URL"))),
    }
}
