//! The README and the pages under `docs/`.

use std::fs;

pub const WALKTHROUGH: &str = "docs/walkthrough.md";

pub struct Page {
    /// From the top of the repository.
    pub path: String,
    pub text: String,
}

pub struct Block<'a> {
    pub language: &'a str,
    pub text: &'a str,
}

/// A command of a `console` block, and the lines that it is shown to print.
pub struct Step<'a> {
    pub command: &'a str,
    shown: Vec<&'a str>,
}

pub fn pages() -> Vec<Page> {
    let names = fs::read_dir(super::repository().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let paths = names.map(|name| format!("docs/{}", name.display())).chain(["README.md".into()]);
    paths.filter(|path| path.ends_with(".md")).map(|path| Page::read(&path)).collect()
}

impl Page {
    pub fn read(path: &str) -> Page {
        Page { path: path.into(), text: fs::read_to_string(super::repository().join(path)).unwrap() }
    }

    /// The fenced blocks of code.
    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let fenced = self.text.split("\n```").skip(1).step_by(2);
        fenced.filter_map(|block| block.split_once('\n')).map(|(language, text)| Block { language, text })
    }

    /// The lines outside them.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("\n```").step_by(2).flat_map(str::lines)
    }
}

impl<'a> Block<'a> {
    pub fn steps(&self) -> Vec<Step<'a>> {
        let Some(session) = self.text.strip_prefix("$ ").filter(|_| self.language == "console") else {
            return Vec::new();
        };
        let step = |text: &'a str| {
            let mut lines = text.lines();
            Step {
                command: lines.next().unwrap(),
                shown: lines.filter(|line| !["", "..."].contains(&line.trim())).collect(),
            }
        };
        session.split("\n$ ").map(step).collect()
    }

    /// The file that a block shows whole, which a comment in its first line names.
    pub fn file(&self) -> Option<&'a str> {
        self.text.lines().next()?.strip_prefix("# ").filter(|comment| comment.contains('.') && !comment.contains(' '))
    }
}

impl Step<'_> {
    /// A page may leave out lines, and the end of one as `...`, but not add or reorder any. Lines are compared by their `gist`.
    pub fn first_line_missing_from(&self, printed: &str, gist: impl Fn(&str) -> String) -> Option<&str> {
        let mut lines = printed.lines().map(&gist);
        let is_shown = |line: String, shown: &str| match shown.strip_suffix(" ...") {
            Some(start) => line.starts_with(&gist(start)),
            None => line == gist(shown),
        };
        self.shown.iter().copied().find(|shown| !lines.any(|line| is_shown(line, shown)))
    }
}
