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

impl Answer {
    /// A host that did not answer outweighs whatever the others said.
    pub fn of_hosts(unreachable: usize, is_yes: bool) -> Answer {
        if unreachable > 0 { Answer::CouldNotRun } else { is_yes.into() }
    }
}

impl From<bool> for Answer {
    fn from(yes: bool) -> Answer {
        if yes { Answer::Yes } else { Answer::No }
    }
}
