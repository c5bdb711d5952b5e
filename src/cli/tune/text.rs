//! A report for people: a table, a plot, and what they come to.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::plot::{self, Point};
use crate::base::{count, printable, show_speed, speed_decimals};
use crate::check::tune::{Score, Speed, SpeedGoal};
use crate::cli::{BAD, BOLD, DIM, GOOD, WARN, output, paint};
use crate::ops::tune::{CandidateResult, CandidateRow, TuneReport};

pub fn render(report: &TuneReport, width: usize) -> String {
    let paragraph = |lines: Vec<String>| lines.iter().map(|line| output::wrap(line, width, 0)).collect::<String>();
    let point = |(index, row): (usize, &CandidateRow)| {
        let (score, is_trade_off) = (row.score()?, report.ranking.trade_offs.contains(&index));
        Some(Point { label: row.label, prefill: score.prefill.mean, generation: score.generation.mean, is_trade_off })
    };
    let points: Vec<Point> = report.rows.iter().enumerate().filter_map(point).collect();
    let mut parts = Vec::new();
    if !points.is_empty() {
        parts.push(paragraph(vec![heading(report)]) + &table(report, output::terminal_width().unwrap_or(usize::MAX)));
    }
    parts.push(paragraph(report.rows.iter().filter_map(|row| unmeasured(&report.keys, row)).collect()));
    if points.len() > 1 {
        let legend = paint(DIM, "In brackets: the best trade-offs, which nothing else beats.");
        parts.push(plot::render(&points, width) + &paragraph(vec![legend]));
    }
    parts.push(paragraph([speculation(report), verdict(report)].into_iter().flatten().collect()));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn heading(report @ TuneReport { name, host, load, .. }: &TuneReport) -> String {
    let tokens = format!("{} tokens in and {} out", report.prompt_tokens().unwrap_or_default(), load.generated_tokens);
    format!("{} on {host}: {tokens}, {} times each. Speeds are tokens a second.", paint(BOLD, name), load.repeats)
}

fn table(report: &TuneReport, width: usize) -> String {
    let with_spread =
        |speed: &Speed| format!("{0:.2$} ±{1:.2$}", speed.mean, speed.deviation, speed_decimals(speed.mean));
    let by_card = |mib: &BTreeMap<usize, u64>| mib.values().map(u64::to_string).collect::<Vec<_>>().join("+");
    let titles = ["prefill", "generation", "request", "accepted", "VRAM MiB", "estimate", "RAM MiB", ""];
    let head = [&[""], report.keys.as_slice(), &titles].concat().iter().map(|title| paint(BOLD, title)).collect();
    let line = |(index, row): (usize, &CandidateRow)| {
        let CandidateResult::Measured(measured, score) = &row.result else { return None };
        let mut cells = vec![paint(BOLD, row.label)];
        cells.extend(row.candidate.values.iter().map(|value| printable(value)));
        cells.extend([
            with_spread(&score.prefill),
            with_spread(&score.generation),
            format!("{:.2} s", 1.0 / score.requests.mean),
            score.acceptance.map(|share| format!("{:.0}%", share * 100.0)).unwrap_or_default(),
            by_card(&measured.peak_mib),
            by_card(&row.estimated_mib()),
            if row.estimated_mib().is_empty() { measured.resident_mib.to_string() } else { String::new() },
            remarks(report, index),
        ]);
        Some(cells)
    };
    let rows: Vec<Vec<String>> = report.rows.iter().enumerate().filter_map(line).collect();
    let right: Vec<usize> = (1..report.keys.len() + titles.len()).collect();
    output::fitted_table(head, &rows, &right, width)
}

fn remarks(report: &TuneReport, index: usize) -> String {
    let remarks = [
        (report.ranking.best == Some(index), paint(GOOD, "best")),
        (report.ranking.tied.contains(&index), "tie".into()),
        (report.rows[index].candidate.is_current(), "current".into()),
    ];
    remarks.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect::<Vec<_>>().join(", ")
}

fn unmeasured(keys: &[&str], row: &CandidateRow) -> Option<String> {
    let what = match &row.result {
        CandidateResult::Measured(..) => return None,
        CandidateResult::Failed(cause) => format!("{}: {}", paint(BAD, "failed"), printable(cause)),
        CandidateResult::LeftOut(reason) => format!("{}: {}", paint(DIM, "was left out"), printable(reason)),
        CandidateResult::NotReached => paint(WARN, "was not reached"),
    };
    Some(format!("{} ({}) {what}", paint(BOLD, row.label), printable(&row.candidate.settings(keys))))
}

fn speculation(report: &TuneReport) -> Option<String> {
    let [(with_label, with), (without_label, without)] = report.speculation()?;
    let [on, off] = [with, without].map(|score| show_speed(score.generation.mean));
    let accepted = |share: f64| format!("{:.0}% of drafted tokens were accepted", share * 100.0);
    let kept = with.acceptance.map_or("Nothing was drafted".into(), accepted);
    let effect = effect_of_speculation(with, without);
    Some(format!("{effect}: {on} tokens a second with it ({with_label}), and {off} without ({without_label}). {kept}."))
}

fn effect_of_speculation(with: &Score, without: &Score) -> String {
    let change = percent(&with.generation, &without.generation);
    match (with.generation.compare(&without.generation), with.acceptance) {
        (Ordering::Less, _) => paint(BAD, format_args!("Speculation makes generation {change} slower")),
        (Ordering::Greater, Some(_)) => paint(GOOD, format_args!("Speculation makes generation {change} faster")),
        // With no drafts it cannot have helped, so this is the host's own unsteadiness.
        (Ordering::Greater, None) => {
            let unsteady = format!("This host's speed varies by {change} between starts");
            paint(WARN, format_args!("{unsteady}, so trust no smaller difference. Speculation did nothing"))
        }
        (Ordering::Equal, _) => paint(WARN, "Speculation makes no difference that can be told from noise"),
    }
}

/// How far one speed is from another, whichever way.
fn percent(new: &Speed, old: &Speed) -> String {
    format!("{:.0}%", (new.mean / old.mean - 1.0).abs() * 100.0)
}

fn verdict(report: &TuneReport) -> Option<String> {
    let best = report.best()?;
    let goal = match report.goal {
        SpeedGoal::Generation => "generation",
        SpeedGoal::Prefill => "prefill",
        SpeedGoal::Balanced => "a whole request",
    };
    let mut sentences = vec![paint(BOLD, format_args!("Best for {goal}: {}.", best.label))];
    let tied: Vec<String> = report.ranking.tied.iter().map(|&index| report.rows[index].label.into()).collect();
    if !tied.is_empty() {
        sentences.push(format!("It is a tie with {}: the difference is within the noise.", tied.join(", ")));
    }
    if best.candidate.is_current() {
        sentences.push("Those are the current settings, so there is nothing to change.".into());
    } else if let Some((new, old)) = best.score().zip(report.current().and_then(CandidateRow::score)) {
        sentences.push(against_current(new, old));
    }
    if report.not_reached() > 0 {
        sentences
            .push(format!("Run the command again to measure the {} left.", count(report.not_reached(), "candidate")));
    }
    Some(sentences.join(" "))
}

fn against_current(new: &Score, old: &Score) -> String {
    let [prefill, generation] =
        [SpeedGoal::Prefill, SpeedGoal::Generation].map(|goal| match new.at(goal).compare(old.at(goal)) {
            Ordering::Less => format!("{} slower", percent(new.at(goal), old.at(goal))),
            Ordering::Equal => "within the noise".into(),
            Ordering::Greater => format!("{} faster", percent(new.at(goal), old.at(goal))),
        });
    format!("Beside the current settings, its prefill is {prefill} and its generation {generation}.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speculation_gets_no_credit_unless_it_drafted() {
        let score = |generation: f64, acceptance| {
            let speed = Speed::of([generation; 3]);
            Score { prefill: speed, generation: speed, requests: speed, acceptance }
        };
        let effect = |with| effect_of_speculation(&with, &score(40.0, None));
        assert!(effect(score(50.0, Some(0.8))).contains("25% faster"));
        assert!(effect(score(50.0, None)).contains("varies by 25% between starts"));
        assert!(effect(score(20.0, None)).contains("50% slower"));
    }
}
