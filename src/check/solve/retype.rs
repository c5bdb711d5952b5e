//! `--retype`: a model as it would be if requantized.

use std::str::FromStr;

use crate::estimate::{Portion, retype};
use crate::llama::gguf::{Digest, TensorType};

#[derive(Clone, Copy)]
pub struct Retype(Portion, TensorType);

impl FromStr for Retype {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (portion, kind) = text.split_once('=').unwrap_or((text, ""));
        let portion = Portion::ALL.into_iter().find(|known| known.to_string() == portion);
        let portion = portion.ok_or("write `trunk=TYPE` or `experts=TYPE`")?;
        // A file type such as Q4_K_M is a mix, named after its main tensor type.
        let main_type = || TensorType::named(kind.rsplit_once('_')?.0);
        match (TensorType::named(kind), main_type()) {
            (Some(kind), _) => Ok(Self(portion, kind)),
            (None, Some(main)) => Err(format!("`{kind}` is a mix of tensor types; name one, such as `{main}`")),
            (None, None) => Err(format!("`{kind}` is not a tensor type; name one such as q8_0, q6_k, q4_k or iq4_xs")),
        }
    }
}

impl Retype {
    pub(super) fn apply(self, model: &mut Digest) {
        retype(model, self.0, self.1);
    }
}
