//! This host's servers, as their supervisors report them. Nothing here asks a server anything, so none is woken.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::Uri;

use super::choose::Readiness;
use super::upstream::Upstream;
use crate::deploy::{Gate, GateState, MAX_SECRET_BYTES, ServerState, Status};
use crate::host::probe::process::Process;
use crate::llama::http::api_keys;

const FRESH_FOR: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct LocalServer {
    pub readiness: Readiness,
    pub upstream: Option<Rc<Upstream>>,
}

#[derive(Default)]
pub struct LocalServers(RefCell<HashMap<String, (Instant, LocalServer)>>);

impl LocalServers {
    pub fn get(&self, name: &str, gate: &Gate) -> LocalServer {
        let mut known = self.0.borrow_mut();
        if known.get(name).is_none_or(|(read_at, _)| read_at.elapsed() > FRESH_FOR) {
            known.insert(name.into(), (Instant::now(), look_at(name, gate)));
        }
        known[name].1.clone()
    }

    pub fn forget(&self) {
        self.0.borrow_mut().clear();
    }
}

fn look_at(name: &str, gate: &Gate) -> LocalServer {
    let away = |readiness| LocalServer { readiness, upstream: None };
    match &gate.state {
        GateState::Held => return away(Readiness::Stopped(format!("{name} is held down until `fleet start {name}`"))),
        GateState::ClosedBy(worker) if Process::is_alive(worker) => return away(Readiness::Changing),
        _ => {}
    }
    let loading = if gate.on_demand.is_some() { Readiness::LoadingOnDemand } else { Readiness::Loading };
    let Some(status) = read_status(&gate.run_dir).filter(|status| !status.is_leaving) else { return away(loading) };
    let readiness = match status.state {
        ServerState::Ready => Readiness::Ready,
        ServerState::Sleeping => Readiness::Sleeping,
        ServerState::Unhealthy => Readiness::Unhealthy,
        ServerState::Failed => {
            return away(Readiness::Failed(format!("{name} has failed: {}", status.last_cause.unwrap_or_default())));
        }
        ServerState::Unloaded => return away(Readiness::Unloaded),
        _ => return away(loading),
    };
    upstream_of(gate, &status)
        .map_or(away(loading), |upstream| LocalServer { readiness, upstream: Some(upstream.into()) })
}

pub fn read_status(run_dir: &Path) -> Option<Status> {
    serde_json::from_str(&read_plain_file(&run_dir.join(Status::FILE_NAME))?).ok()
}

/// A private server's own account wrote its status, so that is not trusted to name a file or another machine.
fn upstream_of(gate: &Gate, status: &Status) -> Option<Upstream> {
    let url: Uri = status.local_url.parse().ok()?;
    let (address, key_file) = match gate.is_private {
        true => ("127.0.0.1", Some(gate.run_dir.join(Status::KEY_FILE_NAME))),
        false => (url.host()?.trim_matches(['[', ']']), status.key_file.clone()),
    };
    let key = match key_file {
        Some(path) => Some(api_keys(&read_plain_file(&path)?).first()?.to_string()),
        None => None,
    };
    Some(Upstream { address: address.into(), port: url.port_u16()?, is_tls: url.scheme_str() == Some("https"), key })
}

fn read_plain_file(path: &Path) -> Option<String> {
    let file = std::fs::File::options()
        .read(true)
        .custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK)
        .open(path)
        .ok()?;
    let mut text = String::new();
    file.take(MAX_SECRET_BYTES).read_to_string(&mut text).ok().map(|_| text)
}
