//! How Podman or Docker is told to run one server. A container gets its cards and its files, and nothing else.

use itertools::Itertools;

use crate::config::Engine;
use crate::config::facts::Image;
use crate::llama::Backend;

/// Its value is the runtime folder of the supervisor that a container belongs to.
pub const OWNER_LABEL: &str = "llama-fleet.owner";
/// Set in each container, whose processes are not their supervisor's children.
pub const SUPERVISED_VARIABLE: &str = "FLEET_SUPERVISED";
/// The engines' exit statuses for a container that they could not start.
pub const EXITS_OF_ENGINE: std::ops::RangeInclusive<i32> = 125..=127;
/// To read any account's model, lock it in memory, take a low port and raise its priority. Only root gets them.
const CAPABILITIES: [&str; 4] = ["DAC_OVERRIDE", "IPC_LOCK", "NET_BIND_SERVICE", "SYS_NICE"];

pub struct ImageRun<'a> {
    pub image: &'a Image,
    /// Its program, and that program's arguments.
    pub argv: &'a [String],
    /// Its name and its owner. One without is only asked a question, and removes itself.
    pub supervised: Option<(&'a str, &'a str)>,
    /// The user and the group, so that it can read what its supervisor can.
    pub account: (u32, u32),
    pub cards: CardAccess,
    /// Each option, with its value.
    pub limits: &'a [(String, String)],
    /// Each path, which is the same inside, and whether it may be written.
    pub mounts: Vec<(String, bool)>,
    /// One without a value is a secret, which the engine takes from its own environment.
    pub env: Vec<(&'a str, Option<&'a str>)>,
}

#[derive(Default)]
pub struct CardAccess {
    /// UUIDs or indices, or `all`.
    pub nvidia: Vec<String>,
    /// Files under `/dev`, and the groups that may open them.
    pub devices: Vec<String>,
    pub groups: Vec<u32>,
}

impl CardAccess {
    /// The places under `/dev` that a back end's driver is reached through, but for NVIDIA's.
    pub fn device_paths(backend: Backend) -> &'static [&'static str] {
        match backend {
            Backend::Rocm => &["/dev/kfd", "/dev/dri"],
            Backend::Vulkan => &["/dev/dri"],
            Backend::Cuda | Backend::Cpu => &[],
        }
    }
}

impl ImageRun<'_> {
    /// The engine's arguments.
    pub fn args(&self) -> Vec<String> {
        let (user, group) = self.account;
        let mut args = vec!["run".to_owned(), "--pull=never".into(), format!("--user={user}:{group}")];
        let mut add = |flag: &str, value: &str| args.push(format!("--{flag}={value}"));
        add("cap-drop", "ALL");
        CAPABILITIES.iter().filter(|_| user == 0).for_each(|name| add("cap-add", name));
        add("security-opt", "no-new-privileges");
        // Otherwise SELinux would have us relabel the operator's files.
        add("security-opt", "label=disable");
        // An image's own check probes a fixed port.
        add("no-healthcheck", "true");
        add("log-driver", "none");
        add("network", "host");
        match self.supervised {
            Some((name, owner)) => {
                add("name", name);
                add("label", &format!("{OWNER_LABEL}={owner}"));
            }
            None => add("rm", "true"),
        }
        match self.image.engine {
            Engine::Podman => {
                // It then stays in its unit's control group, and leaves readiness to the supervisor.
                [("cgroups", "disabled"), ("pids-limit", "-1"), ("sdnotify", "ignore")]
                    .iter()
                    .for_each(|it| add(it.0, it.1));
                self.cards.nvidia.iter().for_each(|card| add("device", &format!("nvidia.com/gpu={card}")));
            }
            Engine::Docker => match self.cards.nvidia.join(",").as_str() {
                "" => {}
                "all" => add("gpus", "all"),
                cards => add("gpus", &field("device", cards)),
            },
        }
        self.limits.iter().for_each(|(option, value)| add(option, value));
        self.cards.devices.iter().for_each(|path| add("device", path));
        self.cards.groups.iter().for_each(|group| add("group-add", &group.to_string()));
        for (path, is_writable) in self.mounts.iter().unique() {
            let access = if *is_writable { "" } else { ",readonly" };
            add("mount", &format!("type=bind,{},{}{access}", field("source", path), field("target", path)));
        }
        add("env", &format!("{SUPERVISED_VARIABLE}=1"));
        self.env.iter().for_each(|(name, value)| add("env", &[*name].into_iter().chain(*value).join("=")));
        add("entrypoint", self.argv.first().map_or("", String::as_str));
        args.into_iter().chain([self.image.reference.clone()]).chain(self.argv.iter().skip(1).cloned()).collect()
    }
}

/// Both engines read these options as one line of CSV.
fn field(name: &str, value: &str) -> String {
    format!("\"{name}={}\"", value.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card_flags(engine: Engine, cards: CardAccess) -> String {
        let (image, argv) = (Image { engine, reference: "r@sha256:0".into() }, ["/app/llama-server".to_owned()]);
        let (mounts, env) = (Vec::new(), Vec::new());
        let run =
            ImageRun { image: &image, argv: &argv, supervised: None, account: (0, 0), cards, limits: &[], mounts, env };
        run.args().iter().filter(|arg| ["--device", "--gpus", "--group"].iter().any(|it| arg.starts_with(it))).join(" ")
    }

    #[test]
    fn each_engine_is_given_exactly_the_cards() {
        let two = || CardAccess { nvidia: vec!["GPU-a".into(), "GPU-c".into()], ..CardAccess::default() };
        assert_eq!(card_flags(Engine::Podman, two()), "--device=nvidia.com/gpu=GPU-a --device=nvidia.com/gpu=GPU-c");
        assert_eq!(card_flags(Engine::Docker, two()), "--gpus=\"device=GPU-a,GPU-c\"");
        let amd = CardAccess { devices: vec!["/dev/kfd".into()], groups: vec![104], ..CardAccess::default() };
        assert_eq!(card_flags(Engine::Docker, amd), "--device=/dev/kfd --group-add=104");
        assert_eq!(card_flags(Engine::Podman, CardAccess::default()), "");
    }
}
