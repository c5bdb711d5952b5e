//! YAML with spans into typed, resolved profiles.
//!
//! Each file is parsed (`yaml`), checked against its shape (`check`), merged with the layers under it
//! (`inherit`) and read into plain structs. Every value keeps the place that set it.

mod check;
mod command_line;
pub mod edit;
pub mod facts;
mod fleet;
mod fleet_shape;
pub mod folder;
mod gateway;
mod host;
mod inherit;
mod limits;
mod notify;
mod problem;
mod profile;
mod profile_shape;
mod recipe;
mod resolve;
mod runtime;
pub mod secrets;
mod service;
mod shape;
mod site;
mod source;
pub mod survey;
mod syntax;
mod tree;
pub mod write;
pub mod yaml;

pub use edit::{CTX_PER_SLOT, Edit, EditMap, GPUS, YamlEditor};
pub use facts::{
    Access, Blocker, BlockerKind, Facts, HostFacts, Instance, Inventory, Lock, MeasuredCard, Measurement, gpus_of,
};
pub use fleet::{Fleet, FleetFiles, Policy};
pub use fleet_shape::{check_word, fleet_shape};
pub use gateway::{Gateway, SECRETS_FOLDER, SecretFile};
pub use host::{DeclaredGpu, Host, is_host_path};
use inherit::LayerStack;
pub use inherit::LockedKey;
pub use notify::NotifyUrl;
pub use problem::{Fault, Problem, TODO};
pub use profile::{Allowance, EnvValue, ExtraMemory, Profile, ProfileState};
use profile_shape::{advice_for, canonical_key};
pub use profile_shape::{group_and_name, profile_shape, replaced_container};
pub use recipe::{Engine, Recipe, SourceRecipe};
pub use resolve::{Origin, Resolved};
pub use runtime::{Runtime, Supply};
pub use service::{Directive, Service};
pub use shape::{Field, Shape, check_name, name_from};
pub use site::{CardOrder, Manager, Site};
pub use source::{Source, Span};
pub use survey::{Server, Survey};
use tree::{Data, Item};
pub use write::{Entry, Yaml, YamlFile};
