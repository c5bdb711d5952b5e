//! A proposal, for people.

use anstyle::Style;

use crate::base::text::{count, printable};
use crate::base::units::{MIB, show_mib, show_size};
use crate::check::lint::format;
use crate::cli::output::{self, BAD, BOLD, DIM, GOOD, NOTE, WARN, paint};
use crate::deploy::plan::{Action, GatewayChange, HostPlan, PendingDownload, ServerChange};
use crate::deploy::{Obstacle, ServerSpec, Step};
use crate::llama::argv::looks_like_flag;
use crate::ops::Proposal;
use crate::ops::plan::PlannedMemory;

pub fn text(proposal: &Proposal) -> String {
    let hosts: String = proposal.hosts.iter().map(host_text).collect();
    let changed = proposal.hosts.iter().filter(|host| !host.plan.is_empty());
    let changes = changed.clone().map(|host| host.plan.changes.len().max(1)).sum();
    let summary = if proposal.lint.has_errors() {
        paint(BAD, format_args!("Refused: lint found {}.", format::text::summary(&proposal.lint)))
    } else if !proposal.unreviewed.is_empty() {
        let lines: String = proposal.unreviewed.iter().map(|line| format!("  {}\n", printable(line))).collect();
        let refusal = paint(BAD, "Refused: this is not the plan that was saved.");
        format!("{refusal}\n{lines}Run `fleet plan --out` again, and review that.")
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

fn host_text(host: &HostPlan) -> String {
    let (plan, observed) = (&host.plan, &host.observed);
    let mut text: String = plan.downloads.iter().map(download_text).collect();
    text.extend(plan.builds.iter().map(|build| {
        let place = paint(DIM, format_args!("as pinned, into {}", build.store));
        format!("  {} {}  {place}\n", paint(GOOD, "+ get    "), paint(BOLD, printable(&build.label)))
    }));
    text.extend(plan.secrets.values().map(|secret| {
        format!(
            "  {} {}  {}\n",
            paint(NOTE, "~ copy   "),
            paint(BOLD, printable(&secret.source)),
            paint(DIM, "a secret")
        )
    }));
    if let Some(GatewayChange { action, reasons }) = &plan.gateway_change {
        let url = plan.gateway.as_ref().and_then(|gateway| gateway.url.as_ref()).map(|url| format!("  at {url}"));
        text +=
            &format!("  {} {}{}\n", label_of(*action), paint(BOLD, "the gateway"), paint(DIM, url.unwrap_or_default()));
        text.extend(reasons.iter().map(|reason| format!("    {}\n", printable(reason))));
    }
    text.extend(plan.notify_change.map(|action| format!("  {} {}\n", label_of(action), paint(BOLD, "notifications"))));
    text.extend(plan.changes.iter().map(|change| change_text(host, change)));
    if plan.mends_boot {
        text += &format!("  {} the unit that starts the servers at boot\n", paint(NOTE, "~ update "));
    }
    text.extend(plan.reinstates.iter().map(|unit| {
        format!(
            "  {} {}  {}\n",
            paint(GOOD, "+ restore"),
            paint(BOLD, unit),
            paint(DIM, "as it was before it was replaced")
        )
    }));
    text.extend(plan.mends.iter().map(|damage| format!("  {} {}\n", paint(NOTE, "~ mend   "), printable(damage))));
    for (card, budgets) in host.card_budgets() {
        let name = host.room.gpus.get(card).map_or("unknown", |account| &account.capacity.card.name);
        let room = show_mib(u64::try_from(host.room.spare_on(card)).unwrap_or(0) / MIB);
        let [before, after] = budgets.map(show_mib);
        text +=
            &format!("  {}\n", paint(DIM, format!("card {card} ({name}): {before} -> {after}, of {room} for servers")));
    }
    if let Some(run) = &observed.busy_with {
        text += &labelled(NOTE, "note", &format!("it is being changed now, by {run}"));
    }
    if let Some(run) = &observed.interrupted {
        text += &labelled(NOTE, "note", &format!("{run} was cut short; an apply undoes it first"));
    }
    text.extend(plan.warnings.iter().map(|warning| labelled(WARN, "warning", warning)));
    if !plan.no_way_back.is_empty() {
        let files = plan.no_way_back.join(", ");
        let cause = format!("{files} changed since the running servers started; `apply` needs `--no-undo`");
        text += &labelled(WARN, "no way back", &cause);
    }
    for Obstacle { server, message, help } in &plan.obstacles {
        let subject = server.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        text += &labelled(BAD, "error", &format!("{subject}{message}"));
        text += &format!("    help: {}\n", printable(help));
    }
    if text.is_empty() { text } else { format!("{}\n{text}\n", paint(BOLD, &host.host)) }
}

fn labelled(style: Style, label: &str, text: &str) -> String {
    format!("  {}: {}\n", paint(style, label), printable(text))
}

fn download_text(PendingDownload { download, left }: &PendingDownload) -> String {
    let whole = show_size(download.file.bytes);
    let size = if *left < download.file.bytes { format!("the last {} of {whole}", show_size(*left)) } else { whole };
    let detail = paint(DIM, format_args!("{size}, into {}", download.download_dir()));
    format!("  {} {}  {detail}\n", paint(GOOD, "+ fetch  "), paint(BOLD, download.file_name()))
}

fn label_of(action: Action) -> String {
    let (style, label): (Style, _) = match action {
        Action::Create => (GOOD, "+ create "),
        Action::Start => (GOOD, "+ start  "),
        Action::Restart => (WARN, "~ restart"),
        Action::Update => (NOTE, "~ update "),
        Action::Rename => (NOTE, "~ rename "),
        Action::Stop => (BAD, "- stop   "),
        Action::Remove => (BAD, "- remove "),
    };
    paint(style, label)
}

fn change_text(host: &HostPlan, change: &ServerChange) -> String {
    let (old, new) = (host.observed.deployed(&change.name), host.plan.servers.get(&change.name));
    let [before, after] = host.before_and_after(&change.name).map(PlannedMemory::of);
    let detail = match change.action {
        Action::Update | Action::Rename => "no restart".into(),
        Action::Create if !change.starts => "not started".into(),
        _ if before.vram_mib + after.vram_mib == 0 => {
            format!("RAM {} -> {}", show_mib(before.ram_mib), show_mib(after.ram_mib))
        }
        _ => format!("VRAM {} -> {}", show_mib(before.vram_mib), show_mib(after.vram_mib)),
    };
    let url =
        new.filter(|_| change.action == Action::Create).map(|new| format!(", at {}", new.url)).unwrap_or_default();
    let head = format!("  {} {}  {}\n", label_of(change.action), paint(BOLD, &change.name), paint(DIM, detail + &url));
    let is_beside = host.plan.steps.contains(&Step::StartBeside(change.name.clone()));
    let beside = is_beside.then(|| "the old process serves until the new one has verified".to_owned());
    let build = new.and_then(|new| new.build.as_ref()).filter(|_| change.action == Action::Create);
    let build = build.map(|build| format!("build: {}", build.label));
    let reasons: String = change
        .reasons
        .iter()
        .chain(&beside)
        .chain(&build)
        .map(|reason| format!("    {}\n", printable(reason)))
        .collect();
    head + &reasons
        + &old.zip(new).map(|(old, new)| output::settings_diff(&listing(old), &listing(new))).unwrap_or_default()
}

/// All that defines a server, a setting to a line.
fn listing(server: &ServerSpec) -> String {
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
    let state = format!("state: {}", server.state().name());
    let idle_timeout =
        server.turns.idle_timeout.map(|time| format!("idle_timeout: {}", humantime::format_duration(time)));
    let own_port = server.route.iter().flat_map(|route| &route.own_port);
    let guards = own_port.flat_map(|port| port.inputs()).map(|input| format!("guarded by: {}", input.path));
    [text.replace(" --\n", "\n"), state, format!("url: {}", server.url)]
        .into_iter()
        .chain(server.build.iter().map(|build| format!("build: {}", printable(&build.label))))
        .chain(expect.max_slowdown.map(|share| format!("verify.max_slowdown: {share}")))
        .chain(idle_timeout)
        .chain(server.turns.is_warm.then(|| "warm: true".into()))
        .chain(guards)
        .chain(own)
        .chain(unit)
        .map(|line| line + "\n")
        .collect()
}
