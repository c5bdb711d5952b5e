//! Healthy is not correct: a new server must show that it is what its profile says.

mod cards;
pub mod pace;
mod questions;

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub use self::questions::ANSWER_TIMEOUT;
use self::questions::{Question, Subject};
use super::observe::used_by;
use super::this_host::ThisHost;
use crate::deploy::{ServerSpec, Status};
use crate::host::client::Client;
use crate::host::probe::gpus::Driver;
use crate::host::probe::traffic::Traffic;
use crate::llama::http::api_keys;

/// How long questions wait behind clients: where the profile expects an answer, and where the clients' own will do.
const TIMEOUT_WITH_EXPECT: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("its clients kept it from answering `verify.prompt` for {} s; raise `verify.timeout`", .0.as_secs())]
pub struct Unanswered(Duration);

/// Returns warnings about what could not be checked, or looks wrong without being proof.
pub fn verify(host: &ThisHost, server: &ServerSpec, status: &Status, driver: &Driver) -> Result<Vec<String>> {
    let is_as_declared = status.launch.is_same_but_for_name(&server.launch);
    ensure!(is_as_declared, "it was started with other arguments; a drop-in may override its unit");
    let (client, has_key) = client_for(status)?;
    let subject = Subject::new(client, has_key, server, status);
    let mut warnings = ask_all(&subject, || {
        host.status_of(&status.launch.name).map_or(0, |now| now.work.since(&status.work).requests)
    })?;
    if let Some(pid) = status.pid.filter(|_| !server.shares.is_empty()) {
        let gpus = driver.read();
        cards::check_addresses(&server.launch.gpus, &gpus, &status.addresses)?;
        let used: Vec<Option<u64>> = gpus.iter().map(|gpu| used_by(gpu, pid)).collect();
        warnings.extend(cards::check_cards(&server.launch.gpus, &server.shares, &used)?);
    }
    warnings.extend(cards::check_buffers(&server.launch.gpus, &server.shares, &status.buffers_mib));
    Ok(warnings)
}

/// A client that the server admits, and whether that takes a key.
pub fn client_for(status: &Status) -> Result<(Client, bool)> {
    let keys = status
        .key_file
        .as_ref()
        .map(|path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display())));
    let keys = keys.transpose()?.unwrap_or_default();
    let key = api_keys(&keys).first().copied();
    Ok((Client::new(&status.local_url, key), key.is_some()))
}

/// All at once, so that they wait behind the clients once and not each in turn. The wait is bounded only where it is
/// the clients' doing: a slow server may take what it needs, and its supervisor ends one that stalls.
fn ask_all(subject: &Subject, requests_finished: impl Fn() -> u64) -> Result<Vec<String>> {
    let asked = subject.questions();
    let (sender, answers) = mpsc::channel();
    for &question in &asked {
        let (subject, sender) = (subject.clone(), sender.clone());
        std::thread::spawn(move || sender.send((question, subject.ask(question))));
    }
    drop(sender);

    let usual = if subject.expect.answer.is_some() { TIMEOUT_WITH_EXPECT } else { TIMEOUT };
    let (started, timeout) = (Instant::now(), subject.expect.timeout.unwrap_or(usual));
    let (mut open, mut warnings) = (BTreeSet::from_iter(asked.iter().copied()), Vec::new());
    let (mut traffic, mut has_served_clients) = (Traffic::default(), false);
    while !(has_served_clients && started.elapsed() >= timeout) {
        match answers.recv_timeout(POLL) {
            Ok((question, answer)) => {
                // Here, since a change is traced on its own thread alone.
                tracing::debug!("checked {}: {:?}", question.subject(), answer.as_ref().map_err(ToString::to_string));
                open.remove(&question);
                warnings.extend(answer?);
            }
            Err(RecvTimeoutError::Disconnected) => return Ok(warnings),
            Err(RecvTimeoutError::Timeout) => {
                // None of our own requests streams, and each can have finished only once.
                let earlier = std::mem::replace(&mut traffic, Traffic::on(subject.port));
                let ours = asked.iter().filter(|question| question.takes_a_slot()).count() as u64;
                has_served_clients |= traffic.has_streamed_since(&earlier) || requests_finished() > ours;
            }
        }
    }
    ensure!(!(open.contains(&Question::Answer) && subject.expect.answer.is_some()), Unanswered(timeout));
    let unchecked: Vec<&str> = open.iter().map(|question| question.subject()).collect();
    if !unchecked.is_empty() {
        let (seconds, unchecked) = (timeout.as_secs(), unchecked.join(", "));
        warnings.push(format!("it answers its clients, who kept it too busy for {seconds} s to check: {unchecked}"));
    }
    Ok(warnings)
}
