//! A fleet folder, and throwaway hosts for it to deploy the small real model to.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::run::{FLEET, Ran, run};
use crate::support::testbed::Testbed;
use crate::support::workspace::Workspace;
use crate::support::{real, repository};

/// Ends the test, loudly, where hosts cannot be booted.
macro_rules! scene {
    ($($argument:expr),+) => {
        match $crate::scene::Scene::new($($argument),+) {
            Some(scene) => scene,
            None => return,
        }
    };
}
pub(crate) use scene;

/// Far longer than anything takes. It only keeps a broken test from waiting for ever.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The servers listen on each host's own loopback, so all tests can use the same ports.
pub const PORT: u16 = 7001;

pub struct Scene {
    pub bed: Testbed,
    pub files: Workspace,
    pub server: PathBuf,
    pub model: PathBuf,
}

impl Scene {
    /// Hosts that each have clients that never stop.
    pub fn new(hosts: &[&str], systemd: &str) -> Option<Scene> {
        let scene = Scene::without_clients(hosts, systemd)?;
        hosts.iter().for_each(|host| scene.bring_usual_clients(host));
        Some(scene)
    }

    /// These tests are short of processor time, so they take the quantized model and the cheapest ssh.
    pub fn without_clients(hosts: &[&str], systemd: &str) -> Option<Scene> {
        let scene = Scene::with_model(hosts, systemd, real::model("smollm2-q8_0"))?;
        let config = std::fs::read_to_string(scene.bed.ssh_config()).unwrap();
        let cheapest = "KexAlgorithms curve25519-sha256\nCiphers aes128-gcm@openssh.com\n";
        std::fs::write(scene.bed.ssh_config(), config + cheapest).unwrap();
        Some(scene)
    }

    /// Hosts that are reached over SSH as `op`, or as root for system units.
    ///
    /// The runtime `real` is the default. `b6441` and `b7880` are older builds, and `stand-in` is `stand_in.py`.
    pub fn with_model(hosts: &[&str], systemd: &str, model: PathBuf) -> Option<Scene> {
        let (server, old_server) = (real::llama_server(), real::llama_server_build("6441"));
        let middle_server = real::llama_server_build("7880");
        let files = Workspace::new("");
        let stand_in = files.path("tools/stand-in");
        files.write("tools/help.txt", crate::support::builds::help_text("2026-12"));
        std::fs::copy(repository().join("tests/e2e/stand_in.py"), &stand_in).unwrap();
        // `op` must be able to read the checkout, to be a controller too.
        run(Command::new("chmod").args(["-R", "a+rX"]).arg(files.root())).exits(0);
        let shares = [
            prefix_of(&server),
            prefix_of(&old_server),
            prefix_of(&middle_server),
            model.parent().unwrap(),
            files.root(),
            Path::new(FLEET).parent().unwrap(),
        ];
        let bed = Testbed::boot(hosts, &shares)?;

        let account = if systemd == "system" { "root" } else { "op" };
        let entry = |host: &&str| {
            format!(
                "  {host}: {{ssh: {account}@{host}, ssh_args: [-F, {}], systemd: {systemd}}}\n",
                bed.ssh_config().display()
            )
        };
        files.set_fleet(&format!(
            "name: test\nhosts:\n{}runtimes:\n  real: {{bin: {}, backend: cpu}}\n  b6441: {{bin: {}, backend: cpu}}\n  \
             b7880: {{bin: {}, backend: cpu}}\n  stand-in: {{bin: {}, backend: cpu}}\ndefaults:\n  runtime: real\n  model: {}\n  port: {PORT}\n  ctx_size: 512\n  \
             cache_ram: 0\n  threads: 1\n  warmup: false\n",
            hosts.iter().map(entry).collect::<String>(),
            server.display(),
            old_server.display(),
            middle_server.display(),
            stand_in.display(),
            model.display(),
        ));
        if systemd == "user" {
            hosts.iter().for_each(|host| drop(bed.sh(host, "loginctl enable-linger op").exits(0)));
        }
        Some(Scene { bed, files, server, model })
    }

    /// Replaces a piece of `fleet.yaml`.
    pub fn edit_fleet(&self, old: &str, new: &str) {
        let text = self.files.read("fleet/fleet.yaml");
        assert!(text.contains(old), "no `{old}` in {text}");
        self.files.set_fleet(&text.replace(old, new));
    }

    /// Makes the one host "this machine", for a controller that runs on it.
    pub fn make_local(&self, systemd: &str) {
        let text = self.files.read("fleet/fleet.yaml");
        let entry = text.lines().find(|line| line.contains("ssh:")).unwrap();
        self.edit_fleet(entry, &format!("{}: {{systemd: {systemd}}}", entry.split(':').next().unwrap()));
    }

