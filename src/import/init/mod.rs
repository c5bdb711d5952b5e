//! A first fleet, or another host for one, from what a machine already has.

mod choose;
mod draft;
mod join;

pub use self::choose::{ChosenModels, LeftOutModel, choose_models};
pub use self::draft::{EXAMPLE, FirstFleet, USUAL_BIN, tokens};
