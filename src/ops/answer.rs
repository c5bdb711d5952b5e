//! What an operation found, in short.

/// The command line exits with it. An operation that returns an error could not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Yes = 0,
    No = 1,
    CouldNotRun = 2,
    /// Only a supervisor ends so.
    GaveUp = crate::deploy::EXIT_GAVE_UP as isize,
}

impl From<bool> for Answer {
    fn from(yes: bool) -> Answer {
        if yes { Answer::Yes } else { Answer::No }
    }
}
