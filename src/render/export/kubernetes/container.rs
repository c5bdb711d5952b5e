//! The container's image, arguments, variables and rights.

use serde_json::{Value as Json, json};

use super::secrets::PodSecrets;
use super::{PORT, Workload};
use crate::base::address;
use crate::config::is_host_path;
use crate::llama::{Backend, Key, argv};
use crate::render::export::{ExportedCommand, ExportedFlag, ExportedVariable, Remarks};

const OFFICIAL_IMAGE: &str = "ghcr.io/ggml-org/llama.cpp:server";
/// These find the host's programs and libraries. An image sets them to find its own, and the driver's.
const SEARCH_PATHS: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "LD_PRELOAD"];

/// The entry point of an image that is not the runtime's own must be llama-server.
pub fn container(
    workload: &Workload,
    invocation: &ExportedCommand,
    secrets: &mut PodSecrets,
    remarks: &mut Remarks,
) -> Json {
    let server = workload.server;
    let image = image(workload, invocation, remarks);
    let is_own_image = invocation.image.as_ref().is_some_and(|own| own.reference == image);
    let mut env = Vec::new();
    for (name, variable) in &invocation.variables {
        match variable {
            ExportedVariable::Text(_) if SEARCH_PATHS.contains(&name.as_str()) && !is_own_image => {
                remarks.note(server, format!("the variable {name} is left to the image"))
            }
            ExportedVariable::Text(text) => {
                if is_host_path(text) && !SEARCH_PATHS.contains(&name.as_str()) {
                    remarks.loss(server, format!("the variable {name} names a path that is not mounted"));
                }
                env.push(json!({"name": name, "value": literal(text)}));
            }
            ExportedVariable::Secret(file) => env.push(secrets.variable(workload, name, file.as_deref())),
        }
    }
    // The device plugin chooses the cards, and only their order is left to us.
    let confinement = server.profile.runtime.backend.confinement(&[]);
    let is_needed = |value: &str| value.is_empty() == invocation.gpus.is_empty();
    let confinement = confinement.into_iter().filter(|(_, value)| is_needed(value));
    env.extend(confinement.map(|(name, value)| json!({"name": name, "value": value})));

    let mut args = Vec::new();
    for flag in &invocation.flags {
        args.push(literal(&flag.spelling));
        for (position, value) in flag.values.iter().enumerate() {
            args.push(match flag.key {
                Some(Key::Bind) if !address::is_wildcard(value) => "0.0.0.0".into(),
                None if flag.is_secret => {
                    let name = variable_for(flag, position);
                    env.push(secrets.variable(workload, &name, None));
                    format!("$({name})")
                }
                None if is_host_path(value) => {
                    remarks.loss(server, format!("`{}` names a path that is not mounted", flag.spelling));
                    literal(value)
                }
                _ => literal(value),
            });
        }
    }
    let mut container = json!({
        "name": "llama-server",
        "image": image,
        "args": args,
        "env": env,
        "ports": [{"name": PORT, "containerPort": server.settings().int(Key::Port)}],
        "securityContext": rights(workload),
    });
    if is_own_image {
        let start = [invocation.program.as_str()].into_iter().chain(invocation.is_unified.then_some(argv::SERVE));
        container["command"] = start.map(literal).collect();
    }
    container
}

fn image(workload: &Workload, invocation: &ExportedCommand, remarks: &mut Remarks) -> String {
    let runtime = &workload.server.profile.runtime;
    let named = |name: Option<&str>| workload.cluster.images.iter().rfind(|(runtime, _)| runtime.as_deref() == name);
    let own = invocation.image.as_ref().map(|image| &image.reference);
    let published = own.filter(|reference| reference.contains('@'));
    if let Some(image) =
        named(Some(&runtime.name)).map(|(_, image)| image).or(published).or(named(None).map(|it| &it.1))
    {
        return image.clone();
    }
    let image = match runtime.backend {
        Backend::Cpu => OFFICIAL_IMAGE.into(),
        backend => format!("{OFFICIAL_IMAGE}-{}", backend.name()),
    };
    let cure = format!("name an image of that build with `--image {}=IMAGE`", runtime.name);
    remarks.loss(workload.server, format!("checked against runtime `{}`, but runs {image}; {cure}", runtime.name));
    image
}

/// Kubernetes replaces `$(NAME)` in arguments and variables, and reads `$$` as `$`.
fn literal(text: &str) -> String {
    let is_special = |at: usize| text[at..].starts_with("$(") || text[at..].starts_with("$$");
    text.char_indices().flat_map(|(at, c)| std::iter::repeat_n(c, 1 + usize::from(is_special(at)))).collect()
}

fn variable_for(flag: &ExportedFlag, position: usize) -> String {
    let name = flag.spelling.trim_start_matches('-').replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let number = if flag.values.len() > 1 { format!("_{}", position + 1) } else { String::new() };
    format!("FLEET_{}{number}", name.to_ascii_uppercase())
}

fn rights(workload: &Workload) -> Json {
    let settings = workload.server.settings();
    let needs = [
        ("IPC_LOCK", settings.text(Key::LoadMode).is_some_and(|mode| mode.contains("mlock"))),
        ("NET_BIND_SERVICE", settings.int(Key::Port).is_some_and(|port| port < 1024)),
        ("SYS_NICE", settings.int(Key::Prio).is_some_and(|priority| priority > 0)),
    ];
    let added = Vec::from_iter(needs.into_iter().filter_map(|(name, is_needed)| is_needed.then_some(name)));
    let mut capabilities = json!({"drop": ["ALL"]});
    if !added.is_empty() {
        capabilities["add"] = added.into();
    }
    json!({"allowPrivilegeEscalation": false, "capabilities": capabilities, "seccompProfile": {"type": "RuntimeDefault"}})
}
