//! One server's command line.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::{EventSink, Scope, load};
use crate::config::Survey;
use crate::llama::spell::spell;
use crate::render::{self, Command, Shipping};

#[derive(Serialize)]
pub struct CommandReport {
    argv: Vec<String>,
    /// With the variables that confine it to its cards.
    pub env: BTreeMap<String, String>,
    env_files: BTreeMap<String, String>,
    /// The image that it runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    #[serde(skip)]
    pub command: Command,
}

/// The scope names one profile. `None` if it has errors, which go to the sink.
pub fn command(scope: &Scope, events: &dyn EventSink) -> Result<Option<CommandReport>> {
    let selection = &scope.selection;
    let [name] = selection.names.as_slice() else { bail!("name one profile") };
    let load::Loaded { fleet, facts } = load::offline(scope, &[], events)?;
    let survey = Survey::new(&fleet, &facts);
    if load::report_file_problems(&fleet, selection, events) || load::report_refusals(&survey, selection, events) {
        return Ok(None);
    }
    let server = survey.server(name).context("the profile has errors")?;
    match &server.build {
        Err(missing) => events.note(format!("using the newest spellings, since {missing}")),
        Ok(build) if spell(&server.resolved.flags, Some(build)).unsupported.is_empty() => {}
        Ok(_) => events.warning("the runtime would refuse this command; `fleet lint` says why".into()),
    }
    let shipping = if server.profile.host.ssh.is_some() { Shipping::Deployed } else { Shipping::InPlace };
    let command = render::command(&fleet, server, shipping).map_err(load::located)?;
    let indices: Vec<String> = command.gpus.iter().map(usize::to_string).collect();
    let env = command.env.iter().cloned().chain(server.profile.runtime.backend.confinement(&indices)).collect();
    let env_files = command.env_files.iter().cloned().collect();
    let image = command.image().map(|image| image.reference.clone());
    image.iter().for_each(|image| {
        events.note(format!("this runs in a container of {image}, with its files at the same paths"))
    });
    Ok(Some(CommandReport { argv: command.argv(), env, env_files, image, command }))
}
