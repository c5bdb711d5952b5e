//! Fleets to export, and the real programs that are started from the result.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use llama_fleet::host::client::Client;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::real::{llama_server, small_model};
use crate::support::workspace::{TWO_CARDS, Workspace};
use crate::support::{repository, run};

pub const TIMEOUT: Duration = Duration::from_secs(180);
pub const KEY: &str = "key-of-the-test";
pub const CHAT: &str = "model: qwen3-0.6b-q8_0.gguf\nctx_size: 4k\n";

/// Two declared cards and skeleton models. Nothing in it can run.
pub fn on_paper(profiles: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::new(TWO_CARDS);
    workspace.model("qwen3-0.6b-q8_0");
    for (name, yaml) in profiles {
        workspace.profile(name, yaml);
    }
    workspace
}

/// The real llama-server and the small real model, with `KEY` in the file `fleet/key`.
pub fn runnable() -> Workspace {
    let workspace = Workspace::new(&format!(
        "hosts: {{den: {{ram: 64GiB, gpus: []}}}}\nruntimes: {{cpu: {{bin: {}, backend: cpu}}}}\n\
         defaults: {{model: {}, ctx_per_slot: 256, threads: 1, cache_ram: 0, warmup: false}}\n",
        json!(llama_server()),
        json!(small_model()),
    ));
    workspace.write("fleet/key", format!("{KEY}\n"));
    workspace
}

pub fn in_sample(args: &str) -> run::Ran {
    run::run(run::fleet().current_dir(repository()).args(args.split(' ')))
}

pub fn export_sample(args: &str) -> run::Ran {
    in_sample(&format!("export {args}"))
}

pub fn strings(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap()
}

/// Some tokens from the model of this name.
pub fn complete(client: &Client, route: &str, model: &str) -> Value {
    let request = json!({"model": model, "max_tokens": 2, "messages": [{"role": "user", "content": "Hello"}]});
    let reply = client.post(route, &request, TIMEOUT).unwrap();
    assert!(reply["usage"]["completion_tokens"].as_u64().unwrap() > 0, "{reply}");
    reply
}

/// A process that ends, with its children, when this is dropped.
pub struct Daemon {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Daemon {
        let log = tempfile::NamedTempFile::new().unwrap();
        let (stdout, stderr) = (log.as_file().try_clone().unwrap(), log.as_file().try_clone().unwrap());
        let child = command.process_group(0).stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().unwrap();
        Daemon { child, log }
    }

    #[track_caller]
    pub fn wait_until(mut self, is_ready: impl Fn() -> bool) -> Daemon {
        let start = Instant::now();
        while !is_ready() {
            let is_hopeless = self.child.try_wait().unwrap().is_some() || start.elapsed() > TIMEOUT;
            assert!(!is_hopeless, "it did not start:\n{}", std::fs::read_to_string(self.log.path()).unwrap());
            std::thread::sleep(Duration::from_millis(100));
        }
        self
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}
