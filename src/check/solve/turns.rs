//! The advice to take turns, for a running server that does not fit beside the others.

use super::{Advice, WhatIf};
use crate::config::{Edit, EditMap, ProfileState, Server};
use crate::estimate::{Demand, Shortfall};
use crate::llama::Value;

/// More servers than this are not a thing to advise in one line.
const MOST_JOINING: usize = 4;

impl WhatIf<'_> {
    /// The largest of its running neighbours join it on demand, until each on-demand server fits beside the rest.
    pub(super) fn taking_turns(&self) -> Option<Advice> {
        let (profile, host) = (self.server.profile, &self.server.profile.host);
        let may_join = |server: &Server| {
            let is_direct = host.gateway.is_some() && !server.profile.is_behind_gateway;
            server.profile.always_runs() && !is_direct && server.profile.lock_on("state").is_none()
        };
        let own = Demand::of(&self.estimate(&[]).ok()?, &self.gpus);
        if host.is_bare || !may_join(self.server) || self.neighbours.shortfalls_with(&own).is_empty() {
            return None;
        }
        let others = || self.survey.on_host(host).filter(|other| other.name() != profile.name);
        let mut in_turn =
            Vec::from_iter(others().filter(|other| other.profile.is_on_demand()).filter_map(Server::demand));
        in_turn.push(own);
        let (mut running, mut also_in) = (self.survey.ledger(host).without(&profile.name), Vec::new());
        while let Some(short) = in_turn.iter().find_map(|demand| running.shortfalls_with(demand).pop()) {
            let staying = others().filter(|other| may_join(other) && !also_in.iter().any(|name| name == other.name()));
            let (largest, demand) =
                staying.filter_map(|other| Some((other, other.demand()?))).max_by_key(|(_, it)| part_in(short, it))?;
            if part_in(short, &demand) == 0 || also_in.len() == MOST_JOINING {
                return None;
            }
            running = running.without(largest.name());
            also_in.push(largest.name().to_owned());
            in_turn.push(demand);
        }
        let cost = match host.gateway {
            Some(_) => "they take turns, so a request may wait for a load",
            None => "they take turns, which needs `gateway: {}` on the host",
        };
        let edit = Edit { key: "state", value: Some(Value::text(ProfileState::OnDemand.name())) };
        Some(Advice { set: EditMap(vec![edit]), cost, also_in })
    }
}

fn part_in(short: Shortfall, demand: &Demand) -> u64 {
    let on_card =
        |card| demand.cards.iter().filter(|(index, _)| *index == card).map(|(_, device)| device.budget()).sum();
    short.card.map_or(demand.ram.required(), on_card)
}
