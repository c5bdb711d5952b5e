//! What cannot be rendered faithfully, and so is not rendered at all.

use itertools::Itertools;

use super::unit;
use crate::base::address;
use crate::config::{Blocker, Directive, Engine, EnvValue, Instance, Manager, Recipe, TODO, is_host_path};
use crate::llama::http::ServiceKind;
use crate::llama::{FileRole, Key, ReleaseTrait, is_remote};

/// Linux refuses a longer argument (`MAX_ARG_STRLEN`).
const MAX_ARGUMENT_BYTES: usize = 128 * 1024 - 1;
/// systemd refuses a line of 1 MiB, and an escape takes up to four bytes for one.
const MAX_COMMAND_BYTES: usize = 240 * 1024;

pub fn refusals(instance: &Instance) -> Vec<Blocker> {
    [
        paths(instance),
        addresses(instance),
        Vec::from_iter(length(instance)),
        unit_faults(instance),
        unhonoured(instance),
    ]
    .concat()
}

fn paths(instance: &Instance) -> Vec<Blocker> {
    let (profile, host) = (instance.profile, &instance.profile.host);
    let (mut blockers, mut is_fetched) = (Vec::new(), profile.runtime.recipe().is_some());
    let runtime = &profile.runtime;
    let mut on_host = vec![(host.state_dir.as_str(), host.place("state_dir"))];
    on_host.extend(runtime.bin().filter(|_| runtime.bare_name().is_none()).map(|bin| (bin, runtime.place("bin"))));
    blockers.extend(runtime.patches().filter_map(|(path, span)| instance.facts.shipped(path, span).err()));
    for (key, role, path) in instance.settings().files() {
        match role {
            FileRole::Shipped if !is_host_path(path) => {
                blockers.extend(instance.facts.shipped(path, instance.place(key)).err())
            }
            FileRole::Gguf if is_remote(path) => is_fetched = true,
            _ => on_host.push((path, instance.place(key))),
        }
    }
    if is_fetched && !host.download_dir.starts_with(&host.state_dir) {
        on_host.push((&host.download_dir, host.place("download_dir")));
    }
    for (name, value) in &profile.env {
        if let EnvValue::File(path) = value {
            on_host.push((path, profile.place_of_variable(name)));
        }
    }
    // A blocker is reported as that.
    for (path, span) in on_host.into_iter().filter(|(_, span)| span.text() != TODO) {
        let (message, cure) = if path.contains(char::is_control) {
            (format!("the path {path:?} holds a control character"), "write it on one line")
        } else if path.starts_with('~') && !is_host_path(path) {
            (format!("`{path}` names another account's home"), "write the absolute path")
        } else if host.ssh.is_some() && !is_host_path(path) {
            let cure = "start it with `/` or `~/`; for GGUF files, the host may have a `model_dir` instead";
            (format!("`{path}` is relative, which means nothing on {}", host.name), cure)
        } else {
            continue;
        };
        blockers.push(Blocker::fault(span, message, cure));
    }
    blockers
}

fn addresses(instance: &Instance) -> Vec<Blocker> {
    let settings = instance.settings();
    let mut blockers = Vec::new();
    let binds = Vec::from_iter(settings.text(Key::Bind).into_iter().flat_map(address::each));
    let overlap = binds.iter().array_combinations().find(|[one, other]| address::addresses_overlap(one, other));
    let fault = if let Some(bind) = binds.iter().find(|bind| !address::is_valid(bind)) {
        let cure = "write an address, such as 127.0.0.1 or 0.0.0.0, and put the port in `port`";
        Some((format!("`{bind}` is not an address that a server can be watched on"), cure))
    } else if let Some([one, other]) = overlap {
        Some((
            format!("`{one}` and `{other}` may be the same address"),
            "list IP addresses, none of which covers another",
        ))
    } else if binds.len() > 1 && instance.profile.is_behind_gateway {
        Some(("a gateway holds a port on one address".into(), "write one address, or `direct: true`"))
    } else if binds.len() > 1 && instance.build.as_ref().is_ok_and(|it| !it.has_trait(ReleaseTrait::BindsSeveral)) {
        Some(("this build listens on one address".into(), "write one address, or use a newer build"))
    } else {
        None
    };
    blockers.extend(fault.map(|(message, cure)| Blocker::fault(instance.place(Key::Bind), message, cure)));
    let is_plain = |prefix: &str| prefix.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c));
    let is_route =
        |prefix: &str| prefix.is_empty() || (prefix.starts_with('/') && !prefix.ends_with('/') && is_plain(prefix));
    if let Some(prefix) = settings.text(Key::ApiPrefix).filter(|prefix| !is_route(prefix)) {
        let cure = "write it like `/llm`, with a slash before and none after";
        let message = format!("no request can reach a route under `{prefix}`");
        blockers.push(Blocker::fault(instance.place(Key::ApiPrefix), message, cure));
    }
    blockers
}

