//! `--write`: edits made in a profile's file, checked before anything is saved.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};

use crate::base::{files, text};
use crate::check::lint::{self, Finding, Severity};
use crate::config::secrets::{secrets_in, without_secrets};
use crate::config::{Edit, Fleet, Server, Source, Survey, folder};
use crate::llama::Key;
use crate::ops::EventSink;

pub struct Rewrite {
    /// As the user would type it.
    pub file: String,
    old: Vec<u8>,
    new: Vec<u8>,
    /// The other profiles that change with it, through `extends`.
    heirs: Vec<String>,
}

impl Rewrite {
    /// Reads the file afresh. It refuses to change a locked key, or to give any profile a new lint error.
    pub fn prepare(survey: &Survey, name: &str, edits: &[Edit]) -> Result<Rewrite> {
        let server = survey.server(name).with_context(|| format!("there is no profile `{name}`"))?;
        let file = server.profile.start().source.name.clone();
        let by_hand = Vec::from_iter(edits.iter().map(|edit| format!("`{edit}`"))).join(", ");
        Rewrite::checked(survey, server, &file, edits).with_context(|| format!("cannot write {by_hand} in {file}"))
    }

    fn checked(survey: &Survey, server: &Server, file: &str, edits: &[Edit]) -> Result<Rewrite> {
        let mut files = folder::read(&survey.fleet.folder)?;
        let before = Fleet::read(&files, |_, _| false);
        let old = fs::read(file)?;
        let new =
            files.edit(server.name(), &old, edits, server.build.as_deref().ok()).map_err(|cause| anyhow!(cause))?;
        let after = Fleet::read(&files, |_, _| false);
        let (before, after) = (Survey::new(&before, survey.facts), Survey::new(&after, survey.facts));

        let changes = |was: &Server| {
            let differs = |key: &Key| {
                after.server(was.name()).is_some_and(|is| is.settings().get(*key) != was.settings().get(*key))
            };
            Vec::from_iter(Key::all().filter(differs))
        };
        let mut own_changes = before.server(server.name()).into_iter().flat_map(changes);
        let is_edited = |key| edits.iter().any(|edit| edit.replaces(key));
        if let Some(key) = own_changes.find(|&key| is_edited(key) && server.profile.lock_on(key.name()).is_some()) {
            bail!("`{}` is locked", key.name());
        }
        let known = errors(&before);
        let is_new = |found: &Finding| {
            !known.iter().any(|old| (old.rule, &old.span.source.name) == (found.rule, &found.span.source.name))
        };
        if let Some(error) = errors(&after).into_iter().find(is_new) {
            bail!("the fleet would have a new error, at {}: {}", error.span, error.message);
        }
        let heirs = before.servers.iter().filter(|other| other.name() != server.name() && !changes(other).is_empty());
        Ok(Rewrite { file: file.into(), old, new, heirs: heirs.map(|heir| heir.name().into()).collect() })
    }

    /// The file before and after, to be shown.
    pub fn shown_texts(&self) -> [String; 2] {
        [&self.old, &self.new].map(|bytes| {
            let source = Source::new(&self.file, text::decode(bytes).unwrap_or_default());
            without_secrets(&source, &secrets_in(&source))
        })
    }

    /// Replaces the file in one step. A link stays a link.
    pub fn save(&self, events: &dyn EventSink) -> Result<()> {
        if self.old == self.new {
            events.note(format!("{} says this already", self.file));
            return Ok(());
        }
        let cannot = || format!("cannot write {}", self.file);
        let path: PathBuf = fs::canonicalize(&self.file).with_context(cannot)?;
        if fs::read(&path).with_context(cannot)? != self.old {
            bail!("{} was changed meanwhile, so it is left as it is; run this again", self.file);
        }
        files::write_durably(&path, &self.new, fs::metadata(&path).with_context(cannot)?.permissions().mode())?;
        for heir in &self.heirs {
            events.warning(format!("`{heir}` extends this profile, and changes with it"));
        }
        events.note(format!("wrote {}; `fleet apply` deploys it", self.file));
        Ok(())
    }
}

fn errors(survey: &Survey) -> Vec<Finding> {
    lint::lint(survey).findings.into_iter().filter(|finding| finding.severity == Severity::Error).collect()
}
