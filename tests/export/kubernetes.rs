use std::collections::HashSet;
use std::process::Command;

use insta::assert_snapshot;
use llama_fleet::host::client::Client;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::fixture::{CHAT, Daemon, KEY, TIMEOUT, complete, export_sample, in_sample, on_paper, runnable, strings};
use crate::support::ports::free_port;
use crate::support::real::llama_server;
use crate::support::workspace::TWO_CARDS;

const AWKWARD: &str = "on: $(HOME) $$(PATH) $$ $x 'a' \"b\" \\n #c\n---\n\t{{d}} \u{85}\u{2028}é ";

fn pod<'a>(objects: &'a [Value], profile: &str) -> &'a Value {
    let is_it = |object: &&Value| {
        object["kind"] == "Deployment" && object["metadata"]["annotations"]["llama-fleet/profile"] == profile
    };
    &objects.iter().find(is_it).unwrap()["spec"]["template"]["spec"]
}

fn named<'a>(list: &'a Value, name: &Value) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == *name).unwrap()
}

/// What a kubelet makes of an argument or a variable that refers to no variable.
fn expanded(text: &str) -> String {
    assert!(text.split("$$").all(|part| !part.contains("$(")), "{text}");
    text.replace("$$", "$")
}

fn value_of(container: &Value, flag: &str) -> String {
    let args = strings(&container["args"]);
    expanded(&args[args.iter().position(|word| word == flag).unwrap() + 1])
}

/// One test, since the API server takes seconds to start.
#[test]
fn a_real_api_server_takes_the_manifests() {
    let cluster = Cluster::start();
    the_sample_asks_for_what_was_estimated(&cluster);
    a_claim_meets_the_baseline_security_standard(&cluster);
    awkward_names_and_text_arrive_whole(&cluster);
    a_stored_pod_starts_a_real_server(&cluster);
}

fn the_sample_asks_for_what_was_estimated(cluster: &Cluster) {
    let objects = cluster.apply(&export_sample("kubernetes").exits(0).stdout);
    assert_eq!(objects.len(), 12);
    let fit = in_sample("fit moe --format json");
    let ram: f64 = fit.json()["instances"][0]["ram"].as_object().unwrap().values().flat_map(Value::as_f64).sum();
    let requests = &pod(&objects, "moe")["containers"][0]["resources"]["requests"];
    assert_eq!(*requests, json!({"cpu": "7", "memory": format!("{}Mi", ram.ceil()), "nvidia.com/gpu": "1"}));

    let giant = pod(&objects, "giant");
    assert_eq!(giant["containers"][0]["resources"]["limits"], json!({"nvidia.com/gpu": "8"}));
    assert_eq!(giant["volumes"].as_array().unwrap().len(), 32);
    let fork = &pod(&objects, "fork")["containers"][0];
    assert_eq!((fork["resources"].get("limits"), value_of(fork, "--host").as_str()), (None, "0.0.0.0"));

    let again = cluster.apply(&export_sample("kubernetes --format json").stdout);
    let specs = |objects: &[Value]| Vec::from_iter(objects.iter().map(|object| object["spec"].clone()));
    assert_eq!(specs(&again), specs(&objects));
}

fn a_claim_meets_the_baseline_security_standard(cluster: &Cluster) {
    let label = "kubectl label namespace llm pod-security.kubernetes.io/warn=baseline";
    cluster.shell(&format!("kubectl create namespace llm && {label}")).exits(0);
    let options = "--namespace llm --model-claim weights --image cuda=a/b:1 --image c@sha256:0 --gpu-resource a.io/x_y";
    let objects = cluster.apply(&export_sample(&format!("kubernetes {options}")).exits(0).stdout);
    let [small, fork] = ["small", "fork"].map(|profile| &pod(&objects, profile)["containers"][0]);
    assert_eq!([&small["image"], &fork["image"]], ["a/b:1", "c@sha256:0"]);
    assert_eq!(small["resources"]["limits"], json!({"a.io/x_y": "1"}));
    assert_eq!(value_of(small, "--model"), "/models/qwen35-9b-q6_k.gguf");
    assert_eq!(pod(&objects, "small")["volumes"][0]["persistentVolumeClaim"]["claimName"], "weights");
}

