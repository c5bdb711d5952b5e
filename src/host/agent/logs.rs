//! Reads servers' logs, from the journal or from the files that detached supervisors keep.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::send;
use super::systemd::Systemd;
use super::this_host::ThisHost;
use crate::base::machine::unix_time;
use crate::base::process;
use crate::deploy::{Layout, LogLine, LogQuery, Message, second_name, unit_name};

const FOLLOW_POLL: Duration = Duration::from_millis(200);
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(60);
const LINES_FOR_A_FAILURE: usize = 8;
const LINES_FOR_A_TRACE: usize = 40;

pub fn send_logs(query: &LogQuery) -> Result<()> {
    let host = ThisHost::open(query.site.clone())?;
    // A renamed server's lines are still under its old name, and every other start of one behind a gateway has its second.
    let old_names = query
        .servers
        .iter()
        .filter(|name| *name != Layout::GATEWAY_LOG)
        .flat_map(|server| [host.renames.process_of(server), second_name(server)]);
    let servers: BTreeSet<String> = old_names.chain(query.servers.iter().cloned()).collect();
    let query = &LogQuery { servers: servers.into_iter().collect(), ..query.clone() };
    let send_line = |line: LogLine| {
        let server = host.renames.borrower_of(&line.server).unwrap_or(line.server.trim_start_matches('_').into());
        send(&Message::<()>::Log(LogLine { server, ..line }))
    };
    let mut backlog = Backlog::read(&host, query)?;
    backlog.lines.drain(..).try_for_each(send_line)?;
    send(&Message::<()>::CaughtUp)?;
    if !query.follow {
        return Ok(());
    }
    match backlog.rest {
        Rest::Journal(systemd, position) => {
            let mut journalctl = journalctl(systemd, query, &["--follow".into(), "--no-tail".into(), position])
                .stdout(Stdio::piped())
                .spawn()
                .context("cannot run journalctl")?;
            exit_when_unheard(Some(journalctl.id()));
            entries(BufReader::new(journalctl.stdout.take().context("journalctl has no pipe")?))
                .filter_map(|entry| journal_line(&entry, query))
                .try_for_each(send_line)
        }
        Rest::Files(mut files) => {
            exit_when_unheard(None);
            loop {
                std::thread::sleep(FOLLOW_POLL);
                files.read_new().into_iter().try_for_each(send_line)?;
            }
        }
    }
}

pub fn last_lines(host: &ThisHost, server: &str) -> Vec<String> {
    tail(host, server, LINES_FOR_A_FAILURE)
}

/// Puts what their supervisors decided, and what led to it, in the trace.
pub fn trace<'a>(host: &ThisHost, servers: impl Iterator<Item = &'a String>) {
    for server in servers.filter(|_| tracing::enabled!(tracing::Level::DEBUG)) {
        tail(host, server, LINES_FOR_A_TRACE).iter().for_each(|line| tracing::debug!("{server} | {line}"));
    }
}

fn tail(host: &ThisHost, server: &str, lines: usize) -> Vec<String> {
    let (site, servers) = (host.site.clone(), vec![server.into()]);
    let query = LogQuery { site, servers, lines: Some(lines), since: None, follow: false };
    Backlog::read(host, &query)
        .map(|backlog| backlog.lines.into_iter().map(|line| line.text).collect())
        .unwrap_or_default()
}

/// A quiet log gives no write that would fail, so the end of stdin is the only sign that the controller has gone.
fn exit_when_unheard(child: Option<u32>) {
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        let _ =
            child.map(|pid| nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), nix::sys::signal::SIGTERM));
        std::process::exit(0);
    });
}

struct Backlog<'a> {
    lines: Vec<LogLine>,
    rest: Rest<'a>,
}

/// Where to go on from.
enum Rest<'a> {
    Journal(&'a Systemd, String),
    Files(LogFiles),
}

