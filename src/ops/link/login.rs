//! From the start of ssh to an agent that is ready for requests.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tokio::io::AsyncWriteExt;

use super::bootstrap::{self, Binary};
use super::connection::{Connection, Deadline, HostOutput, Loss, SILENCE_TIMEOUT};
use super::identity::{self, SiteIdentity};
use super::pool;
use super::target::Target;
use crate::base::printable;
use crate::deploy::{Greeting, PROTOCOL, Request, VERSION, should_replace};
use crate::ops::{Event, EventSink};

/// From the start of `ssh` to the first word of the host's shell.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// An upload that takes longer shows its progress.
const QUICK_UPLOAD: Duration = Duration::from_secs(3);
/// For a binary that has arrived to reach a busy disk, and start.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(120);
const GREETING: &str = "{\"fleet_protocol\"";

/// Whether a command may put an agent on a host that has none.
#[derive(Clone, Copy)]
pub enum Presence<'a> {
    /// With where to show a slow upload.
    Install(&'a dyn EventSink),
    /// Nothing is uploaded, unless the host bears the fleet's marks and has lost its agent.
    IfDeployed,
}

pub struct Login {
    /// `None` on a host that has no agent.
    pub connection: Option<Connection>,
    pub identity: Option<SiteIdentity>,
}

pub async fn log_in(target: &Target, presence: Presence<'_>) -> Result<Login> {
    let command = match (&target.access.ssh, &target.other_machine) {
        (Some(destination), _) => bootstrap::over_ssh(target, destination),
        (None, None) => bootstrap::on_this_machine(target)?,
        (None, Some(machine)) => bail!(
            "it has no `ssh`, and the lock says that it is the machine `{machine}`; run fleet there, give it `ssh`, or, if this is now that host, run `fleet lock --forget {}`",
            target.name
        ),
    };
    tracing::debug!("{}: {command:?}", target.name);
    let mut connection = Connection::start(command, pool::slot().await)?;
    if target.access.ssh.is_none() {
        let identity = SiteIdentity::on_this_machine(&target.site);
        return Ok(Login { connection: Some(greet(connection, &[], target, presence).await?), identity });
    }

    let (hello, identity) = match hear_hello(&mut connection.output, target).await {
        Ok(heard) => heard,
        Err(loss) => return Err(connection.explain(loss, target).await),
    };
    tracing::debug!("{}: logged in, and it has: {}", target.name, printable(&hello));
    let mut words = hello.split_whitespace();
    let [system, machine, installed] = [(); 3].map(|()| words.next().unwrap_or_default());
    let binary = match (presence, installed) {
        (Presence::IfDeployed, "") => return Ok(Login { connection: None, identity }),
        (_, "" | bootstrap::LOST) => Some(bootstrap::binary_for(target, system, machine)?),
        (Presence::IfDeployed, _) => None,
        // A controller on another platform can still use the agent that is there.
        _ => bootstrap::binary_for(target, system, machine).ok().filter(|ours| should_replace(installed, &ours.id)),
    };
    let (heading, upload) = match binary.as_deref() {
        Some(Binary { id, bytes }) => {
            tracing::info!("{}: uploading fleet {id}", target.name);
            (format!("{} {id}\n", bytes.len()), bytes.as_slice())
        }
        None => ("0\n".into(), &[][..]),
    };
    if let Err(loss) = connection.write(heading.as_bytes()).await {
        return Err(connection.explain(loss, target).await);
    }
    Ok(Login { connection: Some(greet(connection, upload, target, presence).await?), identity })
}

/// A login script may print anything before our lines, and between them.
async fn hear_hello(output: &mut HostOutput, target: &Target) -> Result<(String, Option<SiteIdentity>), Loss> {
    let (deadline, mut identity) = (Deadline::after(LOGIN_TIMEOUT, "no login within"), None);
    loop {
        let line = String::from_utf8_lossy(&output.line(deadline).await?).into_owned();
        if let Some((_, said)) = line.split_once(identity::MARK) {
            identity = SiteIdentity::parse(said, &target.site);
        } else if let Some((_, hello)) = line.split_once(bootstrap::HELLO) {
            return Ok((hello.into(), identity));
        }
    }
}

/// Sends the binary, if there is one, and hears the agent's first line.
async fn greet(
    mut connection: Connection,
    upload: &[u8],
    target: &Target,
    presence: Presence<'_>,
) -> Result<Connection> {
    let (host, total, started) = (target.name.as_str(), upload.len() as u64, Instant::now());
    let events = if let Presence::Install(events) = presence { Some(events) } else { None };
    let show = |done| {
        if let Some(events) = events.filter(|_| started.elapsed() > QUICK_UPLOAD) {
            events.emit(Event::Uploading { host, done, total });
        }
    };
    let Connection { input, output, .. } = &mut connection;
    // A write that fails is heard as the end of the output.
    let send = async {
        let _ = input.write_all(upload).await;
        std::future::pending().await
    };
    let heard = tokio::select! { heard = hear_greeting(output, total, &show) => heard, never = send => never };
    events.inspect(|events| events.emit(Event::TransfersEnded { host }));
    let Greeting { fleet_protocol, version, has_frames } = match heard {
        Ok(greeting) => greeting,
        Err(loss) => return Err(connection.explain(loss, target).await),
    };
    ensure!(
        fleet_protocol == PROTOCOL,
        "it has fleet {version}, which this fleet {VERSION} cannot talk to; use the newer one, whose `fleet lock` upgrades a host"
    );
    connection.is_framed = has_frames;
    if has_frames && let Err(loss) = connection.write((serde_json::to_string(&Request::Frame)? + "\n").as_bytes()).await
    {
        return Err(connection.explain(loss, target).await);
    }
    Ok(connection)
}

async fn hear_greeting(output: &mut HostOutput, total: u64, on_received: &dyn Fn(u64)) -> Result<Greeting, Loss> {
    let deadline_at = |received: u64| match received {
        _ if total == 0 => Deadline::after(SILENCE_TIMEOUT, "its agent did not start within"),
        _ if received < total => Deadline::after(SILENCE_TIMEOUT, "the upload of fleet did not advance for"),
        _ => Deadline::after(INSTALL_TIMEOUT, "fleet was uploaded, and did not start within"),
    };
    let (mut received, mut deadline) = (0, deadline_at(0));
    loop {
        let line = String::from_utf8_lossy(&output.line(deadline).await?).into_owned();
        if let Some(greeting) = line.find(GREETING).and_then(|start| serde_json::from_str(&line[start..]).ok()) {
            return Ok(greeting);
        }
        let count = line.split_once(bootstrap::RECEIVED).and_then(|(_, count)| count.trim().parse().ok());
        if let Some(count) = count.filter(|&count| count > received) {
            (received, deadline) = (count, deadline_at(count));
            on_received(count);
        }
    }
}
