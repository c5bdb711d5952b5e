//! What `fleet lock` changed, or would.

use serde::Serialize;

use crate::ops::answer::Answer;

#[derive(Serialize)]
pub struct LockReport {
    pub changes: Vec<HostDifference>,
    pub pins: Vec<PinDifference>,
    /// Whether all that running profiles need could be read.
    pub complete: bool,
    /// Whether the lock already said all this.
    #[serde(skip)]
    pub was_current: bool,
    /// As the user would type it.
    #[serde(skip)]
    pub path: String,
    #[serde(skip)]
    pub answer: Answer,
}

/// `change` is a phrase that follows the name.
#[derive(Serialize)]
pub struct HostDifference {
    pub host: String,
    pub change: String,
}

#[derive(Serialize)]
pub struct PinDifference {
    pub model: String,
    pub change: String,
}
