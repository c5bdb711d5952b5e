//! Importing what we render gives the same profile.

use llama_fleet::llama::{FileRole, Key, Kind};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Map, Value, json};

use crate::support::seeded;
use crate::support::workspace::{TWO_CARDS, Workspace};

/// Whatever a shell, systemd or YAML gives a meaning to.
const AWKWARD: &str = r#"[a-zé][ -+\--~\t\n]{0,12}"#;

fn value(kind: Kind) -> BoxedStrategy<Value> {
    match kind {
        Kind::Switch => any::<bool>().prop_map(Value::from).boxed(),
        Kind::Int(min, max) => (min..=max.min(9999)).prop_map(Value::from).boxed(),
        Kind::Tokens(_) | Kind::Mib(_) | Kind::Layers => (1..99_999).prop_map(Value::from).boxed(),
        Kind::Float(min, max) => (min.max(-9.0)..=max.min(9.0)).prop_map(Value::from).boxed(),
        Kind::Choice(choices) => select(choices).prop_map(Value::from).boxed(),
        Kind::CacheType => select(&["f16", "q8_0", "q4_0"][..]).prop_map(Value::from).boxed(),
        Kind::Text | Kind::Addresses => AWKWARD.prop_map(Value::from).boxed(),
        Kind::Json => AWKWARD.prop_map(|text| json!({"a": text}).to_string().into()).boxed(),
        Kind::File(FileRole::ScaledGguf) => "/[a-z]{1,5}\\.gguf:0\\.5".prop_map(Value::from).boxed(),
        Kind::File(_) => "(~/|/)[a-z][a-z $%'\"#*]{0,8}\\.bin".prop_map(Value::from).boxed(),
        Kind::Joined(item) | Kind::Repeated(item) => {
            prop::collection::vec(value(*item), 1..3).prop_map(Value::from).boxed()
        }
    }
}

fn settings() -> impl Strategy<Value = Value> {
    // These must be an address and a route, and a profile always has the first two.
    let is_free = |key: &Key| {
        key.setting().is_profile_key() && ![Key::Model, Key::CtxSize, Key::Bind, Key::ApiPrefix].contains(key)
    };
    let chosen = subsequence(Key::all().filter(is_free).collect::<Vec<_>>(), 0..30);
    let pairs = chosen
        .prop_flat_map(|keys| keys.into_iter().map(|key| (Just(key), value(key.setting().kind))).collect::<Vec<_>>());
    pairs.prop_map(|pairs| {
        let mut profile = Value::Object(Map::new());
        for (key, value) in pairs {
            *key.name().split('.').fold(&mut profile, |map, part| &mut map[part]) = value;
        }
        profile
    })
}

fn profile() -> impl Strategy<Value = Value> {
    let gpus = select(vec![json!("all"), json!([]), json!([1]), json!([1, 0])]);
    let service = select(vec![
        json!({}),
        json!({"drain_timeout": "90s", "restart_limit": 2, "user": "llama", "unit": {"Nice": 5, "After": ["a.mount", "b.service"]}}),
    ]);
    (settings(), value(Kind::File(FileRole::Gguf)), gpus, service, AWKWARD, AWKWARD).prop_map(|(mut profile, model, gpus, service, note, extra)| {
        let own = json!({"model": model, "ctx_size": 4096, "gpus": gpus, "service": service, "extra_args": ["--tags", extra],
                         "env": {"NOTE": note, "GGML_CUDA_GRAPH_OPT": "1", "HF_TOKEN": {"file": "~/token"}}});
        profile.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        profile
    })
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { max_shrink_iters: 200, ..seeded(48) })]
    #[test]
    fn a_unit_and_a_command_line_come_back_as_themselves(profile in profile(), systemd in select(&["user", "system"][..])) {
        const UNIT: &str = "units/den/fleet-chat.service";
        let files = Workspace::new(&TWO_CARDS.replace("model_dir: models", &format!("systemd: {systemd}")));
        let mut profile = profile;
        if systemd == "user" {
            profile["service"].as_object_mut().unwrap().remove("user");
        }
        files.profile("chat", &profile.to_string()).fleet("render").exits(0);
        let (unit, line) = (files.read(UNIT), files.fleet("command chat").exits(0).stdout);

        files.remove("fleet/profiles/chat.yaml").fleet(&format!("import {UNIT}")).exits(0);
        files.fleet("render").exits(0);
        prop_assert_eq!(files.read(UNIT), unit);

        files.remove("fleet/profiles/chat.yaml").write("chat.sh", &line).fleet("import chat.sh").exits(0);
        prop_assert_eq!(files.fleet("command chat").exits(0).stdout, line);
    }
}
