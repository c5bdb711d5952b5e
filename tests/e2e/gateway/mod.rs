//! The gateway, in front of real servers on real hosts.

mod changes;
mod hosts;
mod keys;
mod relaying;

use std::fs;

use serde_json::Value;

use crate::scene::{Running, Scene};
use crate::support::{real, repository};

/// The gateway's own port.
const FRONT: u16 = 9000;
/// The key that the scene's clients send.
const KEY: &str = "clients-key";

struct Reply {
    status: u16,
    head: String,
    body: String,
}

impl Reply {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{}\n\n{}", self.head, self.body))
    }
}

impl Scene {
    /// Gives a host this `gateway`, or none for an empty text.
    fn set_gateway(&self, host: &str, gateway: &str) {
        let text = self.files.read("fleet/fleet.yaml");
        let entry = text.lines().find(|line| line.starts_with(&format!("  {host}: "))).unwrap();
        let rest = entry.split(", gateway: ").next().unwrap().trim_end_matches('}');
        self.edit_fleet(
            entry,
            &if gateway.is_empty() { format!("{rest}}}") } else { format!("{rest}, gateway: {gateway}}}") },
        );
    }

    /// On every address, with the clients' key, which the controller has.
    fn set_usual_gateway(&self, host: &str, more: &str) {
        self.files.write("fleet/keys", format!("{KEY} # tests\n"));
        self.set_gateway(host, &format!("{{port: {FRONT}, bind: 0.0.0.0, api_key_file: {{local: keys}}, {more}}}"));
    }

    /// `curl` on a host. The status is 0 if there was no answer.
    fn http(&self, host: &str, arguments: &str) -> Reply {
        let text = self.bed.sh(host, &format!("curl --silent --include --max-time 100 -H Expect: {arguments}")).stdout;
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_default();
        Reply {
            status: head.get(9..12).map_or(0, |code| code.parse().unwrap()),
            head: head.to_lowercase(),
            body: body.into(),
        }
    }

    /// The same at the gateway's address, with the key. The path may be followed by more arguments.
    fn front(&self, host: &str, path: &str) -> Reply {
        self.http(host, &format!("-H 'Authorization: Bearer {KEY}' http://127.0.0.1:{FRONT}{path}"))
    }

    fn gateway_status(&self) -> Value {
        self.fleet("status --format json").json()["gateways"][0].clone()
    }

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

    fn put_script(&self, host: &str, name: &str) -> String {
        fs::copy(repository().join("tests/e2e/gateway").join(name), self.bed.path(host, &format!("/root/{name}")))
            .unwrap();
        format!("python3 /root/{name}")
    }
}
