//! Neither a unit nor a process can be renamed, so a renamed server runs under its old name until its next start.
//! So does one that was started beside its old process, under its second name.

use std::path::PathBuf;

use anyhow::Result;

use crate::base::files;
use crate::config::check_name;
use crate::deploy::Layout;

pub struct Renames(PathBuf);

impl Renames {
    pub fn of(layout: &Layout) -> Renames {
        Renames(layout.renamed())
    }

    /// The name of a server's unit, supervisor and log.
    pub fn process_of(&self, server: &str) -> String {
        let noted = std::fs::read_to_string(self.0.join(server)).ok();
        noted.filter(|process| check_name(process.trim_start_matches('_')).is_ok()).unwrap_or_else(|| server.into())
    }

    /// The renamed server that runs under this name.
    pub fn borrower_of(&self, name: &str) -> Option<String> {
        let entries = std::fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut servers = entries.filter_map(|entry| entry.file_name().into_string().ok());
        servers.find(|server| server != name && self.process_of(server) == name)
    }

    pub fn set(&self, server: &str, process: &str) -> Result<()> {
        let path = self.0.join(server);
        if server == process {
            files::remove(&path)
        } else {
            files::write_durably(&path, process.as_bytes(), files::PRIVATE)
        }
    }
}
