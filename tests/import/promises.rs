//! A server never comes out more open than it was, and no server or value is lost in silence.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;

use crate::support::seeded;
use crate::{FAR_FLEET, Imported, import};

/// Each starts the server with `FLAGS`, and with `MAYBE` in some run.
const SCRIPTS: [&str; 7] = [
    "llama-server FLAGS MAYBE",
    "more=()\nif grep -q . /etc/x; then more+=(MAYBE); fi\nllama-server FLAGS \"${more[@]}\"",
    "more=()\nif nvidia-smi; then\n  more+=(--jinja)\n  if test -f /x; then\n    more+=(MAYBE)\n  fi\nfi\nllama-server FLAGS \"${more[@]}\"",
    "A='FLAGS'\n[ -f /x ] && A=\"$A MAYBE\"\nllama-server $A",
    "more=\nuname | grep -q x && more='MAYBE'\nexec llama-server FLAGS $more",
    "start() { llama-server FLAGS \"$@\"; }\nif [ -s /x ]; then start MAYBE; else exit 1; fi",
    "llama-server FLAGS $(test -f /x && echo MAYBE)",
];
const GUARDS: [&str; 3] = ["--api-key hunter2hunter2", "--api-key-file /etc/keys", "--host 127.0.0.1"];
/// Each takes a key from outside, if it is there.
const OPTIONAL_KEYS: [(&str, &str); 6] = [
    ("a.sh", "llama-server FLAGS ${KEY:+--api-key $KEY}"),
    ("a.sh", "llama-server FLAGS --api-key \"${KEY:-}\""),
    ("a.sh", "[ -n \"$KEY\" ] && export LLAMA_API_KEY=$KEY\nllama-server FLAGS"),
    ("a.sh", ". /etc/nowhere/llm.env\nllama-server FLAGS"),
    ("a.service", "[Service]\nEnvironmentFile=/etc/nowhere/llm.env\nExecStart=/b/llama-server FLAGS"),
    (
        "a.yaml",
        "services: {a: {image: llama.cpp, network_mode: host, command: FLAGS, environment: {LLAMA_API_KEY: '${KEY:-}'}}}",
    ),
];
const PUBLIC: &str = "-m /m/a.gguf -c 8 --host 0.0.0.0";

/// Whether anyone on the network could use the only profile, were it deployed as it is.
fn is_open(done: &Imported) -> bool {
    let profile = &done.profiles[0];
    let opens = |address: &Value| address["bind"] == "0.0.0.0" && address["api_key_file"].is_null();
    opens(profile) || (opens(done.gateway()) && profile["direct"].is_null())
}

/// The same servers in each format. A value is a flag's name and its text.
fn written(format: usize, servers: &[Vec<(&str, String)>]) -> (&'static str, String) {
    let each = |one: &dyn Fn(usize, &str) -> String| -> String {
        let flags = |values: &[(&str, String)]| {
            values.iter().map(|(flag, text)| format!(" --{flag} {text}")).collect::<String>()
        };
        servers
            .iter()
            .enumerate()
            .map(|(index, values)| one(index, &format!("-m /m/model{index}.gguf{}", flags(values))))
            .collect()
    };
    match format {
        0 => ("a.sh", each(&|_, flags| format!("llama-server {flags} &\n"))),
        1 => {
            ("a.sh", format!("case $1 in\n{}esac", each(&|index, flags| format!("s{index}) llama-server {flags};;\n"))))
        }
        2 => ("a.service", format!("[Service]\n{}", each(&|_, flags| format!("ExecStart=/b/llama-server {flags}\n")))),
        3 => (
            "a.yaml",
            format!("models:\n{}", each(&|index, flags| format!("  s{index}:\n    cmd: llama-server {flags}\n"))),
        ),
        4 => {
            let service = |index, flags: &str| {
                format!("  s{index}: {{image: llama.cpp, network_mode: host, volumes: ['/m:/m'], command: {flags}}}\n")
            };
            ("a.yaml", format!("services:\n{}", each(&service)))
        }
        5 => ("a.sh", each(&|_, flags| format!("docker run -d --network host -v /m:/m llama.cpp {flags}\n"))),
        _ => {
            let lines = |flags: &str| {
                flags
                    .replace("-m ", "model ")
                    .split(" --")
                    .map(|pair| pair.replacen(' ', " = ", 1) + "\n")
                    .collect::<String>()
            };
            ("a.ini", each(&|index, flags| format!("[s{index}]\n{}", lines(flags))))
        }
    }
}

fn server() -> impl Strategy<Value = Vec<(&'static str, String)>> {
    let flags =
        ["ctx-size", "port", "threads", "batch-size", "top-k", "seed", "n-predict", "fork-knob", "alias", "draft-max"];
    let values = |flags: Vec<&'static str>| {
        Vec::from_iter(
            flags.into_iter().map(|flag| (Just(flag), (10_000_u32..60_000).prop_map(|n: u32| n.to_string()))),
        )
    };
    subsequence(flags.to_vec(), 0..8).prop_flat_map(values)
}

proptest! {
    #![proptest_config(seeded(64))]
    #[test]
    fn no_server_comes_out_more_open(
        script in select(&SCRIPTS[..]),
        guard in select(&GUARDS[..]),
        fleet in select(vec!["", "defaults: {bind: 0.0.0.0}\n", "gateway"]),
        is_router in any::<bool>(),
    ) {
        let fleet = match fleet {
            "gateway" => FAR_FLEET.replace('}', ", gateway: {port: 9000, bind: 0.0.0.0}}"),
            defaults => format!("{FAR_FLEET}{defaults}"),
        };
        let flags = if is_router { "--models-preset p.ini --host 0.0.0.0" } else { PUBLIC };
        let script = script.replace("FLAGS", flags).replace("MAYBE", guard);
        let inputs = [("a.sh", &*script), ("p.ini", "[a]\nmodel = /m/a.gguf\nc = 8")];
        let done = import(&fleet, &inputs[..1 + usize::from(is_router)]);
        prop_assert!(!is_open(&done), "{}\n{:#}\n{:#}", script, done.profiles[0], done.fleet);
    }

    #[test]
    fn every_server_has_a_profile_and_every_value_is_in_it_or_in_the_report(
        format in 0..7_usize,
        servers in prop::collection::vec(server(), 1..4),
    ) {
        let (name, text) = written(format, &servers);
        let done = import(FAR_FLEET, &[(name, &text)]);
        prop_assert_eq!(done.profiles.len(), servers.len(), "{}", text);
        for (index, values) in servers.iter().enumerate() {
            let profile = done.profiles.iter().find(|it| it["model"] == format!("/m/model{index}.gguf")).unwrap();
            let said = format!("{profile}{}", done.report["notes"]);
            prop_assert_eq!(values.iter().find(|(_, value)| !said.contains(value)), None, "{}\n{}", text, said);
        }
    }
}

#[test]
fn a_key_that_may_have_come_from_outside_is_a_gap() {
    assert!(is_open(&import(FAR_FLEET, &[("a.sh", &format!("llama-server {PUBLIC}"))])));
    for (name, text) in OPTIONAL_KEYS {
        let done = import(FAR_FLEET, &[(name, &text.replace("FLAGS", PUBLIC))]);
        assert_eq!(done.profiles[0]["api_key_file"], "TODO", "{text}");
    }
}
