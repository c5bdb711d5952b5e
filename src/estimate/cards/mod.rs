//! Cards: how much of each can be used, and what one process costs on it.

mod catalogue;
mod pci;

use catalogue::{CATALOGUE, CardModel, Family, MEASUREMENTS, ProcessSize};
pub use catalogue::{Dequantizes, Maker};
pub use pci::{INTEGRATED, names_of_pci};

use crate::base::{GIB, MIB, closest, parse_size};
use crate::llama::Backend;

/// What serving adds to an idle process, in kernels and cuBLAS's handle, as on the RTX 3090.
const SERVING_MIB: u64 = 36;
/// What a Vulkan process takes on the H200, the one card on which it was measured.
const VULKAN_MIB: u64 = 66;
/// Words of a driver's name, or of a box, that tell no two cards apart.
#[rustfmt::skip]
const NOISE: &[&str] = &[
    "nvidia", "geforce", "tesla", "rtx", "gtx", "generation", "blackwell", "workstation", "server", "edition", "maxq",
    "pcie", "sxm", "sxm2", "sxm4", "sxm5", "hbm2", "hbm3", "hbm3e", "amd", "radeon", "instinct", "rx", "intel", "arc",
    "graphics", "r", "tm",
];

/// Sizes are in bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    /// With its size, if it is sold in several.
    pub name: String,
    pub total: u64,
    /// What is left after the driver's own reserve.
    pub usable: u64,
    /// What one serving process takes beyond its buffers and scratch pool.
    pub overhead: u64,
    /// The same with Vulkan, which loads none of the vendor's kernels.
    pub vulkan_overhead: u64,
    /// What llama.cpp gives cuBLAS to work in (`ggml-cuda/common.cuh`).
    pub blas_workspace: u64,
    /// Whether `usable` and `overhead` were both read from such a card. Otherwise they are partly assumed.
    pub is_measured: bool,
    /// Whether it is part of a processor.
    pub is_integrated: bool,
    /// Whether its memory is the host's RAM.
    pub is_unified: bool,
    /// Unknown for one of which only the size is.
    pub maker: Option<Maker>,
    /// Its CUDA compute capability, such as 86.
    pub capability: Option<u32>,
    pub dequantizes: Dequantizes,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CardError {
    #[error("`{name}` is not a known card; {}give its memory instead, such as `24GiB`", did_you_mean(.closest))]
    Unknown { name: String, closest: Option<&'static str> },
    #[error("the {name} is sold with {}; say which, as in `{name} {}GB`", sizes_in_words(.sizes), .sizes[0])]
    WhichSize { name: &'static str, sizes: &'static [u64] },
}

fn did_you_mean(closest: &Option<&str>) -> String {
    closest.map(|name| format!("did you mean `{name}`? Otherwise ")).unwrap_or_default()
}

fn sizes_in_words(sizes: &[u64]) -> String {
    sizes.iter().map(u64::to_string).collect::<Vec<_>>().join(" or ") + " GB"
}

/// Finds a card by any usual way of writing it: `3090`, `rtx3090`, `NVIDIA GeForce RTX 3090`, `A100 80GB`.
pub fn find(name: &str) -> Result<Card, CardError> {
    let (entry, gib) = look_up(name).ok_or_else(|| {
        let keys: Vec<String> = CATALOGUE.iter().map(|entry| parse(entry.name()).0).collect();
        let near = closest(&parse(name).0, keys.iter().map(String::as_str));
        let closest = keys.iter().position(|key| Some(key.as_str()) == near).map(|found| CATALOGUE[found].name());
        CardError::Unknown { name: name.into(), closest }
    })?;
    let usual = entry.has_usual_size.then_some(entry.sizes[0]);
    Ok(entry.card(gib.or(usual).ok_or(CardError::WhichSize { name: entry.name(), sizes: entry.sizes })?))
}

/// A name for each card that `find` knows, and for each of its sizes.
pub fn known_names() -> Vec<String> {
    let names = |entry: &CardModel| match entry.sizes {
        [] | [_] => vec![entry.name().into()],
        sizes => Vec::from_iter(sizes.iter().map(|gib| format!("{} {gib}GB", entry.name()))),
    };
    CATALOGUE.iter().flat_map(names).filter(|name| find(name).is_ok()).collect()
}

/// The same as `find`, or else a card of which only the size is known.
pub fn find_or_size(text: &str) -> Result<Card, CardError> {
    find(text).or_else(|error| parse_size(text).map(Card::of_memory).map_err(|_| error))
}

/// Whether a driver's name is that of a GPU in a processor.
pub fn is_integrated(name: &str) -> bool {
    name.ends_with(INTEGRATED) || look_up(name).is_some_and(|(entry, _)| matches!(entry.family, Family::Unified(_)))
}

/// The positions of the cards that a server takes unless it is told. As in llama.cpp, an integrated GPU is for want of others.
pub fn usual_choice(cards: &[&Card], backend: Backend) -> Vec<usize> {
    let rank = |card: &Card| (card.works_with(backend), !card.is_integrated);
    let best = cards.iter().map(|card| rank(card)).max();
    (0..cards.len()).filter(|&position| Some(rank(cards[position])) == best).collect()
}

impl Card {
    /// A card of which only the size on its box is known.
    pub fn of_memory(total: u64) -> Self {
        let name = format!("{} GiB card", (total as f64 / GIB as f64 * 10.0).round() / 10.0);
        let card =
            if total > 32 * GIB { Family::NvidiaLarge.boxed(name, total) } else { Family::Nvidia.boxed(name, total) };
        Self { maker: None, ..card }
    }

    /// A card as its driver describes it. The driver's figures win over the catalogue's.
    pub fn detected(name: &str, total: u64, usable: Option<u64>) -> Self {
        let is_near = |gib: &u64| (gib * GIB).abs_diff(total) <= total / 8;
        let has_size = |name: &String| look_up(name).is_some_and(|(entry, _)| entry.sizes.iter().any(is_near));
        let behind = pci::names_behind(name).into_iter().find(|name| has_size(name) || is_integrated(name));
        let name = behind.as_deref().unwrap_or(name);
        let card = match (look_up(name), Maker::in_name(name)) {
            // What it may take of the RAM is a setting, and no size that it is sold in.
            (Some((entry, _)), _) if is_integrated(name) => Self {
                capability: entry.capability,
                dequantizes: entry.dequantizes,
                ..entry.family.assume(entry.name().into(), total)
            },
            (Some((entry, _)), _) => {
                entry.card(entry.sizes.iter().copied().find(is_near).unwrap_or(total.div_ceil(GIB)))
            }
            (_, maker) if is_integrated(name) => {
                Family::Unified(maker.unwrap_or(Maker::Nvidia)).assume(name.into(), total)
            }
            (_, Some(Maker::Amd)) => Family::Amd.assume(name.into(), total),
            (_, Some(Maker::Intel)) => Family::Intel.assume(name.into(), total),
            (_, maker) => Self { name: name.into(), maker, ..Self::of_memory(total) },
        };
        let usable = usable.unwrap_or(total.saturating_sub(card.total - card.usable)).min(total);
        Self { total, usable, ..card }
    }

    /// The back end that such a card is most often run with.
    pub fn usual_backend(&self) -> Backend {
        match self.maker {
            Some(Maker::Amd) if !self.name.ends_with(INTEGRATED) => Backend::Rocm,
            Some(Maker::Amd | Maker::Intel) => Backend::Vulkan,
            Some(Maker::Nvidia) | None => Backend::Cuda,
        }
    }

    pub fn works_with(&self, backend: Backend) -> bool {
        match (backend, self.maker) {
            (Backend::Cuda, Some(maker)) => maker == Maker::Nvidia,
            (Backend::Rocm, Some(maker)) => maker == Maker::Amd,
            _ => true,
        }
    }

    /// This card, declared with another size. A process still takes what it takes on the real one.
    pub fn limited_to(self, total: u64) -> Self {
        let Self { name, usable, .. } = Self::of_memory(total);
        Self { name, total, usable: usable.min(self.usable), ..self }
    }
}

impl CardModel {
    fn name(&self) -> &'static str {
        self.names.split('|').next().unwrap_or(self.names)
    }

    fn card(&self, gib: u64) -> Card {
        let name = if self.sizes == [gib] { self.name().into() } else { format!("{} {gib}GB", self.name()) };
        let reported = self.sizes.iter().zip(self.totals).find(|(size, mib)| **size == gib && **mib > 0);
        let assumed = match reported {
            Some((_, mib)) => self.family.assume(name, mib * MIB),
            None => self.family.boxed(name, gib * GIB),
        };
        let measured = MEASUREMENTS.iter().find(|row| (row.name, row.gib) == (self.name(), gib));
        let usable = measured.and_then(|measured| measured.usable);
        Card {
            usable: usable.map_or(assumed.usable, |mib| mib * MIB),
            overhead: measured.map_or(assumed.overhead, |measured| match measured.overhead {
                ProcessSize::Serving(mib) => mib * MIB,
                ProcessSize::Idle(mib) => (mib + SERVING_MIB) * MIB,
            }),
            is_measured: usable.is_some(),
            capability: self.capability,
            dequantizes: self.dequantizes,
            ..assumed
        }
    }
}

