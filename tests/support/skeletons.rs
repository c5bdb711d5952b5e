//! Sparse GGUF files with real models' shapes and no weights, from `tests/data/specs`.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

/// The file to load for a spec: its first shard, if it is split. Each is written once.
pub fn skeleton(name: &str) -> PathBuf {
    let script = super::repository().join("scripts/models/skeleton.py");
    let spec = super::repository().join(format!("tests/data/specs/{name}.json"));
    let mut hasher = DefaultHasher::new();
    (fs::read(&script).unwrap(), fs::read(&spec).unwrap()).hash(&mut hasher);
    let folder = super::cache_folder(&format!("skeletons/{:x}", hasher.finish()));

    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    let written = folder.join("written");
    if !written.exists() {
        let out = folder.join(spec.with_extension("gguf").file_name().unwrap());
        let output = Command::new("python3").args([script, spec, out]).output().expect("python3 should be installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::write(&written, output.stdout).unwrap();
    }
    folder.join(PathBuf::from(fs::read_to_string(written).unwrap().trim()).file_name().unwrap())
}
