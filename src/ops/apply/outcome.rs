//! How a change ended on one host.

use serde::Serialize;

use crate::ops::answer::Answer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HostOutcome {
    Changed,
    /// Its turn never came.
    Untouched,
    /// Its change would have removed a server that does not serve on its new host.
    #[serde(rename = "untouched")]
    HeldBack,
    NotFetched,
    Refused,
    /// It failed, and is as it was.
    RolledBack,
    /// It worked, and was put back because another host failed.
    #[serde(rename = "rolled_back")]
    Reverted,
    NotRestored,
    /// The link was lost. The host finishes or undoes the change by itself.
    Unknown,
}

#[derive(Serialize)]
pub struct HostResult {
    pub host: String,
    pub outcome: HostOutcome,
    /// A phrase that follows the host's name.
    pub message: String,
}

impl HostOutcome {
    pub fn answer(self) -> Answer {
        match self {
            Self::Changed => Answer::Yes,
            Self::Untouched | Self::HeldBack | Self::RolledBack | Self::Reverted | Self::NotRestored => Answer::No,
            Self::NotFetched | Self::Refused | Self::Unknown => Answer::CouldNotRun,
        }
    }

    /// `detail` is the cause, or for a host that changed, its generation.
    pub fn on(self, host: &str, detail: impl std::fmt::Display) -> HostResult {
        let message = match self {
            Self::Changed => format!("is at generation {detail}."),
            Self::Untouched => "was not touched.".into(),
            Self::HeldBack => format!("was not touched, since {detail}."),
            Self::NotFetched => format!("was not changed, since its files are not ready: {detail}"),
            Self::Refused => format!("refused the change: {detail}"),
            Self::RolledBack => format!("failed and was rolled back: {detail}"),
            Self::Reverted => "was rolled back, since another host failed.".into(),
            Self::NotRestored => format!("could not be restored: {detail}"),
            Self::Unknown => format!("was lost, and finishes or undoes its change alone: {detail}"),
        };
        HostResult { host: host.into(), outcome: self, message }
    }
}
