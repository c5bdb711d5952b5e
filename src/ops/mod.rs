//! A function for each operation: a request and an event sink in, a typed report out. It owns ssh, and never prints.

mod answer;
pub mod command;
mod event;
pub mod export;
pub mod fit;
pub mod hosts;
pub mod import;
pub mod init;
pub mod inspect;
pub mod lint;
pub mod load;
pub mod models;
mod new_fleet;
pub mod render;
pub mod rollout;
pub mod schema;
mod selection;

pub use answer::Answer;
pub use event::{Event, EventSink};
pub use new_fleet::NextStep;
pub use selection::{Scope, Selection, check_all, profile_in};
