//! The clients that every host of a scene has. They outlast a reboot.

use std::fs;

use crate::scene::{PORT, Scene, eventually};

const RECORD: &str = "/var/tmp/clients.log";

impl Scene {
    /// Two for each of the usual ports, with requests so short that they leave the tests some CPU.
    pub fn bring_usual_clients(&self, host: &str) {
        self.run_clients(host, &format!("2 2 0.5 {PORT} 7002 7003"));
    }

    /// So many on the usual port, each asking for so many tokens, and again almost at once.
    pub fn bring_crowd(&self, host: &str, count: u32, tokens: u32) {
        self.bring_crowd_to(host, &[PORT], count, tokens);
    }

    /// The same for each of these ports.
    pub fn bring_crowd_to(&self, host: &str, ports: &[u16], count: u32, tokens: u32) {
        let ports = Vec::from_iter(ports.iter().map(u16::to_string)).join(" ");
        self.run_clients(host, &format!("{count} {tokens} 0.05 {ports}"));
    }

    fn run_clients(&self, host: &str, arguments: &str) {
        fs::write(self.bed.path(host, "/root/clients.py"), include_str!("clients.py")).unwrap();
        let unit = format!(
            "[Service]\nExecStart=/usr/bin/python3 /root/clients.py {RECORD} {arguments}\n[Install]\nWantedBy=multi-user.target\n"
        );
        fs::write(self.bed.path(host, "/etc/systemd/system/clients.service"), unit).unwrap();
        self.bed.sh(host, "systemctl enable clients && systemctl restart clients").exits(0);
    }

    /// For a test of what an idle server does.
    pub fn send_clients_away(&self, host: &str) {
        self.bed.sh(host, "systemctl disable --now clients").exits(0);
    }

    /// How each request to a port has ended since this was last asked: see `clients.py`.
    pub fn clients_saw(&self, host: &str, port: u16) -> Vec<String> {
        let record = self.bed.path(host, &format!("{RECORD}.{port}"));
        let taken = record.with_extension("taken");
        let text = fs::rename(record, &taken).and_then(|()| fs::read_to_string(taken)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    /// Waits until the clients of a port are answered, and forgets what they saw before.
    #[track_caller]
    pub fn assert_clients_served(&self, host: &str, port: u16) {
        self.clients_saw(host, port);
        let mut answers = 0;
        eventually(|| {
            answers += self.clients_saw(host, port).iter().filter(|outcome| *outcome == "answered").count();
            (answers >= 4).then_some(())
        });
    }

    /// Asserts that no request to a port has failed since `assert_clients_served`, and that some were made.
    #[track_caller]
    pub fn assert_clients_undisturbed(&self, host: &str, port: u16) {
        let outcomes = eventually(|| Some(self.clients_saw(host, port)).filter(|outcomes| !outcomes.is_empty()));
        assert!(outcomes.iter().all(|outcome| outcome == "answered"), "{outcomes:?}");
    }
}
