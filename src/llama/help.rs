//! Reads the output of `llama-server --help`, as `common_arg::to_string` lays it out, or as a dialect does.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::dialect::DialectRules;
use super::{Build, Dialect, Flag, lookup};

/// Descriptions start in this column. A head that reaches the three before it has a line to itself.
const DESCRIPTION_COLUMN: usize = 40;
/// The same in a dialect, which indents its heads by less than the second figure.
const DIALECT_COLUMNS: (usize, usize) = (34, 12);
const MAX_BYTES: usize = 4 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HelpError {
    #[error(
        "it is not the output of `llama-server --help`: it lists no `{0}` as llama.cpp or ik_llama.cpp would, and fleet \
         cannot run a fork that is like neither"
    )]
    Foreign(&'static str),
    #[error("it is over {} MiB, far more than the output of `llama-server --help`", MAX_BYTES >> 20)]
    TooLong,
}

impl Build {
    pub fn from_help(help: &str) -> Result<Build, HelpError> {
        if help.len() > MAX_BYTES {
            return Err(HelpError::TooLong);
        }
        // A terminal's recording may have colours in it.
        let help = anstream::adapter::strip_str(help).to_string();
        let build = match Dialect::of_help(&help) {
            None => of_upstream(&help),
            Some(dialect) => of_dialect(&help, dialect),
        };
        match ["--model", "--port"].into_iter().find(|flag| !build.has(flag)) {
            Some(missing) => Err(HelpError::Foreign(missing)),
            None => Ok(build),
        }
    }
}

fn of_upstream(help: &str) -> Build {
    let (mut flags, mut removed) = (BTreeMap::new(), Vec::new());
    for (head, description) in entries(help) {
        let (spellings, hint) = split_head(head);
        if description.contains("has been removed") {
            removed.extend(spellings);
        } else {
            flags.extend(named(spellings, &hint, &description));
        }
    }
    Build::new(flags, removed, None)
}

fn of_dialect(help: &str, dialect: Dialect) -> Build {
    let (rules, mut flags) = (dialect.rules(), BTreeMap::new());
    let (column, deepest_head) = DIALECT_COLUMNS;
    for line in help.lines() {
        let indent = line.len() - line.trim_start().len();
        if indent >= deepest_head || !super::looks_like_flag(line.trim_start()) {
            continue;
        }
        let (head, description) =
            if line.get(column - 2..column) == Some("  ") { line.split_at(column) } else { (line, "") };
        // A hint may follow each spelling, and `--embedding(s)` stands for two.
        let words = Vec::from_iter(head.split_whitespace());
        let hint_at = words.iter().rposition(|word| word.starts_with('-')).map_or(0, |last| last + 1);
        let spellings = words.iter().filter(|word| word.starts_with('-')).map(|word| word.trim_end_matches(','));
        let spellings =
            spellings.flat_map(|word| [word.replace("(s)", ""), word.replace("(s)", "s")]).dedup().collect();
        if let Some((name, mut flag)) = named(spellings, &words[hint_at..].join(" "), description) {
            // Some of the others print uninitialised memory as their default.
            flag.default.take_if(|_| lookup(&name).is_none());
            // It lists the flags of its other programs too, and those come later.
            flags.entry(name).or_insert(flag);
        }
    }
    amend(&mut flags, rules);
    Build::new(flags, rules.removed_flags.split(' ').map(str::to_owned).collect(), Some(dialect))
}

fn amend(flags: &mut BTreeMap<String, Flag>, rules: &DialectRules) {
    for name in rules.hintless_flags.split(' ') {
        flags.entry(name.into()).and_modify(|flag| flag.values = 1);
    }
    for (spellings, words) in rules.valued_flags {
        let flag = named(spellings.split(' ').map(str::to_owned).collect(), "VALUE", "");
        let words = words.iter().map(|word| word.to_string()).collect();
        flags.extend(flag.map(|(name, flag)| (name, Flag { words, ..flag })));
    }
}

/// A flag under its first long spelling.
fn named(mut spellings: Vec<String>, hint: &str, description: &str) -> Option<(String, Flag)> {
    let name = spellings.remove(spellings.iter().position(|spelling| spelling.starts_with("--"))?);
    Some((name, describe(spellings, hint, description)))
}

/// Each option's head, and its description on one line.
fn entries(help: &str) -> Vec<(&str, String)> {
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in help.trim_start_matches('\u{feff}').lines() {
        let mut rest = line;
        if line.starts_with('-') && !line.starts_with("---") {
            let shares_line = line.get(DESCRIPTION_COLUMN - 3..DESCRIPTION_COLUMN) == Some("   ");
            let head;
            (head, rest) = if shares_line { line.split_at(DESCRIPTION_COLUMN) } else { (line, "") };
            entries.push((head, String::new()));
        } else if !line.starts_with(char::is_whitespace) {
            continue;
        }
        if let Some((_, description)) = entries.last_mut() {
            description.extend(rest.split_whitespace().flat_map(|word| [word, " "]));
        }
    }
    entries
}

