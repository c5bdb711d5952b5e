//! What belongs to the router and not to a model: its address, its keys and its environment.

use super::Model;
use crate::config::Blocker;
use crate::llama::{Key, argv};
use crate::render::export::{ExportSource, ExportedVariable, Remarks, endpoints, quoted};

/// A router ignores these in a section, or could not reach a model that had them.
pub const OWN_KEYS: [Key; 6] =
    [Key::Bind, Key::Port, Key::ApiKeyFile, Key::ApiPrefix, Key::SslKeyFile, Key::SslCertFile];

/// The command that starts it, but for the preset's path. It listens as the first model with a key would, or else
/// as the first.
pub fn command(source: &ExportSource, models: &[Model], remarks: &mut Remarks) -> Result<Option<String>, Blocker> {
    let Some(lead) = models.iter().find(|model| endpoints::needs_key(model.server)).or(models.first()) else {
        return Ok(None);
    };
    let runtime = &lead.server.profile.runtime;
    let order = runtime.backend.confinement(&[]).into_iter().filter(|(_, value)| !value.is_empty());
    let mut words = Vec::from_iter(order.map(|(name, value)| format!("{name}={value}")));
    words.extend(environment(lead, models, remarks));
    words.push(quoted(&source.absolute(lead.server, &lead.invocation.program, runtime.place_of_supply())?));
    words.extend(lead.invocation.is_unified.then(|| argv::SERVE.into()));

    let own_flags = OWN_KEYS.into_iter().filter(|&key| key != Key::ApiPrefix);
    for flag in own_flags.filter_map(|key| lead.invocation.flag(key)) {
        words.push(flag.spelling.clone());
        words.extend(flag.values.iter().map(|value| quoted(value)));
    }
    words.push(format!("--models-max {} --models-preset", super::turns::most_loaded(source, models, remarks)));

    for Model { server, .. } in models {
        let differs = |key: &Key| match key {
            Key::ApiPrefix => server.settings().has(*key),
            _ => server.settings().get(*key) != lead.server.settings().get(*key),
        };
        let lost = Vec::from_iter(OWN_KEYS.into_iter().filter(differs).map(|key| format!("`{}`", key.name())));
        if !lost.is_empty() {
            let (lost, lead) = (lost.join(", "), lead.server.name());
            remarks.loss(server, format!("a router has one address for all, that of `{lead}`, which changes {lost}"));
        }
    }
    remarks.general_note("a router does not supervise, drain or verify its models, so `service` and `verify` end here");
    Ok(Some(words.join(" ")))
}

/// Every model inherits the router's variables, so it is given those that they all have, and the lead's key.
fn environment(lead: &Model, models: &[Model], remarks: &mut Remarks) -> Vec<String> {
    let all = Vec::from_iter(models.iter().map(assignments));
    let is_shared = |(name, word): &(&str, Option<String>)| {
        word.is_some() && (*name == endpoints::KEY_VARIABLE || all.iter().all(|of| of.contains(&(name, word.clone()))))
    };
    let shared = Vec::from_iter(assignments(lead).into_iter().filter(is_shared));
    for (model, own) in models.iter().zip(&all) {
        for (name, word) in own.iter().filter(|assignment| !shared.contains(assignment)) {
            let cause = match word {
                Some(_) => "a router's models share one environment",
                None => "it is a secret or has several lines; set it for the router yourself",
            };
            remarks.loss(model.server, format!("the variable {name} is left out, since {cause}"));
        }
    }
    shared.into_iter().filter_map(|(name, word)| Some(format!("{name}={}", word?))).collect()
}

/// The variables that are not flags, each with the shell's word for its value if a comment can hold one.
fn assignments<'a>(model: &'a Model) -> Vec<(&'a str, Option<String>)> {
    let is_flag = |name: &str| model.server.resolved.variables.iter().any(|(known, _)| known == name);
    let assignment = |(name, variable): &'a (String, ExportedVariable)| {
        let word = match variable {
            ExportedVariable::Text(_) if is_flag(name) => return None,
            ExportedVariable::Text(text) if text.contains(char::is_control) => None,
            ExportedVariable::Text(text) if name.ends_with("PATH") => {
                Some(Vec::from_iter(text.split(':').map(quoted)).join(":"))
            }
            ExportedVariable::Text(text) => shlex::try_quote(text).ok().map(String::from),
            ExportedVariable::Secret(file) => file.as_ref().map(|path| format!("\"$(cat {})\"", quoted(path))),
        };
        Some((name.as_str(), word))
    };
    model.invocation.variables.iter().filter_map(assignment).collect()
}
