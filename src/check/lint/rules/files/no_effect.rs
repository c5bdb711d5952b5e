use std::collections::{BTreeSet, HashSet};

use crate::check::lint::prelude::*;
use crate::config::{Manager, replaced_container};

pub static RULE: Rule = Rule {
    id: "no-effect",
    severity: Severity::Warning,
    summary: "A key is set, and nothing will act on it.",
    why: "It reads as a promise that nothing keeps. A value in `defaults` or a base is reported only if it does \
          nothing for every profile that inherits it.",
    bad: "verify: {expect: Paris}",
    good: "verify: {prompt: 'The capital of France is', expect: Paris}",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

/// A dotted key, why it does nothing, and the cure.
type Idle = (&'static str, String, &'static str);

fn check(survey: &Survey, sink: &mut Sink) {
    let idle: Vec<Vec<Idle>> = survey.servers.iter().map(idle_keys).collect();
    let keys: BTreeSet<&str> = idle.iter().flatten().map(|(key, ..)| *key).collect();
    let mut in_use = HashSet::new();
    for (server, idle) in survey.servers.iter().zip(&idle) {
        let working = keys.iter().filter(|key| idle.iter().all(|(idle, ..)| idle != *key));
        in_use.extend(working.filter_map(|key| place(server, key)));
    }
    for (server, idle) in survey.servers.iter().zip(idle) {
        for (key, cause, help) in idle {
            if let Some(span) = place(server, key).filter(|span| !in_use.contains(span)) {
                sink.add(span, format!("`{key}` does nothing {cause}"), help).about([server.name()]);
            }
        }
    }
}

fn place<'a>(server: &Server<'a>, key: &str) -> Option<&'a Span> {
    let profile = server.profile;
    Key::named(key).map_or_else(|| profile.place(key), |key| profile.place_of_setting(key, &server.resolved))
}

fn idle_keys(server: &Server) -> Vec<Idle> {
    // The key that would give it an effect may be the one with the error.
    if !server.profile.is_whole {
        return Vec::new();
    }
    [
        for_host(server),
        for_cards(server),
        for_experts(server),
        for_drafts(server),
        for_partners(server),
        for_service(server),
    ]
    .concat()
}

fn for_host(server: &Server) -> Vec<Idle> {
    let (keys, mode): (&[&str], _) = match server.profile.host.systemd {
        Manager::System => return Vec::new(),
        Manager::User => (&["service.user"], "user"),
        Manager::None if server.profile.replaces.as_deref().and_then(replaced_container).is_some() => {
            (&["service.user", "service.unit"], "none")
        }
        Manager::None => (&["service.user", "service.unit", "replaces"], "none"),
    };
    let set = keys.iter().filter(|key| server.profile.place(key).is_some());
    set.map(|key| (*key, format!("with `systemd: {mode}`"), "remove it, or change the host's `systemd`")).collect()
}

fn for_service(server: &Server) -> Vec<Idle> {
    let (profile, service) = (server.profile, &server.profile.service);
    let of_turns = [("service.idle_timeout", service.idle_timeout.is_some()), ("service.warm", service.is_warm)];
    let of_turns = of_turns.into_iter().filter(|(_, is_set)| *is_set && profile.always_runs());
    let cure = "remove it, or write `state: on-demand`";
    let mut idle = Vec::from_iter(of_turns.map(|(key, _)| (key, "for a server that always runs".into(), cure)));
    if service.keep_cache.is_none() && profile.place("service.keep_cache_limit").is_some() {
        idle.push(("service.keep_cache_limit", "without `service.keep_cache`".into(), "remove it, or turn that on"));
    }
    idle
}

