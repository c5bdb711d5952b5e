//! What a sweep found.

use std::collections::BTreeMap;

use super::sweep::HostSweep;
use crate::check::tune::{self, Candidate, Candidates, Ranking, Score, SpeedGoal};
use crate::deploy::{Load, Measured};

pub struct TuneReport {
    pub name: String,
    pub host: String,
    pub goal: SpeedGoal,
    pub load: Load,
    /// The keys that differ between candidates.
    pub keys: Vec<&'static str>,
    pub rows: Vec<CandidateRow>,
    pub ranking: Ranking,
    speculation: Option<[usize; 2]>,
}

pub struct CandidateRow {
    pub label: char,
    pub candidate: Candidate,
    pub result: CandidateResult,
}

pub enum CandidateResult {
    Measured(Measured, Score),
    Failed(String),
    /// It was never to be tried.
    LeftOut(String),
    /// The sweep ended before its turn.
    NotReached,
}

impl TuneReport {
    pub(super) fn new(sweep: HostSweep, goal: SpeedGoal) -> TuneReport {
        let HostSweep { name, planned, load, candidates: Candidates { keys, list, speculation }, mut trials, .. } =
            sweep;
        let (mut rows, mut eligible) = (Vec::new(), Vec::new());
        for (index, candidate) in list.into_iter().enumerate() {
            let result = match (&candidate.server, trials.remove(&index).map(|trial| trial.result)) {
                (Err(reason), _) => CandidateResult::LeftOut(reason.clone()),
                (_, Some(Ok(measured))) => {
                    let score = Score::of(&measured, load.generated_tokens);
                    eligible.extend(candidate.may_be_proposed.then_some((index, score)));
                    CandidateResult::Measured(measured, score)
                }
                (_, Some(Err(cause))) => CandidateResult::Failed(cause),
                (_, None) => CandidateResult::NotReached,
            };
            rows.push(CandidateRow { label: tune::label(index), candidate, result });
        }
        let ranking = tune::rank(&eligible, goal, rows.iter().position(|row| row.candidate.is_current()));
        let (name, host, load) = (name.into(), planned.host.clone(), load.clone());
        TuneReport { name, host, goal, load, keys, rows, ranking, speculation }
    }

    pub fn best(&self) -> Option<&CandidateRow> {
        self.rows.get(self.ranking.best?)
    }

    pub fn current(&self) -> Option<&CandidateRow> {
        self.rows.iter().find(|row| row.candidate.is_current())
    }

    /// The same settings with speculation and without, if both were measured.
    pub fn speculation(&self) -> Option<[(char, &Score); 2]> {
        let [with, without] = self.speculation?.map(|index| &self.rows[index]);
        Some([(with.label, with.score()?), (without.label, without.score()?)])
    }

    /// As the server counted them.
    pub fn prompt_tokens(&self) -> Option<u64> {
        self.rows.iter().find_map(|row| Some(row.measured()?.samples.first()?.prompt_tokens))
    }

    pub fn not_reached(&self) -> usize {
        self.rows.iter().filter(|row| matches!(row.result, CandidateResult::NotReached)).count()
    }
}

impl CandidateRow {
    pub fn score(&self) -> Option<&Score> {
        if let CandidateResult::Measured(_, score) = &self.result { Some(score) } else { None }
    }

    pub fn measured(&self) -> Option<&Measured> {
        if let CandidateResult::Measured(measured, _) = &self.result { Some(measured) } else { None }
    }

    /// By card index.
    pub fn estimated_mib(&self) -> BTreeMap<usize, u64> {
        let shares = self.candidate.server.iter().flat_map(|server| &server.shares);
        shares.map(|(&card, share)| (card, share.peak_mib)).collect()
    }
}
