//! The headers of the files that a bare command line names.

use std::path::Path;

use anyhow::{Context, Result};

use crate::gguf::{self, Digest};
use crate::llama::{Key, Settings};

pub struct Files {
    /// The model, as the command line names it.
    pub name: String,
    pub model: Digest,
    pub draft: Option<Digest>,
    pub projector: Option<Digest>,
    pub loras: Vec<Digest>,
}

pub fn read(settings: &Settings) -> Result<Files> {
    let name = settings.text(Key::Model).context("the command line names no file; add `-m MODEL.gguf`")?;
    let optional = |key| settings.text(key).map(|path| gguf::read(Path::new(path))).transpose();
    let loras = settings.files().filter(|(key, ..)| matches!(key, Key::Lora | Key::LoraScaled));
    Ok(Files {
        name: name.into(),
        model: gguf::read(Path::new(name))?,
        draft: optional(Key::DraftModel)?,
        projector: optional(Key::Mmproj)?,
        loras: loras.map(|(.., path)| gguf::read(Path::new(path))).collect::<Result<_, _>>()?,
    })
}
