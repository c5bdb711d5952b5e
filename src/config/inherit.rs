//! Lays a profile over its bases and the defaults, and keeps track of what is locked.

use std::collections::BTreeMap;

use super::{Data, Fault, Item, Problem, Span, canonical_key, profile_shape};
use crate::base::suggest;

const MAX_EXTENDS_DEPTH: usize = 32;
const CONTEXT_KEYS: [&str; 2] = ["ctx_size", "ctx_per_slot"];

/// A key named under `locked`.
#[derive(Clone, Debug)]
pub struct LockedKey {
    /// Dotted, and in its long form.
    pub key: String,
    pub span: Span,
    /// Where a later layer changed it all the same.
    pub broken_at: Option<Span>,
}

impl LockedKey {
    /// Locking a group locks its keys, and either context key locks the other.
    pub fn covers(&self, key: &str) -> bool {
        let is_within = key.strip_prefix(&self.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        is_within || (CONTEXT_KEYS.contains(&key) && CONTEXT_KEYS.contains(&self.key.as_str()))
    }
}

/// The files that a profile is made of, its furthest base first.
pub fn chain<'a>(own: &'a Item, files: &'a BTreeMap<String, Item>) -> Result<Vec<&'a Item>, Box<Problem>> {
    let mut chain = vec![own];
    while let Some(extends) = chain[0].get("extends") {
        let Some(written) = extends.as_text() else { break };
        let problem =
            |fault, message: String, help: String| Box::new(Problem::new(fault, &extends.span, message, help));
        let name = written.strip_suffix(".yaml").or(written.strip_suffix(".yml")).unwrap_or(written);
        // A profile may take the name of the base that it extends.
        let named = files.get(name).filter(|base| !std::ptr::eq(*base, chain[0]));
        let Some(base) = named.or_else(|| files.get(&format!("_{name}"))).or_else(|| files.get(name)) else {
            let help = suggest(name, files.keys().map(String::as_str));
            return Err(problem(Fault::UnknownName, format!("there is no profile or base `{name}` to extend"), help));
        };
        if chain.iter().any(|seen| std::ptr::eq(*seen, base)) {
            let help = "move what they share into a base, `_NAME.yaml`, that extends neither".into();
            return Err(problem(Fault::InvalidValue, format!("extending `{name}` leads back to this file"), help));
        }
        if chain.len() > MAX_EXTENDS_DEPTH {
            let message = format!("`extends` goes more than {MAX_EXTENDS_DEPTH} files deep");
            return Err(problem(Fault::InvalidValue, message, "merge some of the bases".into()));
        }
        chain.insert(0, base);
    }
    Ok(chain)
}

/// Layers merged so far.
pub struct LayerStack {
    pub tree: Item,
    pub locks: Vec<LockedKey>,
}

impl LayerStack {
    pub fn new(start: &Span) -> LayerStack {
        LayerStack { tree: Item::empty(start), locks: Vec::new() }
    }

    /// Adds a layer that must respect the locks under it.
    pub fn push(&mut self, layer: &Item, problems: &mut Vec<Problem>) {
        let before: Vec<Option<Item>> = self.locks.iter().map(|lock| self.tree.get(&lock.key).cloned()).collect();
        self.cover(layer, problems);
        for (lock, before) in self.locks.iter_mut().zip(before) {
            if self.tree.get(&lock.key) != before.as_ref() {
                let changed = place_of_change(layer, lock);
                lock.broken_at = changed.is_valid().then(|| changed.span.clone());
            }
        }
        for item in layer.list("locked") {
            let Some(written) = item.as_text() else { continue };
            match canonical_key(written) {
                Some(key) if self.locks.iter().any(|lock| lock.key == key) => {}
                Some(key) => self.locks.push(LockedKey { key, span: item.span.clone(), broken_at: None }),
                None => {
                    let keys = profile_shape().fields().iter().map(|field| field.name);
                    let help = suggest(written, keys.chain(crate::llama::Key::all().map(|key| key.name())));
                    let message = format!("unknown key `{written}`");
                    problems.push(Problem::new(Fault::UnknownKey, &item.span, message, help));
                }
            }
        }
    }

    /// Adds a layer whatever is locked.
    pub fn cover(&mut self, layer: &Item, problems: &mut Vec<Problem>) {
        let [total, per_slot] = CONTEXT_KEYS.map(|key| layer.get(key).filter(|item| item.data != Data::Invalid));
        if let (Some(total), Some(per_slot)) = (total, per_slot) {
            let message = "`ctx_size` and `ctx_per_slot` both set the context";
            problems.push(Problem::duplicate(&per_slot.key_span, &total.key_span, message));
        }
        if total.or(per_slot).is_some() {
            for key in CONTEXT_KEYS {
                self.tree.remove(key);
            }
        }
        self.tree.cover(layer);
    }
}

/// The deepest part of a locked key that the layer writes, or the context key that displaced it.
fn place_of_change<'a>(layer: &'a Item, lock: &LockedKey) -> &'a Item {
    let displacing = CONTEXT_KEYS.iter().filter(|key| lock.covers(key)).find_map(|key| layer.get(key));
    displacing.unwrap_or_else(|| lock.key.split('.').fold(layer, |item, part| item.written(part).unwrap_or(item)))
}
