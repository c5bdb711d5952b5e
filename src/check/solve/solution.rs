//! Solving, from the checks before the search to the reason for each value after it.

use super::search::Search;
use super::{Goal, SolvedKey, WhatIf};
use crate::check::lint::Finding;
use crate::config::Edit;
use crate::estimate::{self, Estimate};
use crate::llama::{Key, SplitMode};

/// The estimates that a search may spend on proving that nothing better fits: a few seconds' worth.
const MOST_ESTIMATES: usize = 5000;

#[derive(Debug)]
pub struct Solution {
    /// The solved keys and what they displace, to be made after the fixed edits.
    pub edits: Vec<Edit>,
    /// For each edit, why it is no better.
    pub reasons: Vec<String>,
    pub estimate: Estimate,
    /// False if the search was cut short. The next step still does not fit, but one further on might.
    pub is_exhaustive: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum NoSolution {
    /// The question cannot be asked of this server.
    #[error("{0}")]
    Refused(String),
    #[error("nothing fits")]
    NothingFits,
    /// With the errors of the best candidate.
    #[error("what fits has a lint error")]
    Lint(Vec<Finding>),
}

impl WhatIf<'_> {
    /// The best values that fit once the `fixed` edits are made. An earlier goal gives up nothing for a later one,
    /// but the split is chosen last wherever it stands.
    pub fn solve(&self, fixed: &[Edit], goals: &[Goal]) -> Result<Solution, NoSolution> {
        let start = self.starting_edits(fixed, goals).map_err(NoSolution::Refused)?;
        let search = Search::new(self, goals, MOST_ESTIMATES);
        let Some(edits) = search.run(&start) else {
            if let Some(key) = search.goal_with_no_values(&start) {
                return Err(NoSolution::Refused(format!("`{}` can take no value in that range", key.name())));
            }
            let errors = search.errors.take();
            return Err(if errors.is_empty() { NoSolution::NothingFits } else { NoSolution::Lint(errors) });
        };
        let reason = |index: usize| {
            let Some(depth) = index.checked_sub(start.len()) else { return "`n_cpu_moe` takes its place".into() };
            let Some(ladder) = search.ladder(&edits[..index], depth) else {
                return "layers on each card, the output layer last".into();
            };
            let better = ladder.values.iter().take_while(|&&value| ladder.edit(value) != edits[index]).last();
            let Some(&better) = better else { return ladder.limit.into() };
            let mut next = edits.clone();
            next[index] = ladder.edit(better);
            let fault = if self.judge(&next).fits { "has a lint error" } else { "does not fit" };
            format!("{} {fault}", next[index].yaml())
        };
        Ok(Solution {
            reasons: (fixed.len()..edits.len()).map(reason).collect(),
            estimate: self.estimate(&edits).map_err(NoSolution::Refused)?,
            is_exhaustive: search.is_exhaustive(),
            edits: edits[fixed.len()..].to_vec(),
        })
    }

    /// The fixed edits, and the removal of whatever would overrule a goal.
    pub(super) fn starting_edits(&self, fixed: &[Edit], goals: &[Goal]) -> Result<Vec<Edit>, String> {
        let (extent, cards) = (self.extent(fixed)?, self.ask(fixed, estimate::stack)?.cards.len());
        let displaces_cpu_moe =
            goals.iter().any(|goal| goal.key == SolvedKey::NCpuMoe) && self.settings(fixed).is_on(Key::CpuMoe);
        for (position, &Goal { key, .. }) in goals.iter().enumerate() {
            let twin = goals[..position].iter().find(|earlier| earlier.key.setting() == key.setting());
            let refusal = match (key, twin) {
                _ if self.is_locked(key.name()) => "it is locked",
                (_, Some(twin)) if twin.key == key => "it is named twice",
                (_, Some(_)) => "`ctx_size` and `ctx_per_slot` both set the context, so name one",
                (SolvedKey::NGpuLayers | SolvedKey::NCpuMoe | SolvedKey::TensorSplit, _) if cards == 0 => {
                    "this server uses no card"
                }
                (SolvedKey::TensorSplit, _) if self.settings(fixed).split_mode() == SplitMode::Tensor => {
                    "under `split_mode: tensor` it moves no layers; give it the proportions of the cards' free memory"
                }
                (SolvedKey::TensorSplit, _) if cards == 1 => "this server uses one card",
                (SolvedKey::NCpuMoe, _) if extent.expert_layers == 0 => {
                    "the model has no experts; solve `n_gpu_layers`"
                }
                (SolvedKey::NCpuMoe, _) if displaces_cpu_moe && self.is_locked(Key::CpuMoe.name()) => {
                    "`cpu_moe` is locked"
                }
                _ => continue,
            };
            return Err(format!("cannot solve `{}`: {refusal}", key.name()));
        }
        Ok(fixed.iter().cloned().chain(displaces_cpu_moe.then(|| Edit::unset(Key::CpuMoe.name()))).collect())
    }
}