impl Family {
    /// From the total that a driver reports. The figures are at the cautious end of what the family's measured cards show.
    fn assume(self, name: String, total: u64) -> Card {
        let of_nvidia = (400 * MIB + total / 64).min(1100 * MIB);
        let (maker, reserve, overhead_mib) = match self {
            // The overhead follows the number of multiprocessors, which the memory roughly tells.
            Self::NvidiaEarly | Self::Nvidia => (Maker::Nvidia, of_nvidia, (total / GIB * 18).clamp(200, 550)),
            Self::NvidiaLarge => (Maker::Nvidia, of_nvidia, 600),
            Self::Amd => (Maker::Amd, 256 * MIB, 300),
            Self::Intel => (Maker::Intel, 256 * MIB + total / 20, 300),
            // Its total is all of the RAM, where the system lives too. The others report only their share.
            Self::Unified(Maker::Nvidia) => (Maker::Nvidia, (total / 8).min(4 * GIB), 400),
            Self::Unified(maker) => (maker, 256 * MIB, 400),
        };
        let is_unified = matches!(self, Self::Unified(_));
        Card {
            name,
            total,
            usable: total.saturating_sub(reserve) / MIB * MIB,
            overhead: overhead_mib * MIB,
            vulkan_overhead: VULKAN_MIB * MIB,
            blas_workspace: if self == Self::NvidiaEarly { 4 * MIB } else { 32 * MIB },
            is_measured: false,
            capability: None,
            dequantizes: Dequantizes::Nothing,
            is_integrated: is_unified,
            is_unified,
            maker: Some(maker),
        }
    }

