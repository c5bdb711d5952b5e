//! The machine that this process runs on: its name, its clock, and what `~` stands for there.

pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

pub fn expand_home(path: &str, home: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}"),
        _ => path.into(),
    }
}

/// A variable's value, with `~` expanded if it is a list of folders such as `LD_LIBRARY_PATH`.
pub fn expand_variable(name: &str, value: &str, home: &str) -> String {
    if !name.ends_with("PATH") {
        return value.into();
    }
    value.split(':').map(|path| expand_home(path, home)).collect::<Vec<_>>().join(":")
}

/// The home of the account that this process runs as.
pub fn own_home() -> String {
    std::env::home_dir().unwrap_or_default().display().to_string()
}

pub fn machine_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub fn unix_time_us() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// `2026-12-25T09:30:00Z`, from seconds since 1970.
pub fn rfc3339(seconds: u64) -> String {
    const LAST_OF_9999: u64 = 253_402_300_799;
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds.min(LAST_OF_9999));
    humantime::format_rfc3339_seconds(time).to_string()
}