    /// Puts llama-server and the model where an operator would have them.
    pub fn link_usual_paths(&self, host: &str) {
        let (prefix, model) = (prefix_of(&self.server).display(), self.model.display());
        let links = format!("ln -s {prefix} /opt/llama && ln -s {model} /srv/models/small.gguf");
        self.bed.sh(host, &format!("mkdir -p /opt /srv/models && {links}")).exits(0);
    }

    /// The shell command that runs fleet on a host itself.
    pub fn local_fleet(&self, args: &str) -> String {
        format!("{FLEET} --fleet {} {args}", self.files.path("fleet").display())
    }

    pub fn controller(&self, args: &str) -> Command {
        let mut command = self.bed.on_network(FLEET);
        command.current_dir(self.files.root()).env_remove("FLEET_DIR").args(shlex::split(args).unwrap());
        command
    }

    pub fn fleet(&self, args: &str) -> Ran {
        run(&mut self.controller(args))
    }

    #[track_caller]
    pub fn apply(&self) -> Ran {
        self.fleet("apply --yes").exits(0)
    }

    /// Starts fleet without waiting for it.
    pub fn begin(&self, args: &str) -> Running {
        Running::start(&mut self.controller(args))
    }

    /// Each planned change as `ACTION NAME`.
    pub fn plan(&self) -> Vec<String> {
        let describe =
            |change: &Value| format!("{} {}", change["action"].as_str().unwrap(), change["name"].as_str().unwrap());
        self.fleet("plan --format json").json()["changes"].as_array().unwrap().iter().map(describe).collect()
    }

    pub fn status(&self, name: &str) -> Value {
        self.fleet(&format!("status {name} --format json")).json()["instances"][0].clone()
    }

    /// The server's status, once it passes the test.
    #[track_caller]
    pub fn status_when(&self, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(|| Some(self.status(name)).filter(&test))
    }

    /// The JSON that a server itself answers, or `None` unless that is a success.
    pub fn get(&self, host: &str, port: u16, route: &str) -> Option<Value> {
        self.curl(host, &format!("http://127.0.0.1:{port}{route}"))
    }

    pub fn curl(&self, host: &str, args: &str) -> Option<Value> {
        let ran = self.bed.sh(host, &format!("curl --silent --fail --max-time 100 {args}"));
        (ran.status == 0).then(|| ran.json())
    }

    /// The context of a slot, as the server on the usual port reports it.
    pub fn context(&self, host: &str) -> Option<u64> {
        self.get(host, PORT, "/props")?["default_generation_settings"]["n_ctx"].as_u64()
    }

    /// Asserts that the server on the usual port gives a real answer.
    #[track_caller]
    pub fn assert_answers(&self, host: &str) {
        let request = json!({"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0, "max_tokens": 10});
        let reply = self
            .curl(host, &format!("http://127.0.0.1:{PORT}/v1/chat/completions -d '{request}'"))
            .expect("it should answer");
        assert!(reply["choices"][0]["message"]["content"].as_str().unwrap().contains("Paris"), "{reply}");
    }

    pub fn server_pids(&self, host: &str) -> Vec<u64> {
        self.bed.sh(host, "pgrep --exact llama-server").stdout.lines().map(|pid| pid.parse().unwrap()).collect()
    }
}

/// The folder that a program is installed under, above its `bin`.
pub fn prefix_of(program: &Path) -> &Path {
    program.ancestors().nth(2).unwrap()
}

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "it did not happen within {TIMEOUT:?}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A command in the background, with both of its streams read as one.
pub struct Running {
    child: Child,
    output: BufReader<std::io::PipeReader>,
    seen: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        // The command keeps its ends of the pipe until they are replaced.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        Running { child, output: BufReader::new(reader), seen: String::new() }
    }

    /// Reads until a line holds the text.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Running {
        loop {
            let mut line = String::new();
            assert!(self.output.read_line(&mut line).unwrap() > 0, "it ended without `{text}`:\n{}", self.seen);
            self.seen += &line;
            if line.contains(text) {
                return self;
            }
        }
    }

    /// As Ctrl-C does.
    pub fn interrupt(&self) {
        run(Command::new("kill").args(["-INT", &self.child.id().to_string()])).exits(0);
    }

    pub fn finish(mut self) -> Ran {
        std::io::Read::read_to_string(&mut self.output, &mut self.seen).unwrap();
        Ran {
            status: self.child.wait().unwrap().code().unwrap_or(-1),
            stdout: std::mem::take(&mut self.seen),
            stderr: String::new(),
        }
    }
}

/// Dropping it is a `kill -9`.
impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
