//! A report as a table and a bar for each card, fitted to the terminal's width.

use anstyle::{AnsiColor, Style};
use itertools::Itertools;

use crate::base::count;
use crate::base::text::printable;
use crate::cli::output;
use crate::cli::output::{BAD, BOLD, DIM, GOOD, NOTE, WARN, paint, text_width};
use crate::deploy::ServerState;
use crate::ops::status::{CardStatus, GatewayStatus, MemoryUse, ServerStatus, StatusReport, UnmanagedServer};

const TITLES: [&str; 11] =
    ["NAME", "HOST", "STATE", "UP", "RESTARTS", "BUSY", "QUEUE", "PREFILL", "TOK/S", "MiB / ESTIMATE", "URL"];
const RIGHT_ALIGNED: [usize; 7] = [3, 4, 5, 6, 7, 8, 9];
const MEMORY: usize = 9;
const URL: usize = 10;
const SERVER_COLOURS: [AnsiColor; 4] = [AnsiColor::Blue, AnsiColor::Magenta, AnsiColor::Cyan, AnsiColor::Green];
/// Without colour, neighbours in a bar are told apart by these.
const SERVER_FILLS: [&str; 2] = ["█", "▓"];

pub fn render(report: &StatusReport, width: usize) -> String {
    let host_notes = report.hosts.iter().flat_map(|host| {
        host.notes.iter().map(|note| {
            output::wrap(
                &format!("{}: {}", paint(if host.reachable { WARN } else { BAD }, &host.host), printable(note)),
                width,
                0,
            )
        })
    });
    let servers =
        if report.instances.is_empty() { "Nothing is deployed.\n".into() } else { table(&report.instances, width) };
    let gateways = report.gateways.iter().map(|gateway| gateway_text(gateway, width)).collect();
    let explained = report.instances.iter().filter_map(|row| super::explanation::render(row, width)).join("\n");
    let (builds, unmanaged) = (builds(&report.instances, width), unmanaged(&report.unmanaged, width));
    let parts = [servers, explained, builds, gateways, bars(report, width), unmanaged, host_notes.collect()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Each build once, with the servers that run it.
fn builds(rows: &[ServerStatus], width: usize) -> String {
    let users = rows.iter().filter_map(|row| Some((row.build.as_ref()?, row.name.as_str()))).into_group_map();
    let line = |(build, names): (&String, Vec<&str>)| {
        format!("{} {}: {}", paint(BOLD, "build"), printable(build), names.join(", "))
    };
    users.into_iter().sorted().map(|users| output::wrap(&line(users), width, 0)).collect()
}

fn unmanaged(servers: &[UnmanagedServer], width: usize) -> String {
    let line = |UnmanagedServer { host, pid, unit, model, port, note }: &UnmanagedServer| {
        let process = unit.clone().unwrap_or_else(|| format!("process {pid}"));
        let model = model.as_ref().map(|model| format!(" serves {model}")).unwrap_or_default();
        let port = port.map(|port| format!(" on port {port}")).unwrap_or_default();
        let text = format!("{process}{model}{port}, {note}");
        output::wrap(&format!("{}: {}", paint(WARN, host), printable(&text)), width, 0)
    };
    servers.iter().map(line).collect()
}

fn gateway_text(gateway: &GatewayStatus, width: usize) -> String {
    let state = paint(if gateway.state.is_serving() { GOOD } else { BAD }, gateway.state.name());
    let mut line = format!("{} {state}", paint(BOLD, format_args!("{} gateway", gateway.host)));
    line.extend(gateway.url.iter().map(|url| format!(" at {}", printable(url))));
    line.extend((!gateway.peers.is_empty()).then(|| format!(", also for {}", gateway.peers.join(", "))));
    line.extend(
        (gateway.requests > 0)
            .then(|| format!(", with {}, {} waiting", count(gateway.requests, "request"), gateway.waiting)),
    );
    let notes = gateway.notes.iter().map(|note| output::wrap(&paint(WARN, printable(note)), width, 2));
    output::wrap(&line, width, 0) + &String::from_iter(notes)
}

fn table(rows: &[ServerStatus], width: usize) -> String {
    let with_columns = |count: usize| {
        let head = TITLES.iter().map(|title| paint(BOLD, title)).collect();
        let all: Vec<Vec<String>> =
            [head].into_iter().chain(rows.iter().map(cells)).map(|cells| cells[..count].to_vec()).collect();
        output::table(&all, &RIGHT_ALIGNED)
    };
    // Where the URLs, and then the memory, do not fit in a column, they go under each server.
    let fits = |count: &usize| with_columns(*count).lines().all(|line| text_width(line) <= width);
    let columns = [TITLES.len(), URL].into_iter().find(fits).unwrap_or(MEMORY);
    let table = with_columns(columns);
    let under = |row: &ServerStatus| {
        let memory = memory(row).filter(|_| columns <= MEMORY).map(|memory| format!("{memory} MiB"));
        let moved = row.url.clone().filter(|_| columns <= URL).into_iter().chain(memory).join("  ");
        let url = (!moved.is_empty()).then(|| paint(DIM, moved)).into_iter();
        let time = row.last_cause_time.as_ref().map(|time| format!(" ({} UTC)", output::utc(time))).unwrap_or_default();
        let cause =
            row.last_cause.iter().map(|cause| format!("{} {}{time}", paint(WARN, "last ended:"), printable(cause)));
        let orphan = (!row.has_profile).then(|| paint(WARN, "it has no profile here; `fleet apply` removes it"));
        let drift = row.drift.iter().map(|drift| format!("{} {}", paint(WARN, "drift:"), printable(drift)));
        url.chain(row.note.iter().map(|note| paint(DIM, printable(note))))
            .chain(orphan)
            .chain(cause)
            .chain(drift)
            .map(|line| output::wrap(&line, width, 2))
            .collect::<String>()
    };
    let unders = [String::new()].into_iter().chain(rows.iter().map(under));
    table.lines().zip(unders).map(|(line, under)| format!("{line}\n{under}")).collect()
}

fn cells(row: &ServerStatus) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let style = match row.state {
        ServerState::Ready => GOOD,
        ServerState::Sleeping | ServerState::Unloaded | ServerState::Stopped => DIM,
        ServerState::Loading => NOTE,
        _ => BAD,
    };
    vec![
        or_dash(Some(row.name.clone()).filter(|name| !name.is_empty())),
        row.host.clone(),
        paint(style, row.state.name()),
        or_dash(row.uptime_seconds.map(age)),
        or_dash(row.slots.map(|_| row.restarts.to_string())),
        or_dash(row.busy_slots.zip(row.slots).map(|(busy, slots)| format!("{busy}/{slots}"))),
        or_dash(row.queued.map(|queued| if queued > 0 { paint(WARN, queued) } else { "0".into() })),
        or_dash(row.prefill_per_second.map(|speed| format!("{speed:.0}"))),
        or_dash(row.tokens_per_second.map(|speed| format!("{speed:.1}"))),
        or_dash(memory(row)),
        or_dash(row.url.as_deref().map(printable)),
    ]
}

/// VRAM, or RAM for a server that uses no card.
fn memory(row: &ServerStatus) -> Option<String> {
    let parts: Vec<MemoryUse> =
        if row.devices.is_empty() { vec![row.ram] } else { row.devices.iter().map(|device| device.memory).collect() };
    let total = |part: fn(&MemoryUse) -> Option<u64>| parts.iter().map(part).sum::<Option<u64>>();
    let measured = total(|memory| memory.measured_mib).map_or("-".into(), |mib| mib.to_string());
    Some(format!(
        "{}{measured} / {}",
        if row.devices.is_empty() { "RAM " } else { "" },
        total(|memory| memory.estimated_mib)?
    ))
}

fn age(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

fn bars(report: &StatusReport, width: usize) -> String {
    report.gpus.iter().map(|card| bar(card, &report.instances, width)).collect()
}

fn bar(card: &CardStatus, rows: &[ServerStatus], width: usize) -> String {
    let on_card = |row: &ServerStatus| {
        let memory = row.devices.iter().find(|device| device.gpu == card.gpu && row.waiting_for.is_none())?.memory;
        Some((row.name.clone(), memory.measured_mib.or(memory.estimated_mib)?))
    };
    let shares: Vec<(String, u64)> =
        rows.iter().filter(|row| row.host == card.host && row.state.may_hold_memory()).filter_map(on_card).collect();
    let ours: u64 = shares.iter().map(|(_, mib)| mib).sum();
    let mut parts: Vec<(String, u64, Style, &str)> = shares
        .into_iter()
        .enumerate()
        .map(|(index, (name, mib))| {
            (
                name,
                mib,
                SERVER_COLOURS[index % SERVER_COLOURS.len()].on_default(),
                SERVER_FILLS[index % SERVER_FILLS.len()],
            )
        })
        .collect();
    parts.extend(
        card.used_mib
            .and_then(|used| used.checked_sub(ours))
            .filter(|&mib| mib > 0)
            .map(|mib| ("other".into(), mib, DIM, "▒")),
    );

    let figure = card.used_mib.map_or(format!("{ours} of {} MiB, by estimate", card.total_mib), |used| {
        format!("{used} of {} MiB", card.total_mib)
    });
    let cells = width.clamp(12, 102) as u64 - 2;
    let (mut bar, mut sum, mut drawn) = (String::new(), 0, 0);
    for (_, mib, style, fill) in &parts {
        sum += mib;
        let end = (sum * cells).div_ceil(card.total_mib.max(1)).min(cells);
        bar += &paint(*style, fill.repeat((end - drawn) as usize));
        drawn = end;
    }
    let legend: Vec<String> =
        parts.iter().map(|(name, mib, style, fill)| format!("{} {name} {mib}", paint(*style, fill))).collect();
    let title =
        format!("{} {}  {figure}", paint(BOLD, format_args!("{} card {}", card.host, card.gpu)), printable(&card.name));
    let free = paint(DIM, "·".repeat((cells - drawn) as usize));
    format!("{}  {bar}{free}\n{}", output::wrap(&title, width, 0), output::wrap(&legend.join("  "), width, 2))
}
