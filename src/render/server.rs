//! A profile as all that its host needs to run and verify it.

use std::collections::BTreeMap;

use super::hardening::Needs;
use super::unit::{self, ServerUnit};
use super::{Command, Shipping, command};
use crate::base::units::MIB;
use crate::config::facts::{Access, Blocker};
use crate::config::survey::Server;
use crate::config::{Directive, Engine, Fleet, Manager, Site};
use crate::deploy;
use crate::deploy::{Expect, Input, InputKind, Launch, ServiceKind, Share, TurnRules};
use crate::estimate::DeviceUse;
use crate::llama::{FileRole, Key, Settings, argv, http};

/// The id of the plan's check that a profile may `allow`.
pub const CONFIG_INI: &str = "host-config-ini";

pub fn boot_unit(site: &Site) -> Option<String> {
    (site.manager != Manager::None).then(|| unit::boot(site))
}

/// The runtime's flags must be known. The model need not be, but its memory is then left out.
pub fn server(fleet: &Fleet, server: &Server) -> Result<deploy::ServerSpec, Blocker> {
    let (profile, settings) = (server.profile, server.settings());
    let build = server.build.as_deref().map_err(Blocker::clone)?;
    let site = Access::of(fleet, &profile.host).site(fleet);
    let mut command = command(fleet, server, Shipping::Deployed)?;
    let route = profile.is_behind_gateway.then(|| super::gateway::take_route(fleet, server, &mut command));
    let launch = launch(server, &site, &command);
    // Read back from the command itself, so that these are the paths that the server opens.
    let located = argv::settings(&argv::parse(&command.flags.concat(), Some(build)));
    let inputs = inputs(&command, &located, &site);
    let unit = (site.manager != Manager::None).then(|| unit_text(server, &site, &launch, &command, &located));
    let rules = TurnRules { idle_timeout: profile.service.idle_timeout, is_warm: profile.service.is_warm };
    Ok(deploy::ServerSpec {
        is_running: !profile.is_stopped(),
        launch,
        build: Some(command.build),
        turns: if profile.is_on_demand() { rules } else { TurnRules::default() },
        unit,
        files: command.files,
        inputs,
        downloads: command.downloads,
        expect: expect(server),
        bind: settings.text(Key::Bind).unwrap_or_default().into(),
        port: server.own_port().unwrap_or(0),
        route,
        url: profile.public_url.clone().unwrap_or_else(|| direct_url(server)),
        shares: shares(server, &command.gpus),
        ram_mib: server.estimate.as_ref().map_or(0, |estimate| estimate.ram.required().div_ceil(MIB)),
        mapped_mib: server.estimate.as_ref().map_or(0, |estimate| estimate.ram.mapped.div_ceil(MIB)),
        replaces: profile.replaces.clone(),
        allows_config_ini: profile.allow.iter().any(|allowed| allowed.rule == CONFIG_INI),
    })
}

fn launch(server: &Server, site: &Site, command: &Command) -> Launch {
    let service = &server.profile.service;
    let is_dockers = command.image().is_some_and(|image| image.engine == Engine::Docker);
    let limits = service.unit.iter().filter(|_| is_dockers).filter_map(Directive::as_docker_option);
    Launch {
        name: server.name().into(),
        state_dir: site.state_dir.clone(),
        backend: server.profile.runtime.backend.name().into(),
        gpus: command.gpus.clone(),
        start_timeout: service.start_timeout,
        stall_timeout: service.stall_timeout,
        drain_timeout: service.drain_timeout,
        restart_limit: service.restart_limit,
        restart_window: service.restart_window,
        env: command.env.clone(),
        env_file: command.env_files.clone(),
        is_private: server.profile.is_behind_gateway,
        is_on_demand: server.profile.is_on_demand(),
        keep_cache: service.keep_cache,
        image: command.image().map(|image| image.reference.clone()),
        engine: command.image().map(|image| image.engine),
        limits: limits.map(|(name, value)| (name.into(), value)).collect(),
        argv: command.argv(),
    }
}

