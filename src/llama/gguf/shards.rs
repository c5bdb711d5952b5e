//! Split models: the names of their files, and that those files belong together.

use std::path::{Path, PathBuf};

use super::header::Header;
use super::tensor::MAX_TENSORS;
use super::{HeaderProblem, Result, at_most};

/// The paths of all of a model's files, judged by the name of the first. Any other name stands alone.
pub fn shard_paths(first: &str) -> Vec<String> {
    match split_name(first) {
        Some((stem, count)) => (1..=count).map(|number| format!("{stem}-{number:05}-of-{count:05}.gguf")).collect(),
        None => vec![first.to_owned()],
    }
}

fn split_name(first: &str) -> Option<(&str, u16)> {
    let (stem, digits) = first.strip_suffix(".gguf")?.rsplit_once("-00001-of-")?;
    let count: u16 = digits.parse().ok()?;
    (count > 0 && digits == format!("{count:05}")).then_some((stem, count))
}

/// The files that `first`, whose header is given, says follow it.
pub(super) fn after_first(first: &Path, header: &Header) -> Result<Vec<PathBuf>> {
    let count = header.integer("split.count").unwrap_or(1);
    // Per-layer embeddings can be given apart, whatever their number.
    if count <= 1 || header.is_table_alone() {
        return Ok(Vec::new());
    }
    if let Some(index @ 1..) = header.integer("split.no") {
        return Err(HeaderProblem::NotFirstShard { number: index.saturating_add(1), count });
    }
    let names = shard_paths(&first.file_name().unwrap_or_default().to_string_lossy());
    if i64::try_from(names.len()) != Ok(count) {
        return Err(HeaderProblem::MisnamedShard { count });
    }
    Ok(names.iter().skip(1).map(|name| first.with_file_name(name)).collect())
}

/// Adds the outcome of reading shard `number`, counted from 1, to the model.
pub(super) fn append(model: &mut Header, shard: Result<Header>, number: usize, count: usize) -> Result<()> {
    let shard = match shard {
        Err(HeaderProblem::NotFound) => return Err(HeaderProblem::MissingShard { number, count }),
        other => other?,
    };
    let agrees = |key| shard.integer(key) == model.integer(key);
    if shard.integer("split.no") != i64::try_from(number - 1).ok() || !agrees("split.tensors.count") {
        return Err(HeaderProblem::ForeignShard { number, count });
    }
    model.extend(shard);
    at_most(MAX_TENSORS, "the number of tensors", model.tensors.len() as u64).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_shard_names_others() {
        assert_eq!(shard_paths("d/m-00001-of-00002.gguf"), ["d/m-00001-of-00002.gguf", "d/m-00002-of-00002.gguf"]);
        for alone in ["m.gguf", "m-00002-of-00003.gguf", "m-00001-of-2.gguf", "m-00001-of-00000.gguf"] {
            assert_eq!(shard_paths(alone), [alone]);
        }
    }
}
