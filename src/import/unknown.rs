//! A part of a word that cannot be known without running something.
//!
//! It travels inside the text, as hexadecimal between two NULs. No command line can hold a NUL, and no quoting or
//! splitting touches the digits, so it survives `eval`, `sh -c` and every other way that text is passed on.

const MARK: char = '\0';
const LONGEST: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    /// A variable or an argument that nothing here sets, as it was written.
    Unset(String),
    /// What this file holds.
    Contents(String),
    /// The output of a command, as it was written.
    Output(String),
    /// Anything else, as a phrase such as "`a` or `b`".
    Other(String),
}

impl Unknown {
    pub fn placeholder(written: &str) -> Unknown {
        Unknown::Other(format!("the placeholder `{written}`"))
    }

    pub fn to_text(&self) -> String {
        let (tag, text) = match self {
            Unknown::Unset(text) => ('u', text),
            Unknown::Contents(text) => ('c', text),
            Unknown::Output(text) => ('o', text),
            Unknown::Other(text) => ('x', text),
        };
        let text = shown(text);
        format!("{MARK}{tag}{}{MARK}", hex::encode(&text[..text.floor_char_boundary(LONGEST)]))
    }

    fn decode(coded: &str) -> Unknown {
        let (tag, digits) = coded.split_at_checked(1).unwrap_or_default();
        let text = String::from_utf8_lossy(&hex::decode(digits).unwrap_or_default()).into_owned();
        match tag {
            "u" => Unknown::Unset(text),
            "c" => Unknown::Contents(text),
            "o" => Unknown::Output(text),
            _ => Unknown::Other(text),
        }
    }

    /// The unknown that is the whole of the text.
    pub fn whole(text: &str) -> Option<Unknown> {
        text.strip_prefix(MARK)?.strip_suffix(MARK).filter(|coded| !coded.contains(MARK)).map(Unknown::decode)
    }

    fn written(&self) -> String {
        match self {
            Unknown::Contents(path) => format!("$(cat {path})"),
            Unknown::Unset(text) | Unknown::Output(text) => text.clone(),
            Unknown::Other(_) => "...".into(),
        }
    }

    fn cause(&self) -> String {
        match self {
            Unknown::Unset(text) => format!("`{text}` is not set in what was read"),
            Unknown::Contents(_) | Unknown::Output(_) => format!("`{}` is never run by the import", self.written()),
            Unknown::Other(phrase) => format!("it is {phrase}"),
        }
    }
}

pub fn is_known(text: &str) -> bool {
    !text.contains(MARK)
}

fn replace(text: &str, with: impl Fn(Unknown) -> String) -> String {
    let piece =
        |(index, piece): (usize, &str)| if index % 2 == 0 { piece.into() } else { with(Unknown::decode(piece)) };
    text.split(MARK).enumerate().map(piece).collect()
}

/// For people to read.
pub fn shown(text: &str) -> String {
    replace(text, |unknown| unknown.written())
}

/// As it is when the original runs with no variables or arguments from outside.
pub fn without_unset(text: &str) -> String {
    replace(text, |unknown| if matches!(unknown, Unknown::Unset(_)) { String::new() } else { unknown.to_text() })
}

/// Why the text is not known, as a sentence.
pub fn cause(text: &str) -> Option<String> {
    text.split(MARK).nth(1).map(|coded| Unknown::decode(coded).cause())
}

/// As one of the alternatives in a phrase.
pub fn alternative(text: &str) -> String {
    match Unknown::whole(text.trim()) {
        Some(Unknown::Other(phrase)) => phrase,
        _ if text.trim().is_empty() => "nothing".into(),
        _ => format!("`{}`", shown(text.trim())),
    }
}

/// `/home/$USER` is the home of whoever runs it.
pub fn with_home(path: &str) -> String {
    let home = format!("/home/{}/", Unknown::Unset("$USER".into()).to_text());
    path.strip_prefix(&home).map_or(path.into(), |rest| format!("~/{rest}"))
}
