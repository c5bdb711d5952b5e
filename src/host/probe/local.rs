//! The machine that a command runs on, read only as far as a fleet's facts need it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{gpus, read_model, read_runtime, runtime, total_ram};
use crate::base::machine::{expand_home, own_home};
use crate::base::text;
use crate::base::units::MIB;
use crate::config::facts::{DetectedGpu, Facts, Inventory, Lock, Machine};
use crate::config::{CardOrder, Fleet, Profile};
use crate::deploy::runtime_query;
use crate::llama::Build;

const MAX_SHIPPED_BYTES: u64 = 4 << 20;

/// All that can be known without contacting a host. `live` has the hosts that were just asked.
pub fn gather_facts(fleet: &Fleet, lock: &Lock, live: BTreeMap<String, Inventory>) -> Facts {
    Facts::gather(fleet, lock, live, &mut ThisMachine { fleet, found: Inventory::default() })
}

/// A file of the fleet's folder that goes to a host.
pub fn read_shipped(folder: &std::path::Path, path: &str) -> std::io::Result<String> {
    text::read(&folder.join(path), MAX_SHIPPED_BYTES)
}

/// Several hosts may be this machine, so it remembers what it has read.
struct ThisMachine<'a> {
    fleet: &'a Fleet,
    found: Inventory,
}

impl ThisMachine<'_> {
    fn path(&self, written: &str) -> String {
        expand_home(&self.fleet.host_path(written), &own_home())
    }
}

impl Machine for ThisMachine<'_> {
    fn help_file(&mut self, path: &str) -> Result<Arc<Build>, String> {
        runtime::read_help_file(self.path(path).as_ref()).map(Arc::new).map_err(|error| format!("{error:#}"))
    }

    fn shipped_file(&mut self, path: &str) -> Result<String, String> {
        read_shipped(&self.fleet.folder, path).map_err(|error| error.to_string())
    }

    fn runtime(&mut self, profile: &Profile) -> &Inventory {
        if let Some(query) = runtime_query(self.fleet, &profile.host, &profile.runtime, &profile.env, None) {
            read_runtime(&mut self.found, &profile.runtime.key, &query, &own_home());
        }
        &self.found
    }

    fn model(&mut self, path: &str) -> &Inventory {
        let on_disk = self.path(path);
        read_model(&mut self.found, path, &on_disk);
        &self.found
    }

    fn gpus(&mut self) -> Vec<DetectedGpu> {
        self.found.facts.gpus.get_or_insert_with(|| gpus::detect(CardOrder::default())).clone()
    }

    fn ram_mib(&mut self) -> u64 {
        *self.found.facts.ram_mib.get_or_insert_with(|| total_ram() / MIB)
    }
}
