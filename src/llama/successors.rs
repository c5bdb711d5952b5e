//! What took the place of a flag or a value that llama.cpp has dropped.

use super::{Key, SpecType};

/// Those whose meaning changed too, so that no key is spelled with them.
const FLAGS: [(&str, &[Key]); 6] = [
    ("-cpent --checkpoint-every-n-tokens", &[Key::CheckpointMinStep]),
    ("--spec-ngram-size-n", &[Key::NgramSimpleSizeN, Key::NgramMapKSizeN, Key::NgramMapK4vSizeN, Key::NgramModNMatch]),
    ("--spec-ngram-size-m", &[Key::NgramSimpleSizeM, Key::NgramMapKSizeM, Key::NgramMapK4vSizeM]),
    ("--spec-ngram-min-hits", &[Key::NgramSimpleMinHits, Key::NgramMapKMinHits, Key::NgramMapK4vMinHits]),
    ("-mtp --multi-token-prediction", &[Key::SpecType]),
    ("--spec-stage", &[Key::SpecType]),
];

/// The keys of which one does a dropped flag's work.
pub fn of_flag(spelling: &str) -> &'static [Key] {
    FLAGS.iter().find(|(flags, _)| flags.split(' ').any(|flag| flag == spelling)).map_or(&[], |(_, keys)| keys)
}

/// Each way to draft with weights gained `draft-` before its name.
pub fn of_word(word: &str) -> Option<&'static str> {
    let name = if word == "draft" { "simple" } else { word };
    SpecType::named(&format!("draft-{name}")).map(SpecType::name)
}
