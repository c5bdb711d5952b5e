use std::process::Command;

use insta::assert_snapshot;
use llama_fleet::host::client::Client;
use serde_json::{Value, json};

use crate::fixture::{CHAT, Daemon, KEY, TIMEOUT, complete, export_sample, on_paper, runnable, strings};
use crate::support::ports::free_port;
use crate::support::workspace::{TWO_CARDS, Workspace};

fn models(workspace: &Workspace) -> Value {
    workspace.fleet("export preset --format json").exits(0).json()["models"].take()
}

#[test]
fn a_real_router_serves_every_model_as_its_profile_says() {
    let (workspace, port) = (runnable(), free_port());
    workspace.write("fleet/a template.jinja", "{% for m in messages %}{{ mark }}|{{ m.content }}{% endfor %}");
    let chat = "api_key_file: key\nalias: 'chat, other name'\nparallel: 2\njinja: true\nslots: false\n\
                chat_template_file: a template.jinja\nchat_template_kwargs: {mark: '#1; [a] = b'}\n\
                sampling: {top_k: 7}\noverride_kv: ['general.name=str:a', 'general.author=str:b']\n\
                env: {LLAMA_ARG_TAGS: blue}\nextra_args: [-ub, 64]\n";
    workspace.profile("chat", &format!("port: {port}\n{chat}"));
    workspace.profile("tagged", "alias: smol:135m-v2\nctx_per_slot: 512\ngrammar: \"root ::= [a-z]+ # words\"\n");
    workspace.profile("spare", "state: stopped\n");
    let export = workspace.fleet("export preset").exits(0).says("`tagged`: `grammar` is left out");
    let export =
        export.says("`spare`: left out, as stopped").says("that of `chat`, which changes `port`, `api_key_file`");

    workspace.write("models.ini", &export.stdout);
    let start = export.stdout.lines().find_map(|line| line.strip_prefix("#   ")).unwrap();
    let mut router = Command::new("sh");
    router.current_dir(workspace.root()).env_clear().env("HOME", workspace.root());
    let url = format!("http://127.0.0.1:{port}");
    let client = Client::new(&url, Some(KEY));
    let listed = || client.get("/models", TIMEOUT).ok()?["data"].as_array().cloned();
    let are_loaded = || listed().is_some_and(|models| models.iter().all(|model| model["status"]["value"] == "loaded"));
    let _router = Daemon::start(router.args(["-c", &format!("{start} models.ini")])).wait_until(are_loaded);

    let listed = listed().unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|model| &model["id"])), ["chat", "tagged"]);
    let args = strings(&listed[0]["status"]["args"]).join(" ");
    for flag in
        ["--ubatch-size 64", "--no-slots", "--tags blue", "general.name=str:a,general.author=str:b", "--fit off"]
    {
        assert!(args.contains(flag), "{flag} in {args}");
    }
    for name in ["chat", "other name", "smol:135m-v2"] {
        complete(&client, "/v1/chat/completions", name);
    }
    let shape = |name: &str| {
        let props = client.get(&format!("/props?model={name}"), TIMEOUT).unwrap();
        let defaults = &props["default_generation_settings"];
        json!([props["total_slots"], defaults["n_ctx"], defaults["params"]["top_k"]])
    };
    assert_eq!(["chat", "tagged"].map(shape), [json!([2, 256, 7]), json!([1, 512, 40])]);
    let chat = json!({"model": "chat", "messages": [{"role": "user", "content": "Hi"}]});
    assert_eq!(client.post("/apply-template", &chat, TIMEOUT).unwrap()["prompt"], "#1; [a] = b|Hi");
    let without_key = Client::new(&url, None).post("/v1/chat/completions", &chat, TIMEOUT);
    assert_eq!(without_key.unwrap_err().status(), Some(401));
}

#[test]
fn a_preset_is_for_one_host_and_one_binary() {
    export_sample("preset").exits(2).says("add `--host`; choose from den, nook, rig");
    let export = export_sample("preset --host den").exits(0);
    assert_snapshot!(export.stdout + "\n" + &export.stderr);
}

#[test]
fn models_that_take_turns_are_loaded_by_request_and_only_so_many_as_fit() {
    let export = export_sample("preset --host nook").exits(0).says("--models-max 1 ").says("sleep-idle-seconds = 1800");
    assert!(
        !export
            .says("`day`: `warm` is left out")
            .says("`night`: `keep_cache` is left out")
            .stdout
            .contains("load-on-startup")
    );
    export_sample("kubernetes night").exits(0).says("`state: on-demand` is left out");
    assert_eq!(export_sample("endpoints night").json()["endpoints"][0]["on_demand"], true);
}

#[test]
fn cards_get_their_numbers_on_the_host() {
    let placed = "gpus: [1, 0]\ntensor_split: [3, 1]\noverride_tensor: ['attn_q=CUDA0', 'attn_k=CPU']\n\
                  extra_args: [-ot, attn_v=CUDA1]\nspeculative: {type: draft-simple, model: qwen3-0.6b-q8_0.gguf}\n";
    let workspace = on_paper(&[("chat", &format!("{CHAT}{placed}"))]);
    let chat = &models(&workspace)["chat"];
    let values = ["device", "tensor-split", "override-tensor"].map(|key| &chat[key]);
    assert_eq!(values, ["CUDA1,CUDA0", "3,1", "attn_q=CUDA1,attn_k=CPU,attn_v=CUDA0"]);
    workspace.set_fleet(&TWO_CARDS.replace("2026-12", "b9222"));
    assert_eq!(models(&workspace)["chat"]["spec-draft-device"], "CUDA1,CUDA0");
}

#[test]
fn no_text_becomes_a_key_or_a_section_and_no_name_is_given_twice() {
    let profile = |port: u16, more: &str| format!("{CHAT}port: {port}\n{more}\n");
    let workspace = on_paper(&[
        ("a", &profile(1, "alias: b\nreasoning_budget_message: \"x\\n[c]\\nmodel = y\"\nenv: {NOTE: \"x\\n[c]\"}")),
        ("b", &profile(2, "")),
        ("replica", &profile(3, "alias: b")),
        ("star", &profile(4, "alias: '*,x]y,c#'")),
        ("twice", &profile(5, "extra_args: [--logit-bias, 1+1, --logit-bias, 2+1]")),
        ("unnamed", &profile(6, "chat_template_file: '#.jinja'")),
    ]);
    workspace.write("fleet/#.jinja", "{{ messages }}");
    let mut export = workspace.fleet("export preset").exits(0);
    let headers = Vec::from_iter(export.stdout.lines().filter(|line| line.starts_with('[')));
    assert_eq!(headers, ["[b]", "[replica]", "[c#]", "[twice]"]);
    for loss in [
        "`a`: `reasoning_budget_message` is left out",
        "`a`: the variable NOTE is left out",
        "`b`: left out, since other models have its name",
        "`replica`: a router has no replicas",
        "`twice`: only the last `logit-bias` is kept",
        "`unnamed`: left out for the path of its `chat_template_file`",
    ] {
        export = export.says(&format!("warning: {loss}"));
    }
}
