//! Reads a llama-server command line, and its `LLAMA_ARG_*` variables, into settings.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;

use super::value::parse_server_bool;
use super::{Build, Key, Kind, Settings, Value};

/// One flag with its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// Where its words are in the command line.
    pub words: Range<usize>,
    /// The flag as llama-server reads it, with `_` as `-`.
    pub flag: String,
    pub meaning: Meaning,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Set(Key, Value),
    /// A flag that the table does not describe, or a value that leaves the choice to the server.
    Other,
    /// Something that llama-server would refuse or misread, as a sentence.
    Invalid(String),
}

/// The setting that a spelling belongs to, and whether it is the positive form.
pub fn lookup(spelling: &str) -> Option<(Key, bool)> {
    static INDEX: LazyLock<HashMap<&str, (Key, bool)>> = LazyLock::new(|| {
        let spellings = |key: Key| {
            let on = key.setting().flags().map(move |flag| (flag, (key, true)));
            on.chain(key.setting().negative_flags().map(move |flag| (flag, (key, false))))
        };
        Key::all().flat_map(spellings).collect()
    });
    INDEX.get(spelling).copied()
}

/// The usual name of the server, and that of the one program that holds all of llama.cpp's tools.
pub const PROGRAMS: [&str; 2] = ["llama-server", "llama"];
/// The first argument of the second.
pub const SERVE: &str = "serve";

/// The words that start a server, and its arguments.
pub fn split_program(argv: &[String]) -> (&[String], &[String]) {
    argv.split_at(if argv.get(1).is_some_and(|word| word == SERVE) { 2 } else { argv.len().min(1) })
}

/// Splits a command line into flags. Whether the build has each flag is for the caller to ask.
pub fn parse(args: &[String], build: Option<&Build>) -> Vec<Argument> {
    let mut arguments = Vec::new();
    let mut start = 0;
    while let Some(word) = args.get(start) {
        let flag = if word.starts_with("--") && !word.contains('=') { word.replace('_', "-") } else { word.clone() };
        let rest = &args[start + 1..];
        let (taken, meaning) = read_flag(&flag, rest, build);
        let end = start + 1 + taken.min(rest.len());
        arguments.push(Argument { words: start..end, flag, meaning });
        start = end;
    }
    arguments
}

/// The settings that some arguments add up to.
pub fn settings(arguments: &[Argument]) -> Settings {
    let values = arguments.iter().filter_map(|argument| match &argument.meaning {
        Meaning::Set(key, value) => Some((*key, value.clone())),
        _ => None,
    });
    let mut settings: Settings = values.collect();
    settings.fold_load_mode();
    settings
}

/// Replaces each path in a command line, and leaves every other byte alone.
pub fn map_paths(args: &[String], arguments: &[Argument], mut change: impl FnMut(Key, &str) -> String) -> Vec<String> {
    let mut args = args.to_vec();
    for argument in arguments {
        if let Meaning::Set(key, _) = argument.meaning
            && key.names_file()
            && let Some(word) = args.get_mut(argument.words.start + 1)
        {
            let is_list = key.setting().kind.item().is_some();
            *word = word.split(|c| is_list && c == ',').map(|path| change(key, path)).join(",");
        }
    }
    args
}

/// How many of the following words the flag takes, and what it means.
fn read_flag(flag: &str, rest: &[String], build: Option<&Build>) -> (usize, Meaning) {
    let invalid = |taken, text| (taken, Meaning::Invalid(text));
    if !looks_like_flag(flag) {
        return invalid(0, format!("`{flag}` is not a flag, and no flag before it takes a value"));
    }
    if let Some((name, value)) = flag.split_once('=') {
        return invalid(0, format!("llama-server refuses `{flag}`; write `{name}` and `{value}` as two arguments"));
    }
    if flag.contains(char::is_whitespace) {
        return invalid(0, format!("`{flag}` is one argument; write the flag and its value as two"));
    }
    let known = lookup(flag);
    let count = match (build.and_then(|build| build.flag(flag)), known) {
        (Some(flag), _) => flag.values,
        (None, Some((key, _))) => usize::from(key.setting().kind != Kind::Switch),
        (None, None) => rest.iter().take_while(|word| !looks_like_flag(word)).count(),
    };
    let Some(values) = rest.get(..count) else { return invalid(count, format!("`{flag}` needs a value")) };
    let dialect = build.and_then(Build::dialect);
    match known {
        None => (count, Meaning::Other),
        Some((Key::SpecType, _)) if let Some(dialect) = dialect => {
            let stage = dialect.stage_in(&values.concat());
            (count, stage.map_or(Meaning::Other, |kind| read_value(Key::SpecType, flag, kind.name())))
        }
        Some((key, true)) if let Some([off, _]) = dialect.and_then(|dialect| dialect.words_of_switch(key)) => {
            (count, Meaning::Set(key, Value::Bool(values != [off] && values != ["0"])))
        }
        Some((key, on)) if key.setting().kind == Kind::Switch => (count, Meaning::Set(key, Value::Bool(on))),
        // Builds from before `-fa` took a value.
        Some((Key::FlashAttn, _)) if count == 0 => (0, Meaning::Set(Key::FlashAttn, Value::text("on"))),
        Some((Key::FlashAttn, _)) if values.iter().any(|word| looks_like_flag(word)) => {
            invalid(0, format!("`{flag}` needs `on`, `off` or `auto`; alone, it swallows the next flag"))
        }
        // Older builds take a scaled adapter as two values.
        Some((key, _)) => (count, read_value(key, flag, &values.join(":"))),
    }
}