impl<'a> Backlog<'a> {
    fn read(host: &'a ThisHost, query: &LogQuery) -> Result<Backlog<'a>> {
        let Some(systemd) = &host.systemd else {
            let mut files = LogFiles::from_start(host, &query.servers);
            let mut lines = files.read_new();
            lines.retain(|line| query.since.is_none_or(|since| line.time_us / 1_000_000 >= since));
            lines.drain(..lines.len().saturating_sub(query.lines.unwrap_or(usize::MAX)));
            return Ok(Backlog { lines, rest: Rest::Files(files) });
        };
        let limits =
            [query.lines.map(|lines| format!("--lines={lines}")), query.since.map(|since| format!("--since=@{since}"))];
        let mut position = format!("--since=@{}", unix_time());
        let mut journalctl = journalctl(systemd, query, &limits.into_iter().flatten().collect::<Vec<_>>());
        let output =
            process::output_within(&mut journalctl, JOURNAL_TIMEOUT, u64::MAX).context("cannot run journalctl")?;
        let output = output.context("journalctl gave no answer in time; ask for less, with `--since`")?;
        let noted = entries(output.stdout.as_slice())
            .inspect(|entry| position = format!("--after-cursor={}", entry["__CURSOR"].as_str().unwrap_or_default()));
        let lines = noted.filter_map(|entry| journal_line(&entry, query)).collect();
        ensure!(output.status.success(), "the journal cannot be read; add the account to the group systemd-journal");
        Ok(Backlog { lines, rest: Rest::Journal(systemd, position) })
    }
}

fn unit_of(query: &LogQuery, server: &str) -> String {
    if server == Layout::GATEWAY_LOG { query.site.gateway_unit_name() } else { unit_name(server) }
}

fn journalctl(systemd: &Systemd, query: &LogQuery, more: &[String]) -> Command {
    let option = if systemd.is_user { "--user-unit" } else { "--unit" };
    let mut command = Command::new("journalctl");
    command.args(["--output=json", "--all", "--quiet", "--no-pager"]).args(more);
    command.args(query.servers.iter().map(|server| format!("{option}={}", unit_of(query, server))));
    command.stdin(Stdio::null()).stderr(Stdio::null());
    command
}

fn entries(output: impl BufRead) -> impl Iterator<Item = Value> {
    output.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok())
}

fn journal_line(entry: &Value, query: &LogQuery) -> Option<LogLine> {
    let is_about = |server: &&String| {
        ["_SYSTEMD_USER_UNIT", "_SYSTEMD_UNIT", "USER_UNIT", "UNIT"]
            .iter()
            .any(|field| entry[field] == unit_of(query, server))
    };
    // A message that is not printable text comes as a list of bytes.
    let bytes = || serde_json::from_value::<Vec<u8>>(entry["MESSAGE"].clone()).ok();
    Some(LogLine {
        time_us: entry["__REALTIME_TIMESTAMP"].as_str()?.parse().ok()?,
        server: query.servers.iter().find(is_about)?.clone(),
        priority: entry["PRIORITY"].as_str().and_then(|priority| priority.parse().ok()).unwrap_or(6),
        text: entry["MESSAGE"]
            .as_str()
            .map(str::to_owned)
            .or_else(|| Some(String::from_utf8_lossy(&bytes()?).into_owned()))?,
    })
}

/// The log files of some servers, each read from where the last reading stopped.
pub struct LogFiles(Vec<LogFile>);

struct LogFile {
    server: String,
    path: PathBuf,
    reader: Option<BufReader<File>>,
    /// The start of a line whose end is not written yet.
    partial: Vec<u8>,
}

impl LogFiles {
    fn from_start(host: &ThisHost, servers: &[String]) -> LogFiles {
        let open = |server: &String| {
            let [path, older] = host.layout.logs(server);
            LogFile {
                server: server.clone(),
                path,
                reader: File::open(older).ok().map(BufReader::new),
                partial: Vec::new(),
            }
        };
        LogFiles(servers.iter().map(open).collect())
    }

    pub fn from_now(host: &ThisHost, servers: &[String]) -> LogFiles {
        let mut files = LogFiles::from_start(host, servers);
        files.read_new();
        files
    }

    /// In order of time.
    pub fn read_new(&mut self) -> Vec<LogLine> {
        let mut lines: Vec<LogLine> = self.0.iter_mut().flat_map(LogFile::read_new).collect();
        lines.sort_by_key(|line| line.time_us);
        lines
    }
}

impl LogFile {
    fn read_new(&mut self) -> Vec<LogLine> {
        let open_inode =
            self.reader.as_ref().and_then(|reader| reader.get_ref().metadata().ok()).map(|found| found.ino());
        let newer =
            File::open(&self.path).ok().filter(|file| file.metadata().ok().map(|found| found.ino()) != open_inode);
        let mut lines = self.read_to_end();
        if let Some(file) = newer {
            self.reader = Some(BufReader::new(file));
            lines.extend(self.read_to_end());
        }
        lines
    }

    fn read_to_end(&mut self) -> Vec<LogLine> {
        let mut lines = Vec::new();
        while self.reader.as_mut().is_some_and(|reader| reader.read_until(b'\n', &mut self.partial).is_ok())
            && self.partial.ends_with(b"\n")
        {
            lines.extend(file_line(&self.server, String::from_utf8_lossy(&self.partial).trim_end()));
            self.partial.clear();
        }
        lines
    }
}

/// Reads `TIME <PRIORITY>TEXT`.
fn file_line(server: &str, record: &str) -> Option<LogLine> {
    let (time, rest) = record.split_once(" <")?;
    let (priority, text) = rest.split_once('>')?;
    let time_us = humantime::parse_rfc3339(time).ok()?.duration_since(UNIX_EPOCH).ok()?.as_micros() as u64;
    Some(LogLine { time_us, server: server.into(), priority: priority.parse().ok()?, text: text.into() })
}
