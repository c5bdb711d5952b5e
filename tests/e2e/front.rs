//! Gives a scene's hosts a gateway, and asks it things.

use serde_json::Value;

use crate::scene::Scene;
use crate::support::repository;
use crate::support::run::run;

/// The gateway's own port.
pub const FRONT: u16 = 9000;
/// The key that the scene's clients send.
pub const KEY: &str = "clients-key";

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{}\n\n{}", self.head, self.body))
    }
}

impl Scene {
    /// Gives a host this `gateway`, or none for an empty text.
    pub fn set_gateway(&self, host: &str, gateway: &str) {
        let text = self.files.read("fleet/fleet.yaml");
        let entry = text.lines().find(|line| line.starts_with(&format!("  {host}: "))).unwrap();
        let rest = entry.split(", gateway: ").next().unwrap().trim_end_matches('}');
        self.edit_fleet(
            entry,
            &if gateway.is_empty() { format!("{rest}}}") } else { format!("{rest}, gateway: {gateway}}}") },
        );
    }

    /// On every address, with the clients' key, which the controller has.
    pub fn set_usual_gateway(&self, host: &str, more: &str) {
        self.files.write("fleet/keys", format!("{KEY} # tests\n"));
        self.set_gateway(host, &format!("{{port: {FRONT}, bind: 0.0.0.0, api_key_file: {{local: keys}}, {more}}}"));
    }

    /// `curl` on a host. The status is 0 if there was no answer.
    pub fn http(&self, host: &str, arguments: &str) -> Reply {
        let text = self.bed.sh(host, &format!("curl --silent --include --max-time 100 -H Expect: {arguments}")).stdout;
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_default();
        Reply {
            status: head.get(9..12).map_or(0, |code| code.parse().unwrap()),
            head: head.to_lowercase(),
            body: body.into(),
        }
    }

    /// The same at the gateway's address, with the key. The path may be followed by more arguments.
    pub fn front(&self, host: &str, path: &str) -> Reply {
        self.http(host, &format!("-H 'Authorization: Bearer {KEY}' http://127.0.0.1:{FRONT}{path}"))
    }

    pub fn gateway_status(&self) -> Value {
        self.fleet("status --format json").json()["gateways"][0].clone()
    }

    /// Copies a script of the repository to a host, and returns the command that runs it there.
    pub fn put_script(&self, host: &str, path: &str) -> String {
        let copy = format!("/root/{}", path.rsplit('/').next().unwrap());
        std::fs::copy(repository().join(path), self.bed.path(host, &copy)).unwrap();
        format!("python3 {copy}")
    }

    /// Room for one server, so that each change has to stop it first.
    pub fn leave_room_for_one(&self) {
        self.edit_fleet("ssh_args:", "ram: 3GiB, ssh_args:");
        self.edit_fleet("defaults:\n", "defaults:\n  extra_memory: {ram: 1500MiB}\n");
    }

    /// `chat` on the usual port and `other` on the next, both on demand and each with these lines.
    pub fn set_two_taking_turns(&self, chat: &str, other: &str) {
        if !self.files.read("fleet/fleet.yaml").contains("gateway") {
            self.set_usual_gateway("den", "");
            self.leave_room_for_one();
        }
        self.files.profile("chat", &format!("state: on-demand\n{chat}"));
        self.files.profile("other", &format!("state: on-demand\nport: 7002\n{other}"));
    }

    /// `den` and `box` each serve the other's models, so a request could go round in a circle.
    pub fn set_two_replicas(&self, runtime: &str, more: &str) {
        for (host, address) in [("den", "10.213.0.2"), ("box", "10.213.0.3")] {
            self.edit_fleet(&format!("{host}: {{"), &format!("{host}: {{address: {address}, "));
            self.set_usual_gateway(host, &format!("hosts: all, {more}"));
            self.files.profile(&format!("on-{host}"), &format!("host: {host}\nalias: chat\nruntime: {runtime}"));
        }
    }

    /// `up` or `down`.
    pub fn set_link(&self, host: &str, state: &str) {
        run(self.bed.on_network("ip").args(["link", "set", &self.bed.link(host), state])).exits(0);
    }
}
