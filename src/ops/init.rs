//! Looks at a machine, and writes a first fleet for it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::link::{Presence, Session, Target};
use super::{EventSink, NextStep, hosts, new_fleet};
use crate::config::folder::shown;
use crate::config::{Access, Lock, Manager, Site, is_host_path};
use crate::deploy::{Discovery, DiscoveryQuery, FoundRuntime, Request};
use crate::host::hub;
use crate::host::probe::gather_facts;
use crate::import::init::{ChosenModels, EXAMPLE, FirstFleet, USUAL_BIN, choose_models};
use crate::import::layout::profile_path;
use crate::llama::Backend;

pub struct InitRequest {
    pub folder: Option<PathBuf>,
    /// The machine to look at, unless it is this one.
    pub ssh: Option<String>,
    pub ssh_args: Vec<String>,
    /// llama-server or its folder, and the variables that it needs.
    pub bin: Option<String>,
    pub env: Vec<(String, String)>,
    /// Where to look for models, instead of the usual places.
    pub models: Vec<String>,
}

#[derive(Serialize)]
pub struct InitReport {
    /// `fleet.yaml` is the first.
    pub files: Vec<String>,
    pub host: InitHost,
    pub runtime: Option<InitRuntime>,
    #[serde(flatten)]
    pub chosen: ChosenModels,
    pub warnings: Vec<String>,
    pub next: Vec<NextStep>,
}

#[derive(Serialize)]
pub struct InitHost {
    pub name: String,
    pub systemd: Manager,
    pub ram_mib: Option<u64>,
    pub gpus: Vec<InitGpu>,
}

#[derive(Serialize)]
pub struct InitGpu {
    pub name: String,
    pub total_mib: u64,
}

#[derive(Serialize)]
pub struct InitRuntime {
    pub bin: String,
    pub backend: Backend,
}

pub async fn init(request: &InitRequest, events: &dyn EventSink) -> Result<InitReport> {
    let folder = new_fleet::folder(request.folder.as_deref())?;
    // Later commands start these at the fleet's folder, and not here.
    let anchored = |word: &String| if Path::new(word).is_file() { absolute(word) } else { Ok(word.clone()) };
    let ssh_args = request.ssh_args.iter().map(anchored).collect::<Result<Vec<_>>>()?;
    let found = discover(request, &ssh_args, events).await?;
    let draft = FirstFleet { folder, ssh: request.ssh.clone(), ssh_args, found, gather_facts };
    let chosen = choose_models(&draft)?;

    let texts = draft.texts(&chosen.profiles);
    new_fleet::write(&draft.folder, &texts)?;
    draft.lock(&chosen.profiles).write(&draft.folder)?;

    let (found, facts) = (&draft.found, draft.facts());
    let gpus =
        facts.gpus.iter().flatten().map(|gpu| InitGpu { name: gpu.name.clone(), total_mib: gpu.total_mib }).collect();
    Ok(InitReport {
        files: texts.iter().map(|(path, _)| path).chain([&Lock::path(&draft.folder)]).map(|path| shown(path)).collect(),
        host: InitHost { name: draft.host_name().into(), systemd: found.manager, ram_mib: facts.ram_mib, gpus },
        runtime: found.runtime.clone().map(|runtime| InitRuntime { bin: runtime.bin, backend: runtime.backend }),
        warnings: warnings(&draft, &chosen),
        next: next_steps(&draft, &chosen, request.folder.as_deref()),
        chosen,
    })
}

