//! The comments of the files that were read, each with the line that it is about.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use super::{InputFile, InputPlace, KnownSecrets, comment_start, formats, starred};

/// They speak to a program.
const PRAGMAS: [&str; 7] =
    ["!", "shellcheck ", "yaml-language-server", "vim:", "-*-", "Written by fleet", "/etc/systemd/"];

#[derive(Clone, Debug)]
pub struct Comment {
    /// Where it is itself.
    pub place: InputPlace,
    pub text: String,
    pub is_beside: bool,
}

#[derive(Debug, Default)]
pub struct Comments {
    /// A file's first comments are under its line 0, and its last under the line after its end.
    by_subject: BTreeMap<InputPlace, Vec<Comment>>,
    /// The indentation of each line of each file, unless the line is blank or a comment.
    margins: BTreeMap<Rc<str>, Vec<Option<usize>>>,
}

impl Comments {
    pub fn of<'a>(inputs: impl Iterator<Item = &'a InputFile>, secrets: &KnownSecrets) -> Comments {
        let mut comments = Comments::default();
        inputs.for_each(|input| comments.add(input, secrets));
        comments
    }

    fn add(&mut self, input: &InputFile, secrets: &KnownSecrets) {
        let is_ini = [formats::InputFormat::Preset, formats::InputFormat::Unit].contains(&formats::detect(input));
        let (file, mut waiting, mut margins) = (InputPlace::whole(&input.name), Vec::new(), Vec::new());
        let mut is_top = true;
        for (line, number) in input.text.lines().zip(1..) {
            let marks = if is_ini && (line.starts_with(';') || !line.starts_with("Exec")) { "#;" } else { "#" };
            let (code, rest) = line.split_at(comment_start(line, marks).unwrap_or(line.len()));
            // `# why` in backquotes is how a comment gets into a continued command.
            let text = if code.ends_with('`') { rest.split('`').next().unwrap_or_default() } else { rest };
            let text = text.trim_start_matches(['#', ';']).trim();
            let has_code = !code.trim().trim_end_matches('`').is_empty();
            if is_top && (has_code || (rest.is_empty() && !waiting.is_empty())) {
                self.by_subject.insert(file.clone(), std::mem::take(&mut waiting));
                is_top = false;
            }
            if text.contains(char::is_alphanumeric) && !PRAGMAS.iter().any(|start| text.starts_with(start)) {
                let text = secrets.hide(&starred(text));
                waiting.push(Comment { place: file.at(number), text, is_beside: has_code });
            }
            if has_code && !waiting.is_empty() {
                self.by_subject.insert(file.at(number), std::mem::take(&mut waiting));
            }
            // A section of an INI file holds the lines after it, as if they were indented.
            let unindented = code.trim_start();
            let margin = if is_ini { usize::from(!unindented.starts_with('[')) } else { code.len() - unindented.len() };
            margins.push(has_code.then_some(margin));
        }
        self.by_subject.insert(file.at(margins.len() + 1), waiting);
        self.margins.insert(file.file, margins);
    }

    /// The comments on some lines, but none that is already in `taken`.
    pub fn take<'a>(
        &self,
        subjects: impl IntoIterator<Item = &'a InputPlace>,
        taken: &mut BTreeSet<InputPlace>,
    ) -> Vec<Comment> {
        let subjects: BTreeSet<&InputPlace> = subjects.into_iter().collect();
        let comments = subjects.into_iter().filter_map(|subject| self.by_subject.get(subject)).flatten();
        comments.filter(|comment| taken.insert(comment.place.clone())).cloned().collect()
    }

    /// Every line that has comments.
    pub fn subjects(&self) -> impl Iterator<Item = &InputPlace> {
        self.by_subject.keys()
    }

    /// The lines that belong to a YAML key or an INI section.
    pub fn block(&self, title: &InputPlace) -> Range<InputPlace> {
        let margins = self.margins.get(&title.file).and_then(|margins| margins.get(title.line.checked_sub(1)?..));
        let length = margins.and_then(|margins| {
            let (own, below) = margins.split_first()?;
            Some(below.iter().position(|margin| margin.is_some() && margin <= own).unwrap_or(below.len() + 1))
        });
        title.clone()..title.at(title.line + 1 + length.unwrap_or(0))
    }
}
