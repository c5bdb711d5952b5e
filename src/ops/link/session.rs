//! One connection to one host's agent.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;

use super::bootstrap;
use super::target::Target;
use crate::base::text::printable;
use crate::config::Manager;
use crate::deploy::plan::Planner;
use crate::deploy::{
    Download, FetchQuery, Greeting, History, Message, MissingFiles, Observed, Outcome, PROTOCOL, Progress, Request,
    Run, ServerSpec, Transaction, Transfer, VERSION, should_replace,
};

/// From the start of `ssh` to the first word of the host's shell.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether a command may put an agent on a host that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Install,
    /// Nothing is uploaded, unless the host bears the fleet's marks and has lost its agent.
    IfDeployed,
}

pub struct Session {
    pub target: Target,
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    complaints: Option<JoinHandle<String>>,
    /// False on a host that has no agent, where only `observe` and `history` work.
    pub has_agent: bool,
    pub is_broken: bool,
}

impl Session {
    pub async fn open(target: &Target, presence: Presence) -> Result<Session> {
        let mut command = match (&target.access.ssh, &target.other_machine) {
            (Some(destination), _) => bootstrap::over_ssh(target, destination),
            (None, None) => bootstrap::on_this_machine(target)?,
            (None, Some(machine)) => {
                bail!(
                    "it has no `ssh`, and the lock says that it is the machine `{machine}`; run fleet there, give it `ssh`, or, if this is now that host, run `fleet lock --forget {}`",
                    target.name
                )
            }
        };
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        tracing::debug!("{}: {command:?}", target.name);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(input), Some(output), Some(mut errors)) = pipes else { bail!("{program} has no pipes") };
        let complaints = tokio::spawn(async move {
            let mut bytes = Vec::new();
            let _ = errors.read_to_end(&mut bytes).await;
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let (target, output) = (target.clone(), BufReader::new(output).lines());
        let mut session =
            Session { target, child, input, output, complaints: Some(complaints), has_agent: true, is_broken: false };
        if session.target.access.ssh.is_some() {
            session.start_agent(presence).await?;
        }
        if session.has_agent {
            session.hear_greeting().await?;
        }
        Ok(session)
    }

    async fn start_agent(&mut self, presence: Presence) -> Result<()> {
        // A login script may print anything before our line.
        let hello = tokio::time::timeout(LOGIN_TIMEOUT, async {
            loop {
                if let Some(hello) = self.read_line().await?.strip_prefix(bootstrap::HELLO) {
                    return anyhow::Ok(hello.to_owned());
                }
            }
        });
        let hello = hello.await.map_err(|_| anyhow!("no login within {} s", LOGIN_TIMEOUT.as_secs()))??;
        tracing::debug!("{}: logged in, and it has: {}", self.target.name, printable(&hello));
        let mut words = hello.split_whitespace();
        let [system, machine, installed] = [(); 3].map(|()| words.next().unwrap_or_default());
        if installed.is_empty() && presence == Presence::IfDeployed {
            self.has_agent = false;
            return Ok(());
        }
        if presence == Presence::IfDeployed && installed != bootstrap::LOST {
            return self.write(b"0\n").await;
        }
        match bootstrap::binary_for(&self.target, system, machine) {
            Ok(binary) if should_replace(installed, &binary.id) => {
                tracing::info!("{}: uploading fleet {}", self.target.name, binary.id);
                self.write(format!("{} {}\n", binary.bytes.len(), binary.id).as_bytes()).await?;
                self.write(&binary.bytes).await
            }
            Err(error) if installed.is_empty() || installed == bootstrap::LOST => Err(error),
            // A controller on another platform can still use the agent that is there.
            _ => self.write(b"0\n").await,
        }
    }

    async fn hear_greeting(&mut self) -> Result<()> {
        let line = self.read_line().await?;
        let Greeting { fleet_protocol, version } =
            serde_json::from_str(&line).with_context(|| format!("its agent said {line:?}"))?;
        ensure!(
            fleet_protocol == PROTOCOL,
            "it has fleet {version}, which this fleet {VERSION} cannot talk to; use the newer one, whose `fleet lock` upgrades a host"
        );
        Ok(())
    }

    pub async fn send(&mut self, request: &Request) -> Result<()> {
        // A request may hold a token, so only its name is traced.
        tracing::debug!("{}: asking for {}", self.target.name, request.name());
        self.write((serde_json::to_string(request)? + "\n").as_bytes()).await
    }

    /// The next message, where an agent's error is this call's.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<Message<T>> {
        match serde_json::from_str(&self.read_line().await?).context("cannot read its agent's answer")? {
            Message::Error(text) => Err(anyhow!(text)),
            message => Ok(message),
        }
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.ask_watching(request, &|_| {}).await
    }

