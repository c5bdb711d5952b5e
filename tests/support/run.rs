//! Runs the `fleet` binary as a user would.

use std::process::{Command, Stdio};

pub const FLEET: &str = env!("CARGO_BIN_EXE_fleet");

/// The binary, with nothing in its environment that would change what it prints.
pub fn fleet() -> Command {
    let mut command = Command::new(FLEET);
    for name in ["FLEET_DIR", "RUST_LOG", "CLICOLOR_FORCE", "COLUMNS", "GITHUB_ACTIONS"] {
        command.env_remove(name);
    }
    command.stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// On one line, since where a line is wrapped can depend on a path or a figure.
pub fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.lines().map(str::trim)).join(" ")
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Ran {
        assert_eq!(self.status, status, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that either stream holds the text, wherever its lines were wrapped.
    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        let holds = |stream: &String| stream.contains(text) || unwrapped(stream).contains(text);
        assert!(
            holds(&self.stdout) || holds(&self.stderr),
            "no `{text}` in stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
