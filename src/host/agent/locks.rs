//! One change at a time. These are `flock`s, so a holder that dies blocks nobody.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::base::files;
use crate::deploy::{Layout, Run};

pub struct Locks {
    _fleet: File,
    _account: Option<File>,
}

/// Takes both locks, or returns the run that is changing this fleet. It waits for a boot and for other fleets.
pub fn acquire(layout: &Layout, run: &Run, on_wait: impl Fn(&str)) -> Result<Result<Locks, Run>> {
    let path = layout.lock();
    let opened = files::create_folder(&layout.data()).and_then(|()| open(&path));
    let mut fleet = opened.with_context(|| format!("cannot open {}", path.display()))?;
    // Someone who only looks at the lock holds it for an instant.
    if !(0..10).any(|_| fleet.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok()) {
        let holder = holder(layout).unwrap_or_default();
        if holder.command != Run::BOOT && run.command != Run::BOOT {
            return Ok(Err(holder));
        }
        on_wait("the servers to finish starting");
        fleet.lock()?;
    }
    // On a full disk the holder goes unnamed, and the lock works all the same.
    let _ = fleet.set_len(0).and_then(|()| fleet.write_all(&serde_json::to_vec(run)?));

    let account = open_account_lock();
    if let Some(account) = account.as_ref().filter(|account| account.try_lock().is_err()) {
        on_wait("another fleet's change on this host");
        account.lock()?;
    }
    Ok(Ok(Locks { _fleet: fleet, _account: account }))
}

/// The run that holds this fleet's lock now.
pub fn holder(layout: &Layout) -> Option<Run> {
    let is_held = matches!(File::open(layout.lock()).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock));
    is_held.then(|| files::read_json(&layout.lock()).ok().flatten().unwrap_or_default())
}

/// It orders the changes of one account's fleets, and no other account can hold it. Where the account has no runtime
/// folder, as in a container, they are not ordered.
fn open_account_lock() -> Option<File> {
    let account = nix::unistd::geteuid();
    let folder = if account.is_root() { "/run".into() } else { format!("/run/user/{account}") };
    open(&Path::new(&folder).join("llama-fleet.lock")).ok()
}

fn open(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(files::PRIVATE).open(path)
}
