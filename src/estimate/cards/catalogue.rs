//! The cards that people use. `docs/hardware.md` says where the figures come from.

use crate::llama::TensorType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    Nvidia,
    Amd,
    Intel,
}

impl Maker {
    pub fn in_name(name: &str) -> Option<Maker> {
        let marks = [("nvidia", Maker::Nvidia), ("amd", Maker::Amd), ("radeon", Maker::Amd), ("intel", Maker::Intel)];
        marks.into_iter().find(|(mark, _)| name.to_lowercase().contains(mark)).map(|(_, maker)| maker)
    }
}

/// Cards that start a process with about the same overhead, and keep back about the same part of their memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// GeForce and workstation cards up to the RTX 40 series.
    NvidiaEarly,
    /// Later ones.
    Nvidia,
    /// Data-centre cards, whose many multiprocessors each get a stack.
    NvidiaLarge,
    Amd,
    Intel,
    /// GPUs that work in the host's own RAM.
    Unified(Maker),
}

/// The quantized weights that ROCm turns into f16 for a prompt, for want of a faster kernel (`ggml_cuda_should_use_mmq`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dequantizes {
    Nothing,
    /// RDNA 3.
    TwoKinds,
    /// Vega, and CDNA 1 and 2.
    Most,
}

impl Dequantizes {
    pub fn includes(self, kind: TensorType) -> bool {
        self == Self::Most || (self == Self::TwoKinds && [TensorType::Q2_K, TensorType::Q6_K].contains(&kind))
    }
}

pub struct CardModel {
    /// The name, and then others for the same card, separated by `|`.
    pub names: &'static str,
    pub family: Family,
    /// In GiB. Of several, a bare name means the one given first if `has_usual_size`.
    pub sizes: &'static [u64],
    pub has_usual_size: bool,
    /// The MiB that the driver reports for each size, in public logs. Empty, or 0, where none was found.
    pub totals: &'static [u64],
    /// As developer.nvidia.com/cuda-gpus gives it, times ten.
    pub capability: Option<u32>,
    pub dequantizes: Dequantizes,
}

/// Figures from real logs, in MiB, for one size of one card. The rest are assumed from the family.
pub struct CardFigures {
    pub name: &'static str,
    pub gib: u64,
    pub usable: Option<u64>,
    pub overhead: ProcessSize,
}

pub enum ProcessSize {
    /// Of a process that had served, less its scratch pool.
    Serving(u64),
    /// Of a process that had not yet loaded a model.
    Idle(u64),
}

use Dequantizes::*;
use Family::*;
use ProcessSize::*;

const fn card(names: &'static str, family: Family, sizes: &'static [u64]) -> CardModel {
    CardModel {
        names,
        family,
        sizes,
        has_usual_size: sizes.len() == 1,
        totals: &[],
        capability: None,
        dequantizes: Nothing,
    }
}

impl CardModel {
    const fn has(self, totals: &'static [u64]) -> CardModel {
        CardModel { totals, ..self }
    }

    const fn cuda(self, capability: u32) -> CardModel {
        CardModel { capability: Some(capability), ..self }
    }

    const fn rocm(self, dequantizes: Dequantizes) -> CardModel {
        CardModel { dequantizes, ..self }
    }
}

const fn usually(entry: CardModel) -> CardModel {
    CardModel { has_usual_size: true, ..entry }
}

const fn measured(name: &'static str, gib: u64, usable: u64, overhead: ProcessSize) -> CardFigures {
    CardFigures { name, gib, usable: Some(usable), overhead }
}

const fn logged(name: &'static str, gib: u64, overhead: ProcessSize) -> CardFigures {
    CardFigures { name, gib, usable: None, overhead }
}

