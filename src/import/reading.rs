//! All that one input came to: its servers, their names, and what none of them has.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;

use super::comments::Comments;
use super::{
    Dropped, ImportNote, ImportedServer, InputPlace, InputReader, KnownSecrets, Result, guards, is_among, line_ranges,
};
use crate::config::name_from;
use crate::llama::Key;

/// Parts of a file's name that say nothing of which server it is.
const COMMON_WORDS: &str = "start run launch serve server llama-server llama-cpp llamacpp llama.cpp entrypoint default config \
                            env example sample template local stdin sh bash service container conf cfg txt";
/// A script with more comments that belong to no setting is mostly about itself.
const MOST_OTHER_COMMENTS: usize = 12;

pub struct ImportedInput {
    pub source: String,
    pub servers: Vec<FoundServer>,
    /// Those that concern no one server.
    pub notes: Vec<ImportNote>,
}

pub struct FoundServer {
    /// A valid name for a profile, which another may have too.
    pub name: String,
    pub source: String,
    pub server: ImportedServer,
    /// Where its file lies on this machine.
    pub folder: String,
    pub(super) comments: Rc<Comments>,
    /// Lines of its own whose comments belong to no setting.
    pub(super) other_comments: Vec<InputPlace>,
}

impl ImportedInput {
    /// `label` is the name of the file or the unit.
    pub(super) fn finish(mut reader: InputReader, source: &InputPlace, label: Option<&str>) -> Result<ImportedInput> {
        reader.check_limits(source)?;
        let read = |origin| ImportedServer::read(origin, &mut reader.usage);
        let mut servers: Vec<ImportedServer> = std::mem::take(&mut reader.found).into_iter().map(read).collect();
        let mut secrets = KnownSecrets::default();
        let given = servers.iter_mut().flat_map(|server| std::mem::take(&mut server.secrets));
        reader.usage.secrets.iter().cloned().chain(given).for_each(|value| secrets.add(&value));
        servers.iter_mut().for_each(|server| server.hide(&secrets));

        let mut notes = std::mem::take(&mut reader.notes);
        let comments = Rc::new(Comments::of(reader.opened.values(), &secrets));
        guards::keep(&mut servers, &reader, &comments);
        let owned = share_out_comments(&comments, &servers, &mut notes);
        if !servers.is_empty() {
            let is_loose = servers.iter().all(|server| server.origin.is_loose);
            let reason = if is_loose { "no setting is known by this name" } else { "unused" };
            for (name, place) in reader.usage.unused() {
                notes.push(ImportNote::new(Dropped, place, format!("`{name}`: {reason}")));
            }
        }
        notes.iter_mut().for_each(|note| note.message = secrets.hide(&note.message));
        let mut notes: Vec<ImportNote> = notes.into_iter().sorted().dedup().collect();

        let folder = reader.folder_of(source).to_owned();
        let source = reader.companion.map_or(source.to_string(), |settings| format!("{} and {source}", settings.name));
        let label = label.filter(|_| servers.len() == 1).and_then(particular_part);
        if let [only] = servers.as_mut_slice()
            && only.origin.title.is_none()
        {
            only.notes.append(&mut notes);
        }
        let found = |(mut server, other_comments): (ImportedServer, Vec<InputPlace>)| {
            if let Some(title) = &server.origin.title {
                let block = comments.block(title);
                server.notes.extend(notes.extract_if(.., |note| block.contains(&note.place)));
            }
            let name = name_of(&server, label.as_deref());
            let (folder, source) = (folder.clone(), source.clone());
            FoundServer { name, folder, source, server, comments: comments.clone(), other_comments }
        };
        Ok(ImportedInput { servers: servers.into_iter().zip(owned).map(found).collect(), source, notes })
    }
}

/// `start-coder.sh` is `coder`, and `run.sh` is nothing in particular.
fn particular_part(file: &str) -> Option<String> {
    let is_common = |word: &&str| COMMON_WORDS.split_whitespace().any(|common| common.eq_ignore_ascii_case(word));
    let parts: Vec<&str> = file.split('.').filter(|part| !part.is_empty()).collect();
    let (first, last) =
        (parts.iter().position(|part| !is_common(part))?, parts.iter().rposition(|part| !is_common(part))?);
    let name = parts[first..=last].join(".");
    let with_verb = name.split_once(['-', '_']).filter(|(verb, _)| is_among(verb, "start run launch serve"));
    let name = with_verb.map_or(&*name, |(_, rest)| rest);
    (!is_common(&name)).then(|| name.into())
}

fn name_of(server: &ImportedServer, label: Option<&str>) -> String {
    let given = server.origin.variant.clone().or(label.map(str::to_owned));
    let by_value =
        || [Key::Alias, Key::Model].into_iter().find_map(|key| server.value(key)).map(|value| value.to_string());
    name_from(&given.or_else(by_value).unwrap_or("server".into()))
}

/// For each server, the lines whose comments go at its end. Those that go nowhere are reported.
fn share_out_comments(
    comments: &Comments,
    servers: &[ImportedServer],
    notes: &mut Vec<ImportNote>,
) -> Vec<Vec<InputPlace>> {
    let used: BTreeSet<&InputPlace> = servers.iter().flat_map(ImportedServer::places).collect();
    let is_used = |subject: &&InputPlace| match subject.line {
        0 => used.range::<&InputPlace, _>(subject..).next().is_some_and(|place| place.file == subject.file),
        _ => used.contains(subject),
    };
    let mut spare: Vec<InputPlace> = comments.subjects().filter(|subject| !is_used(subject)).cloned().collect();
    let are_few = comments.take(&spare, &mut BTreeSet::new()).len() <= MOST_OTHER_COMMENTS;
    let own = |server: &ImportedServer| match server.origin.title.as_ref().map(|title| comments.block(title)) {
        Some(block) => spare.extract_if(.., |subject| block.contains(subject)).collect(),
        None if servers.len() == 1 && are_few => std::mem::take(&mut spare),
        None => Vec::new(),
    };
    let owned = servers.iter().map(own).collect();

    let unplaced = comments.take(spare.iter().filter(|_| !servers.is_empty()), &mut BTreeSet::new());
    for places in
        unplaced.into_iter().map(|comment| comment.place).into_group_map_by(|place| place.file.clone()).into_values()
    {
        let message = format!("comments that are about no setting, at {}", line_ranges(&places));
        notes.push(ImportNote::new(Dropped, &places[0], message));
    }
    owned
}