    /// From the size on the box, of which a driver may never see a part.
    fn boxed(self, name: String, total: u64) -> Card {
        let card = self.assume(name, total);
        let reserve = match self {
            // Error correction takes a sixteenth of the cards that have GDDR memory.
            Self::NvidiaLarge => 500 * MIB + total / 16,
            Self::Unified(_) => (total / 8).min(4 * GIB) + total / 16,
            _ => return card,
        };
        Card { usable: total.saturating_sub(reserve) / MIB * MIB, ..card }
    }
}

fn look_up(name: &str) -> Option<(&'static CardModel, Option<u64>)> {
    let (key, gib) = parse(name);
    // Normalizing every name in the catalogue would take longer than an estimate, so the digits go first.
    let has_same_digits =
        |name: &&str| name.bytes().filter(u8::is_ascii_digit).eq(key.bytes().filter(u8::is_ascii_digit));
    let is_match = |entry: &&CardModel| entry.names.split('|').filter(has_same_digits).any(|name| parse(name).0 == key);
    Some((CATALOGUE.iter().find(is_match)?, gib))
}

/// The letters and digits that identify a card, and its size in GiB if the name gives one.
fn parse(name: &str) -> (String, Option<u64>) {
    let name =
        name.to_lowercase().replace(" gb", "gb").replace(" gib", "gib").replace("max-q", "").replace("gb10", " gb10");
    let (mut key, mut size) = (String::new(), None);
    for word in name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !NOISE.contains(word)) {
        let gib = ["gib", "gb", "g"].iter().find_map(|unit| word.strip_suffix(unit)?.parse::<u16>().ok());
        match gib {
            Some(gib) => size = Some(gib.into()),
            None => {
                key += ["rtx", "gtx", "rx", "arc"].iter().find_map(|brand| word.strip_prefix(brand)).unwrap_or(word)
            }
        }
    }
    (key, size)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_of(written: &str) -> String {
        find(written).unwrap().name
    }

    #[test]
    fn names_are_matched_forgivingly() {
        for written in ["3090", "rtx3090", "RTX 3090", "NVIDIA GeForce RTX 3090", "rtx-3090", "3090 24GB"] {
            assert_eq!(name_of(written), "RTX 3090");
        }
        assert_eq!(name_of("3090ti"), "RTX 3090 Ti");
        assert_eq!(name_of("NVIDIA A100-SXM4-80GB"), "A100 80GB");
        assert_eq!(name_of("NVIDIA H100 80GB HBM3"), "H100");
        assert_eq!(name_of("AMD Radeon RX 7900 XTX"), "RX 7900 XTX");
        assert_eq!(name_of("Intel(R) Arc(TM) B580 Graphics"), "Arc B580");
        assert_eq!(name_of("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"), "RTX Pro 6000");
        assert!(find("NVIDIA GB10").unwrap().is_unified);
    }

    #[test]
    fn a_card_sold_in_two_sizes_says_which_or_must_be_told() {
        assert_eq!(name_of("RTX 3060"), "RTX 3060 12GB");
        assert_eq!(name_of("RTX 5060 Ti"), "RTX 5060 Ti 16GB");
        assert_eq!(find("5060 ti 8 GB").unwrap().total, 8151 * MIB);
        let error = find("4060ti").unwrap_err().to_string();
        assert_eq!(error, "the RTX 4060 Ti is sold with 8 or 16 GB; say which, as in `RTX 4060 Ti 8GB`");
    }

    #[test]
    fn an_unknown_name_gets_a_suggestion() {
        assert_eq!(find("7900 XXT"), Err(CardError::Unknown { name: "7900 XXT".into(), closest: Some("RX 7900 XT") }));
    }

    #[test]
    fn every_card_is_found_by_its_own_name_and_every_measurement_has_a_card() {
        for card in CATALOGUE.iter().flat_map(|entry| entry.sizes.iter().map(|&gib| entry.card(gib))) {
            assert_eq!(find(&card.name).as_ref(), Ok(&card));
            assert!(card.usable < card.total && card.usable > card.total / 4 * 3, "{card:?}");
        }
        for row in MEASUREMENTS {
            assert!(CATALOGUE.iter().any(|entry| entry.name() == row.name && entry.sizes.contains(&row.gib)));
        }
    }

    #[test]
    fn a_card_has_the_size_that_its_driver_reports() {
        let totals = ["T4", "A10G", "L40S", "DGX Spark", "RX 5700 XT"].map(|name| find(name).unwrap().total / MIB);
        assert_eq!(totals, [15_360, 23_028, 46_068, 122_502, 8176]);
        for entry in CATALOGUE.iter().filter(|entry| !entry.totals.is_empty()) {
            let is_near = |(gib, mib): (&u64, &u64)| *mib == 0 || (gib * 940..=gib * 1044).contains(mib);
            assert!(entry.totals.len() == entry.sizes.len() && entry.sizes.iter().zip(entry.totals).all(is_near));
        }
    }

    #[test]
    fn a_lock_of_the_first_release_names_cards_by_their_ids() {
        let card = |name, mib: u64| Card::detected(name, mib * MIB, None);
        assert_eq!([24_560, 20_464].map(|mib| card("AMD GPU 0x744c", mib).name), ["RX 7900 XTX", "RX 7900 XT"]);
        assert!(card("AMD GPU 0x164e", 512).is_integrated);
        assert_eq!(card("AMD GPU 0x9999", 16_368).maker, Some(Maker::Amd));
    }

    #[test]
    fn a_detected_card_takes_its_size_from_the_driver() {
        let small = Card::detected("NVIDIA GeForce RTX 5060 Ti", 8151 * MIB, Some(7700 * MIB));
        assert_eq!((small.name.as_str(), small.usable, small.is_measured), ("RTX 5060 Ti 8GB", 7700 * MIB, false));
        assert_eq!(Card::detected("NVIDIA GeForce RTX 3090", 24 * GIB, None), find("3090").unwrap());
        assert_eq!(Card::detected("Future 9000", 20 * GIB, None).name, "Future 9000");
    }
}
