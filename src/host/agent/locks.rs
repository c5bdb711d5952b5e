//! One change at a time. These are `flock`s, so a holder that dies blocks nobody.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::base::files;
use crate::deploy::{Layout, Run};

/// Every account can reach this, so it orders the changes of all fleets on the host.
const HOST_LOCK: &str = "/tmp/llama-fleet.lock";

pub struct Locks {
    _fleet: File,
    _host: File,
}

/// Takes both locks, or returns the run that is changing this fleet. It waits for a boot and for other fleets.
pub fn acquire(layout: &Layout, run: &Run, on_wait: impl Fn(&str)) -> Result<Result<Locks, Run>> {
    let path = layout.lock();
    let open = || {
        files::create_folder(&layout.data())?;
        File::options().write(true).create(true).truncate(false).mode(files::PRIVATE).open(&path)
    };
    let mut fleet = open().with_context(|| format!("cannot open {}", path.display()))?;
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

    let host = open_host_lock().with_context(|| format!("cannot open {HOST_LOCK}"))?;
    if host.try_lock().is_err() {
        on_wait("another fleet's change on this host");
        host.lock()?;
    }
    Ok(Ok(Locks { _fleet: fleet, _host: host }))
}

/// The run that holds this fleet's lock now.
pub fn holder(layout: &Layout) -> Option<Run> {
    let is_held = matches!(File::open(layout.lock()).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock));
    is_held.then(|| files::read_json(&layout.lock()).ok().flatten().unwrap_or_default())
}

/// Linux refuses `O_CREAT` on another account's file in `/tmp`, so the file is only created when it is absent.
fn open_host_lock() -> std::io::Result<File> {
    if let Ok(created) = File::create_new(HOST_LOCK) {
        created.set_permissions(std::fs::Permissions::from_mode(0o444))?;
    }
    File::options().read(true).custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK).open(HOST_LOCK)
}
