//! Reads the header of a GGUF file into a [`Digest`]. Tensor data is never read.

mod digest;
mod error;
mod header;
mod input;
mod layers;
mod metadata;
mod quantization;
mod shards;
mod tensor;
mod vocabulary;

use std::io::{self, Read, Seek};
use std::path::Path;

pub use digest::{Digest, Identity};
pub use error::{GgufError, HeaderProblem};
use error::{Result, at_most};
use header::Header;
use input::HeaderReader;
pub use layers::Layers;
pub use metadata::Metadata;
pub use quantization::TensorType;
pub use shards::shard_paths;
pub use tensor::TensorGroup;
pub use vocabulary::Mismatch;

/// Reads a model from wherever `open` finds its files. Only the start of each file and its length are used.
pub fn read_with<R: Read + Seek>(
    path: &Path,
    mut open: impl FnMut(&Path) -> io::Result<R>,
) -> Result<Digest, GgufError> {
    let mut read_header = |path: &Path| Header::read(open(path)?);
    let at = |path: &Path, problem| GgufError { path: path.to_owned(), problem };

    let mut model = read_header(path).map_err(|problem| at(path, problem))?;
    let later_shards = shards::after_first(path, &model).map_err(|problem| at(path, problem))?;
    let count = later_shards.len() + 1;
    for (number, path) in (2..).zip(&later_shards) {
        shards::append(&mut model, read_header(path), number, count).map_err(|problem| at(path, problem))?;
    }
    Digest::new(model, count).map_err(|problem| at(path, problem))
}
