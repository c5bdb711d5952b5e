//! Taking turns, as far as a router can: it loads a model for a request, and unloads by count.

use std::cmp::Reverse;

use super::Model;
use super::section::Section;
use crate::config::Server;
use crate::estimate::Demand;
use crate::llama::Key;
use crate::render::export::{ExportSource, Remarks};

pub fn express(server: &Server, section: &mut Section, remarks: &mut Remarks) {
    let (profile, service) = (server.profile, &server.profile.service);
    if service.keep_cache.is_some() {
        remarks.loss(server, "`keep_cache` is left out, since a router saves no slots");
    }
    if !profile.is_on_demand() {
        return section.push("load-on-startup", "true");
    }
    if service.is_warm {
        remarks.loss(server, "`warm` is left out, since a router brings no model back by itself");
    }
    if let Some(timeout) = service.idle_timeout.filter(|_| !server.settings().has(Key::SleepIdleSeconds)) {
        section.push("sleep-idle-seconds", timeout.as_secs().max(1).to_string());
    }
}

/// The running models, and so many on-demand ones that any choice of them fits.
pub fn most_loaded(source: &ExportSource, models: &[Model], remarks: &mut Remarks) -> usize {
    let (on_demand, running): (Vec<&Server>, Vec<_>) =
        models.iter().map(|it| it.server).partition(|it| it.profile.is_on_demand());
    let Some(first) = on_demand.first() else { return running.len() };
    let (ledger, demands) =
        (source.survey.ledger(&first.profile.host), Vec::from_iter(on_demand.iter().filter_map(|it| it.demand())));
    let on_card =
        |demand: &Demand, card| demand.cards.iter().find(|(index, _)| *index == card).map_or(0, |(_, it)| it.budget());
    // The largest on a card, or in RAM, are the first not to fit there.
    let fitting = |card: Option<usize>| {
        let (mut ledger, mut demands) = (ledger.clone(), demands.clone());
        demands.sort_by_key(|demand| Reverse(card.map_or(demand.ram.required(), |card| on_card(demand, card))));
        let fits = |demand: &Demand| {
            let is_short = ledger.shortfalls_with(demand).iter().any(|short| short.card == card);
            ledger.add("", demand.clone());
            !is_short
        };
        demands.into_iter().take_while(fits).count()
    };
    let together = (0..ledger.gpus.len()).map(Some).chain([None]).map(fitting).min().unwrap_or(0).max(1);
    for server in running.iter().filter(|_| together < on_demand.len()) {
        remarks.loss(server, "a router may unload it for an on-demand model, and then load more of those than fit");
    }
    running.len() + together
}
