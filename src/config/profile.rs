//! One server, with everything that it inherits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::runtime::require;
use super::{Fault, Host, Item, LayerStack, LockedKey, Problem, Runtime, SecretFile, Service, Span};
use crate::llama::{Key, Settings, Value};

#[derive(Clone, Debug)]
pub struct Profile {
    pub name: String,
    pub host: Arc<Host>,
    pub runtime: Arc<Runtime>,
    pub state: ProfileState,
    pub is_behind_gateway: bool,
    /// The secret files that are the controller's. `settings` and `env` name their copies on the host.
    pub local_secrets: Vec<SecretFile>,
    /// `None` is every card.
    pub gpus: Option<Vec<usize>>,
    /// The keys as written. `resolve` adds the defaults, `env` and `extra_args`.
    pub settings: Settings,
    pub ctx_per_slot: Option<u64>,
    /// The runtime's variables, and the profile's over them.
    pub env: BTreeMap<String, EnvValue>,
    pub extra_args: Vec<String>,
    pub extra_memory: ExtraMemory,
    pub locks: Vec<LockedKey>,
    pub allow: Vec<Allowance>,
    pub public_url: Option<String>,
    pub verify_prompt: Option<String>,
    pub verify_expect: Option<String>,
    pub verify_timeout: Option<Duration>,
    /// From 0 to 1.
    pub max_slowdown: Option<f64>,
    pub replaces: Option<String>,
    pub service: Service,
    /// False when a problem in its files means that these values are not all that was meant.
    pub is_whole: bool,
    pub(super) tree: Item,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProfileState {
    #[default]
    Running,
    /// Loaded when a request comes, and unloaded when its room is needed.
    OnDemand,
    Stopped,
}

impl ProfileState {
    const ALL: [ProfileState; 3] = [ProfileState::Running, ProfileState::OnDemand, ProfileState::Stopped];
    pub(super) const NAMES: [&str; 3] = ["running", "on-demand", "stopped"];

