//! A sweep's report, for programs.

use serde::{Serialize, Serializer};

use super::report::{CandidateResult, TuneReport};
use crate::check::tune::{Speed, SpeedGoal};
use crate::config::EditMap;
use crate::deploy::Prompt;

#[derive(Serialize)]
struct TuneJson<'a> {
    name: &'a str,
    host: &'a str,
    goal: SpeedGoal,
    prompt_tokens: Option<u64>,
    generated_tokens: u64,
    repeats: u32,
    complete: bool,
    best: Option<char>,
    tied: Vec<char>,
    changes: Option<EditMap>,
    speculation: Option<SpeculationJson>,
    candidates: Vec<CandidateJson<'a>>,
}

#[derive(Serialize)]
struct SpeculationJson {
    with: char,
    without: char,
    generation_ratio: f64,
}

#[derive(Serialize)]
struct CandidateJson<'a> {
    label: char,
    settings: serde_json::Value,
    changes: EditMap,
    current: bool,
    state: &'a str,
    reason: Option<&'a String>,
    trade_off: bool,
    prefill: Option<SpeedJson>,
    generation: Option<SpeedJson>,
    request_seconds: Option<f64>,
    draft_acceptance: Option<f64>,
    load_seconds: Option<f64>,
    ram_mib: Option<u64>,
    devices: Vec<DeviceJson>,
}

#[derive(Serialize)]
struct SpeedJson {
    mean: f64,
    deviation: f64,
}

#[derive(Serialize)]
struct DeviceJson {
    gpu: usize,
    estimated_mib: u64,
    measured_mib: Option<u64>,
}

impl Serialize for TuneReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let asked = if let Prompt::Tokens(tokens) = self.load.prompt { Some(tokens) } else { None };
        let json = TuneJson {
            name: &self.name,
            host: &self.host,
            goal: self.goal,
            prompt_tokens: self.prompt_tokens().or(asked),
            generated_tokens: self.load.generated_tokens,
            repeats: self.load.repeats,
            complete: self.not_reached() == 0,
            best: self.best().map(|row| row.label),
            tied: self.ranking.tied.iter().map(|&index| self.rows[index].label).collect(),
            changes: self.best().map(|row| EditMap(row.candidate.edits.clone())),
            speculation: self.speculation().map(|[(with, a), (without, b)]| SpeculationJson {
                with,
                without,
                generation_ratio: rounded(a.generation.mean / b.generation.mean),
            }),
            candidates: (0..self.rows.len()).map(|index| candidate(self, index)).collect(),
        };
        json.serialize(serializer)
    }
}

fn candidate(report: &TuneReport, index: usize) -> CandidateJson<'_> {
    let row = &report.rows[index];
    let (score, measured) = (row.score(), row.measured());
    let (state, reason) = match &row.result {
        CandidateResult::Measured(..) => ("measured", None),
        CandidateResult::Failed(cause) => ("failed", Some(cause)),
        CandidateResult::LeftOut(reason) => ("left_out", Some(reason)),
        CandidateResult::NotReached => ("not_reached", None),
    };
    let speed = |speed: Speed| SpeedJson { mean: rounded(speed.mean), deviation: rounded(speed.deviation) };
    let device = |(gpu, estimated_mib)| DeviceJson {
        gpu,
        estimated_mib,
        measured_mib: measured.and_then(|measured| measured.peak_mib.get(&gpu).copied()),
    };
    CandidateJson {
        label: row.label,
        settings: report.keys.iter().copied().zip(row.candidate.values.clone()).collect(),
        changes: EditMap(row.candidate.edits.clone()),
        current: row.candidate.is_current(),
        state,
        reason,
        trade_off: report.ranking.trade_offs.contains(&index),
        prefill: score.map(|score| speed(score.prefill)),
        generation: score.map(|score| speed(score.generation)),
        request_seconds: score.map(|score| rounded(1.0 / score.requests.mean)),
        draft_acceptance: score.and_then(|score| score.acceptance).map(rounded),
        load_seconds: measured.map(|measured| rounded(measured.load_seconds)),
        ram_mib: measured.map(|measured| measured.resident_mib),
        devices: row.estimated_mib().into_iter().map(device).collect(),
    }
}

fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}
