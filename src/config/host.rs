//! A machine, as `fleet.yaml` declares it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Data, Fault, Gateway, Item, Manager, Problem, Runtime, Span, check_name};
use crate::base::{MIB, address};
use crate::llama::{Value, is_remote};

#[derive(Debug)]
pub struct Host {
    pub name: String,
    pub ssh: Option<String>,
    pub ssh_args: Vec<String>,
    pub address: Option<String>,
    pub enabled: bool,
    pub systemd: Manager,
    pub tags: Vec<String>,
    pub model_dir: Option<String>,
    pub state_dir: String,
    pub download_dir: String,
    pub agent: Option<String>,
    pub gateway: Option<Gateway>,
    pub ram: Option<u64>,
    /// `None` leaves the cards to the lock.
    pub gpus: Option<Vec<DeclaredGpu>>,
    /// `None` for one that is declared, but too broken to use.
    pub runtimes: BTreeMap<String, Option<Arc<Runtime>>>,
    /// Whether it only stands for the machine of a bare command line. That runs as it is written, so it needs no key
    /// and takes none of our defaults.
    pub is_bare: bool,
    pub(super) tree: Item,
}

/// One card. With neither `card` nor `memory`, it is the one that the lock has at its index.
#[derive(Clone, Debug)]
pub struct DeclaredGpu {
    pub card: Option<String>,
    pub memory: Option<u64>,
    pub other_use: u64,
    pub headroom: u64,
    pub span: Span,
}

impl DeclaredGpu {
    pub const DEFAULT_HEADROOM: u64 = 256 * MIB;

    fn read(item: &Item) -> impl Iterator<Item = DeclaredGpu> {
        let gpu = DeclaredGpu {
            card: item.string("card"),
            memory: item.count("memory"),
            other_use: item.count("other_use").unwrap_or(0),
            headroom: item.count("headroom").unwrap_or(DeclaredGpu::DEFAULT_HEADROOM),
            span: item.get("card").unwrap_or(item).span.clone(),
        };
        std::iter::repeat_n(gpu, item.count("count").unwrap_or(1) as usize)
    }
}

/// Whether a path is the host's own. Any other starts at the fleet's folder, or at `model_dir`.
pub fn is_host_path(path: &str) -> bool {
    path.starts_with('/') || path == "~" || path.starts_with("~/")
}

impl Host {
    pub(super) fn read(
        name: &str,
        written: &Item,
        fleet: &Item,
        fleet_name: &str,
        problems: &mut Vec<Problem>,
    ) -> Host {
        // A name with nothing after it is this machine, with every default.
        let tree = if written.data == Data::Unset { Item::empty(&written.span) } else { written.clone() };
        if let Err(expected) = check_name(name) {
            let message = format!("`{name}` cannot be a host's name");
            problems.push(Problem::new(Fault::InvalidValue, &tree.key_span, message, format!("use {expected}")));
        }
        let systemd = match tree.text("systemd") {
            Some("system") => Manager::System,
            Some("none") => Manager::None,
            _ => Manager::User,
        };
        let state_dir = tree.string("state_dir").unwrap_or_else(|| systemd.default_state_dir(fleet_name));
        let download_dir =
            tree.string("download_dir").unwrap_or_else(|| format!("{}/downloads", state_dir.trim_end_matches('/')));
        let cards = tree.get("gpus").and_then(Item::as_list);
        Host {
            name: name.into(),
            ssh: tree.string("ssh"),
            ssh_args: tree.strings("ssh_args"),
            address: tree.string("address"),
            enabled: tree.get("enabled").and_then(Item::value).and_then(Value::as_bool).unwrap_or(true),
            systemd,
            tags: tree.strings("tags"),
            model_dir: tree.string("model_dir"),
            state_dir,
            download_dir,
            agent: tree.string("agent"),
            gateway: tree.get("gateway").map(|gateway| Gateway::read(gateway, problems)),
            ram: tree.count("ram"),
            gpus: cards.map(|list| list.iter().flat_map(DeclaredGpu::read).collect()),
            runtimes: read_runtimes(fleet, &tree, problems),
            is_bare: false,
            tree,
        }
    }

