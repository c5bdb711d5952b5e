//! A unit's lines, specifiers and command lines. See systemd.syntax(7).

use crate::config::Manager;
use crate::import::command::{OriginalUnit, StartCommand};
use crate::import::{
    Escapes, InputPlace, InputReader, Review, Unknown, Word, before_comment, is_name, name_length, split,
};

pub struct UnitLine {
    /// In lower case.
    pub section: String,
    pub name: String,
    pub value: Word,
    pub place: InputPlace,
}

impl UnitLine {
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

pub fn lines(reader: &mut InputReader, text: &Word) -> Vec<UnitLine> {
    let (mut lines, mut section, mut whole) = (Vec::new(), String::new(), Word::default());
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])).chain([""]) {
        let line = before_comment(line, "#");
        let continues = (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
        whole.push(&text.part(&line[..line.len() - usize::from(continues)]));
        if continues {
            whole.push_str(" ");
            continue;
        }
        let whole = std::mem::take(&mut whole);
        if let Some(name) = whole.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            section = name.to_ascii_lowercase();
        } else if let Some((name, value)) =
            whole.split_once('=').filter(|(name, _)| is_name(&name.trim().replace('-', "_")))
        {
            let (name, value) = (name.trim().into(), whole.part(value.trim()));
            lines.push(UnitLine { section: section.clone(), name, value, place: whole.first_place() });
        } else if !whole.trim().is_empty() {
            let message = "systemd ignores this line, and so does the import; the line before it may lack its `\\`";
            reader.note(Review, &whole.first_place(), message);
        }
    }
    lines
}

/// An empty value takes back all the earlier ones of its name.
pub fn in_force(lines: Vec<UnitLine>) -> Vec<UnitLine> {
    let mut reset = std::collections::HashSet::new();
    let stands = |line: &UnitLine| {
        let name = line.name.to_ascii_lowercase();
        reset.extend(line.value.is_empty().then(|| name.clone()));
        !reset.contains(&name)
    };
    let mut kept: Vec<UnitLine> = lines.into_iter().rev().filter(stands).collect();
    kept.reverse();
    kept
}

pub struct Specifiers<'a> {
    name: String,
    is_system: bool,
    user: Option<&'a str>,
}

impl<'a> Specifiers<'a> {
    pub fn new(unit: &OriginalUnit, user: Option<&'a str>) -> Specifiers<'a> {
        let is_system = unit.manager == Some(Manager::System);
        Specifiers { name: unit.name.trim_end_matches(".service").into(), is_system, user }
    }

    /// The manager's, whatever `User` says.
    pub fn home(&self) -> &'static str {
        if self.is_system { "/root" } else { "~" }
    }

    pub fn fill(&self, word: &Word) -> Word {
        let (prefix, instance) = self.name.split_once('@').unwrap_or((&self.name, ""));
        let by_manager = |system: &str, user: &str| if self.is_system { system } else { user }.to_owned();
        word.substitute('%', |rest| {
            let letter = rest.chars().next().filter(|letter| letter.is_ascii_alphabetic() || *letter == '%')?;
            let text = match letter {
                '%' => "%".into(),
                'h' => self.home().into(),
                'i' | 'I' => instance.into(),
                'p' | 'P' => prefix.into(),
                'N' => self.name.clone(),
                'n' => format!("{}.service", self.name),
                'E' => by_manager("/etc", "~/.config"),
                'S' => by_manager("/var/lib", "~/.local/state"),
                'C' => by_manager("/var/cache", "~/.cache"),
                'u' if self.is_system => self.user.unwrap_or("root").into(),
                'u' => Unknown::Unset("$USER".into()).to_text(),
                _ => Unknown::Other(format!("whatever systemd makes of `%{letter}`")).to_text(),
            };
            Some((1, Word::unplaced(text)))
        })
    }
}

/// The arguments of an `ExecStart`: `${NAME}` is replaced anywhere, and `$NAME` alone is split into words.
pub fn command(reader: &mut InputReader, mut words: Vec<Word>, server: &StartCommand) -> Vec<Word> {
    let Some(program) = words.first_mut() else { return words };
    let path = program.trim_start_matches(['-', '@', ':', '+', '!']);
    let (prefixes, path) = (program[..program.len() - path.len()].to_owned(), program.part(path));
    *program = path;
    if prefixes.contains('@') && words.len() > 1 {
        words.remove(1);
    }
    if prefixes.contains(':') {
        return words;
    }
    let mut value = |name: &str, word: &Word| {
        let found = server.env.iter().rfind(|variable| variable.name.eq_ignore_ascii_case(name));
        reader.usage.read(found.map_or(name, |variable| &variable.name));
        let found = found.filter(|variable| reader.spend(variable.value.weight() * 8));
        let unset = || word.with_text(Unknown::Unset(format!("${name}")).to_text());
        found.map_or_else(unset, |variable| variable.value.clone())
    };
    let mut expanded = Vec::new();
    for word in &words {
        if let Some(name) = word.strip_prefix('$').filter(|name| is_name(name)) {
            let value = value(name, word);
            expanded.extend(split(&value, Escapes::Posix).unwrap_or_else(|_| vec![value]));
            continue;
        }
        expanded.push(word.substitute('$', |rest| match rest.strip_prefix('{') {
            Some(inside) => {
                let name = &inside[..name_length(inside)];
                inside[name.len()..].starts_with('}').then(|| (name.len() + 2, value(name, word)))
            }
            None => rest.starts_with('$').then(|| (1, Word::unplaced("$"))),
        }));
    }
    expanded
}