fn length(instance: &Instance) -> Option<Blocker> {
    let profile = instance.profile;
    let texts =
        instance.resolved.flags.iter().flat_map(|(key, value)| value.items().iter().map(move |item| (key, item)));
    let settings = texts.filter_map(|(key, item)| Some((item.as_text()?.len(), instance.place(key))));
    let extra = profile.extra_args.iter().enumerate();
    let extra = extra.map(|(index, word)| (word.len(), profile.place_of_item("extra_args", index)));
    let env = profile.env.iter().map(|(name, EnvValue::Text(text) | EnvValue::File(text))| {
        (name.len() + 1 + text.len(), profile.place_of_variable(name))
    });
    let words: Vec<_> = settings.chain(extra).chain(env).collect();
    let total: usize = words.iter().map(|(bytes, _)| bytes + 1).sum();
    let (longest, span) = words.into_iter().max_by_key(|(bytes, _)| *bytes)?;
    let message = "this is too long for a command line, which may hold 240 KiB, and 128 KiB in one value";
    (longest > MAX_ARGUMENT_BYTES || total > MAX_COMMAND_BYTES).then(|| {
        Blocker::fault(span, message, "put it in a file, with a key such as `chat_template_file` or `grammar_file`")
    })
}

fn unit_faults(instance: &Instance) -> Vec<Blocker> {
    let (profile, host) = (instance.profile, &instance.profile.host);
    let refused = profile.service.unit.iter().filter_map(|directive| Some((directive, unit::refusal(directive)?)));
    let mut blockers: Vec<Blocker> =
        refused.map(|(directive, (message, cure))| Blocker::fault(&directive.span, message, cure)).collect();
    if host.systemd != Manager::None && host.state_dir.contains(['\'', '"', '\\']) {
        let message = "systemd cannot run a program from a path that holds a quote or a backslash";
        blockers.push(Blocker::fault(host.place("state_dir"), message, "choose another `state_dir`"));
    }
    if host.systemd == Manager::System && host.state_dir.starts_with('~') {
        let message = "system units need a state folder that belongs to root, which a home folder does not";
        let cure = "write an absolute path, or leave `state_dir` out";
        blockers.push(Blocker::fault(host.place("state_dir"), message, cure));
    }
    blockers
}

/// Keys that would be taken, and then have no effect.
fn unhonoured(instance: &Instance) -> Vec<Blocker> {
    let (profile, mut blockers) = (instance.profile, Vec::new());
    if profile.max_slowdown.is_some() && ServiceKind::of(instance.settings()) != ServiceKind::Completion {
        let message = "only a server that generates text can be timed";
        blockers.push(Blocker::fault(profile.place_or_start("verify.max_slowdown"), message, "remove `max_slowdown`"));
    }
    let Some(Recipe::Image { engine, .. }) = profile.runtime.recipe() else { return blockers };
    if let Some(span) = profile.place("service.user") {
        let cure = "remove `service.user`; the container has no capabilities, and sees only its own files";
        blockers.push(Blocker::fault(span, "a container runs as the account that runs its engine", cure));
    }
    if instance.listens_on_low_port() {
        let cure = "choose a higher `port`, or give the host a `gateway`, which holds the port for it";
        blockers.push(Blocker::fault(
            instance.place(Key::Port),
            "its container may not listen on a port below 1024",
            cure,
        ));
    }
    let pinned = instance.runtime_facts().and_then(|facts| facts.pin.as_ref()?.image()).map(|image| image.engine);
    let is_out_of_reach = |directive: &&Directive| {
        pinned.or(*engine) == Some(Engine::Docker)
            && !unit::is_of_unit_section(directive)
            && directive.as_docker_option().is_none()
    };
    for directive in profile.service.unit.iter().filter(is_out_of_reach) {
        let message = format!("Docker runs its containers outside the unit, where `{}` does not reach", directive.name);
        blockers.push(Blocker::fault(&directive.span, message, "remove it, or use `engine: podman`"));
    }
    blockers
}
