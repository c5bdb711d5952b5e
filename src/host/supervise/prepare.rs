//! Turns a unit's portable arguments into the command that runs on this host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::kernel_cache;
use crate::base::machine::{expand_home, expand_variable, own_home};
use crate::base::{files, text};
use crate::deploy::{KeptCopy, Launch, Layout, MAX_SECRET_BYTES, Pins, ServerPins, Status};
use crate::host::probe::port::Port;
use crate::host::probe::runtime::Program;
use crate::host::probe::stamps;
use crate::host::store::put_first;
use crate::llama::{Backend, FileRole, Key, Settings, argv, http};

pub struct Prepared {
    pub argv: Vec<String>,
    /// Set over the supervisor's own environment, once that is cleaned.
    pub env: BTreeMap<String, String>,
    pub settings: Settings,
    pub port: Port,
    /// An API key for probes, and a file whose first line it is.
    pub key: Option<(String, PathBuf)>,
    pub is_kept_copy: bool,
}

pub fn state_dir(launch: &Launch) -> String {
    expand_home(&launch.state_dir, &own_home())
}

/// Without its file, the account's own home and the cards' indices are nearly always right.
pub fn pins(launch: &Launch, layout: &Layout) -> ServerPins {
    let pinned = files::read_json(&layout.pins(&launch.name)).ok().flatten();
    pinned.unwrap_or_else(|| ServerPins { host: Pins { home: own_home(), ..Pins::default() }, kept: None })
}

/// The copy of its binary, if the original is no longer what was verified.
pub fn copy_to_run<'a>(launch: &Launch, pins: &'a ServerPins) -> Option<&'a KeptCopy> {
    stamps::usable(pins.kept.as_ref()).filter(|kept| kept.stamps != stamps::of_bin(launch, &pins.host.home))
}

pub fn prepare(launch: &Launch, layout: &Layout, run_dir: &Path) -> Result<Prepared> {
    let written = pins(launch, layout);
    let (pins, kept) = (written.host.clone(), copy_to_run(launch, &written));
    let (program, args) = launch.argv.split_first().context("there is no command to run")?;
    let args = &[args, &if launch.is_private { private_listener(run_dir)? } else { Vec::new() }].concat();
    let arguments = argv::parse(args, None);
    let settings = argv::settings(&arguments);
    ensure!(settings.has(Key::Port), "the command has no `--port`");
    let port = Port::of(&settings);
    let mut env = environment(launch, &pins, run_dir)?;
    kept.iter().flat_map(|kept| &kept.search_paths).for_each(|(name, first)| put_first(&mut env, name, first));

    let key = match (settings.text(Key::ApiKeyFile), env.get("LLAMA_API_KEY")) {
        (Some(path), _) => Some(key_file(path, &pins, run_dir)?),
        (None, Some(keys)) => Some(copy_keys(&keys.split(',').collect::<Vec<_>>(), run_dir)?),
        (None, None) => None,
    };
    let args = argv::map_paths(args, &arguments, |setting, path| match (&key, setting.setting().kind.file_role()) {
        (Some((_, file)), _) if setting == Key::ApiKeyFile => file.display().to_string(),
        (_, Some(FileRole::Secret)) => secret_path(setting.name(), path, &pins).display().to_string(),
        _ => expand_home(path, &pins.home),
    });
    let program = kept.map_or_else(|| expand_home(program, &pins.home), |kept| kept.program.clone());
    let backend =
        Backend::named(&launch.backend).with_context(|| format!("there is no back end `{}`", launch.backend))?;
    // A container gets these on its engine's command line, where no secret may stand.
    let mut plain = env.clone();
    plain.retain(|name, _| launch.env_file.iter().all(|(secret, _)| secret != name));
    let asked = Program { path: program.clone(), env: plain, image: launch.container().zip(Some(backend)) };
    env.extend(backend.confinement(&super::cards::names(launch, backend, &pins, &asked)));
    Ok(Prepared { argv: [vec![program], args].concat(), env, settings, port, key, is_kept_copy: kept.is_some() })
}

/// Any account can reach loopback, so it gets a key that only the gateway is told. Both are new at each start.
fn private_listener(run_dir: &Path) -> Result<Vec<String>> {
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .and_then(|socket| socket.local_addr())
        .context("there is no free port")?
        .port();
    let (_, file) = copy_keys(&[&crate::base::tls::random_key()?], run_dir)?;
    Ok(["--host", "127.0.0.1", "--port", &port.to_string(), "--api-key-file", &file.to_string_lossy()]
        .map(String::from)
        .into())
}

fn environment(launch: &Launch, pins: &Pins, run_dir: &Path) -> Result<BTreeMap<String, String>> {
    // No flag stops llama-server from reading `llama.cpp/config.ini` in this folder, so it is given an empty one.
    let mut env = BTreeMap::from([("XDG_CONFIG_HOME".to_owned(), run_dir.display().to_string())]);
    if let Some(folder) = kernel_cache::folder(launch, run_dir) {
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        env.extend(kernel_cache::variables(&folder));
    }
    env.extend(launch.env.iter().map(|(name, value)| (name.clone(), expand_variable(name, value, &pins.home))));
    for (name, path) in &launch.env_file {
        let value = read_secret(&secret_path(name, path, pins), path)?.trim().to_owned();
        if value.is_empty() {
            bail!("{path} is empty, and should hold the value of {name}");
        }
        env.insert(name.clone(), value);
    }
    Ok(env)
}

/// systemd's copy of a secret if there is one, since the unit's account may not be able to read the original.
pub fn secret_path(name: &str, declared: &str, pins: &Pins) -> PathBuf {
    let credential =
        std::env::var_os("CREDENTIALS_DIRECTORY").map(|folder| Path::new(&folder).join(Launch::credential_name(name)));
    credential.filter(|path| path.exists()).unwrap_or_else(|| expand_home(declared, &pins.home).into())
}

fn read_secret(path: &Path, declared: &str) -> Result<String> {
    text::read(path, MAX_SECRET_BYTES).with_context(|| format!("cannot read {declared}"))
}

/// The file as it is, if llama-server will read it as meant. It would take a `\r` or a comment for part of a key.
fn key_file(declared: &str, pins: &Pins, run_dir: &Path) -> Result<(String, PathBuf)> {
    let path = secret_path(Key::ApiKeyFile.name(), declared, pins);
    let text = read_secret(&path, declared)?;
    let keys = http::api_keys(&text);
    let Some(first) = keys.first() else { bail!("{declared} holds no key, which would turn authentication off") };
    let is_clean = std::fs::read(&path)
        .is_ok_and(|bytes| bytes.strip_suffix(b"\n").unwrap_or(&bytes) == keys.join("\n").as_bytes());
    let is_original = path == Path::new(&expand_home(declared, &pins.home));
    if is_clean && is_original { Ok(((*first).into(), path)) } else { copy_keys(&keys, run_dir) }
}

fn copy_keys(keys: &[&str], run_dir: &Path) -> Result<(String, PathBuf)> {
    let path = run_dir.join(Status::KEY_FILE_NAME);
    files::write(&path, (keys.join("\n") + "\n").as_bytes(), files::PRIVATE)?;
    Ok((keys.first().copied().unwrap_or_default().into(), path))
}

pub fn forget_keys(run_dir: &Path) {
    if let Err(error) = files::remove(&run_dir.join(Status::KEY_FILE_NAME)) {
        tracing::warn!("{error:#}");
    }
}
