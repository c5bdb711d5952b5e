//! A llama-server build, as `fleet.yaml` declares it.

use std::collections::BTreeMap;

use super::{EnvValue, Fault, Item, Problem, Recipe, Span, TODO, is_host_path};
use crate::base::suggest;
use crate::llama::{Backend, CacheType, FlashAttnPairs};

/// A runtime has exactly one of these.
const SUPPLY_KEYS: [&str; 5] = ["bin", "release", "url", "source", "image"];

#[derive(Debug)]
pub enum Supply {
    /// A program that the operator has put on the host.
    Bin(String),
    Recipe(Recipe),
}

#[derive(Debug)]
pub struct Runtime {
    pub name: String,
    pub supply: Supply,
    /// What facts about it are kept under: its binary's path, or else `runtimes.NAME`.
    pub key: String,
    pub backend: Backend,
    pub help_file: Option<String>,
    pub flash_attn_pairs: FlashAttnPairs,
    pub cache_types: Vec<CacheType>,
    pub(super) tree: Item,
}

impl Runtime {
    pub(super) fn read(name: &str, tree: Item, problems: &mut Vec<Problem>) -> Option<Runtime> {
        let subject = format!("runtime `{name}`");
        require(&tree, &subject, &[("backend", "cuda")], problems);
        let supply = Supply::read(&tree, &subject, problems);
        let flash_attn_pairs = match tree.get("flash_attn_pairs") {
            Some(item) if item.as_list().is_some() => FlashAttnPairs::Listed(
                tree.strings("flash_attn_pairs").iter().map(|pair| pair.to_lowercase()).collect(),
            ),
            Some(item) if item.as_text() == Some("all") => FlashAttnPairs::All,
            _ => FlashAttnPairs::Stock,
        };
        let cache_types = tree.entries("cache_types").filter_map(|(name, item)| cache_type(name, item, problems));
        let (cache_types, supply) = (cache_types.collect(), supply?);
        Some(Runtime {
            name: name.into(),
            cache_types,
            key: if let Supply::Bin(path) = &supply { path.clone() } else { format!("runtimes.{name}") },
            supply,
            backend: Backend::named(tree.text("backend")?)?,
            help_file: tree.string("help_file"),
            flash_attn_pairs,
            tree,
        })
    }

    pub fn bin(&self) -> Option<&str> {
        if let Supply::Bin(path) = &self.supply { Some(path) } else { None }
    }

    /// Its `bin`, if that is a name to look for on the host's `PATH`.
    pub fn bare_name(&self) -> Option<&str> {
        self.bin().filter(|bin| !bin.contains('/') && !is_host_path(bin) && *bin != TODO)
    }

    pub fn recipe(&self) -> Option<&Recipe> {
        if let Supply::Recipe(recipe) = &self.supply { Some(recipe) } else { None }
    }

    pub fn is_image(&self) -> bool {
        matches!(self.recipe(), Some(Recipe::Image { .. }))
    }

    /// The place that says where its build comes from.
    pub fn place_of_supply(&self) -> &Span {
        &SUPPLY_KEYS.iter().find_map(|key| self.tree.get(key)).unwrap_or(&self.tree).span
    }

    /// Each of its patches, with the place that names it.
    pub fn patches(&self) -> impl Iterator<Item = (&str, &Span)> {
        self.tree.list("source.patches").iter().filter_map(|item| Some((item.as_text()?, &item.span)))
    }

    /// A host that says where a runtime comes from overrules whatever the fleet said of that.
    pub(super) fn make_way(of_fleet: &mut Item, of_host: &Item) {
        let is_replaced = |key: &&str| of_host.get(key).is_none();
        if !SUPPLY_KEYS.iter().all(is_replaced) {
            SUPPLY_KEYS.into_iter().filter(is_replaced).for_each(|key| drop(of_fleet.remove(key)));
            if of_host.get("image").is_none() {
                of_fleet.remove("engine");
            }
        }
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

impl Supply {
    fn read(tree: &Item, subject: &str, problems: &mut Vec<Problem>) -> Option<Supply> {
        let mut written = SUPPLY_KEYS.into_iter().filter_map(|key| Some((key, tree.get(key)?)));
        let Some((key, item)) = written.next() else {
            let help =
                "add it, such as `bin: /opt/llama/bin/llama-server`; or add `release`, `url`, `source` or `image`";
            let problem = Problem::new(Fault::MissingKey, &tree.span, format!("{subject} has no `bin`"), help);
            problems.extend(tree.is_map().then_some(problem));
            return None;
        };
        if let Some((second, other)) = written.next() {
            problems.push(Problem::duplicate(&other.span, &item.span, format!("{subject} has `{key}` and `{second}`")));
            return None;
        }
        if let Some(engine) = tree.get("engine").filter(|_| key != "image") {
            let message = format!("{subject} has an `engine`, and no `image`");
            problems.push(Problem::new(Fault::InvalidValue, &engine.span, message, "remove `engine`"));
        }
        // A binary that is still to be named must not hide what else is wrong with its profiles.
        let bin = tree.string("bin").or_else(|| (key == "bin" && item.span.text() == TODO).then(|| TODO.into()));
        bin.map(Supply::Bin).or_else(|| Recipe::read(tree, problems).map(Supply::Recipe))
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
