//! A proposal, for people and for programs.

use std::collections::BTreeSet;

use anstyle::Style;
use serde_json::{Value, json};

use crate::base::text::{count, printable};
use crate::base::units::{show_mib, show_size};
use crate::check::lint::format;
use crate::cli::output;
use crate::cli::output::{BAD, BOLD, DIM, GOOD, NOTE, WARN, paint};
use crate::cli::proposal::Proposal;
use crate::deploy::plan::{Action, Due, ServerChange, occupied};
use crate::deploy::{Obstacle, Server};
use crate::llama::argv::looks_like_flag;
use crate::ops::rollout::HostChange;

pub fn text(proposal: &Proposal) -> String {
    let hosts: String = proposal.hosts.iter().map(host_text).collect();
    let changed = proposal.hosts.iter().filter(|host| !host.plan.is_empty());
    let changes = changed.clone().map(|host| host.plan.changes.len().max(1)).sum();
    let summary = if proposal.report.has_errors() {
        paint(BAD, format_args!("Refused: lint found {}.", format::text::summary(&proposal.report)))
    } else if proposal.is_refused() {
        paint(BAD, "Refused: the errors above would stop it from working.")
    } else if proposal.is_empty() && proposal.unreachable > 0 {
        format!("{} could not be planned for.", count(proposal.unreachable, "host"))
    } else if proposal.is_empty() {
        paint(GOOD, "Nothing to change.")
    } else {
        let left =
            changed.clone().flat_map(|host| &host.plan.downloads).map(|due| due.left).reduce(u64::saturating_add);
        let fetching = left.map(|bytes| format!(", after downloading {}", show_size(bytes))).unwrap_or_default();
        paint(BOLD, format_args!("{} on {}{fetching}.", count(changes, "change"), count(changed.count(), "host")))
    };
    format!("{hosts}{summary}\n")
}

fn host_text(host: &HostChange) -> String {
    let (plan, observed) = (&host.plan, &host.observed);
    let mut lines: Vec<String> = plan.downloads.iter().map(download_text).collect();
    lines.extend(plan.changes.iter().map(|change| change_text(host, change)));
    lines.extend(
        plan.mends_boot.then(|| format!("  {} the unit that starts the servers at boot\n", paint(NOTE, "~ update "))),
    );
    lines.extend(cards(host).map(|(card, [before, after])| {
        let capacity = host.room.gpus.get(card).map(|account| &account.capacity);
        let name = capacity.map_or("unknown", |capacity| &capacity.card.name);
        let room = show_mib((host.room.spare_on(card).max(0) >> 20) as u64);
        format!(
            "  {}\n",
            paint(
                DIM,
                format_args!(
                    "card {card} ({name}): {} -> {}, of {room} for servers",
                    show_mib(before),
                    show_mib(after)
                )
            )
        )
    }));
    let labelled = |style, label, text: &str| format!("  {}: {}\n", paint(style, label), printable(text));
    lines.extend(
        observed.busy_with.iter().map(|run| labelled(NOTE, "note", &format!("it is being changed now, by {run}"))),
    );
    lines.extend(
        observed
            .interrupted
            .iter()
            .map(|run| labelled(NOTE, "note", &format!("{run} was cut short; an apply undoes it first"))),
    );
    lines.extend(plan.warnings.iter().map(|warning| labelled(WARN, "warning", warning)));
    if !plan.no_way_back.is_empty() {
        let text = format!(
            "{} changed since the running servers started; `apply` needs `--no-undo`",
            plan.no_way_back.join(", ")
        );
        lines.push(labelled(WARN, "no way back", &text));
    }
    for Obstacle { server, message, help } in &plan.obstacles {
        let subject = server.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        lines
            .push(labelled(BAD, "error", &format!("{subject}{message}")) + &format!("    help: {}\n", printable(help)));
    }
    if lines.is_empty() {
        String::new()
    } else {
        format!("{}\n{}\n", paint(BOLD, &host.session.target.name), lines.concat())
    }
}

fn download_text(Due { download, left }: &Due) -> String {
    let whole = show_size(download.file.bytes);
    let size = if *left < download.file.bytes { format!("the last {} of {whole}", show_size(*left)) } else { whole };
    let detail = paint(DIM, format_args!("{size}, into {}", download.download_dir()));
    format!("  {} {}  {detail}\n", paint(GOOD, "+ fetch  "), paint(BOLD, download.file_name()))
}

fn change_text(host: &HostChange, change: &ServerChange) -> String {
    let (old, new) = (host.observed.deployed(&change.name), host.plan.servers.get(&change.name));
    let (style, label): (Style, _) = match change.action {
        Action::Create => (GOOD, "+ create "),
        Action::Start => (GOOD, "+ start  "),
        Action::Restart => (WARN, "~ restart"),
        Action::Update => (NOTE, "~ update "),
        Action::Stop => (BAD, "- stop   "),
        Action::Remove => (BAD, "- remove "),
    };
    let detail = match (change.action, memory(host, change)) {
        (Action::Update, _) => "no restart".into(),
        (Action::Create, _) if !change.starts => "not started".into(),
        (_, [(0, before), (0, after)]) => format!("RAM {} -> {}", show_mib(before), show_mib(after)),
        (_, [(before, _), (after, _)]) => format!("VRAM {} -> {}", show_mib(before), show_mib(after)),
    };
    let url =
        new.filter(|_| change.action == Action::Create).map(|new| format!(", at {}", new.url)).unwrap_or_default();
    let head = format!("  {} {}  {}\n", paint(style, label), paint(BOLD, &change.name), paint(DIM, detail + &url));
    let reasons: String = change.reasons.iter().map(|reason| format!("    {}\n", printable(reason))).collect();
    head + &reasons + &old.zip(new).map(|(old, new)| output::diff(&listing(old), &listing(new))).unwrap_or_default()
}

