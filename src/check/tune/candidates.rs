//! A sweep's candidates: what each changes, and whether it may be tried.

use itertools::Itertools;

use super::edge::{Proposed, along_the_edge, with_room_in_batch};
use crate::check::solve::{Goal, WhatIf};
use crate::config::{Blocker, CTX_PER_SLOT, Edit, ProfileState, Server};
use crate::deploy::ServiceKind;
use crate::estimate::Demand;
use crate::llama::{Key, Settings, Value};
use crate::{deploy, render};

const LABELS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// Two labels are kept for the current settings, and for those without speculation.
pub const MOST_COMBINATIONS: usize = LABELS.len() - 2;
const SPECULATIVE: &str = "speculative";

pub fn label(index: usize) -> char {
    LABELS.get(index).map_or('?', |&letter| letter.into())
}

/// What the operator asked to have tried.
pub struct CandidateSpec<'a> {
    /// Empty to have them chosen.
    pub combinations: Vec<Vec<Edit>>,
    /// Solved for each combination.
    pub goals: &'a [Goal],
    pub prompt_tokens: u64,
    /// A loopback port that no client knows.
    pub port: u16,
}

pub struct Candidates {
    /// The keys that differ between candidates.
    pub keys: Vec<&'static str>,
    /// In the order to try them. The first is the profile as it is.
    pub list: Vec<Candidate>,
    /// Two candidates that differ only in speculation: with it, and without.
    pub speculation: Option<[usize; 2]>,
}

pub struct Candidate {
    pub edits: Vec<Edit>,
    /// Its value for each of the keys that differ.
    pub values: Vec<String>,
    /// As the host is to run it, or why it is left out.
    pub server: Result<deploy::ServerSpec, String>,
    /// False when it is only measured for comparison, since it changes a locked key.
    pub may_be_proposed: bool,
}

impl Candidate {
    /// `n_cpu_moe 32, ubatch_size 1024`.
    pub fn settings(&self, keys: &[&str]) -> String {
        let pairs: Vec<String> = keys.iter().zip(&self.values).map(|(key, value)| format!("{key} {value}")).collect();
        if pairs.is_empty() { "as it is".into() } else { pairs.join(", ") }
    }

    pub fn is_current(&self) -> bool {
        self.edits.is_empty()
    }
}

impl Candidates {
    pub fn new(what_if: &WhatIf, spec: &CandidateSpec) -> Result<Candidates, Blocker> {
        let server = what_if.server;
        if render::server(what_if.survey.fleet, server)?.expect.service != ServiceKind::Completion {
            let message = format!("`{}` generates no text, so there is nothing to time", server.name());
            return Err(Blocker::fault(server.profile.start(), message, "`fleet fit --solve` finds what fits"));
        }
        let varied = match (spec.combinations.as_slice(), spec.goals) {
            ([], []) => along_the_edge(what_if, spec.prompt_tokens),
            ([], goals) => vec![Proposed::solved(what_if, &[], goals)],
            (combinations, goals) => {
                let fixed = combinations.iter().map(|edits| with_room_in_batch(what_if, edits.clone()));
                fixed.map(|fixed| Proposed::solved(what_if, &fixed, goals)).collect()
            }
        };
        let judge = Judge { what_if, port: spec.port };
        let mut candidates = vec![judge.candidate(Proposed { edits: Vec::new(), objection: None })];
        for proposed in varied {
            judge.enter(&mut candidates, proposed, usize::MAX);
        }

        let speculates = |candidate: &Candidate| candidate.server.as_ref().is_ok_and(|run| run.expect.is_speculative);
        let speculation = candidates.iter().position(speculates).map(|with| {
            let kept = candidates[with].edits.iter().filter(|edit| !edit.key.starts_with(SPECULATIVE)).cloned();
            let plain = Proposed { edits: kept.chain([Edit::unset(SPECULATIVE)]).collect(), objection: None };
            // Next in line, so that a short budget still answers the question.
            [with, judge.enter(&mut candidates, plain, with + 1)]
        });

        let keys =
            Vec::from_iter(candidates.iter().flat_map(|candidate| &candidate.edits).map(|edit| edit.key).unique());
        for candidate in &mut candidates {
            let settings = what_if.settings(&candidate.edits);
            candidate.values = keys.iter().map(|key| shown(key, &settings)).collect();
        }
        Ok(Candidates { keys, list: candidates, speculation })
    }
}

