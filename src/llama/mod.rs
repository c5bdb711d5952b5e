//! What llama-server is: its settings, its command line, its builds, the models that it runs and its HTTP routes.

mod architecture;
pub mod argv;
mod backend;
mod build;
mod cache_type;
mod choices;
mod drafter;
pub mod gguf;
mod help;
pub mod http;
pub mod log;
pub mod projector;
mod release;
pub mod remote;
mod settings;
pub mod spell;
mod table;
mod value;
pub mod variables;

pub use architecture::{Architecture, Confidence, ModelTrait, Windows};
pub use argv::{Argument, Meaning, looks_like_flag, lookup};
pub use backend::Backend;
pub use build::{Build, Flag};
pub use cache_type::{CacheType, FlashAttnPairs};
pub use choices::{FlashAttn, SpecType, SplitMode};
pub use drafter::Drafter;
pub use gguf::{Digest, Identity, Layers, Metadata, TensorGroup, TensorType, shard_paths};
pub use release::{Release, ReleaseTrait};
pub use remote::{Companion, Remote, RemoteFile, is_remote, on_hub};
pub use settings::Settings;
pub use table::{Key, Role};
pub use value::{FileRole, Kind, Value, parse_bool};
