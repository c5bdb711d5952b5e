//! A llama-server build, as `fleet.yaml` declares it.

use std::collections::BTreeMap;

use super::{EnvValue, Fault, Item, Problem, Span, TODO};
use crate::base::suggest;
use crate::llama::{Backend, CacheType, FlashAttnPairs};

#[derive(Debug)]
pub struct Runtime {
    pub name: String,
    pub bin: String,
    pub backend: Backend,
    pub help_file: Option<String>,
    pub flash_attn_pairs: FlashAttnPairs,
    pub cache_types: Vec<CacheType>,
    pub(super) tree: Item,
}

impl Runtime {
    pub(super) fn read(name: &str, tree: Item, problems: &mut Vec<Problem>) -> Option<Runtime> {
        let subject = format!("runtime `{name}`");
        require(&tree, &subject, &[("bin", "/opt/llama/bin/llama-server"), ("backend", "cuda")], problems);
        let flash_attn_pairs = match tree.get("flash_attn_pairs") {
            Some(item) if item.as_list().is_some() => FlashAttnPairs::Listed(
                tree.strings("flash_attn_pairs").iter().map(|pair| pair.to_lowercase()).collect(),
            ),
            Some(item) if item.as_text() == Some("all") => FlashAttnPairs::All,
            _ => FlashAttnPairs::Stock,
        };
        let cache_types = tree.entries("cache_types").filter_map(|(name, item)| cache_type(name, item, problems));
        Some(Runtime {
            name: name.into(),
            cache_types: cache_types.collect(),
            // A binary that is still to be named must not hide what else is wrong with its profiles.
            bin: tree.string("bin").or_else(|| (tree.get("bin")?.span.text() == TODO).then(|| TODO.into()))?,
            backend: Backend::named(tree.text("backend")?)?,
            help_file: tree.string("help_file"),
            flash_attn_pairs,
            tree,
        })
    }

    /// Its own variables, but for those that come from files.
    pub fn env(&self) -> BTreeMap<String, EnvValue> {
        let text = |(name, item): (&str, &Item)| Some((name.into(), EnvValue::Text(item.as_text()?.into())));
        self.tree.entries("env").filter_map(text).collect()
    }

    pub fn place_of_variable(&self, name: &str) -> &Span {
        &self.tree.get("env").and_then(|env| env.written(name)).unwrap_or(&self.tree).key_span
    }

    /// The place that set a key, or else the runtime's name.
    pub fn place(&self, key: &str) -> &Span {
        &self.tree.get(key).unwrap_or(&self.tree).span
    }
}

fn cache_type(name: &str, item: &Item, problems: &mut Vec<Problem>) -> Option<CacheType> {
    require(item, &format!("cache type `{name}`"), &[("block_size", "32"), ("block_bytes", "18")], problems);
    if let Some((fallback, place)) = item.text("fallback").zip(item.get("fallback"))
        && CacheType::find(fallback, &[]).is_none()
    {
        let message = format!("`{fallback}` is not one of llama.cpp's own cache types");
        let help = suggest(fallback, CacheType::stock_names());
        problems.push(Problem::new(Fault::UnknownName, &place.span, message, help));
        return None;
    }
    Some(CacheType {
        name: name.to_lowercase(),
        aliases: item.strings("aliases"),
        block_size: item.count("block_size")?,
        block_bytes: item.count("block_bytes")?,
        head_dim: item.count("head_dim"),
        fallback: item.string("fallback"),
        backends: item.strings("backends").iter().filter_map(|name| Backend::named(name)).collect(),
    })
}

/// Reports each of these keys that the map lacks, with an example value.
pub(super) fn require(item: &Item, subject: &str, keys: &[(&str, &str)], problems: &mut Vec<Problem>) {
    for (key, example) in keys.iter().filter(|(key, _)| item.get(key).is_none() && item.is_map()) {
        let (message, help) = (format!("{subject} has no `{key}`"), format!("add it, such as `{key}: {example}`"));
        problems.push(Problem::new(Fault::MissingKey, &item.span, message, help));
    }
}
