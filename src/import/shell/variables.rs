//! Setting and reading a script's variables.

use std::rc::Rc;

use super::{Assigned, Assignment, Shell, ShellVariable, Template};
use crate::import::Word;
use crate::import::command::EnvVar;

impl Shell<'_, '_> {
    pub(super) fn variable_mut(&mut self, name: &str) -> &mut ShellVariable {
        let variable = self.state.variables.entry(name.into()).or_default();
        self.reader.spend(if Rc::strong_count(variable) > 1 { variable.weight() } else { variable.items.len() });
        let variable = Rc::make_mut(variable);
        variable.is_exported |= self.exports_all;
        variable
    }

    pub fn set(&mut self, name: &str, value: Word) {
        self.reader.usage.watch(name, &value);
        self.variable_mut(name).put("0", value);
    }

    pub fn export(&mut self, name: &str) {
        self.variable_mut(name).is_exported = true;
    }

    /// Sets a variable that the user wrote, and that is reported if nothing uses it.
    pub fn define(&mut self, name: &str, value: Word) {
        self.reader.usage.define(name, &value.first_place());
        self.set(name, value);
    }

    pub(super) fn variable(&mut self, name: &str) -> Option<Rc<ShellVariable>> {
        let variables = &self.state.variables;
        let is_namesake =
            |(held, variable): &(&Rc<str>, &Rc<ShellVariable>)| variable.is_exported && held.eq_ignore_ascii_case(name);
        let found = variables.get_key_value(name).or_else(|| variables.iter().find(is_namesake));
        self.reader.usage.read(found.map_or(name, |(held, _)| held));
        self.reader.spend(found.map_or(variables.len(), |(_, variable)| variable.items.len()));
        found.map(|(_, variable)| variable.clone())
    }

    pub fn scalar(&mut self, name: &str) -> Option<Word> {
        self.variable(name)?.get("0").cloned()
    }

    /// The variables that a command would get, or else all that hold plain text.
    pub fn environment(&mut self, only_exported: bool) -> Vec<EnvVar> {
        let chosen =
            self.state.variables.iter().filter(|(_, held)| !held.is_array && (held.is_exported || !only_exported));
        let variable = |(name, held): (&Rc<str>, &Rc<ShellVariable>)| {
            let is_explicit = self.caller.env.iter().any(|given| *given.name == **name);
            Some(EnvVar { name: name.to_string(), value: held.get("0")?.clone(), is_explicit })
        };
        let variables: Vec<_> = chosen.filter_map(variable).collect();
        self.reader
            .spend(self.state.weight() + variables.iter().map(|variable| variable.value.weight()).sum::<usize>());
        variables
    }

    pub(super) fn make_local(&mut self, name: &str) {
        if let Some(hidden) = self.hidden.last_mut() {
            hidden.push((name.into(), self.state.variables.get(name).cloned()));
        }
    }

    /// The key that an index stands for.
    pub(super) fn key(&mut self, index: &Template, is_associative: bool) -> Word {
        let text = self.text(index);
        if is_associative { text } else { self.calculate(&text).unwrap_or(text) }
    }

    pub(super) fn assign(&mut self, Assignment { name, index, appends, value, place }: &Assignment) {
        if self.hidden.is_empty() {
            self.reader.usage.define(name, place);
        }
        let is_associative = self.state.variables.get(name.as_str()).is_some_and(|held| held.is_associative);
        match value {
            Assigned::Text(template) => {
                let key = index.as_ref().map_or("0".into(), |index| self.key(index, is_associative).to_string());
                let old = self.state.variables.get(name.as_str()).and_then(|held| held.get(&key));
                let mut value = old.filter(|_| *appends).cloned().unwrap_or_default();
                self.reader.spend(value.weight());
                value.push(&self.text(template));
                if value.places().next().is_none() {
                    value = Word::new("", place);
                }
                self.reader.usage.watch(name, &value);
                let variable = self.variable_mut(name);
                variable.is_array |= index.is_some();
                variable.put(&key, value);
            }
            Assigned::Array(items) => {
                let mut values = Vec::new();
                for (key, item) in items {
                    match key {
                        Some(key) => values.push((Some(self.key(key, is_associative)), self.text(item))),
                        None => values.extend(self.fields(item).into_iter().map(|value| (None, value))),
                    }
                }
                let variable = self.variable_mut(name);
                variable.is_array = true;
                if !appends {
                    variable.items.clear();
                }
                for (key, value) in values {
                    match key {
                        Some(key) => variable.put(&key, value),
                        None => variable.append(value),
                    }
                }
            }
        }
    }
}
