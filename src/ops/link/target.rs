//! A host, and how to reach it.

use std::path::PathBuf;

use crate::config::Site;
use crate::config::facts::Access;

#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    pub access: Access,
    pub site: Site,
    /// The fleet's folder.
    pub folder: PathBuf,
    /// The machine that a host without `ssh` is, when it is not this one.
    pub other_machine: Option<String>,
}
