//! A running `fleet ui`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::run::{fleet, run};
use super::workspace::Workspace;

pub struct Ui {
    child: Child,
    pub url: String,
}

impl Ui {
    /// `fleet` is the binary, with no arguments yet.
    pub fn start(fleet: &mut Command) -> Ui {
        let mut child = fleet.args(["ui", "--no-open"]).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Ui { child, url }
    }

    /// For a fleet whose hosts do not exist. Its `ssh` says so, and contacts nothing.
    pub fn without_hosts(files: &Workspace) -> Ui {
        files.write("bin/ssh", "#!/bin/sh\necho 'ssh: connect to host: No route to host' >&2\nexit 255\n");
        run(Command::new("chmod").arg("+x").arg(files.path("bin/ssh"))).exits(0);
        let path = format!("{}:{}", files.path("bin").display(), std::env::var("PATH").unwrap());
        Ui::start(fleet().current_dir(files.root()).env("PATH", path))
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
