//! `fit` for a terminal: each host's bars and figures, then what to know and to do about each server.

use anstyle::Style;
use itertools::Itertools;

use super::{bar, tables};
use crate::base::{count, show_size};
use crate::check::solve::{Goal, NoSolution, Solution};
use crate::cli::{BAD, BOLD, DIM, GOOD, NOTE, WARN, paint, table, text_width};
use crate::config::ProfileState;
use crate::estimate::{GpuAccount, Note, RamAccount, RamVerdict};
use crate::ops::fit::{HostMemory, MemoryReport, ServerMemory};

const BAR_WIDTHS: (usize, usize) = (16, 60);

pub fn verdict(report: &MemoryReport) -> String {
    let refused = report.servers().filter(|server| !server.errors.is_empty());
    let names = refused.map(|server| format!("`{}`", server.name)).join(", ");
    match report.fits() {
        Some(true) if names.is_empty() => paint(GOOD, "Fits.\n"),
        Some(true) => paint(WARN, format_args!("Fits, but `fleet lint` finds an error in {names}.\n")),
        Some(false) => paint(BAD, "Does not fit.\n"),
        None => paint(BAD, "Cannot tell whether it fits.\n"),
    }
}

/// All but the verdict.
pub fn figures(report: &MemoryReport, width: usize, is_verbose: bool) -> String {
    let mut blocks = Vec::new();
    for host in &report.hosts {
        let title = host.name.as_ref().map(|name| paint(BOLD, name) + "\n").unwrap_or_default();
        let label = |server: &ServerMemory| paint(colour(host, &server.name), &server.name);
        blocks.push(title + &bars(host, width) + &neighbours(host) + &turns(host));
        blocks.extend([tables::gpus(host, label), tables::ram(host, label)]);
        if is_verbose {
            for server in &host.servers {
                blocks.extend([about(host, server, true), tables::caches(server), tables::driver(server)]);
            }
        } else {
            blocks.push(host.servers.iter().map(|server| about(host, server, false)).collect());
        }
    }
    if !report.hosts.is_empty() {
        blocks.push(bar::legend() + "\n" + &assumptions(report));
    }
    let unknown = report.unknown.iter().map(|server| {
        let title = paint(BAD, format_args!("{} cannot be estimated:", server.name));
        format!("{title} {}\n", paint(Style::new(), &server.reason))
    });
    blocks.push(unknown.collect());
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn colour(host: &HostMemory, name: &str) -> Style {
    let running = host.ledger.ram.charges.iter().map(|(name, _)| name).filter(|name| !host.on_demand.contains(name));
    running.chain(&host.on_demand).position(|other| other == name).map_or(DIM, bar::colour)
}

fn bars(host: &HostMemory, width: usize) -> String {
    let (gpus, ram) = (&host.ledger.gpus, &host.ledger.ram);
    let mut rows = Vec::from_iter(gpus.iter().enumerate().map(|(index, account)| {
        let card = &account.capacity.card;
        let name = paint(Style::new(), &card.name) + if card.is_measured { "" } else { "*" };
        vec![format!("GPU {index}"), name, String::new(), gpu_verdict(account, host.shortfall(Some(index)))]
    }));
    rows.extend(ram.total.map(|total| {
        vec!["RAM".into(), show_size(total), String::new(), ram_verdict(ram, total, host.shortfall(None))]
    }));

    let taken = table(&rows, &[]).lines().map(text_width).max().unwrap_or(0);
    let bar_width = width.saturating_sub(taken).clamp(BAR_WIDTHS.0, BAR_WIDTHS.1);
    let colour_of = |name: &str| colour(host, name);
    let drawn = gpus.iter().map(|account| bar::of_gpu(account, colour_of, bar_width));
    let drawn = drawn.chain(ram.total.map(|total| bar::of_ram(ram, total, colour_of, bar_width)));
    for (row, bar) in rows.iter_mut().zip(drawn) {
        row[2] = bar;
    }
    table(&rows, &[])
}

/// Names the servers that the bars show and the tables do not.
fn neighbours(host: &HostMemory) -> String {
    let running = host.ledger.ram.charges.iter().map(|(name, _)| name);
    let others = running
        .filter(|name| !host.on_demand.contains(name) && host.servers.iter().all(|server| server.name != **name));
    let names = others.map(|name| paint(colour(host, name), name)).join(", ");
    if names.is_empty() { names } else { format!("{} {names}\n", paint(DIM, "also running here:")) }
}

fn turns(host: &HostMemory) -> String {
    let set = |names: &Vec<String>| names.iter().map(|name| paint(colour(host, name), name)).join(" + ");
    match (host.loadable.sets.as_slice(), host.loadable.is_cut_short) {
        ([], _) => String::new(),
        ([all], false) if all.len() == 1 => format!("{} {}\n", paint(DIM, "on demand:"), set(all)),
        ([all], false) => format!(
            "{} {}\n",
            paint(DIM, "on demand, with room for all at once (the bars have the largest):"),
            set(all)
        ),
        (sets, is_cut_short) => {
            let lines = sets.iter().map(set).chain(is_cut_short.then(|| paint(DIM, "and more")));
            let title = paint(
                DIM,
                "on demand, taking turns (the bars have the largest); there is room for one of these at a time:",
            );
            format!("{title}\n{}", lines.map(|line| format!("  {line}\n")).join(""))
        }
    }
}

fn gpu_verdict(account: &GpuAccount, shortfall: Option<u64>) -> String {
    match shortfall.map(show_size) {
        Some(short) if account.free() >= 0 => paint(BAD, format_args!("{short} short of its headroom")),
        Some(short) => paint(BAD, format_args!("{short} short")),
        None if account.charges.is_empty() => paint(DIM, "unused"),
        None => paint(GOOD, format_args!("{} free", show_size(account.free() as u64))),
    }
}

fn ram_verdict(account: &RamAccount, total: u64, shortfall: Option<u64>) -> String {
    let sum = account.sum();
    match (shortfall, account.verdict()) {
        (Some(short), _) => paint(BAD, format_args!("{} short", show_size(short))),
        (_, RamVerdict::GrowthExceeds) => paint(WARN, "caches can outgrow it"),
        (_, RamVerdict::MappedExceeds) => paint(WARN, "weights page from disk"),
        _ => paint(GOOD, format_args!("{} free", show_size(total.saturating_sub(sum.required() + sum.mapped)))),
    }
}

fn about(host: &HostMemory, server: &ServerMemory, is_verbose: bool) -> String {
    let estimate = &server.estimate;
    let slots = count(estimate.slots as usize, "slot");
    let relation = if estimate.is_unified { "sharing" } else { "of" };
    let state = match (server.state, server.fits) {
        (ProfileState::Running, _) => "",
        (ProfileState::OnDemand, _) => "; on demand",
        (ProfileState::Stopped, true) => "; stopped, and would fit",
        (ProfileState::Stopped, false) => "; stopped, and would not fit",
    };
    let (name, confidence) = (paint(colour(host, &server.name).bold(), &server.name), estimate.confidence);
    let tokens = estimate.ctx_per_slot;
    let mut lines = vec![format!("{name}: {slots} {relation} {tokens} tokens; confidence: {confidence}{state}")];
    let labelled = |style, label, text: &dyn std::fmt::Display| {
        format!("  {}: {}", paint(style, label), paint(Style::new(), text))
    };
    for error in &server.errors {
        lines.push(labelled(BAD, "lint error", &format_args!("{} [{}]", error.message, error.rule)));
    }
    for note in &estimate.notes {
        if note.is_warning() {
            lines.push(labelled(WARN, "warning", note));
        } else if is_verbose || note.source().is_some() || explains_shortfall(host, server, note) {
            lines.push(labelled(NOTE, "note", note));
        }
    }
    if !server.fits {
        lines.extend(advice(server));
    }
    lines.join("\n") + "\n"
}

fn explains_shortfall(host: &HostMemory, server: &ServerMemory, note: &Note) -> bool {
    match note {
        Note::StagesWeights { gpu, .. } => host.shortfall(Some(server.gpus[*gpu])).is_some(),
        _ => !server.fits,
    }
}

fn advice(server: &ServerMemory) -> Vec<String> {
    let help = paint(NOTE, "help");
    if server.advice.is_empty() {
        return vec![format!(
            "  {help}: no simple change is enough; see whether a smaller model would fit, with `--retype`"
        )];
    }
    let rows = server.advice.iter().map(|change| vec![format!("    {change}"), paint(DIM, change.cost)]);
    let listed = table(&Vec::from_iter(rows), &[]);
    vec![format!("  {help}: any one of these makes it fit"), listed.trim_end().to_owned()]
}

fn assumptions(report: &MemoryReport) -> String {
    let mut cards = report.hosts.iter().flat_map(|host| &host.ledger.gpus).map(|account| &account.capacity.card);
    match cards.any(|card| !card.is_measured) {
        true => paint(DIM, "*    this card's usable memory or driver overhead is assumed, not measured") + "\n",
        false => String::new(),
    }
}

/// Lines that a profile can take as they are.
pub fn solution(solution: &Solution, flags: Option<&str>) -> String {
    let row = |(edit, reason)| vec![format!("  {}", paint(BOLD, edit)), paint(DIM, format_args!("# {reason}"))];
    let rows = Vec::from_iter(solution.edits.iter().zip(&solution.reasons).map(row));
    let flags = flags.map(|flags| format!("As flags: {flags}\n"));
    format!("{}\n{}{}", paint(GOOD, "The best that fits:"), table(&rows, &[]), flags.unwrap_or_default())
}

pub fn no_solution(goals: &[Goal], failure: &NoSolution) -> String {
    let keys = Vec::from_iter(goals.iter().map(|goal| format!("`{}`", goal.key.name()))).join(" and ");
    let has_range = goals.iter().any(|goal| *goal != goal.key.into());
    let line = match failure {
        NoSolution::Lint(_) => format!("Every choice of {keys} that fits has a lint error; correct that first."),
        _ => format!("No choice of {keys} fits{}.", if has_range { " within the range" } else { "" }),
    };
    paint(BAD, line) + "\n"
}