fn unit_text(server: &Server, site: &Site, launch: &Launch, command: &Command, located: &Settings) -> String {
    let with_role = |wanted: fn(FileRole) -> bool| located.files().filter(move |(_, role, _)| wanted(*role));
    let mut reads = vec![site.state_dir.as_str()];
    reads.extend(command.image().is_none().then_some(command.program.as_str()));
    reads.extend(with_role(|role| !matches!(role, FileRole::Secret | FileRole::Output)).map(|(_, _, path)| path));
    reads.extend(
        command.env.iter().filter(|(name, _)| name.ends_with("PATH")).flat_map(|(_, folders)| folders.split(':')),
    );
    let needs = Needs {
        manager: site.manager,
        backend: (!command.gpus.is_empty()).then_some(server.profile.runtime.backend),
        user: server.profile.service.user.as_deref(),
        raises_priority: located.raises_priority(),
        has_low_port: server.listens_on_low_port(),
        reads,
        writes: with_role(|role| role == FileRole::Output)
            .map(|(_, _, path)| path)
            .filter(|path| path.starts_with('/'))
            .collect(),
    };
    let secrets = with_role(|role| role == FileRole::Secret).map(|(key, _, path)| (key.name(), path));
    let secrets = secrets.chain(command.env_files.iter().map(|(name, path)| (name.as_str(), path.as_str()))).collect();
    ServerUnit { site, launch, command, needs, secrets, extra: &server.profile.service.unit }.text()
}

fn inputs(command: &Command, located: &Settings, site: &Site) -> Vec<Input> {
    let shipped = deploy::Layout::new(&site.state_dir).shipped();
    let program = Input { kind: InputKind::Program, path: command.program.clone() };
    let mut inputs = Vec::from_iter(command.image().is_none().then_some(program));
    for (key, role, path) in located.files() {
        let (kind, paths) = match role {
            FileRole::Gguf => (InputKind::Data, crate::llama::gguf::shard_paths(path)),
            FileRole::Secret if key == Key::ApiKeyFile => (InputKind::ApiKeys, vec![path.into()]),
            FileRole::Secret => (InputKind::Secret, vec![path.into()]),
            _ if role == FileRole::Output || std::path::Path::new(path).starts_with(&shipped) => continue,
            _ => (InputKind::Data, vec![path.into()]),
        };
        inputs.extend(paths.into_iter().map(|path| Input { kind, path }));
    }
    inputs.extend(command.env_files.iter().map(|(_, path)| Input { kind: InputKind::Secret, path: path.clone() }));
    inputs
}

fn expect(server: &Server) -> Expect {
    let settings = server.settings();
    Expect {
        alias: settings.text(Key::Alias).unwrap_or_default().into(),
        slots: settings.int(Key::Parallel).unwrap_or(1) as u64,
        ctx_per_slot: server.estimate.as_ref().ok().map(|estimate| estimate.ctx_per_slot),
        is_speculative: settings.has(Key::DraftModel) || settings.spec_types().next().is_some(),
        service: ServiceKind::of(settings),
        prompt: server.profile.verify_prompt.clone(),
        answer: server.profile.verify_expect.clone(),
        timeout: server.profile.verify_timeout,
        max_slowdown: server.profile.max_slowdown,
    }
}

fn shares(server: &Server, gpus: &[usize]) -> BTreeMap<usize, Share> {
    let devices = server.estimate.iter().flat_map(|estimate| &estimate.devices);
    let share = |device: &DeviceUse| Share {
        peak_mib: device.peak().div_ceil(MIB),
        budget_mib: device.budget().div_ceil(MIB),
        overhead_mib: device.overhead.process.div_ceil(MIB),
    };
    devices.filter_map(|device| Some((*gpus.get(device.gpu)?, share(device)))).collect()
}

/// Where clients reach a server when no proxy stands in front.
pub(super) fn direct_url(server: &Server) -> String {
    let (host, settings) = (&server.profile.host, server.settings());
    let own = || http::base_url(settings, host.client_address(settings.text(Key::Bind).unwrap_or_default()));
    host.gateway_url().filter(|_| server.own_port().is_none()).unwrap_or_else(own)
}
