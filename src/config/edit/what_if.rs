//! The one way that "what if" changes a profile, for `--set`, `--grid`, `--solve` and `tune`: as layers over it.

use std::sync::Arc;

use super::Edit;
use crate::config::{Data, EnvValue, Host, Item, LayerStack, Problem, Profile, Runtime};
use crate::llama::{Build, Key, Meaning, argv};

impl Profile {
    /// The profile as it would be with these edits.
    pub fn edited(&self, edits: &[Edit], build: Option<&Build>) -> Profile {
        let stack = LayerStack { tree: self.tree.clone(), locks: self.locks.clone() };
        let layers = Vec::from_iter(edits.iter().map(|edit| edit.as_layer(self)));
        let (host, runtime) = (self.host.clone(), self.runtime.clone());
        Profile::overridden(&self.name, stack, &layers, host, runtime, build, &mut Vec::new())
    }

    /// Whether the key, or its group, is written as `null`.
    pub fn unsets(&self, key: Key) -> bool {
        let mut item = &self.tree;
        for part in key.name().split('.') {
            let Some(inner) = item.written(part) else { break };
            item = inner;
        }
        item.data == Data::Unset
    }

    /// Reads a profile with these layers over it, whatever is locked. A flag in `extra_args` or a variable that sets
    /// one of their keys is taken out.
    pub(in crate::config) fn overridden(
        name: &str,
        mut stack: LayerStack,
        layers: &[Item],
        host: Arc<Host>,
        runtime: Arc<Runtime>,
        build: Option<&Build>,
        problems: &mut Vec<Problem>,
    ) -> Profile {
        let start = stack.tree.span.clone();
        for layer in layers {
            stack.cover(layer, problems);
        }
        stack.tree.span = start;
        let mut profile = Profile::read(name, stack, host, runtime, problems);
        if !layers.is_empty() {
            let written = Vec::from_iter(layers.iter().flat_map(keys_written_in));
            Displaced::by(&written, &profile, build).remove_from(&mut profile);
        }
        profile
    }
}

/// Each as an edit, of which only the key matters.
fn keys_written_in(layer: &Item) -> impl Iterator<Item = Edit> {
    let is_written = move |key: &&str| key.split('.').try_fold(layer, Item::written).is_some_and(|item| !item.is_map());
    Edit::keys().filter(is_written).map(Edit::unset)
}

/// What would overrule or contradict some edits, and so has to go.
pub(super) struct Displaced {
    /// Indices in `extra_args`, in order.
    pub words: Vec<usize>,
    pub variables: Vec<String>,
}

impl Displaced {
    pub fn by(edits: &[Edit], profile: &Profile, build: Option<&Build>) -> Displaced {
        let is_edited = |key: Key| edits.iter().any(|edit| edit.replaces(key));
        let is_replaced = |meaning: &Meaning| matches!(meaning, Meaning::Set(key, _) if is_edited(*key));
        let arguments = argv::parse(&profile.extra_args, build).into_iter();
        let variables = profile.env.iter().filter(|(name, value)| match value {
            EnvValue::Text(text) => argv::parse_variable(name, text, build).as_ref().is_some_and(is_replaced),
            EnvValue::File(_) => false,
        });
        Displaced {
            words: arguments.filter(|found| is_replaced(&found.meaning)).flat_map(|found| found.words).collect(),
            variables: variables.map(|(name, _)| name.clone()).collect(),
        }
    }

    /// From its tree too, which gives findings their places and which a further edit starts from.
    fn remove_from(&self, profile: &mut Profile) {
        let tree = &mut profile.tree;
        if let Some(mut extra_args) = tree.remove("extra_args") {
            if let Data::List(words) = &mut extra_args.data {
                for &index in self.words.iter().rev() {
                    words.remove(index);
                }
            }
            tree.insert("extra_args", extra_args);
            profile.extra_args = tree.strings("extra_args");
        }
        if let Some(mut env) = tree.remove("env") {
            for name in &self.variables {
                env.insert(name, Item::new(&tree.span, Data::Unset));
                profile.env.remove(name);
            }
            tree.insert("env", env);
        }
    }
}
