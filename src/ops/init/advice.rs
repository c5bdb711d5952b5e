//! What `init` warns of, and what it says to run next.

use std::path::Path;

use crate::config::folder::shown;
use crate::host::hub;
use crate::import::init::{ChosenModels, EXAMPLE, FirstFleet, USUAL_BIN};
use crate::import::layout::profile_path;
use crate::llama::Backend;
use crate::ops::NextStep;

pub fn warnings(draft: &FirstFleet, choice: &ChosenModels) -> Vec<String> {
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
pub fn next_steps(draft: &FirstFleet, choice: &ChosenModels, named: Option<&Path>) -> Vec<NextStep> {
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
