//! What a script has done so far, and what is still known after a branch that may or may not have been taken.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::import::command::Folder;
use crate::import::{InputPlace, Unknown, Word, alternative};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShellVariable {
    /// Each value with its key. Plain text is an array of one, as in bash.
    pub items: Vec<(String, Word)>,
    pub is_array: bool,
    pub is_associative: bool,
    pub is_exported: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    #[default]
    Onward,
    Continue,
    Break,
    Return,
    /// A `return` that reports a failure, after which the caller is not expected to go on.
    Fail,
    Exit,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShellState {
    pub variables: BTreeMap<Rc<str>, Rc<ShellVariable>>,
    pub arguments: Rc<[Word]>,
    pub folder: Folder,
    pub flow: Flow,
}

impl ShellVariable {
    pub fn get(&self, key: &str) -> Option<&Word> {
        self.items.iter().find(|(held, _)| held == key).map(|(_, value)| value)
    }

    pub fn put(&mut self, key: &str, value: Word) {
        match self.items.iter_mut().find(|(held, _)| held == key) {
            Some((_, old)) => *old = value,
            None => self.items.push((key.into(), value)),
        }
    }

    pub fn append(&mut self, value: Word) {
        self.items.push((self.items.len().to_string(), value));
    }

    pub fn values(&self) -> impl Iterator<Item = &Word> {
        self.items.iter().map(|(_, value)| value)
    }

    pub fn weight(&self) -> usize {
        1 + self.values().map(|value| value.weight() + size_of::<(String, Word)>()).sum::<usize>()
    }

    /// What two values share at their start is kept, since scripts build up their arguments by appending.
    fn either(&self, other: &ShellVariable, test: &InputPlace) -> ShellVariable {
        let choice = |one: &str, other: &str| {
            let phrase = format!("{} or {}, as the test at {test} decides", alternative(one), alternative(other));
            Word::new(Unknown::Other(phrase).to_text(), test)
        };
        let mut merged = ShellVariable {
            items: Vec::new(),
            is_array: self.is_array || other.is_array,
            is_associative: self.is_associative || other.is_associative,
            is_exported: self.is_exported || other.is_exported,
        };
        let shared = self.items.iter().zip(&other.items).take_while(|(one, other)| one == other).count();
        merged.items.extend_from_slice(&self.items[..shared]);
        let [one, other] = [self, other].map(|variable| Word::join(variable.values().skip(shared), " "));
        if one == other {
            return merged;
        }
        if merged.is_array {
            merged.append(choice(&one, &other));
            return merged;
        }
        let start = shared_arguments(&one, &other);
        let mut value = one.slice(0..start);
        value.push_str(if start > 0 { " " } else { "" });
        value.push(&choice(&one[start..], &other[start..]));
        merged.append(value);
        merged
    }
}

/// The length of the whole flags that two lines of arguments both start with.
fn shared_arguments(one: &str, other: &str) -> usize {
    let is_boundary = |rest: &str| rest.is_empty() || (rest.starts_with(' ') && rest.trim_start().starts_with('-'));
    let shared = one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count();
    let is_end = |&length: &usize| [one, other].iter().all(|text| text.get(length..).is_some_and(is_boundary));
    (0..=shared).rev().find(is_end).unwrap_or(0)
}

impl ShellState {
    /// Without counting as a use of it.
    pub fn scalar(&self, name: &str) -> Option<&Word> {
        self.variables.get(name)?.get("0")
    }

    /// The state after a test that could not be decided. A side that gives up is not the one that starts a server.
    pub fn either(self, other: ShellState, test: &InputPlace) -> ShellState {
        if self.flow.max(other.flow) >= Flow::Fail {
            return if self.flow < other.flow { self } else { other };
        }
        let mut merged = ShellState { flow: self.flow.min(other.flow), ..other.clone() };
        for name in self.variables.keys().chain(other.variables.keys()) {
            let [one, other] = [&self, &other].map(|state| state.variables.get(name).cloned().unwrap_or_default());
            if !Rc::ptr_eq(&one, &other) && one != other {
                merged.variables.insert(name.clone(), Rc::new(one.either(&other, test)));
            }
        }
        if self.folder != other.folder && other.folder.is_assumed {
            merged.folder = self.folder;
        }
        merged
    }

    pub fn weight(&self) -> usize {
        self.variables.len() * size_of::<(Rc<str>, Rc<ShellVariable>)>() + self.folder.path.len()
    }
}