fn for_cards(server: &Server) -> Vec<Idle> {
    let (profile, settings) = (server.profile, server.settings());
    if server.has_cards() {
        let is_idle = !matches!(settings.split_mode(), SplitMode::None | SplitMode::Row)
            && settings.int(Key::MainGpu).is_some_and(|position| position > 0);
        return among(server, &[Key::MainGpu], is_idle, "without `split_mode: none`", "order the cards with `gpus`");
    }
    let (cause, help) = match profile.runtime.backend {
        Backend::Cpu => ("on a cpu runtime", "remove it, or choose a `runtime` that is built for the cards"),
        _ => ("with `gpus: []`", "remove it, or give the server a card"),
    };
    let keys = [Key::NGpuLayers, Key::TensorSplit, Key::MainGpu, Key::DraftNGpuLayers, Key::CpuMoe, Key::NCpuMoe];
    let chooses_cards = profile.gpus.as_ref().is_some_and(|gpus| !gpus.is_empty());
    let gpus = chooses_cards.then(|| ("gpus", cause.into(), help));
    among(server, &keys, true, cause, help).into_iter().chain(gpus).collect()
}

fn for_experts(server: &Server) -> Vec<Idle> {
    if !server.has_cards() {
        return Vec::new();
    }
    if server.model().is_ok_and(|model| !model.tensors.iter().any(TensorGroup::is_expert)) {
        let help = "remove it; `n_gpu_layers` keeps part of a dense model in RAM";
        return among(server, &[Key::CpuMoe, Key::NCpuMoe], true, "for a model with no experts", help);
    }
    among(server, &[Key::NCpuMoe], server.settings().is_on(Key::CpuMoe), "beside `cpu_moe`", "keep one of the two")
}

fn for_drafts(server: &Server) -> Vec<Idle> {
    let types = || server.settings().spec_types();
    let has_draft = server.settings().has(Key::DraftModel) || types().any(SpecType::needs_draft);
    let idle = |key: Key| {
        let name = key.name().strip_prefix("speculative.")?;
        let cause = match key {
            Key::SpecType | Key::DraftModel => None,
            Key::DraftNMax | Key::DraftNMin if types().next().is_some() => None,
            _ if name.starts_with("ngram_") => {
                let is_named = types().any(|kind| name.starts_with(&format!("{}_", kind.name().replace('-', "_"))));
                (!is_named).then_some("unless `speculative.type` names its method")
            }
            _ => (!has_draft).then_some("without a draft"),
        };
        Some((key.name(), cause?.into(), "remove it, or set `speculative.type`"))
    };
    server.resolved.origins.keys().copied().filter_map(idle).collect()
}

/// Keys that work only together with another.
fn for_partners(server: &Server) -> Vec<Idle> {
    let (profile, lacks) = (server.profile, |key| !server.settings().has(key));
    let for_images = [Key::MmprojDevice, Key::ImageMinTokens, Key::ImageMaxTokens, Key::MtmdBatchMaxTokens];
    let for_https = "set both: with one alone, the server speaks plain HTTP";
    let mut idle = [
        among(server, &for_images, lacks(Key::Mmproj), "without `mmproj`", "remove it, or name the projector"),
        among(server, &[Key::SslKeyFile], lacks(Key::SslCertFile), "without `ssl_cert_file`", for_https),
        among(server, &[Key::SslCertFile], lacks(Key::SslKeyFile), "without `ssl_key_file`", for_https),
        among(server, &[Key::ChatTemplate], !lacks(Key::ChatTemplateFile), "beside `chat_template_file`", "keep one"),
    ]
    .concat();
    if profile.verify_expect.is_some() && profile.verify_prompt.is_none() {
        idle.push(("verify.expect", "without `verify.prompt`".into(), "add the question that it answers"));
    }
    idle
}

/// Those of the keys that ask for something, if `are_idle`.
fn among(server: &Server, keys: &[Key], are_idle: bool, cause: &str, help: &'static str) -> Vec<Idle> {
    let asks = |key: &Key| !matches!(server.settings().get(*key), Some(Value::Int(0) | Value::Bool(false)));
    let idle = keys.iter().filter(|key| are_idle && server.sets(**key) && asks(key));
    idle.map(|key| (key.name(), cause.into(), help)).collect()
}
