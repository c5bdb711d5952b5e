//! What reading one input has found so far, and the limits that it is held to.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::command::{MAX_VARIABLES, StartCommand};
use super::{Assumed, ImportNote, InputError, InputPlace, NoteKind, Result, Review, Word, is_known, path};
use crate::base::secret::is_secret_name;

/// Bytes that may be copied. Real scripts take less than a hundredth of it.
const BUDGET: usize = 64 << 20;
const MAX_DEPTH: usize = 100;
const MAX_SERVERS: usize = 256;

/// The files of this machine, for those that an input names.
pub trait InputFiles {
    fn is_file(&self, path: &str) -> bool;
    /// The error is the cause.
    fn read(&self, path: &str) -> std::result::Result<InputFile, String>;
    /// The paths of a folder's files, in order.
    fn list(&self, folder: &str) -> Vec<String>;
}

#[derive(Clone, Debug)]
pub struct InputFile {
    /// Absolute.
    pub path: String,
    /// As the user would type it.
    pub name: String,
    pub text: String,
}

pub struct InputReader<'f> {
    files: &'f dyn InputFiles,
    /// Every file that the user named.
    given: &'f [InputFile],
    /// Stands for any settings file that cannot be found.
    pub companion: Option<&'f InputFile>,
    /// For a script that gives up early, for want of an argument or a variable.
    pub reads_past_exits: bool,
    /// The first `exit` that was read past.
    pub first_exit: Option<InputPlace>,
    /// Where a file of variables is named that could not be read.
    pub unread_settings: Option<InputPlace>,
    pub found: Vec<StartCommand>,
    /// Counts every start of a server, even of one that was already found.
    pub starts: usize,
    pub notes: Vec<ImportNote>,
    pub usage: Usage,
    /// The files that were read, by the name that places give them.
    pub opened: BTreeMap<Rc<str>, InputFile>,
    /// The scripts that are being followed.
    pub scripts: Vec<String>,
    /// What a script wrote with a here-document, by its path.
    pub written: BTreeMap<String, Word>,
    spent: usize,
    depth: usize,
    exceeded: Option<String>,
}

/// The variables that were set, and those that anything read.
#[derive(Debug, Default)]
pub struct Usage {
    pub defined: BTreeMap<String, InputPlace>,
    pub read: BTreeSet<String>,
    /// Those that went into a profile as they are.
    pub kept: BTreeSet<String>,
    /// The values of those that are named like secrets.
    pub secrets: BTreeSet<String>,
}

impl Usage {
    pub fn define(&mut self, name: &str, place: &InputPlace) {
        self.defined.insert(name.into(), place.clone());
    }

    pub fn read(&mut self, name: &str) {
        self.read.insert(name.into());
    }

    /// Remembers a secret, so that it is known again in a comment or inside another value.
    pub fn watch(&mut self, name: &str, value: &str) {
        if is_secret_name(name) {
            self.secrets.insert(value.into());
        }
    }

    pub fn unused(&self) -> impl Iterator<Item = (&String, &InputPlace)> {
        let is_used = |name: &String| self.read.contains(name) || self.kept.contains(name) || name == "IFS";
        self.defined.iter().filter(move |(name, _)| !is_used(name))
    }
}

