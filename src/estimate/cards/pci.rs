//! What AMD's and Intel's PCI ids stand for, as libdrm's `amdgpu.ids` and the PCI ID Repository list them.

use super::Maker;

/// Ends the name of a GPU that is part of a processor, and is not in the catalogue.
pub const INTEGRATED: &str = "integrated GPU";

/// A device, the revisions that tell its cards apart (none for all), and the card's name.
type Row = (u16, &'static [u8], &'static str);

#[rustfmt::skip]
const AMD_CARDS: &[Row] = &[
    (0x67df, &[0xc1, 0xc3, 0xe7], "RX 580"), (0x6fdf, &[0xef], "RX 580"), (0x687f, &[], "RX Vega"), (0x66af, &[], "Radeon VII"),
    (0x6860, &[], "MI25"), (0x66a1, &[0x02], "MI50"), (0x738c, &[], "MI100"), (0x738e, &[], "MI100"), (0x740f, &[], "MI210"),
    (0x74a1, &[], "MI300X"), (0x74b5, &[], "MI300X"),
    (0x731f, &[0xc0, 0xc1, 0xc5], "RX 5700 XT"), (0x731f, &[0xc4], "RX 5700"),
    (0x73ff, &[0xc1], "RX 6600 XT"), (0x73ff, &[0xc7, 0xcf], "RX 6600"),
    (0x73df, &[0xc1, 0xc5], "RX 6700 XT"), (0x73df, &[0xc0], "RX 6750 XT"),
    (0x73bf, &[0xc1], "RX 6800 XT"), (0x73bf, &[0xc3], "RX 6800"), (0x73bf, &[0xc0], "RX 6900 XT"), (0x73af, &[], "RX 6900 XT"),
    (0x73a5, &[], "RX 6950 XT"),
    (0x7480, &[0xcf], "RX 7600"), (0x7480, &[0xc0], "RX 7600 XT"), (0x747e, &[0xc8], "RX 7800 XT"), (0x747e, &[0xff], "RX 7700 XT"),
    (0x744c, &[0xc8], "RX 7900 XTX"), (0x744c, &[0xcc], "RX 7900 XT"), (0x744c, &[0xce], "RX 7900 GRE"),
    (0x745e, &[], "Pro W7800"), (0x7449, &[], "Pro W7800"), (0x7448, &[], "Pro W7900"), (0x744a, &[], "Pro W7900"),
    (0x744b, &[], "Pro W7900"),
    (0x7590, &[0xc0], "RX 9060 XT"), (0x7550, &[0xc0], "RX 9070 XT"), (0x7550, &[0xc3], "RX 9070"), (0x7551, &[], "AI Pro R9700"),
    (0x1586, &[], "Strix Halo"),
];

#[rustfmt::skip]
const INTEL_CARDS: &[Row] = &[
    (0x56a5, &[], "Arc A380"), (0x56a1, &[], "Arc A750"), (0x56a0, &[], "Arc A770"), (0xe20c, &[], "Arc B570"),
    (0xe20b, &[], "Arc B580"), (0xe212, &[], "Arc Pro B50"), (0xe211, &[], "Arc Pro B60"), (0xe223, &[], "Arc Pro B70"),
];

#[rustfmt::skip]
const AMD_PROCESSORS: &[(&[u16], &str)] = &[
    (&[0x15dd], "Raven"), (&[0x15d8], "Picasso"), (&[0x1636], "Renoir"), (&[0x1638], "Cezanne"), (&[0x164c], "Lucienne"),
    (&[0x15e7], "Barcelo"), (&[0x163f, 0x1435], "Van Gogh"), (&[0x164d, 0x1681], "Rembrandt"), (&[0x164e], "Raphael"),
    (&[0x1506], "Mendocino"), (&[0x15bf, 0x15c8, 0x164f], "Phoenix"), (&[0x1900, 0x1901], "Hawk Point"),
    (&[0x13c0], "Granite Ridge"), (&[0x150e], "Strix Point"), (&[0x1114, 0x1902], "Krackan"), (&[0x13fe], "Cyan Skillfish"),
];

/// Every name that a device may have. With its revision there is one at most.
pub fn names_of_pci(maker: Maker, device: u16, revision: Option<u8>) -> Vec<String> {
    let (cards, processors) = match maker {
        Maker::Amd => (AMD_CARDS, AMD_PROCESSORS),
        Maker::Intel => (INTEL_CARDS, &[][..]),
        Maker::Nvidia => return Vec::new(),
    };
    let fits = |revisions: &[u8]| revisions.is_empty() || revision.is_none_or(|revision| revisions.contains(&revision));
    let cards = cards.iter().filter(|(id, revisions, _)| *id == device && fits(revisions)).map(|row| row.2.into());
    let processors = processors.iter().filter(|(ids, _)| ids.contains(&device));
    cards.chain(processors.map(|(_, name)| format!("AMD {name} {INTEGRATED}"))).collect()
}

/// The same for `AMD GPU 0x744c`, which is what a card with no other name is called, and all were in release 0.1.
pub fn names_behind(name: &str) -> Vec<String> {
    let id = name.split_once(" GPU 0x").and_then(|(_, digits)| u16::from_str_radix(digits, 16).ok());
    Maker::in_name(name).zip(id).map_or_else(Vec::new, |(maker, id)| names_of_pci(maker, id, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_in_the_catalogue() {
        for (_, _, name) in AMD_CARDS.iter().chain(INTEL_CARDS) {
            assert_eq!(super::super::look_up(name).map(|(entry, _)| entry.name()), Some(*name));
        }
    }
}
