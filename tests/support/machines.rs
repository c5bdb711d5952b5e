//! The made-up machines of `tests/data/machines`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use llama_fleet::host::probe::gpus::NvmlCard;

type Files = BTreeMap<String, String>;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Machine {
    pub ram_mib: u64,
    pub nvml: Vec<NvmlCard>,
    pub cards: Vec<String>,
    drm: BTreeMap<String, Files>,
    kfd: Vec<Files>,
    kfd_vram: Files,
    fdinfo: BTreeMap<String, Vec<String>>,
}

/// Writes its `sys` and `proc` under `root`.
pub fn lay_out(name: &str, root: &Path) -> Machine {
    let text = fs::read_to_string(super::repository().join(format!("tests/data/machines/{name}.json"))).unwrap();
    let machine: Machine = serde_json::from_str(&text).unwrap();
    let with_folder = |path: String| {
        fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
        root.join(path)
    };
    let write_all = |folder: &str, files: &Files| {
        files
            .iter()
            .for_each(|(name, text)| fs::write(with_folder(format!("{folder}/{name}")), format!("{text}\n")).unwrap());
    };
    // The kernel numbers cards as it finds them, which need not be by address.
    for (number, (address, files)) in machine.drm.iter().rev().enumerate() {
        write_all(&format!("sys/class/devices/{address}"), files);
        for card in [format!("card{number}"), format!("card{number}-DP-1")] {
            symlink(format!("../../devices/{address}"), with_folder(format!("sys/class/drm/{card}/device"))).unwrap();
        }
    }
    for (number, files) in machine.kfd.iter().enumerate() {
        write_all(&format!("sys/class/kfd/kfd/topology/nodes/{number}"), files);
    }
    write_all("sys/class/kfd/kfd/proc", &machine.kfd_vram);
    for (pid, openings) in &machine.fdinfo {
        for (number, text) in openings.iter().enumerate() {
            symlink("/dev/dri/renderD128", with_folder(format!("proc/{pid}/fd/{number}"))).unwrap();
            fs::write(with_folder(format!("proc/{pid}/fdinfo/{number}")), text).unwrap();
        }
    }
    machine
}
