//! How tensors are stored, and what a whole file's mix of them is called.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Id, name, elements per block and bytes per block, from `ggml_type` in `ggml.h`.
const TENSOR_TYPES: &[(u32, &str, u64, u64)] = &[
    (0, "f32", 1, 4),
    (1, "f16", 1, 2),
    (2, "q4_0", 32, 18),
    (3, "q4_1", 32, 20),
    (6, "q5_0", 32, 22),
    (7, "q5_1", 32, 24),
    (8, "q8_0", 32, 34),
    (9, "q8_1", 32, 36),
    (10, "q2_k", 256, 84),
    (11, "q3_k", 256, 110),
    (12, "q4_k", 256, 144),
    (13, "q5_k", 256, 176),
    (14, "q6_k", 256, 210),
    (15, "q8_k", 256, 292),
    (16, "iq2_xxs", 256, 66),
    (17, "iq2_xs", 256, 74),
    (18, "iq3_xxs", 256, 98),
    (19, "iq1_s", 256, 50),
    (20, "iq4_nl", 32, 18),
    (21, "iq3_s", 256, 110),
    (22, "iq2_s", 256, 82),
    (23, "iq4_xs", 256, 136),
    (24, "i8", 1, 1),
    (25, "i16", 1, 2),
    (26, "i32", 1, 4),
    (27, "i64", 1, 8),
    (28, "f64", 1, 8),
    (29, "iq1_m", 256, 56),
    (30, "bf16", 1, 2),
    (34, "tq1_0", 256, 54),
    (35, "tq2_0", 256, 66),
    (39, "mxfp4", 32, 17),
    (40, "nvfp4", 64, 36),
    (41, "q1_0", 128, 18),
    (42, "q2_0", 64, 18),
    (43, "f8_e4m3", 1, 1),
];

/// Id and name, from `llama_ftype` in `llama.h`.
#[rustfmt::skip]
const FILE_TYPES: &[(i64, &str)] = &[
    (0, "F32"), (1, "F16"), (2, "Q4_0"), (3, "Q4_1"), (7, "Q8_0"), (8, "Q5_0"), (9, "Q5_1"), (10, "Q2_K"),
    (11, "Q3_K_S"), (12, "Q3_K_M"), (13, "Q3_K_L"), (14, "Q4_K_S"), (15, "Q4_K_M"), (16, "Q5_K_S"), (17, "Q5_K_M"),
    (18, "Q6_K"), (19, "IQ2_XXS"), (20, "IQ2_XS"), (21, "Q2_K_S"), (22, "IQ3_XS"), (23, "IQ3_XXS"), (24, "IQ1_S"),
    (25, "IQ4_NL"), (26, "IQ3_S"), (27, "IQ3_M"), (28, "IQ2_S"), (29, "IQ2_M"), (30, "IQ4_XS"), (31, "IQ1_M"),
    (32, "BF16"), (36, "TQ1_0"), (37, "TQ2_0"), (38, "MXFP4_MOE"), (39, "NVFP4"), (40, "Q1_0"), (41, "Q2_0"),
    (42, "F8_E4M3"),
];

/// A ggml tensor type. One that we do not know, such as a fork's, is written `type57`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TensorType(pub(super) u32);

impl TensorType {
    pub const F32: Self = Self(0);
    pub const F16: Self = Self(1);
    pub const Q4_0: Self = Self(2);
    pub const Q5_0: Self = Self(6);
    pub const Q5_1: Self = Self(7);
    pub const Q8_0: Self = Self(8);
    pub const Q2_K: Self = Self(10);
    pub const Q4_K: Self = Self(12);
    pub const Q5_K: Self = Self(13);
    pub const Q6_K: Self = Self(14);
    pub const IQ4_NL: Self = Self(20);
    pub const IQ4_XS: Self = Self(23);
    pub const BF16: Self = Self(30);
    const MXFP4: Self = Self(39);
    pub const NVFP4: Self = Self(40);

    /// Finds a type by its name, in either case.
    pub fn named(name: &str) -> Option<Self> {
        TENSOR_TYPES.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| Self(row.0))
    }

    /// The elements in a block, and its bytes.
    pub fn block(self) -> Option<(u64, u64)> {
        self.row().map(|row| (row.2, row.3))
    }

    pub fn is_quantized(self) -> bool {
        self.block().is_none_or(|(elements, _)| elements > 1)
    }

    /// Whether the CPU back end rearranges a matrix of this type for AVX2, in a private copy (`ggml-cpu/repack.cpp`).
    pub fn is_repacked(self) -> bool {
        [Self::Q4_0, Self::Q4_K, Self::IQ4_NL, Self::MXFP4].contains(&self)
    }

    fn row(self) -> Option<&'static (u32, &'static str, u64, u64)> {
        TENSOR_TYPES.iter().find(|row| row.0 == self.0)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row() {
            Some(row) => f.pad(row.1),
            None => f.pad(&format!("type{}", self.0)),
        }
    }
}

impl From<TensorType> for String {
    fn from(kind: TensorType) -> Self {
        kind.to_string()
    }
}

impl TryFrom<String> for TensorType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let by_id = || name.strip_prefix("type")?.parse().ok().map(Self);
        Self::named(&name).or_else(by_id).ok_or_else(|| format!("`{name}` is not a tensor type"))
    }
}

pub(super) fn file_type_name(id: i64) -> Option<&'static str> {
    FILE_TYPES.iter().find(|row| row.0 == id).map(|row| row.1)
}

/// The bits per weight that the name of a type promises: 6 for `Q6_K`, which really takes 6.56.
pub(super) fn nominal_bits(name: &str) -> Option<u32> {
    name.split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nominal_bits_are_the_first_number_in_the_name() {
        let bits = ["Q6_K", "IQ2_XXS", "BF16", "MXFP4_MOE", "F8_E4M3"].map(nominal_bits);
        assert_eq!(bits, [6, 2, 16, 4, 8].map(Some));
    }
}