/// All that defines a server, a setting to a line.
fn listing(server: &Server) -> String {
    let mut text = String::new();
    for word in server.launch.to_args().iter().map(|word| word.escape_debug().to_string().replace("\\\"", "\"")) {
        text += if looks_like_flag(&word) || text.ends_with(" --") { "\n" } else { " " };
        text += &word;
    }
    let is_in_launch = |line: &&str| line.starts_with([' ', '#']) || line.starts_with("ExecStart=");
    let unit = server.unit.iter().flat_map(|unit| unit.lines()).filter(|line| !is_in_launch(line)).map(str::to_owned);
    let expect = &server.expect;
    let own = [("verify.prompt", &expect.prompt), ("verify.expect", &expect.answer), ("replaces", &server.replaces)];
    let own = own.into_iter().filter_map(|(key, value)| Some(format!("{key}: {:?}", value.as_ref()?)));
    let state = format!("state: {}", if server.is_running { "running" } else { "stopped" });
    [text.replace(" --\n", "\n"), state, format!("url: {}", server.url)]
        .into_iter()
        .chain(own)
        .chain(unit)
        .map(|line| line + "\n")
        .collect()
}

fn before<'a>(host: &'a HostChange, name: &str) -> Option<&'a Server> {
    host.observed.deployed(name).filter(|_| host.observed.is_up(name))
}

fn after<'a>(host: &'a HostChange, name: &str) -> Option<&'a Server> {
    host.plan.servers.get(name).filter(|server| server.is_running && !host.observed.held.contains(name))
}

/// VRAM and RAM in MiB, before and after.
fn memory(host: &HostChange, change: &ServerChange) -> [(u64, u64); 2] {
    let sizes = |server: &Server| (server.shares.values().map(|share| share.budget_mib).sum(), server.ram_mib);
    [before(host, &change.name), after(host, &change.name)].map(|server| server.map(sizes).unwrap_or_default())
}

/// The budget on each card that the plan touches, before and after.
fn cards(host: &HostChange) -> impl Iterator<Item = (usize, [u64; 2])> {
    let changed =
        host.plan.changes.iter().flat_map(|change| [before(host, &change.name), after(host, &change.name)]).flatten();
    let touched: BTreeSet<usize> = changed.flat_map(|server| server.shares.keys().copied()).collect();
    touched.into_iter().map(|card| {
        let old = host.observed.servers.keys().filter_map(|name| before(host, name));
        let new = host.plan.servers.keys().filter_map(|name| after(host, name));
        (
            card,
            [occupied(&host.room, old), occupied(&host.room, new)]
                .map(|ledger| ledger.gpus.get(card).map_or(0, |account| account.budget() >> 20)),
        )
    })
}

pub fn json(proposal: &Proposal) -> Value {
    let of_hosts = |list: &dyn Fn(&HostChange, &str) -> Vec<Value>| -> Vec<Value> {
        proposal.hosts.iter().flat_map(|host| list(host, &host.session.target.name)).collect()
    };
    json!({
        "changes": of_hosts(&|host, name| host.plan.changes.iter().map(|change| change_json(host, name, change)).collect()),
        "downloads": of_hosts(&|host, name| host.plan.downloads.iter().map(|due| download_json(name, due)).collect()),
        "refused": proposal.is_refused(),
        "unreachable": proposal.unreachable,
        "findings": proposal.report.findings,
        "obstacles": of_hosts(&|host, name| {
            let obstacle = |found: &Obstacle| json!({"host": name, "name": found.server, "message": found.message, "help": found.help});
            host.plan.obstacles.iter().map(obstacle).collect()
        }),
        "warnings": of_hosts(&|host, name| host.plan.warnings.iter().map(|text| json!({"host": name, "message": text})).collect()),
        "no_way_back": of_hosts(&|host, name| host.plan.no_way_back.iter().map(|path| json!({"host": name, "file": path})).collect()),
    })
}

fn download_json(host: &str, Due { download, left }: &Due) -> Value {
    let file = &download.file;
    json!({"host": host, "source": file.source, "path": download.path, "sha256": file.sha256, "bytes": file.bytes, "bytes_left": left})
}

fn change_json(host: &HostChange, host_name: &str, change: &ServerChange) -> Value {
    let [(vram_before, ram_before), (vram_after, ram_after)] = memory(host, change);
    json!({
        "host": host_name,
        "name": change.name,
        "action": change.action,
        "reasons": change.reasons,
        "before": {"vram_mib": vram_before, "ram_mib": ram_before},
        "after": {"vram_mib": vram_after, "ram_mib": ram_after},
    })
}
