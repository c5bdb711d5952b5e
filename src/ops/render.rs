//! Writes each server's unit into a folder, for review.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::{Answer, EventSink, Scope, load};
use crate::base::{files, text};
use crate::config::folder::shown;
use crate::config::{Access, Fleet, Manager, Site, Survey};
use crate::deploy::unit_name;
use crate::render;

const MAX_UNIT_BYTES: u64 = 4 << 20;

pub struct RenderRequest {
    pub scope: Scope,
    pub out: Option<PathBuf>,
    /// Write nothing, and answer no if anything would change.
    pub is_check: bool,
}

#[derive(Serialize)]
pub struct RenderReport {
    pub changes: Vec<UnitChange>,
    /// How many were rendered, changed or not.
    #[serde(skip)]
    pub units: usize,
    #[serde(skip)]
    pub is_check: bool,
}

#[derive(Serialize)]
pub struct UnitChange {
    pub file: String,
    pub action: &'static str,
    #[serde(skip)]
    pub old: Option<String>,
    #[serde(skip)]
    pub new: Option<String>,
}

impl RenderReport {
    pub fn answer(&self) -> Answer {
        (!self.is_check || self.changes.is_empty()).into()
    }
}

/// `None` if the profiles have errors, which go to the sink.
pub fn render(request: &RenderRequest, events: &dyn EventSink) -> Result<Option<RenderReport>> {
    let selection = &request.scope.selection;
    let load::Loaded { fleet, facts } = load::offline(&request.scope, &[], events)?;
    let survey = Survey::new(&fleet, &facts);
    if load::report_file_problems(&fleet, selection, events) || load::report_refusals(&survey, selection, events) {
        return Ok(None);
    }
    let out = request.out.clone().unwrap_or_else(|| default_folder(&fleet));
    let mut units = BTreeMap::new();
    for server in &survey.servers {
        if selection.has(server.profile) && server.profile.host.systemd != Manager::None {
            let unit = render::server(&fleet, server).map_err(load::located)?.unit;
            units.insert(out.join(&server.profile.host.name).join(unit_name(server.name())), unit);
        }
    }
    for host in fleet.hosts.iter().filter(|host| selection.names.is_empty() && selection.has_host(host)) {
        let site = Access::of(&fleet, host).site(&fleet);
        if let Some(unit) = render::gateway(&fleet, host, &site).and_then(|gateway| gateway.unit) {
            units.insert(out.join(&host.name).join(site.gateway_unit_name()), Some(unit));
        }
    }
    let mut report = RenderReport { changes: Vec::new(), units: units.len(), is_check: request.is_check };
    if selection.is_everything() {
        for path in units_of(&fleet, &out) {
            units.entry(path).or_default();
        }
    }

    for (path, new) in units {
        let old = text::read(&path, MAX_UNIT_BYTES).ok();
        let action = match (&old, &new) {
            _ if old == new => continue,
            (None, _) => "create",
            (_, None) => "remove",
            _ => "update",
        };
        if !request.is_check {
            write_or_remove(&path, new.as_deref())?;
        }
        report.changes.push(UnitChange { file: shown(&path), action, old, new });
    }
    Ok(Some(report))
}

/// Beside a folder called `fleet`. A fleet at the top of its repository keeps them inside.
fn default_folder(fleet: &Fleet) -> PathBuf {
    let is_top =
        fleet.folder.join(".git").exists() || std::env::current_dir().is_ok_and(|here| here.starts_with(&fleet.folder));
    let is_inside = is_top && !fleet.folder.ends_with("fleet");
    fleet.folder.parent().filter(|_| !is_inside).unwrap_or(&fleet.folder).join("units")
}

/// The units that this fleet wrote earlier. Any other file there is left alone.
fn units_of(fleet: &Fleet, out: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_ours =
        |path: &PathBuf| text::read(path, MAX_UNIT_BYTES).is_ok_and(|unit| Site::owner_of(&unit) == Some(&fleet.name));
    let is_unit = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "service");
    entries(out.into()).flat_map(entries).filter(is_unit).filter(is_ours).collect()
}

fn write_or_remove(path: &Path, unit: Option<&str>) -> Result<()> {
    if let Some(unit) = unit {
        return files::write(path, unit.as_bytes(), files::PUBLIC);
    }
    files::remove(path)?;
    // This fails, rightly, unless the host's folder is now empty.
    let _ = path.parent().map(std::fs::remove_dir);
    Ok(())
}