struct Judge<'a> {
    what_if: &'a WhatIf<'a>,
    port: u16,
}

impl Judge<'_> {
    /// Adds a candidate no later than `place`, unless one has the same settings. Returns where it stands.
    fn enter(&self, candidates: &mut Vec<Candidate>, proposed: Proposed, place: usize) -> usize {
        let settings = self.what_if.settings(&proposed.edits);
        let twin = candidates.iter().position(|candidate| self.what_if.settings(&candidate.edits) == settings);
        twin.unwrap_or_else(|| {
            let place = place.min(candidates.len());
            candidates.insert(place, self.candidate(proposed));
            place
        })
    }

    fn candidate(&self, Proposed { edits, objection }: Proposed) -> Candidate {
        let edits = self.without_idle(edits);
        let server = objection.or_else(|| self.objection(&edits)).map_or_else(|| self.render(&edits), Err);
        let changes_a_lock = |edit: &Edit| {
            let changed = Key::all().filter(|&key| edit.replaces(key) && self.what_if.server.settings().has(key));
            changed.map(Key::name).chain([edit.key]).any(|key| self.what_if.is_locked(key))
        };
        Candidate { may_be_proposed: !edits.iter().any(changes_a_lock), edits, values: Vec::new(), server }
    }

    /// An edit that changes nothing would only clutter the profile.
    fn without_idle(&self, mut edits: Vec<Edit>) -> Vec<Edit> {
        let settings = self.what_if.settings(&edits);
        for index in (0..edits.len()).rev() {
            let edit = edits.remove(index);
            if self.what_if.settings(&edits) != settings {
                edits.insert(index, edit);
            }
        }
        edits
    }

    fn objection(&self, edits: &[Edit]) -> Option<String> {
        let verdict = self.what_if.judge(edits);
        match (verdict.errors.first(), verdict.estimate) {
            (Some(error), _) => Some(format!("{} [{}]", error.message, error.rule)),
            (None, Err(cause)) => Some(cause),
            (None, Ok(estimate)) => {
                let shortfalls = self.what_if.neighbours.shortfalls_with(&Demand::of(&estimate, &self.what_if.gpus));
                shortfalls.first().map(|shortfall| format!("it does not fit: {shortfall}"))
            }
        }
    }

    fn render(&self, edits: &[Edit]) -> Result<deploy::ServerSpec, String> {
        let private =
            [Edit::set(Key::Bind, Value::text("127.0.0.1")), Edit::set(Key::Port, Value::Int(self.port.into()))];
        let mut profile = self.what_if.profile(&[edits, &private].concat());
        // A candidate is measured like any running server, and must not overwrite the real one's conversations.
        (profile.state, profile.service.keep_cache) = (ProfileState::Running, None);
        let rendered = render::server(self.what_if.survey.fleet, &Server::new(&profile, self.what_if.survey.facts));
        rendered.map_err(|blocker| blocker.to_string())
    }
}

fn shown(key: &'static str, settings: &Settings) -> String {
    match Key::named(key) {
        Some(setting) => settings.get(setting).map_or("unset".into(), Value::to_string),
        None if key == CTX_PER_SLOT => {
            let [total, slots] = [Key::CtxSize, Key::Parallel].map(|key| settings.int(key).unwrap_or(1));
            (total / slots.max(1)).to_string()
        }
        None if settings.iter().any(|(setting, _)| Edit::unset(key).replaces(setting)) => "on".into(),
        None => "off".into(),
    }
}
