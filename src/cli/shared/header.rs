//! Reads a model that is named on the command line.

use anyhow::{Result, bail};

use crate::base::units::show_size;
use crate::cli::output;
use crate::cli::output::{DIM, paint};
use crate::host::hub::{Found, Hub};
use crate::host::probe;
use crate::llama::gguf;
use crate::llama::gguf::Digest;
use crate::llama::remote::{Remote, is_remote};

/// A model's header, wherever the model is.
pub fn read_header(hub: &Hub, name: &str) -> Result<Digest> {
    if is_remote(name) { read_found(hub, hub.find(name)?) } else { read_local(name) }
}

/// Says which file a name has led to.
pub fn read_found(hub: &Hub, mut files: Vec<Found>) -> Result<Digest> {
    let digest = hub.digest(&mut files)?;
    let (source, size) = (files.first().map_or("", Found::label), show_size(digest.identity.bytes));
    output::progress(paint(DIM, format_args!("read the header of {source} ({size} to download)")));
    Ok(digest)
}

pub fn read_local(path: &str) -> Result<Digest> {
    let on_hub = format!("hf:{path}");
    match probe::read_gguf(path.as_ref()) {
        Err(gguf::GgufError { problem: gguf::HeaderProblem::NotFound, .. })
            if !path.ends_with(".gguf") && Remote::parse(&on_hub).is_ok() =>
        {
            bail!("there is no file {path}; for a repository on the Hub, write {on_hub}")
        }
        read => Ok(read?),
    }
}