pub const MEASUREMENTS: &[CardFigures] = &[
    measured("H200", 141, 143_155, Serving(598)),
    measured("H100", 80, 81_079, Serving(598)),
    measured("RTX 3090", 24, 24_124, Serving(292)),
    measured("RTX 5060 Ti", 16, 15_849, Idle(137)),
    measured("RTX 3060", 12, 11_911, Idle(113)),
    logged("RTX 5090", 32, Idle(506)),
    logged("L4", 24, Serving(251)),
    logged("RX 9060 XT", 16, Idle(158)),
    logged("RX 9070 XT", 16, Idle(164)),
    logged("RX 6700 XT", 12, Idle(202)),
    logged("MI50", 32, Serving(254)),
];

pub const CATALOGUE: &[CardModel] = &[
    card("GTX 1060", NvidiaEarly, &[3, 6]).has(&[0, 6144]).cuda(61),
    card("GTX 1070", NvidiaEarly, &[8]).has(&[8192]).cuda(61),
    card("GTX 1080", NvidiaEarly, &[8]).has(&[8192]).cuda(61),
    card("GTX 1080 Ti", NvidiaEarly, &[11]).has(&[11_264]).cuda(61),
    card("GTX 1660", NvidiaEarly, &[6]).cuda(75),
    card("GTX 1660 Super", NvidiaEarly, &[6]).has(&[6144]).cuda(75),
    card("GTX 1660 Ti", NvidiaEarly, &[6]).has(&[6144]).cuda(75),
    card("RTX 2060", NvidiaEarly, &[6, 12]).has(&[6144, 0]).cuda(75),
    card("RTX 2060 Super", NvidiaEarly, &[8]).has(&[8192]).cuda(75),
    card("RTX 2070", NvidiaEarly, &[8]).has(&[8192]).cuda(75),
    card("RTX 2070 Super", NvidiaEarly, &[8]).has(&[8192]).cuda(75),
    card("RTX 2080", NvidiaEarly, &[8]).has(&[8192]).cuda(75),
    card("RTX 2080 Super", NvidiaEarly, &[8]).has(&[8192]).cuda(75),
    card("RTX 2080 Ti", NvidiaEarly, &[11]).has(&[11_264]).cuda(75),
    card("Titan RTX", NvidiaEarly, &[24]).has(&[24_576]).cuda(75),
    card("RTX 3050", NvidiaEarly, &[6, 8]).has(&[6144, 0]).cuda(86),
    usually(card("RTX 3060", NvidiaEarly, &[12, 8]).has(&[12_288, 8192]).cuda(86)),
    card("RTX 3060 Ti", NvidiaEarly, &[8]).has(&[8192]).cuda(86),
    card("RTX 3070", NvidiaEarly, &[8]).has(&[8192]).cuda(86),
    card("RTX 3070 Ti", NvidiaEarly, &[8]).has(&[8192]).cuda(86),
    card("RTX 3080", NvidiaEarly, &[10, 12]).has(&[10_240, 0]).cuda(86),
    card("RTX 3080 Ti", NvidiaEarly, &[12]).has(&[12_288]).cuda(86),
    card("RTX 3090", NvidiaEarly, &[24]).has(&[24_576]).cuda(86),
    card("RTX 3090 Ti", NvidiaEarly, &[24]).has(&[24_564]).cuda(86),
    card("RTX 4060", NvidiaEarly, &[8]).has(&[8188]).cuda(89),
    card("RTX 4060 Ti", NvidiaEarly, &[8, 16]).has(&[8188, 16_380]).cuda(89),
    card("RTX 4070", NvidiaEarly, &[12]).has(&[12_282]).cuda(89),
    card("RTX 4070 Super", NvidiaEarly, &[12]).has(&[12_282]).cuda(89),
    card("RTX 4070 Ti", NvidiaEarly, &[12]).has(&[12_282]).cuda(89),
    card("RTX 4070 Ti Super", NvidiaEarly, &[16]).has(&[16_376]).cuda(89),
    card("RTX 4080", NvidiaEarly, &[16]).has(&[16_376]).cuda(89),
    card("RTX 4080 Super", NvidiaEarly, &[16]).has(&[16_376]).cuda(89),
    card("RTX 4090", NvidiaEarly, &[24]).has(&[24_564]).cuda(89),
    card("RTX 5060", Nvidia, &[8]).has(&[8151]).cuda(120),
    usually(card("RTX 5060 Ti", Nvidia, &[16, 8]).has(&[16_311, 8151]).cuda(120)),
    card("RTX 5070", Nvidia, &[12]).has(&[12_227]).cuda(120),
    card("RTX 5070 Ti", Nvidia, &[16]).has(&[16_303]).cuda(120),
    card("RTX 5080", Nvidia, &[16]).has(&[16_303]).cuda(120),
    card("RTX 5090", Nvidia, &[32]).has(&[32_607]).cuda(120),
    card("Quadro RTX 8000", NvidiaEarly, &[48]).has(&[46_080]).cuda(75),
    card("RTX A2000", NvidiaEarly, &[6, 12]).has(&[6138, 12_282]).cuda(86),
    card("RTX A4000", NvidiaEarly, &[16]).has(&[16_376]).cuda(86),
    card("RTX A4500", NvidiaEarly, &[20]).has(&[20_470]).cuda(86),
    card("RTX A5000", NvidiaEarly, &[24]).has(&[24_564]).cuda(86),
    card("RTX A6000", NvidiaEarly, &[48]).has(&[49_140]).cuda(86),
    card("RTX 2000 Ada", NvidiaEarly, &[16]).has(&[16_380]).cuda(89),
    card("RTX 4000 Ada", NvidiaEarly, &[20]).has(&[20_475]).cuda(89),
    card("RTX 5000 Ada", NvidiaEarly, &[32]).has(&[32_760]).cuda(89),
    card("RTX 6000 Ada", NvidiaEarly, &[48]).has(&[49_140]).cuda(89),
    card("RTX Pro 4000", Nvidia, &[24]).has(&[24_467]).cuda(120),
    card("RTX Pro 4500", Nvidia, &[32]).has(&[32_623]).cuda(120),
    card("RTX Pro 5000", Nvidia, &[48, 72]).has(&[48_935, 73_415]).cuda(120),
    card("M40", NvidiaEarly, &[12, 24]).has(&[0, 23_040]).cuda(52),
    card("P4", NvidiaEarly, &[8]).has(&[7680]).cuda(61),
    card("P40", NvidiaEarly, &[24]).has(&[23_040]).cuda(61),
    card("P100", NvidiaEarly, &[12, 16]).has(&[12_288, 16_384]).cuda(60),
    card("T4", NvidiaEarly, &[16]).has(&[15_360]).cuda(75),
    card("A10|A10G", NvidiaEarly, &[24]).has(&[23_028]).cuda(86),
    card("L4", NvidiaEarly, &[24]).has(&[23_034]).cuda(89),
    card("RTX Pro 6000", NvidiaLarge, &[96]).has(&[97_887]).cuda(120),
    card("V100|V100S", NvidiaLarge, &[16, 32]).has(&[16_384, 32_768]).cuda(70),
    card("A30", NvidiaLarge, &[24]).has(&[24_576]).cuda(80),
    card("A40", NvidiaLarge, &[48]).has(&[46_068]).cuda(86),
    card("A100", NvidiaLarge, &[40, 80]).has(&[40_960, 81_920]).cuda(80),
    card("L40", NvidiaLarge, &[48]).has(&[46_068]).cuda(89),
    card("L40S", NvidiaLarge, &[48]).has(&[46_068]).cuda(89),
    card("H100", NvidiaLarge, &[80]).has(&[81_559]).cuda(90),
    card("H100 NVL", NvidiaLarge, &[94]).has(&[95_830]).cuda(90),
    card("H200|H200 NVL", NvidiaLarge, &[141]).has(&[143_771]).cuda(90),
    card("B200", NvidiaLarge, &[180]).has(&[183_359]).cuda(100),
    usually(card("RX 580", Amd, &[8, 4]).has(&[8192, 0])),
    card("RX Vega|Vega 56|Vega 64", Amd, &[8]).has(&[8176]).rocm(Most),
    card("Radeon VII", Amd, &[16]).rocm(Most),
    card("RX 5700", Amd, &[8]),
    card("RX 5700 XT", Amd, &[8]).has(&[8176]),
    card("RX 6600", Amd, &[8]).has(&[8176]),
    card("RX 6600 XT", Amd, &[8]).has(&[8176]),
    card("RX 6700 XT", Amd, &[12]).has(&[12_272]),
    card("RX 6750 XT", Amd, &[12]).has(&[12_272]),
    card("RX 6800", Amd, &[16]).has(&[16_368]),
    card("RX 6800 XT", Amd, &[16]).has(&[16_368]),
    card("RX 6900 XT", Amd, &[16]).has(&[16_368]),
    card("RX 6950 XT", Amd, &[16]),
    card("RX 7600", Amd, &[8]).has(&[8176]).rocm(TwoKinds),
    card("RX 7600 XT", Amd, &[16]).has(&[16_368]).rocm(TwoKinds),
    card("RX 7700 XT", Amd, &[12]).has(&[12_272]).rocm(TwoKinds),
    card("RX 7800 XT", Amd, &[16]).has(&[16_368]).rocm(TwoKinds),
    card("RX 7900 GRE", Amd, &[16]).rocm(TwoKinds),
    card("RX 7900 XT", Amd, &[20]).has(&[20_464]).rocm(TwoKinds),
    card("RX 7900 XTX", Amd, &[24]).has(&[24_560]).rocm(TwoKinds),
    card("RX 9060 XT", Amd, &[8, 16]).has(&[0, 16_304]),
    card("RX 9070", Amd, &[16]).has(&[16_304]),
    card("RX 9070 XT", Amd, &[16]).has(&[16_304]),
    card("Pro W7800", Amd, &[32, 48]).has(&[0, 46_064]).rocm(TwoKinds),
    card("Pro W7900", Amd, &[48]).has(&[46_064]).rocm(TwoKinds),
    card("AI Pro R9700", Amd, &[32]).has(&[32_624]),
    card("MI25", Amd, &[16]).rocm(Most),
    card("MI50", Amd, &[16, 32]).has(&[0, 32_752]).rocm(Most),
    card("MI60", Amd, &[32]).has(&[32_752]).rocm(Most),
    card("MI100", Amd, &[32]).rocm(Most),
    card("MI210", Amd, &[64]).has(&[65_520]).rocm(Most),
    card("MI300X", Amd, &[192]).has(&[196_592]),
    card("Arc A380", Intel, &[6]).has(&[6064]),
    card("Arc A750", Intel, &[8]).has(&[8128]),
    card("Arc A770", Intel, &[8, 16]).has(&[0, 16_256]),
    card("Arc B570", Intel, &[10]).has(&[10_172]),
    card("Arc B580", Intel, &[12]).has(&[12_216]),
    card("Arc Pro B50", Intel, &[16]).has(&[16_304]),
    card("Arc Pro B60", Intel, &[24]).has(&[24_480]),
    card("Arc Pro B70", Intel, &[32]).has(&[32_656]),
    card("DGX Spark|GB10", Unified(Maker::Nvidia), &[128]).has(&[122_502]).cuda(121),
    card("Strix Halo|Ryzen AI Max 395|8060S", Unified(Maker::Amd), &[32, 64, 96, 128]).rocm(TwoKinds),
    card("Jetson Orin|Jetson Orin Nano|Jetson Orin NX|Orin (nvgpu)|Orin", Unified(Maker::Nvidia), &[4, 8, 16])
        .has(&[0, 7607, 15_388])
        .cuda(87),
    card("Jetson AGX Orin", Unified(Maker::Nvidia), &[32, 64]).has(&[30_697, 62_827]).cuda(87),
    card("Jetson AGX Thor|Thor", Unified(Maker::Nvidia), &[128]).has(&[125_748]).cuda(110),
];
