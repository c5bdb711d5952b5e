//! Looks at a machine, and writes a first fleet for it, or adds it to the one that is there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::hosts::Hosts;
use super::import::{ImportReport, ImportRequest, ImportSource, import};
use super::link::{Presence, Session, Target};
use super::{EventSink, NextStep, Scope, hosts, new_fleet};
use crate::config::folder::{self, shown};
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
    /// Whether to import the servers that run there, in the place of new profiles. With `None`, the operator is asked.
    pub imports: Option<bool>,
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
    /// The host was added to a fleet that was there.
    #[serde(skip)]
    pub has_joined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<ImportReport>,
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
    let named = request.folder.as_deref();
    let existing = folder::find(Some(named.unwrap_or(".".as_ref()))).ok().filter(|_| request.ssh.is_some());
    let existing =
        existing.map(|folder| Hosts::load(&Scope { folder: Some(folder), ..Scope::default() }, events)).transpose()?;
    let folder = existing.as_ref().map_or_else(|| new_fleet::folder(named), |hosts| Ok(hosts.fleet.folder.clone()))?;
    // Later commands start these at the fleet's folder, and not here.
    let anchored = |word: &String| if Path::new(word).is_file() { absolute(word) } else { Ok(word.clone()) };
    let ssh_args = request.ssh_args.iter().map(anchored).collect::<Result<Vec<_>>>()?;
    let found = discover(request, &ssh_args, events).await?;
    let question = "A llama-server runs there already. Import it, in the place of new profiles?";
    let imports = found.has_running_server && request.imports.map_or_else(|| events.confirm(question), Ok)?;
    let draft = FirstFleet { folder, ssh: request.ssh.clone(), ssh_args, found, imports, gather_facts };
    let mut chosen = choose_models(&draft)?;
    let files = write(&draft, existing.as_ref(), &mut chosen)?;
    let running = ImportRequest {
        folder: request.folder.clone(),
        source: ImportSource::Running,
        host: Some(draft.host_name().into()),
        name: None,
        is_dry_run: false,
    };
    let imported = if imports { Some(import(&running, events).await?) } else { None };

    let (found, facts) = (&draft.found, draft.facts());
    let gpus =
        facts.gpus.iter().flatten().map(|gpu| InitGpu { name: gpu.name.clone(), total_mib: gpu.total_mib }).collect();
    Ok(InitReport {
        files,
        host: InitHost { name: draft.host_name().into(), systemd: found.manager, ram_mib: facts.ram_mib, gpus },
        runtime: found.runtime.clone().map(|runtime| InitRuntime { bin: runtime.bin, backend: runtime.backend }),
        warnings: warnings(&draft, &chosen),
        next: next_steps(&draft, &chosen, named, existing.is_some()),
        has_joined: existing.is_some(),
        imported,
        chosen,
    })
}

/// Returns the names of the files.
fn write(draft: &FirstFleet, existing: Option<&Hosts>, chosen: &mut ChosenModels) -> Result<Vec<String>> {
    let (mut files, texts, lock) = match existing {
        None => (Vec::new(), draft.texts(&chosen.profiles), draft.lock(&chosen.profiles)),
        Some(Hosts { fleet, .. }) => {
            let joined = draft.join(fleet, Lock::read(&fleet.folder)?, &mut chosen.profiles)?;
            new_fleet::rewrite(&fleet.start.source.name, &joined.fleet_text)?;
            (vec![fleet.start.source.name.clone()], joined.profiles, joined.lock)
        }
    };
    new_fleet::write(&draft.folder, &texts)?;
    lock.write(&draft.folder)?;
    files.extend(texts.iter().map(|(path, _)| path).chain([&Lock::path(&draft.folder)]).map(|path| shown(path)));
    Ok(files)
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
        (None, _) => warnings.push(format!(
            "no llama-server was found; build it at {USUAL_BIN}, or correct `bin` in fleet.yaml. To have fleet get \
             it, write `release: latest`, an `image` or a `source` in the place of `bin`"
        )),
        (Some(FoundRuntime { bin, backend: Backend::Cpu, .. }), false) => warnings.push(format!(
            "{bin} sees no card, so it serves from the CPU; build it for {host}'s, and correct `backend` in fleet.yaml"
        )),
        (Some(FoundRuntime { bin, backend, .. }), true) if *backend != Backend::Cpu => warnings.push(format!(
            "{bin} sees a card that no driver reports, so it serves from the CPU; declare {host}'s `gpus` in \
             fleet.yaml, and remove `gpus: []`"
        )),
        _ => {}
    }
    if choice.profiles.is_empty() && choice.left_out.is_empty() && !draft.imports {
        let cure = "`--models DIR` names a folder of GGUF files, and a profile may name one on the Hub";
        warnings.push(format!("no model was found; {cure}"));
    }
    if found.is_deployed {
        warnings.push(format!(
            "a fleet named `default` is deployed on {host}, and an apply would replace it; give this one a `name`"
        ));
    } else if found.has_running_server && !draft.imports {
        warnings.push(format!("a llama-server already runs on {host}; `fleet import --running` makes a profile of it"));
    }
    warnings
}

/// `named` is the folder that `--fleet` gave.
fn next_steps(draft: &FirstFleet, choice: &ChosenModels, named: Option<&Path>, has_joined: bool) -> Vec<NextStep> {
    let quoted = |text: &str| shlex::try_quote(text).map_or(text.into(), |quoted| quoted.into_owned());
    let fleet = |verb, purpose| NextStep::fleet(verb, purpose, &draft.folder, named);
    let mut steps = Vec::new();
    let has_example = choice.profiles.is_empty() && !draft.imports && !has_joined;
    if has_example {
        let [example, chat] = [EXAMPLE, "chat"].map(|name| quoted(&shown(&profile_path(&draft.folder, name))));
        let command = format!("mv {example} {chat}");
        steps.push(NextStep { command, purpose: "serve a small model from the Hub, or edit it" });
    }
    if draft.found.runtime.is_none() {
        steps.push(fleet("lock", "once llama-server is there, or declared"));
    } else if has_example {
        steps.push(fleet("lock", "read the model's header"));
    }
    if let Some(account) = &draft.found.not_lingering {
        let ssh = draft.ssh.as_ref().map(|host| format!("ssh -t {} ", quoted(host))).unwrap_or_default();
        let command = format!("{ssh}sudo loginctl enable-linger {}", quoted(account));
        steps.push(NextStep { command, purpose: "let servers outlive a logout" });
    }
    if !draft.imports {
        steps.extend([fleet("fit", "see where the memory goes"), fleet("apply", "start serving")]);
    }
    steps
}