/// The spellings, which commas separate, and the hint that follows them.
fn split_head(head: &str) -> (Vec<String>, String) {
    let mut words = head.split_whitespace();
    let mut spellings = Vec::new();
    for word in words.by_ref() {
        spellings.push(word.trim_end_matches(',').to_owned());
        if !word.ends_with(',') {
            break;
        }
    }
    (spellings, words.collect::<Vec<_>>().join(" "))
}

fn describe(also: Vec<String>, hint: &str, description: &str) -> Flag {
    // Only plain hints, such as `START END`, stand for several values.
    let is_plain = hint.chars().all(|c| c.is_ascii_uppercase() || c == '_' || c == ' ');
    let default = between(description, "(default: ", &[',', ')', ';', ' ']).filter(|text| text.parse::<f64>().is_ok());
    Flag {
        also,
        values: if is_plain { hint.split_whitespace().count() } else { 1 },
        env: between(description, "(env: ", &[')']).map(str::to_owned),
        default: default.map(str::to_owned),
        words: words(hint, description),
    }
}

fn words(hint: &str, description: &str) -> Vec<String> {
    if description.contains("or 'all'") {
        return vec!["auto".into(), "all".into()];
    }
    let list = between(description, "allowed values:", &['(']).unwrap_or(hint.trim_matches(['[', ']', '{', '}']));
    let words: Vec<String> = list.split([',', '|']).map(|word| word.trim().to_owned()).collect();
    let is_word = |word: &String| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-+".contains(c))
    };
    if words.len() > 1 && words.iter().all(is_word) { words } else { Vec::new() }
}

fn between<'a>(text: &'a str, start: &str, ends: &[char]) -> Option<&'a str> {
    text.split_once(start)?.1.split(ends).next()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llama::{Key, Value};

    const HELP: &str = "\
backend: start-up noise
----- general -----

-m,    --model FNAME                    the weights
--port PORT                             where to listen (default:
                                        9931)
                                        (env: LLAMA_ARG_PORT)
-kvo,  --kv-offload, -nkvo, --no-kv-offload
                                        a switch, which has
                                        - a list in its text
-ctk,  --cache-type-k TYPE              allowed values: f16, q8_0,
                                        tq3_k256 (default: f16)
-ot,   --override-tensor <tensor name pattern>=<buffer type>,...
                                        one value
--control-vector-layer-range START END  
                                        two values
--spec-type [none|ngram-cache]          a choice
--draft, --draft-max N                  this has been removed
";

    #[test]
    fn reads_spellings_values_defaults_and_choices() {
        let build = Build::from_help(HELP).unwrap();
        assert_eq!(build.flag("-nkvo").unwrap().values, 0);
        assert_eq!(build.flag("-ot").unwrap().values, 1);
        assert_eq!(build.flag("--control-vector-layer-range").unwrap().values, 2);
        assert_eq!(build.flag("--port").unwrap().env.as_deref(), Some("LLAMA_ARG_PORT"));
        assert_eq!(build.default_of(Key::Port), Some(Value::Int(9931)));
        assert_eq!(build.words(Key::CacheTypeK), ["f16", "q8_0", "tq3_k256"]);
        assert_eq!(build.words(Key::SpecType), ["none", "ngram-cache"]);
    }

    #[test]
    fn a_removed_flag_is_absent() {
        let build = Build::from_help(HELP).unwrap();
        assert!(!build.has("--draft-max") && build.has_removed("--draft-max"));
    }

    #[test]
    fn line_endings_and_colours_make_no_difference() {
        let coloured: String = HELP.lines().map(|line| format!("\x1b[32m{line}\x1b[0m\n")).collect();
        assert_eq!(Build::from_help(&coloured), Build::from_help(HELP));
        assert_eq!(Build::from_help(&HELP.replace('\n', "\r\n")), Build::from_help(HELP));
    }

    #[test]
    fn a_dialect_is_read_in_its_own_layout_and_amended() {
        let help = "\
general:
  -cka N, --ctx-checkpoints N     two hints (default: 32)
  -mla,  --mla-use                no hint
  -rtr,   --run-time-repack       its mark
                                  - a list
  -m,    --model FNAME            the weights
         --port PORT              where (default: 8080)
         --embedding(s)           two spellings
         --control-vector-layer-range START END
                                  a line of its own
         --delay N                garbage (default: 53699976114390)
  -m,    --model                  another program's
";
        let build = Build::from_help(help).unwrap();
        let flags = ["-cka", "-mla", "-rtr", "-m", "--embeddings", "--control-vector-layer-range", "--alias", "-ngl"];
        assert_eq!(flags.map(|flag| build.flag(flag).unwrap().values), [1, 1, 0, 1, 0, 2, 1, 1]);
        assert_eq!(build.default_of(Key::Port), Some(Value::Int(8080)));
        assert_eq!(build.flag("--delay").unwrap().default, None);
        assert!(Build::from_help(&help.replace("--run-time-repack", "--other")).is_err());
    }

    #[test]
    fn another_programs_help_is_refused() {
        assert_eq!(Build::from_help("-a, --all   everything"), Err(HelpError::Foreign("--model")));
    }
}
