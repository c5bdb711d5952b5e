use std::collections::BTreeMap;

use crate::check::lint::prelude::*;
use crate::config::facts::PinnedModel;
use crate::llama::{Identity, is_remote};

pub static RULE: Rule = Rule {
    id: "alias-clash",
    severity: Severity::Error,
    summary: "Running servers give one alias to different models.",
    why: "A client or a proxy picks a server by that name, so answers would depend on which one it reached. \
          Replicas may share an alias, wherever their files lie, if the lock has the same size and header for each, \
          and the same checksum for those that are fetched. Other adapters or another projector earn a warning.",
    bad: "alias: chat\n# other.yaml\nalias: chat\nport: 8081\nmodel: qwen3-0.6b-q8_0.gguf",
    good: "alias: chat\n# other.yaml\nalias: chat\nport: 8081",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    let mut replicas: BTreeMap<&str, Vec<&Server>> = BTreeMap::new();
    for server in survey.servers.iter().filter(|server| !server.profile.is_stopped() && server.profile.is_whole) {
        for alias in server.aliases() {
            replicas.entry(alias).or_default().push(server);
        }
    }
    for (alias, servers) in replicas.into_iter().filter(|(_, servers)| servers.len() > 1) {
        // The others are held to the one of which most is known.
        let first = servers.iter().min_by_key(|server| (server.model().is_err(), pin_of(server).is_none()));
        let Some(first) = first else { continue };
        for server in servers.iter().filter(|server| server.name() != first.name()) {
            if let Err(blocker) = compare(first, server, alias, sink) {
                sink.skip(server.profile, &blocker);
            }
        }
    }
}

fn compare(first: &Server, server: &Server, alias: &str, sink: &mut Sink) -> Result<(), Blocker> {
    let have_other_weights = pin_of(first).zip(pin_of(server)).is_some_and(|(a, b)| !a.has_same_content(b));
    let is_same_model = server.model()?.identity == first.model()?.identity && !have_other_weights;
    let what = match is_same_model {
        false => "different models",
        true if additions(first)? != additions(server)? => "one model with different adapters or projectors",
        true => return Ok(()),
    };
    let message = format!("`{}` and `{}` serve {what} as `{alias}`", first.name(), server.name());
    sink.add(server.place(Key::Alias), message, "give one of them another `alias`")
        .warning_if(is_same_model)
        .with_related(first.place(Key::Alias), format!("`{}` takes it here", first.name()))
        .about([first.name(), server.name()]);
    Ok(())
}

/// Two tunings of one model can have the same header, and only a pin has the weights' checksum.
fn pin_of<'a>(server: &Server<'a>) -> Option<&'a PinnedModel> {
    let name = server.settings().text(Key::Model).filter(|name| is_remote(name))?;
    server.facts.pinned(name, server.place(Key::Model)).ok()
}

fn additions<'a>(server: &Server<'a>) -> Result<Vec<&'a Identity>, Blocker> {
    let files = [server.digests(Key::Lora)?, server.digests(Key::LoraScaled)?, server.digests(Key::Mmproj)?];
    Ok(files.into_iter().flatten().map(|digest| &digest.identity).collect())
}
