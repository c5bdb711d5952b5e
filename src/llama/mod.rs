//! What llama-server is: its settings, its command line, its builds, its cache types and its HTTP routes.

pub mod argv;
mod backend;
mod build;
mod cache_type;
pub mod gguf;
mod help;
pub mod http;
mod load_mode;
pub mod log;
pub mod remote;
mod settings;
pub mod spell;
mod table;
mod value;
pub mod variables;

pub use backend::Backend;
pub use build::{Build, Flag};
pub use cache_type::{CacheType, FlashAttnPairs};
pub use help::HelpError;
pub use settings::Settings;
pub use table::{Key, Role, Setting};
pub use value::{FileRole, Kind, Value, parse_bool};
