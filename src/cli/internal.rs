//! The commands that hosts run. Units name `supervise`, `boot`, `gateway`, `record` and `remove-containers`, so
//! their arguments are a stored format.

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use nix::sys::signal::Signal;
use tokio::task::LocalSet;

use super::{block_on, output};
use crate::config::{CardOrder, Engine, Manager, Site};
use crate::deploy::Launch;
use crate::host::{agent, engine, gateway, probe, store, supervise};
use crate::ops::Answer;

#[derive(Parser)]
#[command(name = "fleet")]
pub enum Verb {
    /// Run one llama-server, and keep it serving. Units run this
    Supervise {
        /// Leave the caller's session, and keep a log in the state folder
        #[arg(long)]
        detach: bool,
        /// Stop when this process, our parent, ends
        #[arg(long, value_name = "PID")]
        parent: Option<u32>,
        #[command(flatten)]
        launch: Box<Launch>,
    },
    /// Start the deployed servers in order. The boot unit runs this
    Boot(Site),
    /// Hold the gateway's ports, and keep a relay running on them. Its unit runs this
    Gateway {
        #[command(flatten)]
        site: Site,
        /// Take the ports from the relay that started this
        #[arg(long)]
        inherit: bool,
        /// Stop when this process, our parent, ends
        #[arg(long, value_name = "PID")]
        parent: Option<u32>,
    },
    Relay(Site),
    /// Keep the host's events and samples, and post notifications. Its unit runs this
    Record {
        #[command(flatten)]
        site: Site,
        /// Stop when this process, our parent, ends
        #[arg(long, value_name = "PID")]
        parent: Option<u32>,
    },
    /// Print what is free of each card, and who holds the rest. A supervisor runs this for the gateway
    CardUse {
        #[arg(value_enum, default_value_t)]
        order: CardOrder,
    },
    /// Remove the containers that a unit's supervisor has left. The unit runs this once it has stopped
    RemoveContainers {
        engine: Engine,
    },
    GuardContainer {
        engine: Engine,
        name: String,
    },
    BuildSource {
        work: std::path::PathBuf,
    },
    Agent,
    Worker,
    ExecServer {
        parent: u32,
        #[arg(last = true)]
        argv: Vec<String>,
    },
}

impl Verb {
    pub fn parse_if_named() -> Option<Verb> {
        std::env::args_os().nth(1)?.to_str().is_some_and(Verb::has_subcommand).then(Verb::parse)
    }
}

pub fn run(verb: Verb) -> Result<Answer> {
    output::start_logging(0);
    match verb {
        Verb::Supervise { detach, parent, launch } => {
            if detach {
                nix::unistd::setsid().context("cannot detach")?;
            }
            parent.map_or(Ok(()), |parent| supervise::tie_to_parent(parent, Signal::SIGTERM))?;
            block_on(async { Ok(if supervise::run(*launch, detach).await? { Answer::Yes } else { Answer::GaveUp }) })
        }
        Verb::Boot(site) => agent::boot(&site, &|text| output::progress(text)).map(Answer::from),
        Verb::Gateway { site, inherit, parent } => {
            if site.manager == Manager::None {
                nix::unistd::setsid().context("cannot detach")?;
            }
            parent.map_or(Ok(()), |parent| supervise::tie_to_parent(parent, Signal::SIGTERM))?;
            block_on(async { gateway::keep(&site, inherit).await.map(|()| Answer::Yes) })
        }
        Verb::Relay(site) => {
            block_on(async { LocalSet::new().run_until(gateway::run_relay(&site)).await.map(|()| Answer::Yes) })
        }
        Verb::Record { site, parent } => {
            // It fails only if we lead a session already: under systemd, or after an upgrade.
            let _ = nix::unistd::setsid();
            parent.map_or(Ok(()), |parent| supervise::tie_to_parent(parent, Signal::SIGTERM))?;
            block_on(async { agent::record(site).await.map(|()| Answer::Yes) })
        }
        Verb::CardUse { order } => {
            Ok(serde_json::to_writer(std::io::stdout(), &probe::gpus::read_use(order)).map(|()| Answer::Yes)?)
        }
        Verb::RemoveContainers { engine } => {
            let owner = std::env::var("RUNTIME_DIRECTORY").context("only a unit can run this")?;
            engine::remove_all_of(engine, &owner).map(|()| Answer::Yes)
        }
        Verb::GuardContainer { engine, name } => supervise::guard_container(engine, &name).map(|()| Answer::Yes),
        Verb::BuildSource { work } => store::build_source(&work).map(|()| Answer::Yes),
        Verb::Agent => agent::serve().map(|()| Answer::Yes),
        Verb::Worker => agent::work().map(|()| Answer::Yes),
        Verb::ExecServer { parent, argv } => supervise::exec_tied_to_parent(parent, &argv).map(|()| Answer::Yes),
    }
}
