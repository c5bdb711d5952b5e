//! The checked profiles in another system's format.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::Serialize;

use super::{Answer, Event, EventSink, Scope, check_all, load};
use crate::base::{count, own_home, suggest};
use crate::check::lint::{Severity, secret};
use crate::config::Survey;
use crate::render::export::{self, Cluster, Export, ExportSource};

pub struct ExportRequest {
    pub scope: Scope,
    pub format: ExportFormat,
    /// What `~` stands for in paths.
    pub home: Option<String>,
    /// Whether a warning makes the answer no.
    pub is_strict: bool,
}

pub enum ExportFormat {
    Kubernetes(Cluster),
    Preset,
    LlamaSwap,
    Prometheus,
    Endpoints,
    Env,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct ExportReport {
    /// Its shape is the other system's.
    content: serde_json::Value,
    /// The same, as the file that the other system reads.
    #[serde(skip)]
    pub text: String,
    /// What could not be checked or expressed.
    #[serde(skip)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub notes: Vec<String>,
    #[serde(skip)]
    is_strict: bool,
}

impl ExportReport {
    pub fn answer(&self) -> Answer {
        (!self.is_strict || self.warnings.is_empty()).into()
    }
}

/// `None` if the profiles have errors, which go to the sink.
pub fn export(request: &ExportRequest, events: &dyn EventSink) -> Result<Option<ExportReport>> {
    let selection = &request.scope.selection;
    let load::Loaded { fleet, facts } = load::offline(&request.scope, &[], events)?;
    let survey = Survey::new(&fleet, &facts);
    let mut lint = load::findings(&survey, selection);
    let skipped = std::mem::take(&mut lint.skipped);
    lint.findings.retain(|finding| finding.severity == Severity::Error);
    if !lint.findings.is_empty() {
        events.emit(Event::Findings(&lint));
        return Ok(None);
    }

    let servers = Vec::from_iter(survey.servers.iter().filter(|server| selection.has(server.profile)));
    let home = request.home.clone();
    let source =
        ExportSource { survey: &survey, servers, home, own_home: own_home(), is_secret: secret::may_be_secret };
    let Export { text, json, remarks } = in_format(&request.format, &source)?;
    let (mut warnings, notes) = remarks.losses_and_notes();
    if !skipped.is_empty() {
        warnings.insert(0, format!("{} could not run; `fleet lint` says why", count(skipped.len(), "check")));
    }
    Ok(Some(ExportReport { content: json, text, warnings, notes, is_strict: request.is_strict }))
}

fn in_format(format: &ExportFormat, source: &ExportSource) -> Result<Export> {
    match format {
        ExportFormat::Kubernetes(cluster) => {
            let named = Vec::from_iter(cluster.images.iter().filter_map(|(runtime, _)| runtime.clone()));
            let runtimes = source.survey.fleet.hosts.iter().flat_map(|host| host.runtimes.keys());
            check_all("runtime", &named, runtimes.map(String::as_str).collect())?;
            export::kubernetes(source, cluster).map_err(load::located)
        }
        ExportFormat::Preset => {
            let running = source.servers.iter().filter(|server| !server.profile.is_stopped());
            let hosts = BTreeSet::from_iter(running.map(|server| server.profile.host.name.as_str()));
            if hosts.len() > 1 {
                bail!("a router serves one host, so add `--host`; {}", suggest("", hosts));
            }
            export::preset(source).map_err(load::located)
        }
        ExportFormat::LlamaSwap => Ok(export::llama_swap(source)),
        ExportFormat::Prometheus => Ok(export::prometheus(source)),
        ExportFormat::Endpoints => Ok(export::endpoints(source)),
        ExportFormat::Env => match source.servers.as_slice() {
            [server] => Ok(export::env(source, server)),
            all => bail!("a client talks to one server, so name it; {}", suggest("", all.iter().map(|it| it.name()))),
        },
    }
}