fn awkward_names_and_text_arrive_whole(cluster: &Cluster) {
    let long = "x".repeat(99);
    let names = ["Chat_v1.5", "chat-v1-5", "chat.v1.5", "7b-", "no", &format!("{long}a"), &format!("{long}b")];
    let workspace = on_paper(&[]);
    workspace.set_fleet(&format!("name: My_Fleet.\n{TWO_CARDS}")).write("fleet/a b.jinja", AWKWARD);
    for name in names {
        workspace.profile(name, &format!("{CHAT}state: stopped\n"));
    }
    let profile = json!({
        "model": "../models/qwen3-0.6b-q8_0.gguf",
        "ctx_size": 512,
        "alias": "2026-01-01",
        "port": 80,
        "api_prefix": "/llm",
        "api_key_file": "~/key",
        "ssl_key_file": "/etc/tls.key",
        "ssl_cert_file": "/etc/tls.crt",
        "load_mode": "mlock",
        "slot_save_path": "/var/slots",
        "chat_template_file": "a b.jinja",
        "reasoning_budget_message": AWKWARD,
        "env": {"NOTE": AWKWARD, "SWITCH": "y", "TIME": "1:30"},
        "service": {"drain_timeout": "0s", "start_timeout": "365d"},
    });
    workspace.profile("text", &profile.to_string().replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028"));
    let export =
        workspace.fleet("export kubernetes").exits(0).says("`Chat_v1.5`: its objects are named fleet-chat-v1-5-");
    let objects = cluster.apply(&export.says("a pod is ready while it still loads").stdout);

    let stopped = objects.iter().filter(|object| object["spec"]["replicas"] == 0);
    let distinct = HashSet::<&Value>::from_iter(stopped.map(|object| &object["metadata"]["name"]));
    assert_eq!(distinct.len(), names.len());
    let container = &pod(&objects, "text")["containers"][0];
    assert_eq!(value_of(container, "--reasoning-budget-message"), AWKWARD);
    assert_eq!(["--alias", "--flash-attn"].map(|flag| value_of(container, flag)), ["2026-01-01", "on"]);
    let variable = |name: &str| expanded(named(&container["env"], &json!(name))["value"].as_str().unwrap());
    assert_eq!(["NOTE", "SWITCH", "TIME"].map(variable), [AWKWARD, "y", "1:30"]);
    let files = &objects.iter().find(|object| object["kind"] == "ConfigMap").unwrap()["data"];
    assert_eq!(files[value_of(container, "--chat-template-file").rsplit('/').next().unwrap()], AWKWARD);
}

/// Does a kubelet's part by hand: the stored arguments, with each mount's source in its place.
fn a_stored_pod_starts_a_real_server(cluster: &Cluster) {
    let (workspace, port) = (runnable(), free_port());
    workspace.write("fleet/it's a key", "# No key yet.\n").write("fleet/token", "token\n");
    let secrets = "api_key_file: it's a key\nenv: {HF_TOKEN: {file: token}}";
    workspace.profile("real", &format!("port: {port}\nalias: $(HOME)\n{secrets}\n"));
    let export = workspace.fleet("export kubernetes").exits(0);
    let objects = cluster.apply(&export.stdout);
    let (pod, container) = (pod(&objects, "real"), &pod(&objects, "real")["containers"][0]);

    let advice = export.stderr.lines().find_map(|line| line.split_once("in bash on den: ")).unwrap().1;
    cluster.shell(advice).exits(1);
    cluster.shell("kubectl get secret fleet-real").exits(1).says("not found");
    workspace.write("fleet/it's a key", format!("# Ours.\r\n{KEY}\r\n"));
    cluster.shell(advice).exits(0);
    let secret = |name: &Value, key: &Value| {
        let (name, key) = (name.as_str().unwrap(), key.as_str().unwrap());
        cluster.shell(&format!("kubectl get secret {name} -o 'jsonpath={{.data.{key}}}' | base64 -d")).exits(0).stdout
    };
    let token = &named(&container["env"], &json!("HF_TOKEN"))["valueFrom"]["secretKeyRef"];
    assert_eq!(secret(&token["name"], &token["key"]), "token");

    let mut args = Vec::from_iter(strings(&container["args"]).iter().map(|word| expanded(word)));
    let mut substitute = |old: &str, new: &str| args.iter_mut().for_each(|word| *word = word.replace(old, new));
    substitute("0.0.0.0", "127.0.0.1");
    for mount in container["volumeMounts"].as_array().unwrap() {
        let (volume, folder) = (named(&pod["volumes"], &mount["name"]), workspace.path("mounted"));
        for item in volume["secret"]["items"].as_array().into_iter().flatten() {
            let file = format!("mounted/{}", item["path"].as_str().unwrap());
            workspace.write(&file, secret(&volume["secret"]["secretName"], &item["key"]));
        }
        let source = volume["hostPath"]["path"].as_str().or(folder.to_str()).unwrap();
        substitute(mount["mountPath"].as_str().unwrap(), source);
    }
    let url = format!("http://127.0.0.1:{}", container["ports"][0]["containerPort"]);
    let (kubelet, probe) = (Client::new(&url, None), container["startupProbe"]["httpGet"]["path"].as_str().unwrap());
    let _server =
        Daemon::start(Command::new(llama_server()).args(args)).wait_until(|| kubelet.get(probe, TIMEOUT).is_ok());
    assert_eq!(complete(&Client::new(&url, Some(KEY)), "/v1/chat/completions", "")["model"], "$(HOME)");
    assert_eq!(kubelet.get("/props", TIMEOUT).unwrap_err().status(), Some(401));
}

#[test]
fn a_manifest_and_its_remarks_read_well() {
    let export = export_sample("kubernetes small").exits(0);
    assert_snapshot!(export.stdout + "\n" + &export.stderr);
}

#[test]
fn what_a_pod_cannot_do_is_said() {
    let more = "gpus: [0]\nport: 9\npublic_url: https://a.example\nservice: {unit: {Nice: 5}}\n\
                extra_args: [--control-vector, /srv/v.gguf]\n";
    let workspace = on_paper(&[("a", CHAT), ("b", &format!("{CHAT}{more}"))]);
    workspace.set_fleet(&TWO_CARDS.replace("card: RTX 3090, count: 2", "card: RTX 3090}, {card: RTX 3060"));
    let mut export = workspace.fleet("export kubernetes --strict").exits(1);
    for loss in [
        "`a`, `b`: checked against runtime `cuda`, but runs ghcr.io/ggml-org/llama.cpp:server-cuda",
        "`a`, `b`: a card is shared on den",
        "`a`, `b`: no longer bound to loopback",
        "`a`: `tensor_split` is for cards of different sizes",
        "`b`: `--control-vector` names a path that is not mounted",
        "`b`: `public_url` is left out",
        "`b`: `service.unit` is left out",
    ] {
        export = export.says(&format!("warning: {loss}"));
    }
    export_sample("kubernetes giant").says("the memory request leaves out mapped weights");
    export_sample("kubernetes small --image a/b --strict").exits(0);
}

#[test]
fn each_back_end_has_its_image_and_its_resource() {
    let workspace = on_paper(&[("chat", CHAT), ("cpu", &format!("{CHAT}gpus: []\nport: 9\n"))]);
    let on_cpu = workspace.fleet("export kubernetes cpu").exits(0);
    assert!(!on_cpu.says("CUDA_VISIBLE_DEVICES\n              value: \"\"").stdout.contains("nvidia.com"));
    for backend in ["rocm", "vulkan"] {
        let cards = TWO_CARDS.replace("RTX 3090", "RX 7900 XTX");
        workspace.set_fleet(&cards.replace("backend: cuda", &format!("backend: {backend}")));
        let export = workspace.fleet("export kubernetes chat").exits(0).says(&format!(":server-{backend}\n"));
        export.says("amd.com/gpu: 2").says("keep it to nodes with cards of");
    }
}

#[test]
fn a_file_too_large_for_a_config_map_is_refused() {
    let workspace = on_paper(&[("chat", &format!("{CHAT}chat_template_file: t.jinja\n"))]);
    workspace.write("fleet/t.jinja", "{{ a }}\n".repeat(140_000));
    workspace.fleet("export kubernetes").exits(2).says("chat.yaml:3").says("at most 1 MiB");
}
