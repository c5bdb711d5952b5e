//! The gateway, in front of real servers on real hosts.

mod changes;
mod hosts;
mod keys;
mod relaying;
mod turns;

use crate::front::{FRONT, KEY};
use crate::scene::{Running, Scene};
use crate::support::{real, repository};

impl Scene {
    /// On the network, as another machine would run them against the first host.
    fn official_clients(&self, mode: &str) -> Running {
        let python = real::python(&["openai==3.76.1", "anthropic==2.25.0"]);
        let mut command = self.bed.on_network(python.to_str().unwrap());
        command.arg(repository().join("tests/e2e/gateway/official_clients.py"));
        command
            .args([&format!("http://10.213.0.2:{FRONT}"), KEY, "chat", mode])
            .env("NO_PROXY", "*")
            .env("no_proxy", "*");
        Running::start(&mut command)
    }
}
