//! The arguments that many commands take.

use std::path::PathBuf;

use clap::ArgAction;

use crate::ops::{Scope, Selection};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The folder that holds fleet.yaml [default: ./fleet or ., here or in a parent]
    #[arg(long, global = true, env = "FLEET_DIR", value_name = "DIR")]
    pub fleet: Option<PathBuf>,
    /// Show more; twice or more for debug logs, which RUST_LOG also controls
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

impl Globals {
    pub fn scope(&self, chosen: &SelectionArgs) -> Scope {
        let SelectionArgs { names, hosts, tags } = chosen.clone();
        Scope { folder: self.fleet.clone(), selection: Selection { names, hosts, tags } }
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct SelectionArgs {
    /// Only these profiles
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Only this host; may be repeated
    #[arg(long = "host", value_name = "HOST")]
    pub hosts: Vec<String>,
    /// Only hosts with this tag; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
}