async fn discover(request: &InitRequest, ssh_args: &[String], events: &dyn EventSink) -> Result<Discovery> {
    let on_host = |path: &String| match &request.ssh {
        _ if is_host_path(path) => Ok(path.clone()),
        Some(host) => bail!("`{path}` is relative, which means nothing on {host}; start it with `/` or a quoted `~/`"),
        None => absolute(path),
    };
    let is_name = |bin: &String| !bin.contains('/') && (request.ssh.is_some() || !Path::new(bin).exists());
    let bin = request.bin.as_ref().map(|bin| if is_name(bin) { Ok(bin.clone()) } else { on_host(bin) }).transpose()?;
    let models = request.models.iter().map(on_host).collect::<Result<_>>()?;
    let env = request.env.iter().cloned().collect();

    let site = Site {
        card_order: None,
        fleet: "default".into(),
        manager: Manager::None,
        state_dir: Manager::None.default_state_dir("default"),
    };
    let name = request.ssh.clone().unwrap_or_else(|| "this machine".into());
    let access = Access { ssh: request.ssh.clone(), ssh_args: ssh_args.to_vec(), agent: None, site: site.clone() };
    let target = Target { name, access, site: site.clone(), folder: ".".into(), other_machine: None };
    let system_state_dir = Manager::System.default_state_dir(&site.fleet);
    let ask = async {
        let mut session = Session::open(&target, Presence::Install(events)).await?;
        session.ask(&Request::Discover(DiscoveryQuery { site, system_state_dir, bin, env, models })).await
    };
    if request.ssh.is_some() { hosts::on(&target, ask).await } else { ask.await }
}

fn absolute(path: &str) -> Result<String> {
    Ok(std::path::absolute(path).with_context(|| format!("`{path}` is not a path"))?.display().to_string())
}

/// What is wrong with the machine, or with the fleet as it was written.
fn warnings(draft: &FirstFleet, choice: &ChosenModels) -> Vec<String> {
    let (found, host) = (&draft.found, draft.host_name());
    let failures = found.inventory.failures.iter().filter(|(path, _)| hub::is_model(path));
    let mut warnings: Vec<String> = failures.map(|(_, cause)| cause.clone()).collect();
    match (&found.runtime, found.other_use_mib.is_empty()) {
(None, _) => warnings.push(format!("no llama-server was found; build it at {USUAL_BIN}, or correct `bin` in fleet.yaml")),
(Some(FoundRuntime { bin, backend: Backend::Cpu, .. }), false) => warnings.push(format!(
"{bin} sees no card, so it serves from the CPU; build it for {host}'s, and correct `backend` in fleet.yaml")),
(Some(FoundRuntime { bin, backend, .. }), true) if *backend != Backend::Cpu => warnings.push(format!(
"{bin} sees a card that no driver reports, so it serves from the CPU; declare {host}'s `gpus` in fleet.yaml, and remove `gpus: []`")),
_ => {} }
    if choice.profiles.is_empty() && choice.left_out.is_empty() {
        let cure = "`--models DIR` names a folder of GGUF files, and a profile may name one on the Hub";
        warnings.push(format!("no model was found; {cure}"));
    }
    if found.is_deployed {
        warnings.push(format!(
            "a fleet named `default` is deployed on {host}, and an apply would replace it; give this one a `name`"
        ));
    } else if found.has_running_server {
        warnings.push(format!("a llama-server already runs on {host}; `fleet import --running` makes a profile of it"));
    }
    warnings
}

/// `named` is the folder that `--fleet` gave.
fn next_steps(draft: &FirstFleet, choice: &ChosenModels, named: Option<&Path>) -> Vec<NextStep> {
    let quoted = |text: &str| shlex::try_quote(text).map_or(text.into(), |quoted| quoted.into_owned());
    let fleet = |verb, purpose| NextStep::fleet(verb, purpose, &draft.folder, named);
    let mut steps = Vec::new();
    if choice.profiles.is_empty() {
        let [example, chat] = [EXAMPLE, "chat"].map(|name| quoted(&shown(&profile_path(&draft.folder, name))));
        let command = format!("mv {example} {chat}");
        steps.push(NextStep { command, purpose: "serve a small model from the Hub, or edit it" });
    }
    if draft.found.runtime.is_none() {
        steps.push(fleet("lock", "once llama-server is there"));
    } else if choice.profiles.is_empty() {
        steps.push(fleet("lock", "read the model's header"));
    }
    if let Some(account) = &draft.found.not_lingering {
        let ssh = draft.ssh.as_ref().map(|host| format!("ssh -t {} ", quoted(host))).unwrap_or_default();
        let command = format!("{ssh}sudo loginctl enable-linger {}", quoted(account));
        steps.push(NextStep { command, purpose: "let servers outlive a logout" });
    }
    steps.extend([fleet("fit", "see where the memory goes"), fleet("apply", "start serving")]);
    steps
}
