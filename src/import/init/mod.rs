//! A first fleet, from what a machine already has.

mod choose;
mod draft;

pub use self::choose::{ChosenModels, LeftOutModel, choose_models};
pub use self::draft::{EXAMPLE, FirstFleet, USUAL_BIN, tokens};
