//! Cards: how much of each can be used, and what one process costs on it.

mod catalogue;

pub use catalogue::Dequantizes;
use catalogue::{CATALOGUE, CardModel, Family, MEASUREMENTS, ProcessSize};

use crate::base::{GIB, MIB, closest};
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
    /// Whether its memory is the host's RAM.
    pub is_unified: bool,
    /// The back end that such a card is most often run with.
    pub usual_backend: Backend,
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

impl Card {
    /// A card of which only the size on its box is known.
    pub fn of_memory(total: u64) -> Self {
        let family = if total > 32 * GIB { Family::NvidiaLarge } else { Family::Nvidia };
        family.assume(format!("{} GiB card", (total as f64 / GIB as f64 * 10.0).round() / 10.0), total)
    }

    /// A card as its driver describes it. The driver's figures win over the catalogue's.
    pub fn detected(name: &str, total: u64, usable: Option<u64>) -> Self {
        let is_near = |gib: &&u64| (*gib * GIB).abs_diff(total) <= total / 8;
        let known = look_up(name)
            .map(|(entry, _)| entry.card(entry.sizes.iter().find(is_near).copied().unwrap_or(total.div_ceil(GIB))));
        let card = known.unwrap_or_else(|| Self { name: name.into(), ..Self::of_memory(total) });
        let usable = usable.unwrap_or(total.saturating_sub(card.total - card.usable)).min(total);
        Self { total, usable, ..card }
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
        let Some(measured) = MEASUREMENTS.iter().find(|row| (row.name, row.gib) == (self.name(), gib)) else {
            return Card {
                capability: self.capability,
                dequantizes: self.dequantizes,
                ..self.family.assume(name, gib * GIB)
            };
        };
        let assumed = self.family.assume(name, measured.total.map_or(gib * GIB, |mib| mib * MIB));
        Card {
            usable: measured.usable.map_or(assumed.usable, |mib| mib * MIB),
            overhead: match measured.overhead {
                ProcessSize::Serving(mib) => mib * MIB,
                ProcessSize::Idle(mib) => (mib + SERVING_MIB) * MIB,
            },
            is_measured: measured.usable.is_some(),
            capability: self.capability,
            dequantizes: self.dequantizes,
            ..assumed
        }
    }
}

impl Family {
    /// Figures at the cautious end of what the family's measured cards show.
    fn assume(self, name: String, total: u64) -> Card {
        let (reserve, overhead_mib) = match self {
            // The overhead follows the number of multiprocessors, which the memory roughly tells.
            Self::NvidiaEarly | Self::Nvidia => (400 * MIB + total / 64, (total / GIB * 18).clamp(200, 550)),
            // Error correction takes a sixteenth of the cards that have GDDR memory.
            Self::NvidiaLarge => (500 * MIB + total / 16, 600),
            Self::Amd => (256 * MIB, 300),
            Self::Intel => (256 * MIB + total / 20, 300),
            // The system itself lives in the same memory.
            Self::Unified => (4 * GIB + total / 16, 400),
        };
        let usable = total.saturating_sub(reserve) / MIB * MIB;
        Card {
            name,
            total,
            usable,
            overhead: overhead_mib * MIB,
            vulkan_overhead: VULKAN_MIB * MIB,
            blas_workspace: if self == Self::NvidiaEarly { 4 * MIB } else { 32 * MIB },
            is_measured: false,
            capability: None,
            dequantizes: Dequantizes::Nothing,
            is_unified: self == Self::Unified,
            usual_backend: match self {
                Self::Amd => Backend::Rocm,
                Self::Intel => Backend::Vulkan,
                _ => Backend::Cuda,
            },
        }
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
        assert_eq!(find("5060 ti 8 GB").unwrap().total, 8 * GIB);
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
    fn a_detected_card_takes_its_size_from_the_driver() {
        let small = Card::detected("NVIDIA GeForce RTX 5060 Ti", 8151 * MIB, Some(7700 * MIB));
        assert_eq!((small.name.as_str(), small.usable, small.is_measured), ("RTX 5060 Ti 8GB", 7700 * MIB, false));
        assert_eq!(Card::detected("NVIDIA GeForce RTX 3090", 24 * GIB, None), find("3090").unwrap());
        assert_eq!(Card::detected("Future 9000", 20 * GIB, None).name, "Future 9000");
    }
}