    async fn ask_watching<T: DeserializeOwned>(&mut self, request: &Request, watch: &dyn Fn(Message<T>)) -> Result<T> {
        self.send(request).await?;
        let asked = Instant::now();
        loop {
            match self.receive().await? {
                Message::Reply(reply) => {
                    tracing::debug!("{}: answered in {:.1?}", self.target.name, asked.elapsed());
                    return Ok(reply);
                }
                Message::Trace(line) => tracing::debug!("{}: {}", self.target.name, printable(line.trim())),
                other => watch(other),
            }
        }
    }

    pub async fn observe(&mut self, wanted: &BTreeMap<String, ServerSpec>) -> Result<Observed> {
        let request = Request::Observe { site: self.target.site.clone(), wanted: wanted.clone() };
        if self.has_agent { self.ask(&request).await } else { Ok(Observed::default()) }
    }

    pub async fn history(&mut self) -> Result<History> {
        if self.has_agent {
            self.ask(&Request::History(self.target.site.clone())).await
        } else {
            Ok(History::default())
        }
    }

    pub async fn transact(&mut self, transaction: &Transaction, on_event: &dyn Fn(Progress)) -> Result<Outcome> {
        let watch = |message| {
            if let Message::Event(event) = message {
                on_event(event);
            }
        };
        let traced = Transaction { is_traced: tracing::enabled!(tracing::Level::DEBUG), ..transaction.clone() };
        self.ask_watching(&Request::Transact(Box::new(traced)), &watch).await
    }

    pub async fn missing_files(&mut self, downloads: Vec<Download>) -> Result<MissingFiles> {
        if downloads.is_empty() {
            return Ok(MissingFiles::default());
        }
        self.ask(&Request::MissingFiles { site: self.target.site.clone(), downloads }).await
    }

    pub async fn fetch(&mut self, query: FetchQuery, on_transfer: &dyn Fn(Transfer)) -> Result<()> {
        let watch = |message| {
            if let Message::Transfer(transfer) = message {
                on_transfer(transfer);
            }
        };
        self.ask_watching(&Request::Fetch(query), &watch).await
    }

    /// Has the host undo a change that was cut short.
    pub async fn recover(&mut self, observed: &Observed, run: &Run, on_event: &dyn Fn(Progress)) -> Result<Outcome> {
        self.transact(&Planner { site: &self.target.site, run, observed }.recover(), on_event).await
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.input.write_all(bytes).await.is_err() { Err(self.explain_end().await) } else { Ok(()) }
    }

    async fn read_line(&mut self) -> Result<String> {
        loop {
            match self.output.next_line().await {
                Ok(Some(line)) => return Ok(line),
                Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {}
                _ => return Err(self.explain_end().await),
            }
        }
    }

    /// What ssh, sudo or the shell said last is the cause.
    async fn explain_end(&mut self) -> anyhow::Error {
        self.is_broken = true;
        let said = match self.complaints.take() {
            Some(complaints) => {
                tokio::time::timeout(Duration::from_secs(1), complaints).await.ok().and_then(Result::ok)
            }
            None => None,
        };
        let _ = self.child.start_kill();
        let said = said.unwrap_or_default();
        tracing::debug!("{}: the link ended, having said {said:?}", self.target.name);
        let lines: Vec<&str> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let cause = if lines.is_empty() {
            "the connection closed".into()
        } else {
            lines[lines.len().saturating_sub(3)..].join("; ")
        };
        let cure = match &self.target.access.ssh {
            _ if self.target.site.manager == Manager::System && said.contains("sudo") => {
                "; system units need root, or `sudo` without a password".into()
            }
            Some(_) if said.contains("GLIBC_") => "; name a binary built for that host in its `agent`".into(),
            Some(destination) if !said.contains("cannot install") => {
                format!("; check that `ssh {destination} true` works without a prompt")
            }
            _ => String::new(),
        };
        anyhow!("{cause}{cure}")
    }
}