    /// The place that set a key, or else the host's name.
    pub fn place(&self, key: &str) -> &Span {
        &self.tree.get(key).unwrap_or(&self.tree).span
    }

    /// The name that clients reach a port by: the address that it is bound to, unless that is every address.
    pub fn client_address<'a>(&'a self, bind: &'a str) -> &'a str {
        let bind = address::each(bind).min_by_key(|one| address::is_loopback(one)).unwrap_or(bind);
        if !address::is_wildcard(bind) {
            return bind;
        }
        self.address.as_deref().or(self.ssh.as_deref().map(ssh_host)).unwrap_or(address::from_same_host(bind))
    }

    /// Its gateway, if that has one address for every model, and the port of that.
    pub fn gateway_address(&self) -> Option<(&Gateway, u16)> {
        self.gateway.as_ref().and_then(|gateway| Some((gateway, gateway.port?)))
    }

    pub fn gateway_url(&self) -> Option<String> {
        let (gateway, port) = self.gateway_address()?;
        Some(address::url(gateway.tls.is_some(), self.client_address(&gateway.bind), port))
    }

    /// Whether it names a runtime under its own `runtimes`, and does not only inherit it.
    pub fn declares_runtime(&self, name: &str) -> bool {
        self.tree.entries("runtimes").any(|(declared, _)| declared == name)
    }

    /// Whether its cards and RAM were read without a problem.
    pub fn has_valid_hardware(&self) -> bool {
        ["gpus", "ram"].iter().filter_map(|key| self.tree.get(key)).all(Item::is_valid)
    }

    /// Whether there is no doubt about how to reach it and what to touch there.
    pub fn is_reachable_as_written(&self) -> bool {
        let is_about_profiles =
            |key: &str| ["defaults", "runtimes", "gpus", "ram", "model_dir", "download_dir", "gateway"].contains(&key);
        let is_sound = |(key, item): (&str, &Item)| is_about_profiles(key) || item.is_valid();
        self.tree.is_map() && check_name(&self.name).is_ok() && self.tree.pairs().all(is_sound)
    }

    /// A GGUF's path with `model_dir` in front, if it is relative.
    pub fn model_path(&self, path: &str) -> String {
        match &self.model_dir {
            Some(folder) if !is_host_path(path) && !is_remote(path) => {
                format!("{}/{}", folder.trim_end_matches('/'), path.trim_start_matches("./"))
            }
            _ => path.into(),
        }
    }
}

fn read_runtimes(fleet: &Item, host: &Item, problems: &mut Vec<Problem>) -> BTreeMap<String, Option<Arc<Runtime>>> {
    let mut merged = Item::empty(&host.span);
    let mut of_fleet = fleet.get("runtimes").cloned().unwrap_or(Item::empty(&host.span));
    for (name, of_host) in host.entries("runtimes") {
        if let Some(mut runtime) = of_fleet.remove(name) {
            Runtime::make_way(&mut runtime, of_host);
            of_fleet.insert(name, runtime);
        }
    }
    [&of_fleet].into_iter().chain(host.get("runtimes")).for_each(|declared| merged.cover(declared));
    let set = merged.pairs().filter(|(_, item)| item.data != Data::Unset);
    set.map(|(name, item)| (name.into(), Runtime::read(name, item.clone(), problems).map(Arc::new))).collect()
}

fn ssh_host(destination: &str) -> &str {
    let url = destination.strip_prefix("ssh://");
    let host = url.unwrap_or(destination).rsplit('@').next().unwrap_or_default();
    match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next().unwrap_or_default(),
        None if url.is_some() => host.split([':', '/']).next().unwrap_or_default(),
        None => host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_host_in_every_form_of_destination() {
        assert_eq!(
            ["den", "op@den", "ssh://op@den:2222", "ssh://[::1]:22"].map(ssh_host),
            ["den", "den", "den", "::1"]
        );
    }
}
