//! The host's side: it answers the controller on stdin and stdout, and makes changes as transactions.

mod binary;
mod boot;
mod builds;
mod caches;
mod damage;
mod describe;
mod detached;
mod discover;
mod doctor;
mod downloads;
mod foreground;
mod gates;
mod gateway;
mod inventory;
mod locks;
mod logs;
mod observe;
mod obstacles;
mod output;
mod platform;
mod prune;
mod recorder;
mod records;
mod reinstate;
mod renames;
mod replaced;
mod restore;
mod running;
mod secrets;
mod sizes;
mod start;
mod supervisors;
mod systemd;
mod this_host;
mod transaction;
mod trial;
mod turns;
mod verify;
mod worker;

use anyhow::{Context, Result};
use serde::Serialize;

pub use self::boot::boot;
pub use self::discover::usual_manager;
pub use self::foreground::{find_site, run_in_foreground};
use self::output::send;
pub use self::recorder::record;
pub use self::running::find_with_contexts as running_servers;
pub use self::worker::work;
use crate::deploy::{Greeting, Message, PROTOCOL, Request, VERSION};

/// Answers requests until the controller closes stdin.
pub fn serve() -> Result<()> {
    send(&Greeting { fleet_protocol: PROTOCOL, version: VERSION.into(), has_frames: true })?;
    loop {
        let mut line = String::new();
        if std::io::stdin().read_line(&mut line)? == 0 {
            return Ok(());
        }
        let request =
            serde_json::from_str(&line).context("the agent cannot read the request; upgrade fleet on both sides");
        // During a change the heartbeat is the worker's, so that one that has stopped is noticed.
        output::set_at_work(!matches!(request, Ok(Request::Transact(_))));
        if let Err(error) = request.and_then(answer) {
            send(&Message::<()>::Error(format!("{error:#}")))?;
        }
        output::set_at_work(false);
    }
}

fn answer(request: Request) -> Result<()> {
    match request {
        Request::Discover(query) => reply(discover::discover(query)?),
        Request::Inventory(query) => reply(inventory::take(&query)),
        Request::Observe { site, wanted } => reply(observe::observe(&observe::at_rest(site)?, &wanted)?),
        Request::MissingFiles { site, downloads, builds } => {
            reply(downloads::missing_files(site, &downloads, &builds)?)
        }
        Request::Groundwork { site, gateway, replaced, secrets } => {
            reply(obstacles::groundwork(&observe::at_rest(site)?, gateway.as_ref(), &replaced, &secrets))
        }
        Request::Fetch(query) => reply(downloads::fetch(query)?),
        Request::Build(query) => reply(builds::obtain(&query)?),
        Request::Probe { site, run, base, query } => reply(sizes::ask(site, &run, base, &query)?),
        Request::Prune(query) => reply(prune::prune(query)?),
        Request::Transact(transaction) => worker::hand_over(&transaction),
        Request::History(site) => {
            let host = observe::at_rest(site)?;
            reply(host.records.history(host.generation.as_ref()))
        }
        Request::Record(query) => reply(recorder::read_record(query)?),
        Request::Logs(query) => reply(logs::send_logs(&query)?),
        Request::Doctor { site, runtimes, builds, locked_mib } => {
            reply(doctor::examine(site, &runtimes, &builds, locked_mib))
        }
        Request::Describe(site) => reply(describe::describe(&this_host::ThisHost::open(site)?)),
        Request::Running => reply(running::find()),
        Request::RunningWithContexts => reply(running::find_with_contexts()),
        Request::Frame => {
            output::start_framing();
            Ok(())
        }
    }
}

fn reply(value: impl Serialize) -> Result<()> {
    send(&Message::Reply(value))
}
