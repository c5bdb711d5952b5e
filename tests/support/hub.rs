//! A Hub of the tests' own (`hub.py`), which publishes real files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::run::run;

/// The only one that it accepts.
pub const TOKEN: &str = "hf_onlyForTests";
/// Anything larger is a skeleton, which is never downloaded, and is not worth hashing.
const LARGEST_REAL_FILE: u64 = 300 << 20;

pub struct Hub {
    folder: tempfile::TempDir,
    process: Child,
    pub url: String,
    cdn: String,
}

impl Hub {
    pub fn start() -> Hub {
        Hub::start_with(Command::new("python3"), "127.0.0.1", None)
    }

    /// With a file that holds a certificate and its key, it speaks HTTPS.
    pub fn start_with(mut python: Command, address: &str, pem: Option<&Path>) -> Hub {
        let folder = tempfile::tempdir().unwrap();
        python.arg(super::repository().join("tests/support/hub.py")).arg(folder.path()).arg(address).args(pem);
        let mut process = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (url, cdn) = line.split_once(' ').unwrap();
        let hub = Hub { folder, process, url: url.into(), cdn: cdn.into() };
        hub.set_faults(json!({}));
        hub
    }

    /// Commits files, each a path in the repository and a model here, to a branch. Returns the commit.
    pub fn publish(&self, repo: &str, branch: &str, files: &[(&str, &Path)]) -> String {
        let commit = hex::encode(&Sha256::digest(format!("{files:?}"))[..20]);
        let mut siblings = vec![json!({"rfilename": "README.md", "size": 1, "blobId": commit})];
        for (name, first) in files {
            let shards = llama_fleet::llama::gguf::shard_paths(first.to_str().unwrap());
            let numbered = format!("-00001-of-{:05}.gguf", shards.len());
            let name = if shards.len() > 1 { name.replace(".gguf", &numbered) } else { (*name).into() };
            for (name, shard) in llama_fleet::llama::gguf::shard_paths(&name).into_iter().zip(shards) {
                let link = self.folder.path().join(format!("files/{repo}/{commit}/{name}"));
                fs::create_dir_all(link.parent().unwrap()).unwrap();
                std::os::unix::fs::symlink(&shard, &link).unwrap();
                let size = link.metadata().unwrap().len();
                let lfs = json!({"sha256": sha256(&link), "size": size, "pointerSize": 134});
                siblings.push(json!({"rfilename": name, "size": size, "blobId": commit, "lfs": lfs}));
            }
        }
        for revision in [branch, &commit] {
            self.write(
                &format!("api/{repo}/{revision}.json"),
                &json!({"id": repo, "sha": commit, "siblings": siblings}),
            );
        }
        commit
    }

    /// A release of llama.cpp's, which is also the latest. Returns each file's address.
    pub fn release(&self, tag: &str, files: &[(&str, &[u8])]) -> Vec<String> {
        let asset = |(name, bytes): &(&str, &[u8])| {
            llama_fleet::base::files::write(&self.folder.path().join(format!("files/{tag}/{name}")), bytes, 0o644)
                .unwrap();
            let (url, digest) =
                (format!("{}/{tag}/{name}", self.cdn), format!("sha256:{}", hex::encode(Sha256::digest(bytes))));
            json!({"name": name, "size": bytes.len(), "browser_download_url": url, "digest": digest})
        };
        let assets = Vec::from_iter(files.iter().map(asset));
        [tag, "latest"].iter().for_each(|name| self.write(&format!("releases/{name}.json"), &json!([tag, assets])));
        assets.iter().map(|asset| asset["browser_download_url"].as_str().unwrap().into()).collect()
    }

    /// A published file's address on a server that is not the Hub.
    pub fn plain_url(&self, repo: &str, commit: &str, path: &str) -> String {
        format!("{}/{repo}/{commit}/{path}", self.cdn)
    }

    pub fn set_faults(&self, faults: Value) {
        self.write("faults.json", &faults);
    }

    fn write(&self, relative: &str, value: &Value) {
        llama_fleet::base::files::write(&self.folder.path().join(relative), value.to_string().as_bytes(), 0o644)
            .unwrap();
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Value> {
        let log = self.folder.path().join("requests.jsonl");
        let text = fs::read_to_string(&log).unwrap_or_default();
        fs::write(log, "").unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Points a command at this Hub alone, with no token and no proxy.
    pub fn direct<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for name in [
            "HF_TOKEN",
            "HUGGING_FACE_HUB_TOKEN",
            "HF_TOKEN_PATH",
            "GH_TOKEN",
            "GITHUB_TOKEN",
            "ALL_PROXY",
            "HTTPS_PROXY",
            "HTTP_PROXY",
            "NO_PROXY",
        ] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        command.env("HF_ENDPOINT", &self.url).env("GITHUB_API_URL", &self.url).env("HF_HOME", self.home())
    }

    /// Where a client looks for its `token` file.
    pub fn home(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn sha256(path: &Path) -> String {
    let mut bytes = Vec::new();
    let is_real = path.metadata().unwrap().len() <= LARGEST_REAL_FILE;
    File::open(path).unwrap().take(if is_real { u64::MAX } else { 1 << 20 }).read_to_end(&mut bytes).unwrap();
    hex::encode(Sha256::digest(bytes))
}

/// The first of three shards that `llama-gguf-split` makes of the small real model.
pub fn split_model() -> PathBuf {
    let folder = super::cache_folder("split");
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("written").exists() {
        let mut split = Command::new(super::real::llama_server_build("9222").with_file_name("llama-gguf-split"));
        run(split.args(["--split-max-tensors", "100"]).arg(super::real::small_model()).arg(folder.join("small")))
            .exits(0);
        fs::write(folder.join("written"), "").unwrap();
    }
    folder.join("small-00001-of-00003.gguf")
}
