//! A checkout with a `fleet/` folder, in a temporary place.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::run::{Ran, fleet, run};
use super::{builds, skeletons};

/// This machine, declared with two RTX 3090 and a current CUDA build.
pub const TWO_CARDS: &str = "\
hosts:
  den:
    model_dir: models
    ram: 64GiB
    gpus: [{card: RTX 3090, count: 2}]
runtimes:
  cuda: {bin: /opt/llama/bin/llama-server, backend: cuda, help_file: builds/2026-12.txt}
";

pub struct Workspace(tempfile::TempDir);

impl Workspace {
    /// Any `builds/NAME.txt` that the text mentions is put there.
    pub fn new(fleet_yaml: &str) -> Workspace {
        let workspace = Workspace(tempfile::tempdir().unwrap());
        workspace.set_fleet(fleet_yaml);
        workspace
    }

    /// A copy of the sample fleet.
    pub fn sample() -> Workspace {
        Workspace::copy_of(&super::repository().join("fleet"))
    }

    pub fn copy_of(fleet_folder: &Path) -> Workspace {
        let workspace = Workspace(tempfile::tempdir().unwrap());
        run(Command::new("cp").arg("-R").arg(fleet_folder).arg(workspace.path("fleet"))).exits(0);
        workspace
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    pub fn set_fleet(&self, fleet_yaml: &str) -> &Workspace {
        for name in builds::NAMES.into_iter().filter(|name| fleet_yaml.contains(&format!("builds/{name}.txt"))) {
            self.write(&format!("fleet/builds/{name}.txt"), builds::help_text(name));
        }
        self.write("fleet/fleet.yaml", fleet_yaml)
    }

    pub fn profile(&self, name: &str, yaml: &str) -> &Workspace {
        self.write(&format!("fleet/profiles/{name}.yaml"), yaml)
    }

    /// Links a skeleton's files into `fleet/models`, where a profile finds it as `NAME.gguf`.
    pub fn model(&self, name: &str) -> &Workspace {
        fs::create_dir_all(self.path("fleet/models")).unwrap();
        for shard in llama_fleet::llama::gguf::shard_paths(skeletons::skeleton(name).to_str().unwrap()) {
            let link = self.path("fleet/models").join(Path::new(&shard).file_name().unwrap());
            if !link.exists() {
                std::os::unix::fs::symlink(&shard, link).unwrap();
            }
        }
        self
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Workspace {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn remove(&self, relative: &str) -> &Workspace {
        fs::remove_file(self.path(relative)).unwrap();
        self
    }

    /// Runs `fleet` at the top of the checkout. The arguments are split as a shell would split them.
    pub fn fleet(&self, args: &str) -> Ran {
        run(fleet().current_dir(self.root()).args(shlex::split(args).unwrap()))
    }
}
