//! Memory as Markdown tables, and what a change does to it and to each server.

use super::markdown::{code, escaped, prose, table};
use crate::base::MIB;
use crate::config::{Host, Profile, Server, Survey};
use crate::estimate::{Estimate, RamVerdict};
use crate::llama::{FileRole, Key};
use crate::render;

/// `base` is the fleet before the change. `is_chosen` picks the servers to show, and with them their hosts.
pub fn render(survey: &Survey, base: Option<&Survey>, is_chosen: impl Fn(&Profile) -> bool) -> String {
    let chosen: Vec<&Server> = survey.servers.iter().filter(|server| is_chosen(server.profile)).collect();
    let is_gone = |old: &&Server| {
        survey.server(old.name()).is_none() && !survey.fleet.unresolved.iter().any(|name| name == old.name())
    };
    let removed: Vec<&Server> =
        base.iter().flat_map(|base| &base.servers).filter(|old| is_chosen(old.profile)).filter(is_gone).collect();

    let mut titles = vec!["Server", "Host", "Slots × context", "VRAM budget, MiB", "RAM, MiB", "Estimate"];
    titles.extend(base.map(|_| "On apply"));
    let kept = chosen.iter().map(|server| {
        let old = base.and_then(|base| base.server(server.name()));
        let action = base.map(|base| action((survey, server), old.map(|old| (base, old))).to_owned());
        server_row(server, base.map(|_| old)).into_iter().chain(action).collect()
    });
    let rows = kept.chain(removed.iter().map(|old| removed_row(old)));

    let is_shown = |host: &&Host| chosen.iter().chain(&removed).any(|server| server.profile.host.name == host.name);
    let hosts = survey.fleet.hosts.iter().map(AsRef::as_ref).filter(is_shown);
    let accounts = hosts.flat_map(|host| host_rows(survey, host, base));
    let account_titles = ["Host", "Memory", "Usable, MiB", "Budget, MiB", "Free, MiB", "Verdict"];
    let uncounted = |name: &String| format!("\n{} has errors, and is not counted.\n", code(name));
    let unread: String = survey.fleet.unresolved.iter().map(uncounted).collect();
    format!("## Fit\n{}{}{unread}", table(&account_titles, &[2, 3, 4], accounts), table(&titles, &[2, 3, 4], rows))
}

/// The bytes that a server takes of its cards and of RAM. A stopped one takes none.
fn taken(server: &Server) -> Option<[u64; 2]> {
    let of =
        |estimate: &Estimate| [estimate.devices.iter().map(|device| device.budget()).sum(), estimate.ram.required()];
    if server.profile.is_stopped() { Some([0, 0]) } else { server.estimate.as_ref().ok().map(of) }
}

/// `old` is `None` when there is no base, and `Some(None)` when the base has no such server.
fn server_row(server: &Server, old: Option<Option<&Server>>) -> Vec<String> {
    let before = old.and_then(|old| old.map_or(Some([0, 0]), taken));
    let size =
        |part: usize| taken(server).map_or("?".into(), |now| moved(now[part], before.map(|before| before[part])));
    let (context, confidence) = match &server.estimate {
        Ok(estimate) => (format!("{} × {}", estimate.slots, estimate.ctx_per_slot), estimate.confidence.to_string()),
        Err(blocker) => ("?".into(), prose(&blocker.message)),
    };
    let mut name = code(server.name());
    name.extend((!server.profile.always_runs()).then(|| format!(" ({})", server.profile.state.name())));
    vec![name, escaped(&server.profile.host.name), context, size(0), size(1), confidence]
}

fn removed_row(old: &Server) -> Vec<String> {
    let size = |part: usize| moved(0, taken(old).map(|before| before[part]));
    let host = escaped(&old.profile.host.name);
    vec![code(old.name()), host, String::new(), size(0), size(1), String::new(), "**remove**".into()]
}

fn action((survey, server): (&Survey, &Server), old: Option<(&Survey, &Server)>) -> &'static str {
    let Some((base, old)) = old else { return "**create**" };
    match (!old.profile.is_stopped(), !server.profile.is_stopped()) {
        (false, false) => return "",
        (false, true) => return "**start**",
        (true, false) => return "**stop**",
        (true, true) if old.profile.host.name != server.profile.host.name => return "**move**",
        (true, true) => {}
    }
    match (render::server(base.fleet, old), render::server(survey.fleet, server)) {
        (Ok(before), Ok(now)) if old.profile.is_whole && server.profile.is_whole => {
            if before.runs_like(&now) && has_same_weights(old, server) { "" } else { "**restart**" }
        }
        _ => "unknown",
    }
}

/// A file may be replaced under its old name, which only the lock shows.
fn has_same_weights(old: &Server, new: &Server) -> bool {
    let keys = new.settings().files().filter(|(_, role, _)| *role == FileRole::Gguf).map(|(key, ..)| key);
    let is_same = |key: Key| match (old.digests(key), new.digests(key)) {
        (Ok(before), Ok(now)) => before.iter().zip(now).all(|(before, now)| before.identity == now.identity),
        _ => true,
    };
    keys.into_iter().all(is_same)
}

fn host_rows(survey: &Survey, host: &Host, base: Option<&Survey>) -> Vec<Vec<String>> {
    let ledger = survey.fullest(host);
    let before = base.and_then(|base| Some(base.fullest(base.fleet.host(&host.name)?)));
    let is_known = survey.on_host(host).all(|server| taken(server).is_some());
    let row = |memory: String, usable: u64, budget: String, free: i128, fits: bool| {
        let verdict = match (fits, is_known) {
            (false, _) => "**does not fit**",
            (true, true) => "fits",
            (true, false) => "unknown",
        };
        let free = free.div_euclid(MIB.into()).to_string();
        vec![escaped(&host.name), memory, (usable / MIB).to_string(), budget, free, verdict.into()]
    };
    let cards = ledger.gpus.iter().enumerate().map(|(index, account)| {
        let card = &account.capacity.card;
        let budget = moved(account.budget(), before.and_then(|before| before.gpus.get(index)).map(|old| old.budget()));
        let usable = card.usable.saturating_sub(account.capacity.other_use);
        row(format!("card {index}, {}", escaped(&card.name)), usable, budget, account.free(), account.fits())
    });
    let ram = ledger.ram.total.map(|total| {
        let required = ledger.ram.sum().required();
        let budget = moved(required, before.map(|before| before.ram.sum().required()));
        let fits = ledger.ram.verdict() != RamVerdict::DoesNotFit;
        row("RAM".into(), total, budget, i128::from(total) - i128::from(required), fits)
    });
    cards.chain(ram).collect()
}

/// MiB, with the change if there is one.
fn moved(now: u64, before: Option<u64>) -> String {
    let now = now.div_ceil(MIB);
    match before.map(|before| i128::from(now) - i128::from(before.div_ceil(MIB))) {
        None | Some(0) => now.to_string(),
        Some(change) => format!("{now} ({change:+})"),
    }
}
