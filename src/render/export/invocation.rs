//! A server's command line taken apart again, for formats that start it in their own way.

use std::collections::BTreeMap;

use super::{ExportSource, Remarks};
use crate::config::facts::Image;
use crate::config::{Blocker, Server};
use crate::deploy::Download;
use crate::llama::{FileRole, Key, argv};
use crate::render::{Command, Shipping, command};

pub struct ExportedCommand {
    pub program: String,
    pub is_unified: bool,
    pub image: Option<Image>,
    pub flags: Vec<ExportedFlag>,
    pub variables: Vec<(String, ExportedVariable)>,
    pub gpus: Vec<usize>,
    pub downloads: Vec<Download>,
    shipped: BTreeMap<String, String>,
}

pub struct ExportedFlag {
    /// As llama-server reads it.
    pub spelling: String,
    /// `None` for a flag that the table does not describe.
    pub key: Option<Key>,
    pub values: Vec<String>,
    /// Such a flag is in a profile only as `extra_args`.
    pub is_secret: bool,
}

pub enum ExportedVariable {
    Text(String),
    /// With its file on the host. Without one it is written in the profile, which allows that; it goes no further.
    Secret(Option<String>),
}

impl ExportedCommand {
    pub fn of(
        source: &ExportSource,
        server: &Server,
        shipping: Shipping,
        remarks: &mut Remarks,
    ) -> Result<ExportedCommand, Blocker> {
        let Command { program, is_unified, build, flags, env, env_files, gpus, files, downloads } =
            command(source.survey.fleet, server, shipping)?;
        if let Err(blocker) = &server.build {
            remarks.loss(server, format!("flags have their newest spellings, since {blocker}"));
        }
        let flag = |mut words: Vec<String>| {
            let spelling = argv::parse(&words, server.build.as_deref().ok()).into_iter().next()?.flag;
            let (key, values) = (argv::lookup(&spelling).map(|(key, _)| key), words.split_off(1));
            let is_secret = key.is_none() && values.iter().any(|value| (source.is_secret)(&spelling, value));
            Some(ExportedFlag { spelling, key, values, is_secret })
        };
        let written = env.into_iter().map(|(name, text)| match (source.is_secret)(&name, &text) {
            true => (name, ExportedVariable::Secret(None)),
            false => (name, ExportedVariable::Text(text)),
        });
        let in_files = env_files.into_iter().map(|(name, path)| (name, ExportedVariable::Secret(Some(path))));
        let (flags, variables) = (flags.into_iter().filter_map(flag).collect(), written.chain(in_files).collect());
        let image = build.pin.and_then(|pin| pin.image().cloned());
        Ok(ExportedCommand { program, is_unified, image, flags, variables, gpus, downloads, shipped: files })
    }

    /// Replaces each path in the flags. `locate` is also given the text of a file that is shipped with the server.
    pub fn map_paths(
        &mut self,
        mut locate: impl FnMut(Key, FileRole, &str, Option<&str>) -> Result<String, Blocker>,
    ) -> Result<(), Blocker> {
        for flag in &mut self.flags {
            let Some((key, role)) = flag.key.and_then(|key| Some((key, key.setting().kind.file_role()?))) else {
                continue;
            };
            let Some(word) = flag.values.first_mut() else { continue };
            let is_list = key.setting().kind.item().is_some();
            let located = word.split(|c| is_list && c == ',').map(|item| {
                let (path, scale) = role.split_scale(item);
                let text = self.shipped.iter().find(|(name, _)| path.ends_with(*name)).map(|(_, text)| text.as_str());
                Ok(locate(key, role, path, text)? + scale)
            });
            *word = located.collect::<Result<Vec<_>, Blocker>>()?.join(",");
        }
        Ok(())
    }

    pub fn flag(&self, key: Key) -> Option<&ExportedFlag> {
        self.flags.iter().rfind(|flag| flag.key == Some(key))
    }
}

impl ExportedFlag {
    /// As the profile names it.
    pub fn name(&self) -> &str {
        self.key.map_or(&self.spelling, |key| key.name())
    }
}

/// One word for a shell, in a command that the user is told to run.
pub fn quoted(word: &str) -> String {
    let quote = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
    word.strip_prefix("~/").map_or_else(|| quote(word), |rest| format!("\"$HOME\"/{}", quote(rest)))
}
