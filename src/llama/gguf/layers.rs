//! A set of layer numbers, written as ranges: `0-3,6,9`.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Well above llama.cpp's own limit of 512.
pub const MAX_LAYER: u16 = 4095;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Layers(Vec<u16>);

impl Layers {
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.iter().map(|&layer| layer.into())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<u16> for Layers {
    fn from_iter<I: IntoIterator<Item = u16>>(layers: I) -> Self {
        Self(layers.into_iter().sorted().dedup().collect())
    }
}

impl fmt::Display for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut runs = self.0.chunk_by(|before, after| after - before == 1).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.pad(&runs.join(","))
    }
}

impl From<Layers> for String {
    fn from(layers: Layers) -> Self {
        layers.to_string()
    }
}

impl TryFrom<String> for Layers {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut layers: Vec<u16> = Vec::new();
        for run in text.split_terminator(',') {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            match (first.parse(), last.parse()) {
                (Ok(first), Ok(last @ ..=MAX_LAYER)) if first <= last && layers.last() < Some(&first) => {
                    layers.extend(first..=last);
                }
                _ => return Err(format!("`{text}` is not a rising list of layers, such as `0-3,6`")),
            }
        }
        Ok(Self(layers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_written_as_ranges_and_read_back() {
        let layers = Layers::from_iter([9, 0, 1, 2, 3, 6, 10]);
        assert_eq!(layers.to_string(), "0-3,6,9-10");
        assert_eq!(Layers::try_from(layers.to_string()), Ok(layers));
    }

    #[test]
    fn a_list_that_falls_or_runs_away_is_refused() {
        for text in ["3-1", "2,2", "0-65535", "a"] {
            assert!(Layers::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