impl<'f> InputReader<'f> {
    pub fn new(files: &'f dyn InputFiles, given: &'f [InputFile]) -> InputReader<'f> {
        InputReader {
            files,
            given,
            companion: None,
            reads_past_exits: false,
            first_exit: None,
            unread_settings: None,
            found: Vec::new(),
            starts: 0,
            notes: Vec::new(),
            usage: Usage::default(),
            opened: BTreeMap::new(),
            scripts: Vec::new(),
            written: BTreeMap::new(),
            spent: 0,
            depth: 0,
            exceeded: None,
        }
    }

    /// A reader of the same files, with nothing read yet.
    pub fn afresh(&self) -> InputReader<'f> {
        InputReader::new(self.files, self.given)
    }

    /// False once any limit is passed, when every caller gives up.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.spent = self.spent.saturating_add(bytes);
        self.is_within(self.spent <= BUDGET, || format!("following it takes more than {} MiB of text", BUDGET >> 20))
    }

    pub fn descend(&mut self) -> bool {
        let cause = || format!("its commands, functions and files are nested more than {MAX_DEPTH} deep");
        let may = self.is_within(self.depth < MAX_DEPTH, cause);
        self.depth += usize::from(may);
        may
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    fn is_within(&mut self, holds: bool, cause: impl FnOnce() -> String) -> bool {
        if !holds {
            self.exceeded.get_or_insert_with(cause);
        }
        self.exceeded.is_none()
    }

    pub fn check_limits(&self, file: &InputPlace) -> Result<()> {
        let cure = "start its server, and run `fleet import --running`";
        self.exceeded.as_ref().map_or(Ok(()), |cause| Err(InputError::new(file, format!("{cause}; {cure}"))))
    }

    pub fn note(&mut self, kind: NoteKind, place: &InputPlace, message: impl AsRef<str>) {
        if self.spend(message.as_ref().len() * 8) {
            self.notes.push(ImportNote::new(kind, place, message));
        }
    }

    /// Whether a command is within the limits.
    pub fn admits(&mut self, command: &StartCommand) -> bool {
        let cause = || format!("it gives a command more than {MAX_VARIABLES} variables");
        self.is_within(command.env.len() <= MAX_VARIABLES, cause) && self.spend(command.weight() * 4)
    }

    pub fn add(&mut self, server: StartCommand) {
        self.starts += 1;
        if self.admits(&server)
            && !self.found.iter().any(|earlier| earlier.is_same_as(&server))
            && self.is_within(self.found.len() < MAX_SERVERS, || format!("it starts more than {MAX_SERVERS} servers"))
        {
            self.found.push(server);
        }
    }

    /// The folder of the file that a place is in.
    pub fn folder_of(&self, place: &InputPlace) -> &str {
        self.opened.get(&place.file).map_or(".", |input| path::parent(&input.path))
    }

    /// The file that a path means. Files are often copied off their host, so one of the same name will do.
    pub fn locate(&self, wanted: &str, from: &InputPlace) -> Option<String> {
        let (name, folder) = (path::file_name(wanted), self.folder_of(from));
        let exists = |path: &String| is_known(path) && (self.written.contains_key(path) || self.files.is_file(path));
        let shared_end =
            |input: &&InputFile| input.path.rsplit('/').zip(wanted.rsplit('/')).take_while(|(a, b)| a == b).count();
        let is_copy = |input: &&InputFile| {
            let ending = path::file_name(&input.path).strip_prefix(name);
            ending.is_some_and(|ending| ["", ".example", ".sample", ".template", ".dist"].contains(&ending))
        };
        let given = self.given.iter().filter(is_copy).max_by_key(shared_end);
        let nearby = path::inside(wanted, folder).map(|_| wanted.to_owned());
        let candidates =
            [nearby, given.map(|input| input.path.clone()), Some(wanted.into()), Some(path::join(folder, name))];
        candidates.into_iter().flatten().find(exists)
    }

    /// Where to look for a folder's files, best first: among those that were named, in it, and beside the place.
    pub fn candidates_in(&self, folder: &str, from: &InputPlace) -> [Vec<String>; 3] {
        let others = self.given.iter().filter(|input| *input.name != *from.file);
        [others.map(|input| input.path.clone()).collect(), self.list(folder), self.list(self.folder_of(from))]
    }

    pub fn first_line(&self, wanted: &str, from: &InputPlace) -> Option<String> {
        let found = self.locate(wanted, from)?;
        let text = self.written.get(&found).map(|text| text.to_string());
        text.or_else(|| Some(self.files.read(&found).ok()?.text))?.lines().next().map(str::to_owned)
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        if is_known(folder) { self.files.list(folder) } else { Vec::new() }
    }

    /// The error is the cause.
    pub fn open(&mut self, wanted: &str, from: &InputPlace) -> std::result::Result<Word, String> {
        let found = self.locate(wanted, from).ok_or("it is not here; name a copy of it too")?;
        if let Some(text) = self.written.get(&found) {
            return Ok(text.clone());
        }
        let input = self.files.read(&found)?;
        if found != wanted && is_known(wanted) {
            self.note(Assumed, from, format!("`{wanted}` was read from {}", input.name));
        }
        self.take(&input).map_err(|error| error.message)
    }

    /// The text of a file, which is kept for its comments.
    pub fn take(&mut self, input: &InputFile) -> Result<Word> {
        let file = InputPlace::whole(&input.name);
        if input.text.contains('\0') {
            return Err(InputError::new(&file, "it is not a text file; name a script, a unit or a file of settings"));
        }
        // What copying from a web page leaves behind.
        let lines = input.text.split('\n').map(|line| if line.starts_with("```") { "" } else { line });
        let text = lines.collect::<Vec<_>>().join("\n");
        self.spend(text.len());
        let word = Word::of_lines(&text, &file);
        self.opened.insert(file.file, InputFile { text, ..input.clone() });
        Ok(word)
    }

    /// A file of variables, whose absence is reported.
    pub fn open_settings(&mut self, wanted: &str, from: &InputPlace) -> Option<Word> {
        if let Some(companion) = self.companion.filter(|_| self.locate(wanted, from).is_none()) {
            return self.take(companion).ok();
        }
        let opened = self.open(wanted, from);
        if let Err(cause) = &opened {
            self.unread_settings.get_or_insert(from.clone());
            self.note(Review, from, format!("`{wanted}` was not read: {cause}"));
        }
        opened.ok()
    }

    /// The file that lists a proxy's models. The proxy counts as a start even without it.
    pub fn open_models(&mut self, proxy: &str, wanted: &str, from: &InputPlace) -> Option<Word> {
        self.starts += 1;
        let opened = self.open(wanted, from);
        opened
            .map_err(|cause| {
                self.note(Review, from, format!("this is {proxy}, whose models are in `{wanted}`: {cause}"))
            })
            .ok()
    }
}
