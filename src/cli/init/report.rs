//! What `init` found and wrote, and what to run next.

use std::path::{Path, PathBuf};

use anstyle::Style;
use serde_json::{Value, json};

use super::choose::Choice;
use super::draft::{Draft, EXAMPLE, Profile, USUAL_BIN, tokens};
use crate::base::text::count;
use crate::base::units::show_mib;
use crate::cli::output;
use crate::cli::output::{BOLD, DIM, GOOD, paint, table};
use crate::config::folder::shown;
use crate::host::hub;
use crate::llama::Backend;

const LEFT_OUT_SHOWN: usize = 5;

/// A command, and what it is for.
type Step = (String, &'static str);

pub fn warnings(draft: &Draft, choice: &Choice) -> Vec<String> {
    let (found, host) = (&draft.found, draft.host_name());
    let failures = found.inventory.failures.iter().filter(|(path, _)| hub::is_model(path));
    let mut warnings: Vec<String> = failures.map(|(_, cause)| cause.clone()).collect();
    match (&found.runtime, found.other_use_mib.is_empty()) {
        (None, _) => {
            warnings.push(format!("no llama-server was found; build it at {USUAL_BIN}, or correct `bin` in fleet.yaml"))
        }
        (Some(runtime), false) if runtime.backend == Backend::Cpu => warnings.push(format!(
            "{} sees no card, so it serves from the CPU; build it for {host}'s, and correct `backend` in fleet.yaml",
            runtime.bin
        )),
        (Some(runtime), true) if runtime.backend != Backend::Cpu => warnings.push(format!(
            "{} sees a card that no driver reports, so it serves from the CPU; declare {host}'s `gpus` in fleet.yaml, and remove `gpus: []`",
            runtime.bin
        )),
        _ => {}
    }
    if choice.profiles.is_empty() && choice.left_out.is_empty() {
        warnings.push(
            "no model was found; `--models DIR` names a folder of GGUF files, and a profile may name one on the Hub"
                .into(),
        );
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
pub fn next_steps(draft: &Draft, choice: &Choice, named: Option<&Path>) -> Vec<Step> {
    let quoted = |text: &str| shlex::try_quote(text).map_or(text.into(), |quoted| quoted.into_owned());
    let option = super::fresh::fleet_option(&draft.folder, named);
    let fleet = |verb: &str, why| (format!("fleet {verb}{option}"), why);
    let mut steps = Vec::new();
    if choice.profiles.is_empty() {
        let [example, chat] = [EXAMPLE, "chat"].map(|name| quoted(&shown(&draft.profile_path(name))));
        steps.push((format!("mv {example} {chat}"), "serve a small model from the Hub, or edit it"));
    }
    if draft.found.runtime.is_none() {
        steps.push(fleet("lock", "once llama-server is there"));
    } else if choice.profiles.is_empty() {
        steps.push(fleet("lock", "read the model's header"));
    }
    if let Some(account) = &draft.found.not_lingering {
        let ssh = draft.ssh.as_ref().map(|host| format!("ssh -t {} ", quoted(host))).unwrap_or_default();
        steps.push((format!("{ssh}sudo loginctl enable-linger {}", quoted(account)), "let servers outlive a logout"));
    }
    steps.extend([fleet("fit", "see where the memory goes"), fleet("apply", "start serving")]);
    steps
}

pub fn text(draft: &Draft, choice: &Choice, next: &[Step]) -> String {
    let plain = |text: &str| paint(Style::new(), text);
    let row = |label: &str, text: String| vec![format!("  {}", paint(DIM, label)), plain(&text)];
    let cards = draft
        .facts()
        .gpus
        .iter()
        .flatten()
        .map(|gpu| row("card", format!("{}, {}", gpu.name, show_mib(gpu.total_mib))));
    let mut found: Vec<_> = cards.collect();
    found.extend(found.is_empty().then(|| row("card", "none".into())));
    found.push(row("RAM", show_mib(draft.facts().ram_mib.unwrap_or(0))));
    found.push(row("systemd", draft.found.manager.name().into()));
    let runtime = draft.found.runtime.as_ref().map(|runtime| format!("{} ({})", runtime.bin, runtime.backend.name()));
    found.push(row("runtime", runtime.unwrap_or_else(|| "none".into())));
    let mut text = format!("{}\n{}\n", paint(BOLD, draft.host_name()), table(&found, &[]));

    let profile = |profile: &Profile| {
        let state = if profile.is_running { paint(GOOD, "will run") } else { paint(DIM, "stopped") };
        let keys: Vec<&str> = profile.more.iter().map(|entry| entry.key.as_str()).collect();
        let more = if keys.is_empty() { String::new() } else { format!(", with {}", keys.join(", ")) };
        vec![
            format!("  {}", profile.name),
            state,
            format!("port {}, context {}{more}", profile.port, tokens(profile.context)),
        ]
    };
    text += &format!(
        "Wrote {}, with its lock and {}\n",
        plain(&shown(&draft.folder.join("fleet.yaml"))),
        count(choice.profiles.len(), "profile")
    );
    text += &table(&choice.profiles.iter().map(profile).collect::<Vec<_>>(), &[]);
    if !choice.left_out.is_empty() {
        text += &format!("\nLeft out {}\n", count(choice.left_out.len(), "model"));
    }
    for (path, reason) in choice.left_out.iter().take(LEFT_OUT_SHOWN) {
        text += &output::wrap(&format!("{}: {}", plain(path), plain(reason)), output::width(), 2);
    }
    if choice.left_out.len() > LEFT_OUT_SHOWN {
        text += &format!("  and {} more\n", choice.left_out.len() - LEFT_OUT_SHOWN);
    }
    let steps: Vec<_> = next
        .iter()
        .map(|(command, why)| vec![format!("  {}", paint(BOLD, command)), paint(DIM, format_args!("# {why}"))])
        .collect();
    format!("{text}\nNext\n{}", table(&steps, &[]))
}

pub fn json(draft: &Draft, choice: &Choice, written: &[PathBuf], next: &[Step]) -> Value {
    let profile = |profile: &Profile| {
        let state = if profile.is_running { "running" } else { "stopped" };
        json!({"name": profile.name, "model": profile.model, "state": state, "port": profile.port, "ctx_size": profile.context})
    };
    let gpus = draft.facts().gpus.iter().flatten().map(|gpu| json!({"name": gpu.name, "total_mib": gpu.total_mib}));
    json!({
        "files": written.iter().map(|path| shown(path)).collect::<Value>(),
        "host": {"name": draft.host_name(), "systemd": draft.found.manager, "ram_mib": draft.facts().ram_mib, "gpus": gpus.collect::<Value>()},
        "runtime": draft.found.runtime.as_ref().map(|runtime| json!({"bin": runtime.bin, "backend": runtime.backend})),
        "profiles": choice.profiles.iter().map(profile).collect::<Value>(),
        "left_out": choice.left_out.iter().map(|(model, reason)| json!({"model": model, "reason": reason})).collect::<Value>(),
        "warnings": warnings(draft, choice),
        "next": next.iter().map(|(command, _)| command.as_str()).collect::<Value>(),
    })
}
