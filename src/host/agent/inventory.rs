//! Reads models, runtimes and hardware. A GPU build takes seconds to print its `--help`, so answers are remembered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::this_host::home_for;
use crate::base::files;
use crate::base::machine::expand_home;
use crate::config::facts::{HostFacts, Inventory};
use crate::deploy::{InventoryQuery, Layout, Stamps};
use crate::host::probe;
use crate::host::probe::runtime::Program;
use crate::host::probe::stamps;

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Remembered {
    /// Another binary may read more from the same files.
    reader: String,
    /// The files behind each runtime and model.
    stamps: BTreeMap<String, Stamps>,
    facts: HostFacts,
}

pub fn take(query: &InventoryQuery) -> Inventory {
    let home = home_for(query.site.manager);
    let layout = Layout::new(expand_home(&query.site.state_dir, &home));
    let reader = format!("{:?}", stamps::of_file("/proc/self/exe".as_ref()));
    let earlier = files::read_json::<Remembered>(&layout.facts_cache()).ok().flatten();
    let earlier = earlier.filter(|earlier| query.may_remember && earlier.reader == reader).unwrap_or_default();
    let stamps = stamps_of(query, &home);
    let is_unchanged = |name: &String| stamps.get(name).is_some_and(|now| earlier.stamps.get(name) == Some(now));

    let mut inventory =
        Inventory { facts: probe::hardware(query.site.card_order.unwrap_or_default()), ..Inventory::default() };
    stamps.keys().filter(|name| is_unchanged(name)).for_each(|name| inventory.facts.copy_from(&earlier.facts, name));
    query.runtimes.iter().for_each(|(name, runtime)| probe::read_runtime(&mut inventory, name, runtime, &home));
    query.models.iter().for_each(|(name, path)| probe::read_model(&mut inventory, name, &expand_home(path, &home)));

    if let Some(pinned) = &query.architectures {
        let architectures = inventory.facts.architectures_with(pinned);
        for (facts, asked) in
            inventory.facts.runtimes.iter_mut().filter_map(|(name, it)| Some((it, query.runtimes.get(name)?)))
        {
            Program::of(asked, &home).iter().for_each(|(program, _)| program.add_features(facts, &architectures));
        }
    }
    let remembered = Remembered { reader, stamps, facts: inventory.facts.clone() };
    // Nothing is written to a host that has no fleet yet, and a cache that cannot be written is only slower.
    if query.may_remember && remembered != earlier && layout.data().exists() {
        let _ =
            files::write(&layout.facts_cache(), &serde_json::to_vec(&remembered).unwrap_or_default(), files::PRIVATE);
    }
    inventory
}

fn stamps_of(query: &InventoryQuery, home: &str) -> BTreeMap<String, Stamps> {
    let of_paths = |paths: Vec<String>| -> Stamps {
        paths.into_iter().filter_map(|path| stamps::of_file(path.as_ref()).map(|stamp| (path, stamp))).collect()
    };
    let models = query
        .models
        .iter()
        .map(|(name, path)| (name.clone(), of_paths(crate::llama::gguf::shard_paths(&expand_home(path, home)))));
    let runtimes = query.runtimes.iter().map(|(name, runtime)| {
        let stamps = Program::of(runtime, home).map(|(program, _)| stamps::of_program(&program.path, &program.env));
        (name.clone(), stamps.unwrap_or_default())
    });
    models.chain(runtimes).collect()
}
