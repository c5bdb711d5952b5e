//! What an export has to say beside its file.

use std::fmt;

use crate::config::Server;

/// Past this many, profiles are counted instead of named.
const MOST_NAMED: usize = 5;

struct Remark {
    /// Whether something in the profiles was not expressed. Otherwise it is only something to know or to do.
    is_loss: bool,
    text: String,
    profiles: Vec<String>,
}

/// In the order that they were made. What holds for several profiles is said once.
#[derive(Default)]
pub struct Remarks(Vec<Remark>);

impl Remarks {
    pub fn losses_and_notes(&self) -> (Vec<String>, Vec<String>) {
        let texts = |is_loss| self.0.iter().filter(|remark| remark.is_loss == is_loss).map(Remark::to_string).collect();
        (texts(true), texts(false))
    }

    pub(super) fn loss(&mut self, server: &Server, text: impl Into<String>) {
        self.add(true, text.into(), Some(server.name()));
    }

    pub(super) fn note(&mut self, server: &Server, text: impl Into<String>) {
        self.add(false, text.into(), Some(server.name()));
    }

    pub(super) fn general_note(&mut self, text: impl Into<String>) {
        self.add(false, text.into(), None);
    }

    fn add(&mut self, is_loss: bool, text: String, profile: Option<&str>) {
        let remark = match self.0.iter().position(|remark| remark.text == text) {
            Some(index) => &mut self.0[index],
            None => self.0.push_mut(Remark { is_loss, text, profiles: Vec::new() }),
        };
        let is_new = |name: &&str| remark.profiles.last().is_none_or(|last| last != name);
        remark.profiles.extend(profile.filter(is_new).map(String::from));
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = Vec::from_iter(self.profiles.iter().take(MOST_NAMED).map(|name| format!("`{name}`"))).join(", ");
        match self.profiles.len() {
            0 => f.write_str(&self.text),
            1..=MOST_NAMED => write!(f, "{named}: {}", self.text),
            all => write!(f, "{named} and {} more: {}", all - MOST_NAMED, self.text),
        }
    }
}
