//! What a back end calls a server's cards at this start. Its numbers are not ours, and may change with any boot.

use crate::deploy::{Launch, Pins};
use crate::host::probe::gpus::rocm_addresses;
use crate::host::probe::runtime::Program;
use crate::llama::{Backend, argv};

/// None at all if one is missing, so that the server waits for its cards and does not serve from another.
pub fn names(launch: &Launch, backend: Backend, pins: &Pins, program: &Program) -> Vec<String> {
    let wanted = Vec::from_iter(launch.gpus.iter().filter_map(|card| pins.address(*card)));
    let numbered = match backend {
        Backend::Rocm => rocm_addresses("/".as_ref()),
        Backend::Vulkan => program.vulkan_addresses(argv::split_program(&launch.argv).0.len() > 1, &wanted),
        Backend::Cuda | Backend::Cpu => Vec::new(),
    };
    choose(&launch.gpus, backend, pins, &numbered).unwrap_or_default()
}

/// `numbered` has the back end's cards by its own numbers. Where it names none, ours are the best that there is.
fn choose(gpus: &[usize], backend: Backend, pins: &Pins, numbered: &[String]) -> Option<Vec<String>> {
    let is_told = numbered.iter().any(|address| !address.is_empty());
    let name = |&card: &usize| match (pins.cards.get(card), pins.address(card)) {
        (Some(Some(uuid)), _) if backend != Backend::Vulkan => Some(uuid.clone()),
        (_, Some(address)) if is_told => Some(numbered.iter().position(|other| other == address)?.to_string()),
        _ => Some(card.to_string()),
    };
    gpus.iter().map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_named_by_its_identity_or_not_at_all() {
        let addresses = ["03", "0b"].map(|bus| Some(format!("0000:{bus}:00.0"))).into();
        let pins = Pins { cards: vec![Some("GPU-a".into()), None], addresses, ..Pins::default() };
        let named = |backend, buses: &[&str]| {
            let numbered = Vec::from_iter(buses.iter().map(|bus| format!("0000:{bus}:00.0")));
            choose(&[0, 1], backend, &pins, &numbered).map(|names| names.join(","))
        };
        assert_eq!(named(Backend::Vulkan, &["7e", "0b", "03"]).unwrap(), "2,1");
        assert_eq!(named(Backend::Rocm, &["0b", "03"]).unwrap(), "GPU-a,0");
        assert_eq!(named(Backend::Vulkan, &[]).unwrap(), "0,1");
        assert_eq!(named(Backend::Vulkan, &["03", "7e"]), None);
    }
}
