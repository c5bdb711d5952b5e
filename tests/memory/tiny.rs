//! GGUF files of a few kilobytes, built in memory so that tests can damage them.

use std::io::Cursor;
use std::path::Path;

use llama_fleet::llama::gguf;
use llama_fleet::llama::gguf::Digest;

const WIDTH: u64 = 32;
pub const F32: u32 = 0;

pub struct Tiny {
    pub tokenizer: &'static str,
    pub tokens: Vec<String>,
    /// The type of every tensor. Each takes the room of an f32 one.
    pub tensor_type: u32,
}

impl Tiny {
    pub fn with_tokens(count: usize) -> Self {
        Self { tokenizer: "llama", tokens: (0..count).map(|id| format!("t{id}")).collect(), tensor_type: F32 }
    }

    pub fn header(&self) -> Vec<u8> {
        let text = |value: &str| [&8u32.to_le_bytes()[..], &string(value)].concat();
        let number = |value: u32| [4u32.to_le_bytes(), value.to_le_bytes()].concat();
        let mut tokens =
            [&9u32.to_le_bytes()[..], &8u32.to_le_bytes(), &(self.tokens.len() as u64).to_le_bytes()].concat();
        tokens.extend(self.tokens.iter().flat_map(|token| string(token)));
        let metadata = [
            ("general.architecture", text("llama")),
            ("llama.block_count", number(1)),
            ("llama.context_length", number(256)),
            ("llama.embedding_length", number(WIDTH as u32)),
            ("llama.attention.head_count", number(1)),
            ("tokenizer.ggml.model", text(self.tokenizer)),
            ("tokenizer.ggml.tokens", tokens),
        ];
        let mut bytes = [&b"GGUF"[..], &3u32.to_le_bytes()].concat();
        bytes.extend([TENSORS.len(), metadata.len()].into_iter().flat_map(|count| (count as u64).to_le_bytes()));
        for (key, value) in metadata {
            bytes.extend([string(key), value].concat());
        }
        for (index, name) in (0..).zip(TENSORS) {
            bytes.extend([&string(name)[..], &2u32.to_le_bytes(), &WIDTH.to_le_bytes(), &WIDTH.to_le_bytes()].concat());
            bytes.extend([&self.tensor_type.to_le_bytes()[..], &(index * TENSOR_BYTES).to_le_bytes()].concat());
        }
        bytes
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = self.header();
        bytes.resize(bytes.len().next_multiple_of(32) + TENSORS.len() * TENSOR_BYTES as usize, 0);
        bytes
    }

    pub fn digest(&self) -> Digest {
        read(&self.bytes()).unwrap()
    }
}

const TENSORS: [&str; 4] =
    ["token_embd.weight", "blk.0.attn_qkv.weight", "blk.0.ffn_up.weight", "blk.0.ffn_down.weight"];
pub const TENSOR_BYTES: u64 = 4 * WIDTH * WIDTH;

pub fn read(bytes: &[u8]) -> Result<Digest, gguf::GgufError> {
    gguf::read_with(Path::new("tiny.gguf"), |_| Ok(Cursor::new(bytes)))
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}
