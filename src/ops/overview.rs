//! All that a fleet's files say of it, with no host asked.

use itertools::Itertools;
use serde::Serialize;

use super::bars::{MemoryBar, bars};
use super::{Loaded, Selection, load};
use crate::check::lint::{Report, secret};
use crate::config::{Server, Survey};
use crate::estimate::cards;
use crate::llama::Key;
use crate::render::{self, Shipping};

#[derive(Serialize)]
pub struct Overview {
    name: String,
    hosts: Vec<HostOverview>,
    profiles: Vec<ProfileOverview>,
    #[serde(flatten)]
    lint: Report,
    /// What "what if" can start from, besides a profile.
    models: Vec<String>,
    cards: Vec<String>,
}

#[derive(Serialize)]
struct HostOverview {
    name: String,
    enabled: bool,
    /// With the largest of its on-demand servers.
    bars: Vec<MemoryBar>,
}

#[derive(Serialize)]
struct ProfileOverview {
    name: String,
    host: String,
    state: &'static str,
    model: Option<String>,
    /// A flag a line, with any secret starred out.
    command: Vec<String>,
}

pub fn overview(Loaded { fleet, facts }: &Loaded, selection: &Selection) -> Overview {
    let survey = Survey::new(fleet, facts);
    let hosts = fleet.hosts.iter().map(|host| HostOverview {
        name: host.name.clone(),
        enabled: host.enabled,
        bars: bars(survey.fullest(host)),
    });
    let model = |server: &Server| server.settings().text(Key::Model).map(str::to_owned);
    let profile = |server: &Server| ProfileOverview {
        name: server.name().into(),
        host: server.profile.host.name.clone(),
        state: server.profile.state.name(),
        model: model(server).map(|name| secret::conceal_setting(&name)),
        command: command_lines(&survey, server).unwrap_or_default(),
    };
    let known = survey.servers.iter().filter(|server| server.model().is_ok()).filter_map(model);
    Overview {
        name: fleet.name.clone(),
        hosts: hosts.collect(),
        profiles: survey.servers.iter().map(profile).collect(),
        lint: load::findings(&survey, selection),
        models: known.filter(|name| secret::conceal_setting(name) == *name).sorted().dedup().collect(),
        cards: cards::known_names(),
    }
}

fn command_lines(survey: &Survey, server: &Server) -> Option<Vec<String>> {
    let command = render::command(survey.fleet, server, Shipping::Deployed).ok()?;
    let variables = command.env.iter().map(|(name, value)| vec![format!("{name}={value}")]);
    let line = |words: Vec<String>| {
        let quoted =
            |word: &String| shlex::try_quote(word).ok().filter(|_| word.contains(' ')).map_or(word.clone(), Into::into);
        secret::conceal_setting(&words.iter().map(quoted).join(" "))
    };
    Some(variables.chain([command.start()]).chain(command.flags.clone()).map(line).collect())
}
