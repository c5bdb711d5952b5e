//! Which measured candidates are the best trade-offs, and which one to propose.

use std::cmp::Ordering;

use super::Speed;
use crate::deploy::{Measured, Sample};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SpeedGoal {
    /// The most tokens generated in a second
    Generation,
    /// The most prompt tokens read in a second
    Prefill,
    /// The shortest whole request, as `--prompt` and `--generate` describe it
    #[default]
    Balanced,
}

/// A candidate's samples, summed up.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub prefill: Speed,
    pub generation: Speed,
    /// Whole requests a second.
    pub requests: Speed,
    /// The share of drafted tokens that were kept, if any were drafted.
    pub acceptance: Option<f64>,
}

impl Score {
    pub fn of(measured: &Measured, generated_tokens: u64) -> Score {
        let samples = || measured.samples.iter();
        let seconds = |sample: &Sample| {
            sample.prompt_tokens as f64 / sample.prefill + generated_tokens as f64 / sample.generation
        };
        let drafted: u64 = samples().map(|sample| sample.drafted).sum();
        let accepted: u64 = samples().map(|sample| sample.accepted).sum();
        Score {
            prefill: Speed::of(samples().map(|sample| sample.prefill)),
            generation: Speed::of(samples().map(|sample| sample.generation)),
            requests: Speed::of(samples().map(|sample| 1.0 / seconds(sample))),
            acceptance: (drafted > 0).then(|| accepted as f64 / drafted as f64),
        }
    }

    pub fn at(&self, goal: SpeedGoal) -> &Speed {
        match goal {
            SpeedGoal::Generation => &self.generation,
            SpeedGoal::Prefill => &self.prefill,
            SpeedGoal::Balanced => &self.requests,
        }
    }

    /// Clearly faster at one thing, and not clearly slower at the other.
    fn beats(&self, other: &Score) -> bool {
        let both = [self.prefill.compare(&other.prefill), self.generation.compare(&other.generation)];
        both.contains(&Ordering::Greater) && !both.contains(&Ordering::Less)
    }
}

/// Candidates, by the indices that they were given with.
#[derive(Debug, Default, PartialEq)]
pub struct Ranking {
    pub best: Option<usize>,
    /// Those that the goal cannot tell from the best.
    pub tied: Vec<usize>,
    /// Those that no other beats.
    pub trade_offs: Vec<usize>,
}

/// A tie goes to the `current` settings, since a change costs a restart, unless one of its equals beats it outright.
pub fn rank(scores: &[(usize, Score)], goal: SpeedGoal, current: Option<usize>) -> Ranking {
    type Entry = (usize, Score);
    let fastest = |among: &[&Entry], goal: SpeedGoal| {
        among.iter().map(|entry| **entry).max_by(|(_, a), (_, b)| a.at(goal).mean.total_cmp(&b.at(goal).mean))
    };
    let unbeaten = |among: &[&'_ Entry]| -> Vec<usize> {
        let is_unbeaten = |(_, score): &&&Entry| !among.iter().any(|(_, other)| other.beats(score));
        among.iter().filter(is_unbeaten).map(|(index, _)| *index).collect()
    };
    let all: Vec<&Entry> = scores.iter().collect();
    let Some((first, top)) = fastest(&all, goal) else { return Ranking::default() };
    let equals: Vec<&Entry> = scores.iter().filter(|(_, score)| score.at(goal).compare(top.at(goal)).is_eq()).collect();

    let sound = unbeaten(&equals);
    let choices: Vec<&Entry> = equals.iter().copied().filter(|(index, _)| sound.contains(index)).collect();
    let balanced = fastest(&choices, SpeedGoal::Balanced).map_or(first, |(index, _)| index);
    let best = current.filter(|current| sound.contains(current)).unwrap_or(balanced);
    let tied = equals.iter().map(|(index, _)| *index).filter(|&index| index != best).collect();
    Ranking { best: Some(best), tied, trade_offs: unbeaten(&all) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is prefill and generation, measured with a spread of 0.3%.
    fn scores(speeds: &[(f64, f64)], prompt_tokens: u64, generated_tokens: u64) -> Vec<(usize, Score)> {
        let score = |&(prefill, generation): &(f64, f64)| {
            let sample = |by: f64| Sample {
                prompt_tokens,
                prefill: prefill * by,
                generation: generation * by,
                ..Sample::default()
            };
            let measured = Measured { samples: [0.997, 1.0, 1.003].map(sample).into(), ..Measured::default() };
            Score::of(&measured, generated_tokens)
        };
        speeds.iter().map(score).enumerate().collect()
    }

    const SWEEP: [(f64, f64); 4] = [(400.0, 40.9), (450.0, 51.1), (766.0, 48.7), (1221.0, 46.4)];

    #[test]
    fn the_goal_and_the_workload_choose_among_the_trade_offs() {
        let best = |goal, prompt, generate| rank(&scores(&SWEEP, prompt, generate), goal, Some(0)).best;
        assert_eq!(best(SpeedGoal::Generation, 4096, 128), Some(1));
        assert_eq!(best(SpeedGoal::Prefill, 4096, 128), Some(3));
        assert_eq!(best(SpeedGoal::Balanced, 4096, 128), Some(3));
        assert_eq!(best(SpeedGoal::Balanced, 128, 4096), Some(1));
        assert_eq!(rank(&scores(&SWEEP, 4096, 128), SpeedGoal::Balanced, None).trade_offs, [1, 2, 3]);
    }

    #[test]
    fn a_tie_keeps_the_current_settings() {
        let ranking = rank(&scores(&[(700.0, 48.0), (705.0, 48.5)], 4096, 128), SpeedGoal::Generation, Some(0));
        assert_eq!(ranking, Ranking { best: Some(0), tied: vec![1], trade_offs: vec![0, 1] });
    }

    #[test]
    fn a_tie_on_the_goal_goes_to_one_that_is_faster_otherwise() {
        let ranking = rank(&scores(&[(400.0, 48.5), (766.0, 48.0)], 4096, 128), SpeedGoal::Generation, Some(0));
        assert_eq!(ranking, Ranking { best: Some(1), tied: vec![0], trade_offs: vec![1] });
    }

    #[test]
    fn nothing_measured_proposes_nothing() {
        assert_eq!(rank(&[], SpeedGoal::Balanced, None), Ranking::default());
    }
}
