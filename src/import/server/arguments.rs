//! A command's arguments. Unlike llama-server, this reads on past a word that is wrong or unknown.

use super::{ImportedServer, Stated, known};
use crate::base::secret;
use crate::import::{Assumed, Dropped, Review, Unknown, Word, is_known, is_secret_name, unknown, without_unset};
use crate::llama::{self, Key, looks_like_flag, lookup};

/// They tune `--fit`, which stays off.
const FIT_FLAGS: [&str; 4] = ["--fit-target", "-fitt", "--fit-ctx", "-fitc"];

impl ImportedServer {
    pub(super) fn read_arguments(&mut self, words: &[Word]) {
        let words: Vec<Word> = words.iter().flat_map(parted).collect();
        let mut rest = words.as_slice();
        while let Some((word, after)) = rest.split_first() {
            let is_long = word.starts_with("--");
            let flag = if is_long { word.to_ascii_lowercase().replace('_', "-") } else { word.to_string() };
            let flag = word.with_text(flag);
            let taken = match lookup(&flag) {
                Some((key, is_positive)) => self.read_flag(key, is_positive, &flag, after),
                None if looks_like_flag(word) && is_known(word) && !word.contains(' ') => self.keep_flag(word, after),
                None => {
                    self.report_stray(word);
                    0
                }
            };
            rest = &after[taken..];
        }
    }

    /// Returns how many of the following words it took.
    fn read_flag(&mut self, key: Key, is_positive: bool, flag: &Word, after: &[Word]) -> usize {
        let kind = key.setting().kind;
        let next = after.first().filter(|next| kind == llama::Kind::Text || !looks_like_flag(next));
        let is_choice = |word: &&Word| kind.parse(word).is_ok() || (!is_known(word) && !is_arguments(word));
        let (text, taken) = match (kind, key, next) {
            (llama::Kind::Switch, ..) => (flag.with_text("true"), 0),
            // Older builds took no value here.
            (_, Key::FlashAttn, _) if next.filter(is_choice).is_none() => (flag.with_text("on"), 0),
            (_, Key::LoraScaled, Some(_)) if after.get(1).is_some_and(|scale| scale.parse::<f64>().is_ok()) => {
                (Word::join(&after[..2], ":"), 2)
            }
            (.., Some(value)) => (value.clone(), 1),
            (.., None) => (flag.with_text(Unknown::Other(format!("missing after `{flag}`")).to_text()), 0),
        };
        if kind.parse(&text).is_ok()
            && let Err(cause) = kind.parse_argument(&text)
        {
            let message = format!("the profile has what was meant, but `{flag}` {cause}");
            self.note(Review, &text.place(), message);
        }
        self.set(key, is_positive, flag, &text);
        taken
    }

    /// A flag that has no key goes under `extra_args`, where lint asks the runtime about it.
    fn keep_flag(&mut self, flag: &Word, after: &[Word]) -> usize {
        let count = after.iter().take_while(|word| !looks_like_flag(word) && !is_arguments(word)).count();
        let values = &after[..count];
        let line = Word::join(values, " ");
        if FIT_FLAGS.contains(&flag.as_str()) {
            self.note(Dropped, &flag.place(), format!("`{flag}`: it is for `--fit`, which stays off"));
        } else if (count > 0 && is_secret_name(flag)) || !secret::places(&line, secret::is_secret_name).is_empty() {
            values.iter().for_each(|value| self.secrets.push(value.to_string()));
            let cause = format!("`{flag}` holds a secret, and was left out; give it by a file or by `env`");
            self.extra_args.push(Stated::new(Err(cause), [flag]));
        } else {
            let words = || std::iter::once(flag).chain(values);
            let texts: Result<Vec<String>, String> = words().map(|word| known(word).map(str::to_owned)).collect();
            let texts = texts.map_err(|cause| format!("the value of `{flag}` is not known: {cause}"));
            self.extra_args.push(Stated::new(texts, words()));
        }
        count
    }

    /// A known word is not shown, since it may be the rest of a secret.
    fn report_stray(&mut self, word: &Word) {
        let cause = unknown::cause(word).filter(|_| !without_unset(word).is_empty());
        self.unread_arguments.extend(cause.map(|cause| (word.place(), cause)));
        let (kind, message) = match unknown::cause(word) {
            _ if word.trim().is_empty() => return,
            Some(cause) if without_unset(word).is_empty() => (Assumed, format!("no more arguments: {cause}")),
            Some(cause) => (Review, format!("an argument was left out: {cause}")),
            None => (Review, "an argument was left out: it is no flag, and follows none that takes it".into()),
        };
        self.note(kind, &word.place(), message);
    }
}

/// Whether an unknown word is more likely flags of its own than the value of the flag before it.
fn is_arguments(word: &Word) -> bool {
    match Unknown::whole(word) {
        Some(Unknown::Unset(name)) => {
            ["ARG", "OPT", "FLAG", "EXTRA"].iter().any(|part| name.to_ascii_uppercase().contains(part))
        }
        Some(Unknown::Other(text) | Unknown::Output(text)) => text.contains("`-") || text.contains(" --"),
        _ => false,
    }
}

/// `--flag=value` as two words. llama-server refuses it as one, but there is no doubt what was meant.
fn parted(word: &Word) -> Vec<Word> {
    match word.split_once(['=', ' ']) {
        Some((flag, value)) if flag.starts_with('-') && lookup(&flag.replace('_', "-")).is_some() => {
            vec![word.part(flag), word.part(value)]
        }
        _ => vec![word.clone()],
    }
}
