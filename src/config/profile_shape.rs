//! The keys of a profile: our own, and llama-server's from the table of settings.

use std::sync::LazyLock;

use super::service::service_shape;
use super::shape::find_field;
use super::{Field, ProfileState, SecretFile, Shape};
use crate::llama::{FileRole, Key, Kind, Role, argv};

const GROUPS: [(&str, &str); 3] = [
    ("sampling", "Defaults for requests that do not choose their own."),
    ("speculative", "Speculative decoding, with a draft model or without."),
    ("ik", "The flags that only ik_llama.cpp has."),
];

pub fn profile_shape() -> &'static Shape {
    static SHAPE: LazyLock<Shape> = LazyLock::new(|| {
        let groups = GROUPS.map(|(name, doc)| Field::new(name, Shape::Record(settings_in(&format!("{name}."))), doc));
        Shape::Record(own_fields().into_iter().chain(settings_in("")).chain(groups).collect())
    });
    &SHAPE
}

fn own_fields() -> Vec<Field> {
    let sizes = vec![
        Field::new("gpus", Shape::list(Shape::Size), "On each card, in the order of `gpus`."),
        Field::new("ram", Shape::Size, "In RAM."),
    ];
    let verify = vec![
        Field::new("prompt", Shape::TEXT, "The question to ask."),
        Field::new("expect", Shape::TEXT, "Text that the answer must hold, in any letter case."),
        Field::new(
            "timeout",
            Shape::Duration,
            "How long verification may wait behind clients. Default: 1m with `expect`, and otherwise 20s.",
        ),
        Field::new(
            "max_slowdown",
            Shape::Checked(|text| parse_share(text).map(drop).ok_or("a share below 100%, such as 10%")),
            "Undo an apply that makes its prefill or generation slower by more than this, such as `10%`.",
        ),
    ];
    let gpus = Shape::Either(vec![Shape::list(Shape::int(0, 255)), Shape::Checked(check_all)]);
    let (state, tokens) = (Shape::choice(&ProfileState::NAMES), Shape::Value(Kind::Tokens(1)));
    let (url, unit) = (Shape::Checked(check_url), Shape::Checked(check_replaced));
    let (sizes, keys) = (Shape::Record(sizes), Shape::one_or_more(Shape::TEXT));
    vec![
        Field::new("host", Shape::TEXT, "The machine to run on. Optional when there is only one."),
        Field::new("runtime", Shape::TEXT, "The llama-server build to run. Optional when there is only one."),
        Field::new("gpus", gpus, "Indices in the host's list of cards, in `tensor_split` order; `[]` for none.")
            .or("all"),
        Field::new("state", state, "One on demand is loaded by a request, and takes turns. A stopped one is checked, but takes no memory or port.").or("running"),
        Field::new("extends", Shape::TEXT, "A profile, or a `_NAME.yaml` base, to start from."),
        Field::new("ctx_per_slot", tokens, "Tokens of context for each slot, in place of `ctx_size`."),
        Field::new(
            "env",
            env_shape(),
            "Environment variables. A value may be `{file: PATH}`, a secret read on the host.",
        ),
        Field::new("extra_args", Shape::Words, "More llama-server arguments. They are checked like keys."),
        Field::new("extra_memory", sizes, "Memory that the estimate cannot know of, such as a fork's own."),
        Field::new("locked", keys, "Keys that no suggestion, child profile or `extra_args` may change."),
        Field::new("allow", Shape::map(Shape::Reason), "Lint rules to silence, each with the reason."),
        Field::new("direct", Shape::Value(Kind::Switch), "It listens on its port itself, outside its host's gateway.")
            .or("false"),
        Field::new("public_url", url, "The address that clients use, when a proxy stands in front."),
        Field::new("verify", Shape::Record(verify), "A question that a new server must answer before a change stands."),
        Field::new("replaces", unit, "A unit, or `container:NAME`, that the first apply stops and disables, and restores on failure."),
        Field::new("service", service_shape(), "How the server is supervised."),
    ]
}

pub fn env_shape() -> Shape {
    let secret = Shape::Record(vec![
        Field::new("file", SecretFile::shape(Shape::PATH), "A file on the host that holds the value."),
        Field::new("local", Shape::PATH, "The same on the controller, which `apply` copies to the host."),
    ]);
    Shape::map(Shape::Either(vec![Shape::TEXT, secret]))
}

