//! Our names where fewer characters are allowed. Two names never become one.

use sha2::{Digest, Sha256};

const LONGEST_LABEL: usize = 63;

/// A name that Kubernetes takes for any object, and as a label's value. The prefix is empty or starts with a letter.
pub fn dns_label(prefix: &str, name: &str) -> String {
    let mut label = format!("{prefix}{}", name.to_ascii_lowercase().replace(['.', '_'], "-"));
    if label.strip_prefix(prefix) == Some(name) && label.len() <= LONGEST_LABEL && !label.ends_with('-') {
        return label;
    }
    let mark = mark(name);
    label.truncate(LONGEST_LABEL - mark.len() - 1);
    format!("{}-{mark}", label.trim_end_matches('-'))
}

/// Part of an environment variable's name.
pub fn variable(name: &str) -> String {
    let upper = name.to_ascii_uppercase().replace(['.', '-'], "_");
    let is_reversible = !name.contains(|c: char| c.is_ascii_uppercase() || c == '.' || c == '_');
    if is_reversible { upper } else { format!("{upper}_{}", mark(name).to_ascii_uppercase()) }
}

/// It depends on this name alone, so that adding a profile never renames another.
pub fn mark(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..4])
}
