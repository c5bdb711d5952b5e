//! `fleet lint` and `fleet explain`: every problem at once, and the rules that find them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Answer, EventSink, Loaded, Scope, Selection, load};
use crate::base::closest;
use crate::check::lint::format::fit_table;
use crate::check::lint::{Report, Rule};
use crate::config::{Fleet, Survey, folder};

pub struct LintRequest {
    pub scope: Scope,
    /// Whether warnings and skipped checks fail too.
    pub is_strict: bool,
    pub table: Option<FitTableRequest>,
}

/// Asks for the fit table, in Markdown.
pub struct FitTableRequest {
    /// The fleet before a change, to compare with.
    pub base: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct LintReport {
    #[serde(flatten)]
    pub found: Report,
    #[serde(skip)]
    pub passes: bool,
    /// How many were checked.
    #[serde(skip)]
    pub profiles: usize,
    #[serde(skip)]
    pub table: Option<String>,
}

impl LintReport {
    pub fn answer(&self) -> Answer {
        self.passes.into()
    }
}

pub fn lint(request: &LintRequest, events: &dyn EventSink) -> Result<LintReport> {
    let selection = &request.scope.selection;
    let Loaded { fleet, facts } = load::offline(&request.scope, &[], events)?;
    let survey = Survey::new(&fleet, &facts);
    let found = load::findings(&survey, selection);
    Ok(LintReport {
        passes: found.passes(request.is_strict),
        profiles: fleet.profiles.iter().filter(|profile| selection.has(profile)).count() + fleet.unresolved.len(),
        table: request.table.as_ref().map(|table| table.render(&survey, selection)).transpose()?,
        found,
    })
}

impl FitTableRequest {
    pub(super) fn render(&self, survey: &Survey, selection: &Selection) -> Result<String> {
        let base = self.base.as_deref().map(|base| read_base(base, survey.fleet)).transpose();
        let base = base.context("cannot read the fleet that `--base` names")?;
        let base = base.as_ref().map(|Loaded { fleet, facts }| Survey::new(fleet, facts));
        Ok(fit_table::render(survey, base.as_ref(), |profile| selection.has(profile)))
    }
}

fn read_base(path: &Path, changed: &Fleet) -> Result<Loaded> {
    let mut base = Loaded::of(Fleet::read(&folder::read(&folder::find(Some(path))?)?, |_, _| false))?;
    // Relative paths are rendered from the folder, and a copy's place must not look like a change.
    base.fleet.folder.clone_from(&changed.folder);
    Ok(base)
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ExplainReport {
    One(&'static Rule),
    All { rules: Vec<&'static Rule> },
}

/// One rule, or all of them.
pub fn explain(rule: Option<&str>) -> Result<ExplainReport> {
    let Some(written) = rule else { return Ok(ExplainReport::All { rules: Rule::all().collect() }) };
    let id = written.to_ascii_lowercase().replace('_', "-");
    Rule::find(&id).map(ExplainReport::One).with_context(|| match closest(&id, Rule::all().map(|rule| rule.id)) {
        Some(near) => format!("there is no rule `{written}`; did you mean `{near}`?"),
        None => format!("there is no rule `{written}`; `fleet explain` lists them"),
    })
}
