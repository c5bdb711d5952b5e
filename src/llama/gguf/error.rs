//! What can be wrong with a GGUF file, and the cure for each.

use std::io;
use std::path::PathBuf;

pub(super) type Result<T, E = HeaderProblem> = std::result::Result<T, E>;

/// A problem, and the file that has it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct GgufError {
    pub path: PathBuf,
    pub problem: HeaderProblem,
}

#[derive(Debug, thiserror::Error)]
pub enum HeaderProblem {
    #[error("there is no such file; check the path")]
    NotFound,
    #[error("cannot read it: {0}")]
    Unreadable(io::Error),
    #[error("the file is empty; download it again")]
    Empty,
    #[error("this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`")]
    LfsPointer,
    #[error("this is not a GGUF file but {looks_like}; {cure}")]
    OtherFormat { looks_like: &'static str, cure: &'static str },
    #[error("this is not a GGUF file: it starts with \"{start}\"; check the path, or download it again")]
    NotGguf { start: String },
    #[error("this is a big-endian GGUF file; get the little-endian one, or convert it with `gguf-convert-endian`")]
    BigEndian,
    #[error("GGUF version {0} is not supported, only 2 and 3; convert the model again")]
    Version(u32),
    #[error("the file is truncated or damaged: {what} needs {needed} bytes, and it has {size}; download it again")]
    Truncated { what: &'static str, needed: u64, size: u64 },
    #[error("the header is damaged: {what} is {found}, and the limit is {limit}; download the file again")]
    OverLimit { what: &'static str, found: u64, limit: u64 },
    #[error("the header is damaged: {0}; download the file again")]
    Damaged(String),
    #[error("this is shard {number} of {count}; name the first shard instead")]
    NotFirstShard { number: i64, count: i64 },
    #[error("this is the first of {count} shards, so its name must end in -00001-of-{count:05}.gguf; rename it")]
    MisnamedShard { count: i64 },
    #[error("shard {number} of {count} is missing; download it into the same folder as the first")]
    MissingShard { number: usize, count: usize },
    #[error("this is not shard {number} of {count} of the same model; download it again")]
    ForeignShard { number: usize, count: usize },
}

impl From<io::Error> for HeaderProblem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::NotFound,
            _ => Self::Unreadable(error),
        }
    }
}

/// Passes a count or length that is within its limit.
pub(super) fn at_most(limit: u64, what: &'static str, found: u64) -> Result<u64> {
    if found > limit { Err(HeaderProblem::OverLimit { what, found, limit }) } else { Ok(found) }
}
