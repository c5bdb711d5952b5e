//! What fleet makes of each made-up machine's drivers.

use llama_fleet::base::MIB;
use llama_fleet::base::files::entries;
use llama_fleet::config::CardOrder;
use llama_fleet::config::facts::HostFacts;
use llama_fleet::estimate::cards::usual_choice;
use llama_fleet::host::probe::gpus::{LiveGpu, cards_of, rocm_addresses};
use llama_fleet::llama::Backend;

use crate::support::{machines, repository};

/// Its cards, and those that are expected.
fn read(name: &str, order: CardOrder) -> (Vec<LiveGpu>, Vec<String>) {
    let root = tempfile::tempdir().unwrap();
    let machine = machines::lay_out(name, root.path());
    (cards_of(machine.nvml, root.path(), machine.ram_mib * MIB, order), machine.cards)
}

fn in_words(live: &LiveGpu) -> String {
    let card = live.gpu.card();
    let held: String = live.processes.iter().flatten().map(|(pid, mib)| format!(", {pid}: {mib}")).collect();
    let whose = if card.is_unified { " of RAM" } else { "" };
    format!("{}, {} MiB{whose}, {}{held}", card.name, card.total / MIB, card.usual_backend().name())
}

#[test]
fn every_machine_has_the_cards_that_its_owner_would_name() {
    let files = entries(&repository().join("tests/data/machines")).filter(|path| path.extension().unwrap() == "json");
    for name in files.map(|path| path.file_stem().unwrap().to_string_lossy().into_owned()) {
        let (cards, expected) = read(&name, CardOrder::default());
        assert_eq!(Vec::from_iter(cards.iter().map(in_words)), expected, "{name}");
    }
}

#[test]
fn a_back_end_takes_the_cards_that_it_can_drive_and_no_integrated_one_beside_them() {
    let chosen = |name, backend| {
        let cards = Vec::from_iter(read(name, CardOrder::default()).0.iter().map(|live| live.gpu.card()));
        usual_choice(&Vec::from_iter(&cards), backend)
    };
    assert_eq!(Backend::GPUS.map(|backend| chosen("three-makers", backend)), [vec![0], vec![2], vec![0, 1, 2]]);
    assert_eq!(chosen("strix-halo", Backend::Vulkan), [0]);
}

#[test]
fn a_lock_keeps_the_order_that_it_was_made_in() {
    for order in [CardOrder::IntegratedLast, CardOrder::ByAddress] {
        let gpus = read("radeon-beside-raphael", order).0.into_iter().map(|live| live.gpu).collect();
        assert_eq!(HostFacts { gpus: Some(gpus), ..HostFacts::default() }.card_order(), Some(order));
    }
}

#[test]
fn every_driver_writes_an_address_alike() {
    let address = |name| read(name, CardOrder::default()).0[0].address.clone();
    assert_eq!(["three-makers", "dgx-spark"].map(|name| address(name).unwrap()), ["0000:2d:00.0", "000f:01:00.0"]);
    let root = tempfile::tempdir().unwrap();
    machines::lay_out("radeon-beside-raphael", root.path());
    assert_eq!(rocm_addresses(root.path()), ["0000:0b:00.0", "0000:03:00.0"]);
}