    pub fn name(self) -> &'static str {
        ProfileState::NAMES[self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum EnvValue {
    Text(String),
    /// A secret, read on the host.
    File(String),
}

#[derive(Clone, Debug, Default)]
pub struct ExtraMemory {
    /// In the order of the profile's `gpus`.
    pub gpus: Vec<u64>,
    pub ram: u64,
}

#[derive(Clone, Debug)]
pub struct Allowance {
    pub rule: String,
    pub span: Span,
}

impl Profile {
    pub(super) fn read(
        name: &str,
        stack: LayerStack,
        host: Arc<Host>,
        runtime: Arc<Runtime>,
        problems: &mut Vec<Problem>,
    ) -> Profile {
        let LayerStack { mut tree, locks } = stack;
        let known_problems = problems.len();
        let mut env = Item::empty(&tree.span);
        for layer in [&runtime.tree, &tree].into_iter().filter_map(|level| level.get("env")) {
            env.cover(layer);
        }
        tree.insert("env", env);
        let mut local_secrets = Vec::new();
        let mut on_host = |file: SecretFile| {
            local_secrets.extend(matches!(file, SecretFile::Local(_)).then(|| file.clone()));
            file.path_on_host(&host.state_dir)
        };
        let env =
            tree.entries("env").filter_map(|(name, item)| read_variable(name, item, &mut on_host, problems)).collect();
        let value_of = |key: Key| match tree.get(key.name())? {
            item if item.is_map() => Some((key, Value::Text(on_host(SecretFile::read(item, problems)?)))),
            item => Some((key, item.value()?.clone())),
        };
        let settings = Key::all().filter_map(value_of).collect();
        let gpus = tree.get("gpus").and_then(Item::as_list).map(|items| read_gpus(items, problems));
        let allowance =
            |(rule, item): (&str, &Item)| Allowance { rule: rule.replace('_', "-"), span: item.key_span.clone() };
        let extra_memory = ExtraMemory {
            gpus: tree.list("extra_memory.gpus").iter().filter_map(Item::as_count).collect(),
            ram: tree.count("extra_memory.ram").unwrap_or(0),
        };
        if !host.is_bare {
            require(&tree, &format!("profile `{name}`"), &[("model", "/srv/models/NAME.gguf")], problems);
            require_context(name, &tree, problems);
        }
        Profile {
            name: name.into(),
            state: ProfileState::ALL
                .into_iter()
                .find(|state| tree.text("state") == Some(state.name()))
                .unwrap_or_default(),
            is_behind_gateway: host.gateway.is_some() && !is_direct(&tree),
            local_secrets,
            gpus,
            settings,
            ctx_per_slot: tree.count("ctx_per_slot"),
            env,
            extra_args: tree.strings("extra_args"),
            extra_memory,
            locks,
            allow: tree.entries("allow").filter(|(_, item)| item.is_valid()).map(allowance).collect(),
            public_url: tree.string("public_url"),
            verify_prompt: tree.string("verify.prompt"),
            verify_expect: tree.string("verify.expect"),
            verify_timeout: tree.count("verify.timeout").map(Duration::from_millis),
            max_slowdown: tree.text("verify.max_slowdown").and_then(super::profile_shape::parse_share),
            replaces: tree.string("replaces"),
            service: Service::read(&tree),
            is_whole: tree.is_valid() && runtime.tree.is_valid() && problems.len() == known_problems,
            host,
            runtime,
            tree,
        }
    }

    pub fn always_runs(&self) -> bool {
        self.state == ProfileState::Running
    }

    pub fn is_on_demand(&self) -> bool {
        self.state == ProfileState::OnDemand
    }

    pub fn is_stopped(&self) -> bool {
        self.state == ProfileState::Stopped
    }

    /// Whether it stays outside any gateway that its host has or gets.
    pub fn is_direct(&self) -> bool {
        is_direct(&self.tree)
    }

    /// The start of its own file.
    pub fn start(&self) -> &Span {
        &self.tree.span
    }

    /// The place that set a dotted key, in whichever layer that was.
    pub fn place(&self, key: &str) -> Option<&Span> {
        self.tree.get(key).map(|item| &item.span)
    }

    pub fn place_or_start(&self, key: &str) -> &Span {
        self.place(key).unwrap_or(self.start())
    }

    /// The place of one item of a list such as `extra_args`.
    pub fn place_of_item(&self, key: &str, index: usize) -> &Span {
        self.tree.list(key).get(index).map_or(self.place_or_start(key), |item| &item.span)
    }

    pub fn place_of_variable(&self, name: &str) -> &Span {
        self.tree.get("env").and_then(|env| env.written(name)).map_or(self.start(), |item| &item.key_span)
    }

    pub fn lock_on(&self, key: &str) -> Option<&LockedKey> {
        self.locks.iter().find(|lock| lock.covers(key))
    }
}

fn is_direct(tree: &Item) -> bool {
    tree.get("direct").and_then(Item::value) == Some(&Value::Bool(true))
}

fn require_context(name: &str, tree: &Item, problems: &mut Vec<Problem>) {
    if tree.count("ctx_size") == Some(0) {
        let span = &tree.get("ctx_size").unwrap_or(tree).span;
        let help = "write the number of tokens; `fleet inspect MODEL` shows the trained length";
        problems.push(Problem::new(Fault::InvalidValue, span, "`ctx_size` must be 1 or more, not `0`", help));
    }
    if tree.get("ctx_size").or(tree.get("ctx_per_slot")).is_none() {
        let help = "add `ctx_size`, the total for all slots, or `ctx_per_slot`, such as `ctx_per_slot: 32k`";
        let message = format!("profile `{name}` has no context size");
        problems.push(Problem::new(Fault::MissingKey, &tree.span, message, help));
    }
}

fn read_variable(
    name: &str,
    item: &Item,
    on_host: impl FnOnce(SecretFile) -> String,
    problems: &mut Vec<Problem>,
) -> Option<(String, EnvValue)> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_plain || !name.starts_with(|c: char| !c.is_ascii_digit()) {
        let (message, help) = (format!("`{name}` cannot be a variable's name"), "use letters, digits and `_`");
        problems.push(Problem::new(Fault::InvalidValue, &item.key_span, message, help));
        return None;
    }
    let file = match (item.as_text(), item.string("local")) {
        (Some(text), _) => return Some((name.into(), EnvValue::Text(text.into()))),
        (_, Some(path)) => SecretFile::Local(path),
        _ => {
            require(item, &format!("variable `{name}`"), &[("file", "/etc/llama/token")], problems);
            SecretFile::read(item.get("file")?, problems)?
        }
    };
    Some((name.into(), EnvValue::File(on_host(file))))
}

fn read_gpus(items: &[Item], problems: &mut Vec<Problem>) -> Vec<usize> {
    let mut indices = Vec::new();
    for item in items {
        let Some(index) = item.as_count().map(|index| index as usize) else { continue };
        if indices.contains(&index) {
            let message = format!("card {index} is listed twice");
            problems.push(Problem::new(Fault::InvalidValue, &item.span, message, "list it once"));
        } else {
            indices.push(index);
        }
    }
    indices
}