fn read_value(key: Key, source: &str, text: &str) -> Meaning {
    if key == Key::Parallel && text == "-1" {
        return Meaning::Other;
    }
    match key.setting().kind.parse_argument(text) {
        Ok(value) => Meaning::Set(key, value),
        Err(cause) => Meaning::Invalid(format!("`{source}` {cause}")),
    }
}

pub fn looks_like_flag(word: &str) -> bool {
    word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_alphabetic()) && word.starts_with('-')
}

/// What a variable means to this build, or `None` if the build does not read it as a flag.
/// With no build, names are taken to follow their flags, as most do.
pub fn parse_variable(name: &str, text: &str, build: Option<&Build>) -> Option<Meaning> {
    // A negatable flag is off whenever its `NO_` variable is set, even to 0.
    let positive_name = name.strip_prefix("LLAMA_ARG_NO_").map(|rest| format!("LLAMA_ARG_{rest}"));
    let (flag, negated) = match flag_of_variable(name, build) {
        Some(flag) => (flag, false),
        None => (flag_of_variable(&positive_name?, build)?, true),
    };
    let Some((key, positive)) = lookup(&flag) else { return Some(Meaning::Other) };
    if key.setting().kind != Kind::Switch {
        return (!negated).then(|| read_value(key, name, text));
    }
    Some(match parse_server_bool(text) {
        _ if negated => Meaning::Set(key, Value::Bool(false)),
        Some(on) => Meaning::Set(key, Value::Bool(on == positive)),
        None => Meaning::Invalid(format!("`{name}` must be true or false, not `{text}`")),
    })
}

fn flag_of_variable(name: &str, build: Option<&Build>) -> Option<String> {
    match build {
        Some(build) => build.flags().find(|(_, flag)| flag.env.as_deref() == Some(name)).map(|(flag, _)| flag.into()),
        None => {
            let flag = format!("--{}", name.strip_prefix("LLAMA_ARG_")?.to_ascii_lowercase().replace('_', "-"));
            lookup(&flag).map(|_| flag)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Vec<Argument> {
        parse(&shlex::split(line).unwrap(), None)
    }

    fn complaint(line: &str) -> String {
        let found = read(line).into_iter().find_map(|argument| match argument.meaning {
            Meaning::Invalid(text) => Some(text),
            _ => None,
        });
        found.unwrap()
    }

    #[test]
    fn the_last_scalar_wins_and_lists_add_up() {
        let settings = settings(&read("-c 1 --ctx_size 2 -ot a=CPU -ot b=CPU,c=CUDA0 -nkvo"));
        assert_eq!(settings.int(Key::CtxSize), Some(2));
        assert_eq!(settings.texts(Key::OverrideTensor).collect::<Vec<_>>(), ["a=CPU", "b=CPU", "c=CUDA0"]);
        assert_eq!(settings.switch(Key::KvOffload), Some(false));
    }

    #[test]
    fn older_switches_become_a_load_mode() {
        for (line, mode) in [("--no-mmap", "none"), ("--mlock", "mmap+mlock"), ("--mlock --no-mmap", "mlock")] {
            assert_eq!(settings(&read(line)).text(Key::LoadMode), Some(mode));
        }
    }

    #[test]
    fn an_unknown_flag_keeps_its_values() {
        let words: Vec<_> = read("--fork-knob -0.5 x -c 8").into_iter().map(|argument| argument.words).collect();
        assert_eq!(words, [0..3, 3..5]);
    }

    #[test]
    fn what_the_server_would_misread_is_invalid() {
        assert!(complaint("--ctx-size=4096").contains("two arguments"));
        assert!(complaint("-c 32k").contains("32768"));
        assert!(complaint("-fa -c 8").contains("swallows"));
        assert!(complaint("-c").contains("needs a value"));
        assert!(complaint("-nkvo 1").contains("not a flag"));
    }
}
