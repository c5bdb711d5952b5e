//! Enough of a tokenizer to tell whether one model can draft for another.
//!
//! The rules are those of `common_speculative_are_compatible` in llama.cpp's `common/speculative.cpp`.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::mem;

use serde::{Deserialize, Serialize};

use super::{HeaderReader, Metadata, Result};

const FIRST_COMPARED_TOKEN: u64 = 5;
const MAX_SIZE_DIFFERENCE: u64 = 128;
const DIGITS_PER_PREFIX: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vocabulary {
    /// `tokenizer.ggml.model`, such as `llama` or `gpt2`.
    pub tokenizer: String,
    pub size: u64,
    /// The token that is put before every prompt, if one is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_bos: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_eos: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_token: Option<i64>,
    /// Short hashes of the tokens' texts: of all of them, of all but the last, and so on to all but the last 128.
    /// Vocabularies of different sizes are compared over the tokens that both have.
    prefix_hashes: String,
}

/// Why llama-server would not let one model draft for another.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    #[error("the model's tokenizer is `{target}` and the draft's is `{draft}`")]
    Tokenizer { target: String, draft: String },
    #[error("they begin or end a prompt with different tokens")]
    AddedTokens,
    #[error("the model has {target} tokens and the draft {draft}, which is over {MAX_SIZE_DIFFERENCE} apart")]
    Size { target: u64, draft: u64 },
    #[error("their tokens have different texts")]
    Texts,
}

impl Vocabulary {
    /// Reads the length and the strings of the token list.
    pub(super) fn read_tokens(input: &mut HeaderReader<impl Read + Seek>) -> Result<Self> {
        let size = input.u64()?;
        let ignored = size.min(FIRST_COMPARED_TOKEN);
        let tail = (size - ignored).min(MAX_SIZE_DIFFERENCE);
        input.skip_strings(ignored)?;

        // Tokens are most of a header, so they are hashed once, and that hash joins the header's.
        let header_hash = mem::take(input.hash());
        input.skip_strings(size - ignored - tail)?;
        let mut hashes = vec![input.hash().finish_128().to_be_bytes()];
        for _ in 0..tail {
            input.skip_strings(1)?;
            hashes.push(input.hash().finish_128().to_be_bytes());
        }
        let token_hash = mem::replace(input.hash(), header_hash).finish_128();
        input.hash().write(&token_hash.to_be_bytes());

        let prefix_hashes = hashes.iter().rev().map(|hash| hex::encode(&hash[..DIGITS_PER_PREFIX / 2])).collect();
        Ok(Self { size, prefix_hashes, ..Self::default() })
    }

    pub(super) fn with_settings(self, metadata: &BTreeMap<String, Metadata>) -> Self {
        let get = |name: &str| metadata.get(&format!("tokenizer.ggml.{name}"));
        let token = |role: &str| get(&format!("{role}_token_id")).and_then(Metadata::integer);
        let added = |role: &str, default: bool| {
            let is_added =
                get(&format!("add_{role}_token")).and_then(Metadata::integer).map_or(default, |flag| flag != 0);
            is_added.then(|| token(role).unwrap_or(-1))
        };
        let tokenizer = get("model").and_then(Metadata::text).unwrap_or("none").to_owned();
        // The defaults of `llama_vocab::impl::load`.
        let is_llama3 =
            matches!(get("pre").and_then(Metadata::text), Some("llama3" | "llama-v3" | "llama-bpe" | "tekken"));
        Self {
            added_bos: added("bos", is_llama3 || tokenizer == "llama" || tokenizer == "bert"),
            added_eos: added("eos", tokenizer == "t5"),
            mask_token: token("mask"),
            tokenizer,
            ..self
        }
    }

    /// Why `draft` cannot draft for a model with this vocabulary. Different texts are missed once in 65,536 pairs.
    pub fn mismatch(&self, draft: &Self) -> Option<Mismatch> {
        let shared = self.size.min(draft.size);
        if self.tokenizer != draft.tokenizer {
            Some(Mismatch::Tokenizer { target: self.tokenizer.clone(), draft: draft.tokenizer.clone() })
        } else if (self.added_bos, self.added_eos) != (draft.added_bos, draft.added_eos) {
            Some(Mismatch::AddedTokens)
        } else if self.size.abs_diff(draft.size) > MAX_SIZE_DIFFERENCE {
            Some(Mismatch::Size { target: self.size, draft: draft.size })
        } else {
            (self.hash_of_first(shared) != draft.hash_of_first(shared)).then_some(Mismatch::Texts)
        }
    }

    fn hash_of_first(&self, tokens: u64) -> Option<&[u8]> {
        self.prefix_hashes.as_bytes().chunks(DIGITS_PER_PREFIX).nth((self.size - tokens) as usize)
    }
}
