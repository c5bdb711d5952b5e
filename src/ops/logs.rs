//! `fleet logs`: servers' logs, merged in order of time.

use std::io;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde::Serialize;

use super::answer::Answer;
use super::event::EventSink;
use super::hosts::{self, Hosts};
use super::link::{self, Presence, Session, Target};
use super::selection::Scope;
use crate::base::machine::rfc3339;
use crate::deploy::{Layout, LogLine, LogQuery, Message, Request};

const DEFAULT_LINES: usize = 200;

pub struct LogsRequest {
    pub scope: Scope,
    pub of_gateways: bool,
    pub follow: bool,
    /// Seconds since 1970.
    pub since: Option<u64>,
    /// The most lines from before now.
    pub lines: Option<usize>,
}

#[derive(Serialize)]
pub struct LogRecord<'a> {
    pub time: String,
    host: &'a str,
    pub name: &'a str,
    pub priority: u8,
    pub text: &'a str,
    /// The length of the longest name among the servers being read.
    #[serde(skip)]
    pub name_width: usize,
}

/// A host, and the servers to read there.
type Source = (Session, Vec<String>);

/// Its result has no end, so it goes to `on_record` a line at a time, until that fails.
pub async fn logs(
    request: &LogsRequest,
    events: &dyn EventSink,
    on_record: &dyn Fn(LogRecord) -> io::Result<()>,
) -> Result<Answer> {
    let hosts = Hosts::load(&request.scope, events)?;
    let limit = request.lines.or(request.since.is_none().then_some(DEFAULT_LINES));
    let (mut sources, unreachable) = sources(&hosts, request, events).await?;
    ensure!(
        !request.follow || sources.len() <= link::capacity(),
        "the limit on open files lets {} hosts be followed at once; raise `ulimit -n`, or choose fewer",
        link::capacity()
    );
    let name_width = sources.iter().flat_map(|(_, servers)| servers).map(String::len).max().unwrap_or(0);
    let pass_on = |host: &str, line: &LogLine| {
        let time = format!("{:.19}.{:06}Z", rfc3339(line.time_us / 1_000_000), line.time_us % 1_000_000);
        on_record(LogRecord { time, host, name: &line.server, priority: line.priority, text: &line.text, name_width })
    };

    let read = async |(session, servers): &mut Source| {
        let (target, since, follow) = (session.target.clone(), request.since, request.follow);
        let query = LogQuery { site: target.site.clone(), servers: servers.clone(), lines: limit, since, follow };
        hosts::on(&target, backlog(session, query)).await
    };
    let (backlogs, unread) = hosts::reached(link::for_each(&mut sources, read).await, events);
    let mut lines: Vec<(String, LogLine)> = backlogs.concat();
    lines.sort_by_key(|(_, line)| line.time_us);
    let surplus = lines.len().saturating_sub(limit.unwrap_or(usize::MAX));
    let passed = async {
        lines[surplus..].iter().try_for_each(|(host, line)| pass_on(host, line))?;
        if request.follow && unread == 0 {
            try_join_all(sources.iter_mut().map(|(session, _)| follow(session, &pass_on))).await?;
        }
        anyhow::Ok(())
    };
    // A reader that has gone away, as `head` does, is not an error.
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match passed.await {
        Err(error) if !error.downcast_ref().is_some_and(is_closed) => Err(error),
        _ => Ok(Answer::of_hosts(unreachable + unread, true)),
    }
}

/// A named profile need not be deployed: the log of an apply that was undone is the one most wanted.
async fn sources(hosts: &Hosts, request: &LogsRequest, events: &dyn EventSink) -> Result<(Vec<Source>, usize)> {
    let selection = &request.scope.selection;
    if request.of_gateways {
        let (visits, unreachable) = hosts.visit(selection, events).await?;
        let sessions = visits.into_iter().map(|visit| visit.session).filter(|session| session.has_agent);
        return Ok((sessions.map(|session| (session, vec![Layout::GATEWAY_LOG.into()])).collect(), unreachable));
    }
    let named = |target: &Target| -> Vec<String> {
        let names = hosts.profiles_on(target).map(|profile| profile.name.clone());
        names.filter(|name| selection.names.contains(name)).collect()
    };
    let mut targets = hosts.targets(selection)?;
    targets.retain(|target| !named(target).is_empty());
    if !targets.is_empty() && targets.iter().flat_map(named).count() == selection.names.len() {
        let open = async |target: &Target| Ok((Session::open(target, Presence::IfDeployed).await?, named(target)));
        let (mut sources, unreachable) = hosts::ask_each(&targets, open, events).await;
        sources.retain(|(session, _)| session.has_agent);
        return Ok((sources, unreachable));
    }
    let (visits, unreachable) = hosts.visit(selection, events).await?;
    let mut sources = Vec::new();
    for visit in visits {
        let names = visit.chosen(selection);
        sources.extend((!names.is_empty()).then_some((visit.session, names)));
    }
    Ok((sources, unreachable))
}

pub(super) async fn backlog(session: &mut Session, query: LogQuery) -> Result<Vec<(String, LogLine)>> {
    let follows = query.follow;
    session.send(&Request::Logs(query)).await?;
    let mut lines = Vec::new();
    while let Message::<()>::Log(line) = session.receive().await? {
        lines.push((session.target.name.clone(), line));
    }
    if !follows {
        // The reply, which frees the connection.
        session.receive::<()>().await?;
    }
    Ok(lines)
}

async fn follow(session: &mut Session, pass_on: &dyn Fn(&str, &LogLine) -> io::Result<()>) -> Result<()> {
    let target = session.target.clone();
    while let Message::<()>::Log(line) = hosts::on(&target, session.receive()).await? {
        pass_on(&target.name, &line)?;
    }
    Ok(())
}
