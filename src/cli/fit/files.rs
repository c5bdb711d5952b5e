//! The headers of the files that a bare command line names, here or on the Hub.

use anyhow::{Context, Result};

use crate::cli::fetch::with_hub;
use crate::cli::header::{read_found, read_header, read_local};
use crate::host::hub::Hub;
use crate::llama::gguf::Digest;
use crate::llama::remote::{Companion, Remote, is_remote};
use crate::llama::{Key, Settings, Value, remote};

pub struct Files {
    /// The model, as the command line names it.
    pub name: String,
    pub model: Digest,
    pub draft: Option<Digest>,
    pub projector: Option<Digest>,
    pub loras: Vec<Digest>,
}

pub fn read(asked: &Settings) -> Result<Files> {
    let mut settings = asked.clone();
    remote::fold(&mut settings);
    if let Some(name) = settings.text(Key::Mmproj).map(Remote::of_projector) {
        settings.set(Key::Mmproj, Value::Text(name));
    }
    if !settings.files().any(|(.., name)| is_remote(name)) {
        return read_each(&settings, |_, path| read_local(path));
    }
    with_hub(|hub| {
        let mut files = read_each(&settings, |key, name| {
            // Unless `-md` names a file in it, a repository for `-hfd` gives its small draft, and not its whole model.
            let is_open = key == Key::DraftModel && asked.has(Key::DraftHfRepo) && !asked.has(Key::DraftModel);
            let kinds = if asked.has(Key::SpecType) { drafts_asked_for(asked) } else { Companion::ALL[1..].to_vec() };
            let draft = if is_open { read_companion(hub, name, &kinds)? } else { None };
            draft.map_or_else(|| read_header(hub, name), Ok)
        })?;
        // `-hf` also loads what is published beside the model.
        if asked.has(Key::HfRepo) {
            if files.projector.is_none() && asked.switch(Key::MmprojAuto) != Some(false) {
                files.projector = read_companion(hub, &files.name, &[Companion::Mmproj])?;
            }
            if files.draft.is_none() {
                files.draft = read_companion(hub, &files.name, &drafts_asked_for(asked))?;
            }
        }
        Ok(files)
    })
}

fn read_each(settings: &Settings, read: impl Fn(Key, &str) -> Result<Digest>) -> Result<Files> {
    let name = settings
        .text(Key::Model)
        .context("the command line names no model; add `-m MODEL.gguf` or `-hf OWNER/REPO`")?;
    let optional = |key| settings.text(key).map(|name| read(key, name)).transpose();
    let loras = settings.files().filter(|(key, ..)| matches!(key, Key::Lora | Key::LoraScaled));
    Ok(Files {
        name: name.into(),
        model: read(Key::Model, name)?,
        draft: optional(Key::DraftModel)?,
        projector: optional(Key::Mmproj)?,
        loras: loras.map(|(key, _, name)| read(key, name)).collect::<Result<_>>()?,
    })
}

fn read_companion(hub: &Hub, model: &str, kinds: &[Companion]) -> Result<Option<Digest>> {
    hub.find_companion(model, kinds)?.map(|files| read_found(hub, files)).transpose()
}

fn drafts_asked_for(settings: &Settings) -> Vec<Companion> {
    let kind = |name| match name {
        "draft-mtp" => Some(Companion::Mtp),
        "draft-dspark" => Some(Companion::Dspark),
        "draft-dflash" | "draft-dflash2" | "draft-lilicorr" => Some(Companion::Dflash),
        "draft-eagle3" => Some(Companion::Eagle3),
        _ => None,
    };
    settings.texts(Key::SpecType).filter_map(kind).collect()
}