fn settings_in(prefix: &str) -> Vec<Field> {
    let field = |key: Key| {
        let setting = key.setting();
        let name = setting.name.strip_prefix(prefix).filter(|name| !name.contains('.') && setting.is_profile_key())?;
        let (value, is_secret) = (Shape::Value(setting.kind), setting.kind.file_role() == Some(FileRole::Secret));
        Some(Field {
            default: if let Role::Pinned(default) = setting.role { Some(default) } else { None },
            short_forms: short_forms(key),
            flag: setting.flags().next(),
            ..Field::new(name, if is_secret { SecretFile::shape(value) } else { value }, setting.doc)
        })
    };
    Key::all().filter_map(field).collect()
}

fn short_forms(key: Key) -> &'static [&'static str] {
    match key {
        Key::CtxSize | Key::DraftCtxSize => &["ctx"],
        Key::NCpuMoe | Key::DraftNCpuMoe => &["ncmoe"],
        Key::NGpuLayers | Key::DraftNGpuLayers => &["ngl"],
        _ => &[],
    }
}

/// What to write instead of a key that is really one of llama-server's other spellings, or is in the wrong group.
pub fn advice_for(name: &str) -> Option<String> {
    let dashed = name.trim_start_matches('_').replace('_', "-");
    let by_flag = argv::lookup(&format!("--{dashed}")).or_else(|| argv::lookup(&format!("-{dashed}")));
    let by_last_part = || Key::all().find(|key| key.name().rsplit('.').next() == Some(name)).map(|key| (key, true));
    let (key, is_positive) = by_flag.or_else(by_last_part)?;
    let setting = key.setting();
    Some(match setting.name.split_once('.') {
        _ if !setting.is_profile_key() => setting.doc.to_owned(),
        Some((group, name)) => format!("did you mean `{name}` under `{group}`?"),
        None if is_positive => format!("did you mean `{}`?", setting.name),
        None => format!("did you mean `{}: false`?", setting.name),
    })
}

/// `sampling.top_k` as its two parts.
pub fn group_and_name(dotted: &str) -> (Option<&str>, &str) {
    dotted.split_once('.').map_or((None, dotted), |(group, name)| (Some(group), name))
}

/// The dotted key in its long form, if a profile can have it.
pub fn canonical_key(dotted: &str) -> Option<String> {
    let mut shape = profile_shape();
    let mut names = Vec::new();
    for part in dotted.split('.') {
        if let Shape::Map(value) = shape {
            shape = value;
            names.push(part);
        } else {
            let field = find_field(shape.fields(), part)?;
            shape = &field.shape;
            names.push(field.name);
        }
    }
    Some(names.join("."))
}

fn expect(holds: bool, expected: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(expected) }
}

/// A bare number could be a count as well as an index.
fn check_all(text: &str) -> Result<(), &'static str> {
    expect(text.eq_ignore_ascii_case("all"), "a list of card indices such as `[0, 1]`, or all")
}

/// `10%` or `0.1`.
pub(super) fn parse_share(text: &str) -> Option<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    Some(number.trim().parse::<f64>().ok()? / whole).filter(|share| (0.0..1.0).contains(share))
}

fn check_url(text: &str) -> Result<(), &'static str> {
    let is_http = text.starts_with("http://") || text.starts_with("https://");
    expect(is_http && !text.contains(|c: char| c.is_whitespace() || c.is_control()), "an http:// or https:// address")
}

/// The container's name, if that is what a value of `replaces` names.
pub fn replaced_container(replaces: &str) -> Option<&str> {
    replaces.strip_prefix("container:").filter(|name| !name.ends_with(".service"))
}

fn check_replaced(text: &str) -> Result<(), &'static str> {
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@:\\".contains(c));
    let is_name = |name: &str| is_plain(name) && name.starts_with(|c: char| c.is_ascii_alphanumeric());
    let name = replaced_container(text).or(text.strip_suffix(".service"));
    expect(name.is_some_and(is_name), "a unit's name, such as llama.service, or `container:` and a container's")
}
