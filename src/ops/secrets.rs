//! Reads the secret files that are on the controller.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::base::{expand_home, own_home, text};
use crate::config::{Fleet, Host, NotifyUrl, SecretFile};
use crate::deploy::{LocalSecret, MAX_SECRET_BYTES, Token};

/// By their paths on the host. Those that the host has itself are passed over.
pub fn read<'a>(
    fleet: &Fleet,
    host: &Host,
    files: impl Iterator<Item = &'a SecretFile>,
) -> Result<BTreeMap<String, LocalSecret>> {
    let mut secrets = BTreeMap::new();
    for file in files {
        let SecretFile::Local(source) = file else { continue };
        let content =
            text::read(&fleet.folder.join(expand_home(source, &own_home())), MAX_SECRET_BYTES).with_context(|| {
                format!("cannot read the secret {source} on this machine; put it there, or correct `local`")
            })?;
        let is_blank = content.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#'));
        ensure!(!is_blank, "the secret {source} on this machine holds nothing; put the key in it");
        let secret = LocalSecret { source: source.clone(), content: Token(content) };
        secrets.insert(fleet.host_path(&file.path_on_host(&host.state_dir)), secret);
    }
    Ok(secrets)
}

/// What a host is sent of the URL. One that is written in the YAML travels as a secret too, so no plan or record has it.
pub fn of_notify(fleet: &Fleet, host: &Host, url: &NotifyUrl) -> Result<Option<LocalSecret>> {
    let copy = match url {
        NotifyUrl::Written(url) => Some(LocalSecret { source: NotifyUrl::KEY.into(), content: Token(url.clone()) }),
        NotifyUrl::InFile(file) => read(fleet, host, [file].into_iter())?.into_values().next(),
    };
    if let Some(LocalSecret { source, content }) = &copy {
        NotifyUrl::in_file(&content.0)
            .with_context(|| format!("{source} holds no URL; put one alone on its first line"))?;
    }
    Ok(copy)
}
