//! The keys of `fleet.yaml`.

use std::sync::LazyLock;

use super::gateway::gateway_shape;
use super::notify::notify_shape;
use super::profile_shape::env_shape;
use super::{Field, Shape, profile_shape};
use crate::llama::{Backend, Kind};

pub fn fleet_shape() -> &'static Shape {
    static SHAPE: LazyLock<Shape> = LazyLock::new(|| {
        let bits = Shape::Value(Kind::Float(0.0, 32.0));
        let policy = vec![
            Field::new("min_weight_bits", bits, "The lowest nominal bits of quantization: Q6_K has 6."),
            Field::new(
                "require_ancestor",
                Shape::Value(Kind::Switch),
                "Refuse to change a host from a checkout that lacks the commit it runs.",
            )
            .or("false"),
        ];
        Shape::Record(vec![
            Field::new("version", Shape::Checked(check_version), "The format of this file and its profiles.").or("1"),
            Field::new("name", Shape::NAME, "Marks this fleet's units, so that two fleets can share a host.")
                .or("default"),
            Field::new("hosts", Shape::map(host()), "The machines, by name."),
            Field::new("runtimes", Shape::map(runtime()), "The llama-server builds, by name."),
            Field::new("defaults", defaults(&["extends"]), "Profile keys that every profile starts from."),
            Field::new("notify", notify_shape(), "Hosts post crashes, failures, undone changes and recoveries."),
            Field::new("policy", Shape::Record(policy), "Limits that every profile and every apply are held to."),
        ])
    });
    &SHAPE
}

fn defaults(except: &[&str]) -> Shape {
    Shape::Record(profile_shape().fields().iter().filter(|field| !except.contains(&field.name)).cloned().collect())
}

fn host() -> Shape {
    let systemd = Shape::choice(&["user", "system", "none"]);
    Shape::Record(vec![
        Field::new(
            "ssh",
            Shape::Checked(check_word),
            "An alias, `user@host` or `ssh://user@host:port`. Omit it for this machine.",
        ),
        Field::new("ssh_args", Shape::Words, "More arguments for `ssh`."),
        Field::new("address", Shape::Checked(check_word), "The name or address that clients reach the host by."),
        Field::new("enabled", Shape::Value(Kind::Switch), "A disabled host is checked, but never contacted.")
            .or("true"),
        Field::new("systemd", systemd, "User units, system units, or none for a container.").or("user"),
        Field::new("tags", Shape::one_or_more(Shape::TEXT), "Labels that `--tag` selects by."),
        Field::new("model_dir", Shape::PATH, "Where relative GGUF paths start."),
        Field::new("state_dir", Shape::PATH, "Where the fleet keeps its binary, generations and logs on the host."),
        Field::new(
            "download_dir",
            Shape::PATH,
            "The store, for the models and builds that fleet fetches. Default: `downloads` in `state_dir`.",
        ),
        Field::new(
            "agent",
            Shape::PATH,
            "A `fleet` binary to upload, when the host's platform is not the controller's.",
        ),
        Field::new("gateway", gateway_shape(), "Owns the ports of the servers, and holds requests through a change."),
        Field::new("ram", Shape::Size, "The host's RAM. Default: what the lock recorded."),
        Field::new("gpus", Shape::list(gpu()), "The cards, in the driver's order. Default: what the lock recorded."),
        Field::new("defaults", defaults(&["extends", "host"]), "Profile keys for this host, over the fleet's."),
        Field::new("runtimes", Shape::map(runtime()), "Runtimes for this host, merged over the fleet's."),
    ])
}

fn gpu() -> Shape {
    Shape::Record(vec![
        Field::new("card", Shape::TEXT, "A known card, such as `RTX 3090`."),
        Field::new("memory", Shape::Size, "The card's size, for one that is not known."),
        Field::new("count", Shape::int(1, 256), "Repeats this entry.").or("1"),
        Field::new("other_use", Shape::Size, "Held by a desktop or other programs.").or("0"),
        Field::new("headroom", Shape::Size, "To be left free.").or("256MiB"),
    ])
}

fn runtime() -> Shape {
    let pairs = Shape::Either(vec![Shape::list(Shape::Checked(check_pair)), Shape::choice(&["stock", "all"])]);
    let bin = Field::new("bin", Shape::PATH, "`llama-server` or `llama` on the host: its path, or a name on `PATH`.");
    let rest = vec![
        Field::new("backend", Shape::choice(Backend::NAMES), "What it was built for."),
        Field::new("help_file", Shape::PATH, "Its saved `--help`, used until the lock has the binary's own."),
        Field::new(
            "flash_attn_pairs",
            pairs,
            "K-V pairs with a GPU kernel, where the lock does not say: stock, all, or a list such as `[f16-q8_0]`.",
        )
        .or("stock"),
        Field::new("env", env_shape(), "Environment variables for every server that uses it."),
        Field::new("cache_types", Shape::map(cache_type()), "The cache types that a fork adds, by name."),
    ];
    Shape::Record([vec![bin], super::recipe::recipe_fields(), rest].concat())
}

fn cache_type() -> Shape {
    let name = || Shape::Value(Kind::CacheType);
    let positive = || Shape::int(1, 65536);
    Shape::Record(vec![
        Field::new("aliases", Shape::one_or_more(name()), "Other names for it."),
        Field::new("block_size", positive(), "Elements in one block."),
        Field::new("block_bytes", positive(), "Bytes in one block."),
        Field::new("head_dim", positive(), "The only head size that it suits."),
        Field::new("fallback", name(), "The type that layers with another head size get."),
        Field::new(
            "backends",
            Shape::one_or_more(Shape::choice(Backend::NAMES)),
            "The back ends that can run it. Default: all.",
        ),
    ])
}

fn check_version(text: &str) -> Result<(), &'static str> {
    if text == "1" { Ok(()) } else { Err("1, the only format that this release of fleet reads") }
}

/// A leading dash would make `ssh` read a destination as an option.
pub fn check_word(text: &str) -> Result<(), &'static str> {
    if text.is_empty() || text.starts_with('-') || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err("one name or address (options for ssh go in `ssh_args`)");
    }
    Ok(())
}

fn check_pair(text: &str) -> Result<(), &'static str> {
    let is_type = |name| Kind::CacheType.parse(name).is_ok();
    match text.split_once('-') {
        Some((k, v)) if is_type(k) && is_type(v) => Ok(()),
        _ => Err("a K type and a V type, such as f16-q8_0"),
    }
}
