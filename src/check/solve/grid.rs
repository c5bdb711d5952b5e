//! Every combination of some keys' values.

use std::str::FromStr;

use itertools::Itertools;

use crate::config::{Edit, GPUS};
use crate::llama::Key;

const MOST_COMBINATIONS: usize = 1024;

/// One key at each of its values.
#[derive(Clone, Debug)]
pub struct Axis(pub Vec<Edit>);

/// An axis that keeps a server on its cards.
impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Axis, String> {
        let axis = Axis::parse(text)?;
        if axis.key() == GPUS { Err(format!("`{GPUS}` is not a setting of llama-server")) } else { Ok(axis) }
    }
}

impl Axis {
    /// `KEY=A,B,C`, each value being YAML. A comma inside brackets or quotes belongs to its value.
    pub fn parse(text: &str) -> Result<Axis, String> {
        let (key, values) = text.split_once('=').ok_or("write KEY=A,B,C, such as `ubatch_size=512,1024,2048`")?;
        let (mut depth, mut quote) = (0, None);
        let ends_value = |c: char| {
            match (c, quote) {
                (_, Some(open)) => quote = (c != open).then_some(open),
                ('"' | '\'', None) => quote = Some(c),
                ('[' | '{', None) => depth += 1,
                (']' | '}', None) => depth -= 1,
                _ => {}
            }
            c == ',' && depth == 0 && quote.is_none()
        };
        let mut edits = Vec::new();
        for value in values.split(ends_value).filter(|value| !value.trim().is_empty()) {
            let edit = Edit::parse(key, value)?;
            if edits.len() > MOST_COMBINATIONS {
                return Err(format!("there may be at most {MOST_COMBINATIONS} values"));
            }
            edits.extend((!edits.contains(&edit)).then_some(edit));
        }
        if edits.is_empty() { Err(format!("give `{key}` some values, as in `{key}=A,B,C`")) } else { Ok(Axis(edits)) }
    }

    pub fn key(&self) -> &'static str {
        self.0[0].key
    }

    fn overlaps(&self, other: &Axis) -> bool {
        self.key() == other.key() || Key::all().any(|key| self.0[0].replaces(key) && other.0[0].replaces(key))
    }
}

/// The last axis changes fastest.
pub fn combinations(axes: &[Axis]) -> Result<Vec<Vec<Edit>>, String> {
    let count = axes.iter().map(|axis| axis.0.len()).fold(1, usize::saturating_mul);
    if count > MOST_COMBINATIONS {
        return Err(format!("that is {count} combinations, and the limit is {MOST_COMBINATIONS}; name fewer values"));
    }
    for (position, axis) in axes.iter().enumerate() {
        if axes[..position].iter().any(|earlier| earlier.overlaps(axis)) {
            return Err(format!("`{}` is varied twice; give all its values at once", axis.key()));
        }
    }
    Ok(axes.iter().map(|axis| axis.0.clone()).multi_cartesian_product().collect())
}
