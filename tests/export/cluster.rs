//! A real Kubernetes API server with its etcd. It has no node, so it checks and stores objects and runs none.

use std::process::Command;

use serde_json::json;

use crate::fixture::Daemon;
use crate::support::ports::free_port;
use crate::support::real::{conda_program, program};
use crate::support::run::{Ran, run};

pub struct Cluster {
    _daemons: [Daemon; 2],
    folder: tempfile::TempDir,
}

impl Cluster {
    pub fn start() -> Cluster {
        let folder = tempfile::tempdir().unwrap();
        let mut etcd = Command::new(conda_program("etcd=3.4", "etcd"));
        let mut api = Command::new(conda_program("kubernetes-server=1.34", "kube-apiserver"));
        std::os::unix::fs::symlink(conda_program("kubernetes-client=1.34", "kubectl"), folder.path().join("kubectl"))
            .unwrap();
        let make_key = ["ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "accounts.pem"];
        run(Command::new(program("openssl", "openssl")).current_dir(&folder).args(make_key)).exits(0);

        let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        etcd.current_dir(&folder).args(["--data-dir=etcd", &format!("--initial-cluster=default={peers}")]);
        etcd.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        etcd.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        // On ARM, etcd 3.4 refuses to start without this.
        let etcd = Daemon::start(etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64"));

        let port = free_port();
        std::fs::write(folder.path().join("tokens.csv"), "token-of-the-test,admin,1,system:masters\n").unwrap();
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "users": [{"name": "test", "user": {"token": "token-of-the-test"}}],
            "clusters": [{
                "name": "test",
                "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "apiserver.crt"},
            }],
        });
        std::fs::write(folder.path().join("config"), config.to_string()).unwrap();
        api.current_dir(&folder).args([format!("--etcd-servers={clients}"), format!("--secure-port={port}")]).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-key-file=accounts.pem",
            "--service-account-signing-key-file=accounts.pem",
        ]);
        let is_ready = || shell(&folder, "kubectl get --raw /readyz && kubectl get namespace default").status == 0;
        Cluster { _daemons: [Daemon::start(&mut api).wait_until(is_ready), etcd], folder }
    }

    /// Runs a line of bash in which `kubectl` reaches this cluster and no other.
    pub fn shell(&self, line: &str) -> Ran {
        shell(&self.folder, line)
    }

    /// Returns the objects as the server stored them. An unknown field or a warning fails.
    #[track_caller]
    pub fn apply(&self, manifests: &str) -> Vec<serde_json::Value> {
        std::fs::write(self.folder.path().join("manifests"), manifests).unwrap();
        let stored = self.shell("kubectl apply --validate=strict --warnings-as-errors -o json -f manifests").exits(0);
        stored.json()["items"].as_array().unwrap().clone()
    }
}

fn shell(folder: &tempfile::TempDir, line: &str) -> Ran {
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.env_clear().env("PATH", path).env("HOME", folder.path()).env("KUBECONFIG", folder.path().join("config"));
    run(bash.current_dir(folder).stdin(std::process::Stdio::null()).args(["-c", line]))
}
