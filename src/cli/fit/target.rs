//! The one server that `--solve` and `--grid` are about: a profile, or a bare command line.

use anyhow::{Result, anyhow};

use super::report::{HostReport, Report, ServerReport};
use crate::check::solve::Subject;
use crate::config::edit::Edit;
use crate::llama::spell::spell;
use crate::llama::{Build, Settings};

pub struct Target<'a> {
    pub subject: Subject<'a>,
    pub name: String,
    /// None for a bare command line.
    pub host: Option<String>,
    pub is_running: bool,
    pub build: Option<&'a Build>,
    /// What `--set` asks of a command line. A profile has it already.
    pub fixed: Vec<Edit>,
}

impl Target<'_> {
    pub fn after(&self, edits: &[Edit]) -> Vec<Edit> {
        [&self.fixed, edits].concat()
    }

    pub fn report(&self, edits: &[Edit]) -> Result<Report> {
        let (subject, edits) = (&self.subject, self.after(edits));
        let estimate = subject.estimate(&edits).map_err(|cause| anyhow!(cause))?;
        let fits = subject.has_room_for(&estimate);
        let mut ledger = subject.neighbours.clone();
        if self.is_running {
            ledger.charge(&self.name, &estimate, &subject.gpus);
        }
        let server = ServerReport {
            name: self.name.clone(),
            is_running: self.is_running,
            gpus: subject.gpus.clone(),
            advice: if fits { Vec::new() } else { subject.advise(&edits) },
            estimate,
            fits,
        };
        let host = HostReport { name: self.host.clone(), ledger, servers: vec![server] };
        Ok(Report { hosts: vec![host], unknown: Vec::new() })
    }

    /// Edits as the flags of its build.
    pub fn flags(&self, edits: &[Edit]) -> String {
        let all = self.subject.settings(&self.after(edits));
        let edited = all.iter().filter(|(key, _)| edits.iter().any(|edit| edit.replaces(*key)));
        let settings: Settings = edited.map(|(key, value)| (key, value.clone())).collect();
        spell(&settings, self.build).flags.concat().join(" ")
    }
}
