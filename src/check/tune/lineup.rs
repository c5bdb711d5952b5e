//! A sweep's candidates: what each changes, and whether it may be tried.

use super::edge::along_the_edge;
use crate::check::solve::{Goal, WhatIf};
use crate::config::edit::{CTX_PER_SLOT, Edit};
use crate::config::facts::Gap;
use crate::config::survey::{Server, Survey};
use crate::deploy::Service;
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
pub struct Brief<'a> {
    /// Empty to have them chosen.
    pub combinations: Vec<Vec<Edit>>,
    /// Solved for each combination.
    pub goals: &'a [Goal],
    pub prompt_tokens: u64,
    /// A loopback port that no client knows.
    pub port: u16,
}

pub struct Lineup {
    /// The keys that differ between candidates.
    pub keys: Vec<&'static str>,
    /// In the order to try them. The first is the profile as it is.
    pub candidates: Vec<Candidate>,
    /// Two candidates that differ only in speculation: with it, and without.
    pub speculation: Option<[usize; 2]>,
}

pub struct Candidate {
    pub edits: Vec<Edit>,
    /// Its value for each of the lineup's keys.
    pub values: Vec<String>,
    /// As the host is to run it, or why it is left out.
    pub server: Result<deploy::Server, String>,
    /// False when it is only measured for comparison, since it changes a locked key.
    pub may_be_proposed: bool,
}

impl Candidate {
    pub fn is_current(&self) -> bool {
        self.edits.is_empty()
    }
}

/// Edits that are yet to be judged.
pub(super) struct Proposed {
    pub edits: Vec<Edit>,
    pub objection: Option<String>,
}

impl Proposed {
    pub fn solved(subject: &WhatIf, fixed: &[Edit], goals: &[Goal]) -> Proposed {
        match (!goals.is_empty()).then(|| subject.solve(fixed, goals)).transpose() {
            Ok(solution) => {
                let solved = solution.into_iter().flat_map(|solution| solution.edits);
                Proposed { edits: fixed.iter().cloned().chain(solved).collect(), objection: None }
            }
            Err(failure) => Proposed { edits: fixed.into(), objection: Some(failure.to_string()) },
        }
    }
}

impl Lineup {
    pub fn new(survey: &Survey, server: &Server, subject: &WhatIf, brief: &Brief) -> Result<Lineup, Gap> {
        if render::server(survey.fleet, server)?.expect.service != Service::Completion {
            let message = format!("`{}` generates no text, so there is nothing to time", server.name());
            return Err(Gap::fault(server.profile.start(), message, "`fleet fit --solve` finds what fits"));
        }
        let varied = match (brief.combinations.as_slice(), brief.goals) {
            ([], []) => along_the_edge(subject, server, brief.prompt_tokens),
            ([], goals) => vec![Proposed::solved(subject, &[], goals)],
            (combinations, goals) => {
                let fixed = combinations.iter().map(|edits| with_room_in_batch(subject, edits.clone()));
                fixed.map(|fixed| Proposed::solved(subject, &fixed, goals)).collect()
            }
        };
        let judge = Judge { survey, server, subject, port: brief.port };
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

        let mut keys: Vec<&str> = Vec::new();
        for edit in candidates.iter().flat_map(|candidate| &candidate.edits) {
            keys.extend((!keys.contains(&edit.key)).then_some(edit.key));
        }
        for candidate in &mut candidates {
            let settings = subject.settings(&candidate.edits);
            candidate.values = keys.iter().map(|key| shown(key, &settings)).collect();
        }
        Ok(Lineup { keys, candidates, speculation })
    }
}

struct Judge<'a> {
    survey: &'a Survey<'a>,
    server: &'a Server<'a>,
    subject: &'a WhatIf<'a>,
    port: u16,
}

impl Judge<'_> {
    /// Adds a candidate no later than `place`, unless one has the same settings. Returns where it stands.
    fn enter(&self, candidates: &mut Vec<Candidate>, proposed: Proposed, place: usize) -> usize {
        let settings = self.subject.settings(&proposed.edits);
        let twin = candidates.iter().position(|candidate| self.subject.settings(&candidate.edits) == settings);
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
            let changed = Key::all().filter(|&key| edit.replaces(key) && self.server.settings().has(key));
            changed.map(Key::name).chain([edit.key]).any(|key| self.subject.is_locked(key))
        };
        Candidate { may_be_proposed: !edits.iter().any(changes_a_lock), edits, values: Vec::new(), server }
    }

    /// An edit that changes nothing would only clutter the profile.
    fn without_idle(&self, mut edits: Vec<Edit>) -> Vec<Edit> {
        let settings = self.subject.settings(&edits);
        for index in (0..edits.len()).rev() {
            let edit = edits.remove(index);
            if self.subject.settings(&edits) != settings {
                edits.insert(index, edit);
            }
        }
        edits
    }

    fn objection(&self, edits: &[Edit]) -> Option<String> {
        let verdict = self.subject.judge(edits);
        match (verdict.errors.first(), verdict.estimate) {
            (Some(error), _) => Some(format!("{} [{}]", error.message, error.rule)),
            (None, Err(cause)) => Some(cause),
            (None, Ok(estimate)) => {
                let shortfalls = self.subject.neighbours.shortfalls_with(&Demand::of(&estimate, &self.subject.gpus));
                shortfalls.first().map(|shortfall| format!("it does not fit: {shortfall}"))
            }
        }
    }

    fn render(&self, edits: &[Edit]) -> Result<deploy::Server, String> {
        let private =
            [Edit::set(Key::Bind, Value::text("127.0.0.1")), Edit::set(Key::Port, Value::Int(self.port.into()))];
        let profile = self.server.profile.edited(&[edits, &private].concat(), self.server.build.as_deref().ok());
        let rendered = render::server(self.survey.fleet, &Server::new(&profile, self.survey.facts));
        rendered.map(|server| deploy::Server { is_running: true, ..server }).map_err(|gap| gap.to_string())
    }
}

/// llama-server lowers `ubatch_size` to `batch_size`, which costs nothing to raise.
pub(super) fn with_room_in_batch(subject: &WhatIf, mut edits: Vec<Edit>) -> Vec<Edit> {
    let settings = subject.settings(&edits);
    let sets = |key| edits.iter().any(|edit| edit.replaces(key));
    if sets(Key::UbatchSize)
        && !sets(Key::BatchSize)
        && !subject.is_locked(Key::BatchSize.name())
        && settings.int(Key::BatchSize) < settings.int(Key::UbatchSize)
    {
        edits.extend(settings.get(Key::UbatchSize).map(|size| Edit::set(Key::BatchSize, size.clone())));
    }
    edits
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
