use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::output::{self, Format};
use super::selection::Selection;
use super::{Answer, Globals, load};
use crate::base::text::count;
use crate::base::{files, text};
use crate::config::folder::shown;
use crate::config::survey::Survey;
use crate::config::{Fleet, Manager, Site};
use crate::deploy::unit_name;
use crate::render;

const MAX_UNIT_BYTES: u64 = 4 << 20;

/// Write each server's systemd unit to units/HOST/, for review
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet render
  fleet render --check
  fleet render moe --out review")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Where to write [default: units, beside the fleet's folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write nothing, and exit 1 if anything would change
    #[arg(long)]
    check: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

struct Difference {
    path: PathBuf,
    old: Option<String>,
    new: Option<String>,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let load::Loaded { fleet, facts } = load::offline(globals, &args.selection, &[])?;
    let survey = Survey::new(&fleet, &facts);
    if load::show_file_problems(&fleet, &args.selection) || load::show_refusals(&survey, &args.selection) {
        return Ok(Answer::No);
    }
    let out = args.out.unwrap_or_else(|| default_folder(&fleet));
    let mut units = BTreeMap::new();
    for server in &survey.servers {
        if args.selection.has(server.profile) && server.profile.host.systemd != Manager::None {
            let unit = render::server(&fleet, server).map_err(load::located)?.unit;
            units.insert(out.join(&server.profile.host.name).join(unit_name(server.name())), unit);
        }
    }
    let total = units.len();
    if args.selection.is_everything() {
        for path in units_of(&fleet, &out) {
            units.entry(path).or_default();
        }
    }

    let compared =
        units.into_iter().map(|(path, new)| Difference { old: text::read(&path, MAX_UNIT_BYTES).ok(), new, path });
    let differences: Vec<Difference> = compared.filter(|unit| unit.old != unit.new).collect();
    if !args.check {
        differences.iter().try_for_each(Difference::write)?;
    }
    match args.format {
        Format::Json => {
            let changes: Vec<_> =
                differences.iter().map(|unit| json!({"file": shown(&unit.path), "action": unit.action()})).collect();
            output::print_json(&json!({"changes": changes}))?;
        }
        Format::Text => output::print(report(&differences, total, args.check))?,
    }
    Ok((!args.check || differences.is_empty()).into())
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
    entries(out.into())
        .flat_map(entries)
        .filter(|path| path.extension().is_some_and(|ending| ending == "service"))
        .filter(is_ours)
        .collect()
}

fn report(differences: &[Difference], total: usize, is_check: bool) -> String {
    let describe = |unit: &Difference| {
        let diff =
            unit.old.as_ref().zip(unit.new.as_ref()).filter(|_| is_check).map(|(old, new)| output::diff(old, new));
        format!("{} {}\n{}", unit.action(), shown(&unit.path), diff.unwrap_or_default())
    };
    let summary = match (differences.len(), is_check) {
        (0, _) => format!("{}, all up to date", count(total, "unit")),
        (changed, true) => format!("{} out of date; run `fleet render`", count(changed, "unit")),
        (changed, false) => format!("{} changed", count(changed, "unit")),
    };
    differences.iter().map(describe).collect::<String>() + &summary + "\n"
}

impl Difference {
    fn action(&self) -> &'static str {
        match (&self.old, &self.new) {
            (None, _) => "create",
            (_, None) => "remove",
            _ => "update",
        }
    }

    fn write(&self) -> Result<()> {
        let Some(unit) = &self.new else {
            files::remove(&self.path)?;
            // This fails, rightly, unless the host's folder is now empty.
            let _ = self.path.parent().map(std::fs::remove_dir);
            return Ok(());
        };
        files::write(&self.path, unit.as_bytes(), files::PUBLIC)
    }
}
