//! What a sweep found, ready to be shown in any format.

use std::collections::BTreeMap;

use crate::check::tune;
use crate::check::tune::{Candidate, Goal, Lineup, Ranking, Score};
use crate::deploy::{Load, Measured, Trial};

pub struct Report<'a> {
    pub name: &'a str,
    pub host: &'a str,
    pub goal: Goal,
    pub load: &'a Load,
    pub lineup: &'a Lineup,
    /// One for each of the lineup's candidates.
    pub rows: Vec<Row<'a>>,
    pub ranking: Ranking,
}

pub struct Row<'a> {
    pub label: char,
    pub candidate: &'a Candidate,
    pub fate: Fate<'a>,
}

pub enum Fate<'a> {
    Measured(&'a Measured, Score),
    Failed(&'a str),
    /// It was never to be tried.
    LeftOut(&'a str),
    /// The sweep ended before its turn.
    NotReached,
}

impl<'a> Report<'a> {
    /// `trials` are by the index of their candidate.
    pub fn new(
        (name, host): (&'a str, &'a str),
        goal: Goal,
        load: &'a Load,
        lineup: &'a Lineup,
        trials: &'a BTreeMap<usize, Trial>,
    ) -> Report<'a> {
        let row = |(index, candidate): (usize, &'a Candidate)| {
            let fate = match (&candidate.server, trials.get(&index).map(|trial| &trial.result)) {
                (Err(reason), _) => Fate::LeftOut(reason),
                (_, Some(Ok(measured))) => Fate::Measured(measured, Score::of(measured, load.generated_tokens)),
                (_, Some(Err(cause))) => Fate::Failed(cause),
                (_, None) => Fate::NotReached,
            };
            Row { label: tune::label(index), candidate, fate }
        };
        let rows: Vec<Row> = lineup.candidates.iter().enumerate().map(row).collect();
        let eligible = rows.iter().enumerate().filter(|(_, row)| row.candidate.may_be_proposed);
        let scores: Vec<_> = eligible.filter_map(|(index, row)| Some((index, *row.score()?))).collect();
        let current = rows.iter().position(|row| row.candidate.is_current());
        Report { name, host, goal, load, lineup, ranking: tune::rank(&scores, goal, current), rows }
    }

    pub fn best(&self) -> Option<&Row<'a>> {
        self.rows.get(self.ranking.best?)
    }

    pub fn current(&self) -> Option<&Row<'a>> {
        self.rows.iter().find(|row| row.candidate.is_current())
    }

    /// The same settings with speculation and without, if both were measured.
    pub fn speculation(&self) -> Option<[(char, &Score); 2]> {
        let [with, without] = self.lineup.speculation?.map(|index| &self.rows[index]);
        Some([(with.label, with.score()?), (without.label, without.score()?)])
    }

    /// As the server counted them.
    pub fn prompt_tokens(&self) -> Option<u64> {
        self.rows.iter().find_map(|row| Some(row.measured()?.samples.first()?.prompt_tokens))
    }

    pub fn not_reached(&self) -> usize {
        self.rows.iter().filter(|row| matches!(row.fate, Fate::NotReached)).count()
    }
}

impl Row<'_> {
    pub fn score(&self) -> Option<&Score> {
        if let Fate::Measured(_, score) = &self.fate { Some(score) } else { None }
    }

    pub fn measured(&self) -> Option<&Measured> {
        if let Fate::Measured(measured, _) = self.fate { Some(measured) } else { None }
    }

    /// By card index.
    pub fn estimated_mib(&self) -> BTreeMap<usize, u64> {
        let shares = self.candidate.server.iter().flat_map(|server| &server.shares);
        shares.map(|(&card, share)| (card, share.peak_mib)).collect()
    }
}
