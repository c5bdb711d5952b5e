//! llama-swap and llama-server's router become a gateway, with models on demand.

use serde_json::json;

use crate::support::workspace::{TWO_CARDS, Workspace};
use crate::{FAR_FLEET, assert_note, import, import_into};

const SWAP: &str = "
globalTTL: 900
macros: {server: '/opt/llama/bin/llama-server --port ${PORT} -c 8192 -np 1'}
models:
  big: {cmd: '${server} -m qwen3-32b-q4_k_m.gguf', ttl: 600, aliases: [gpt-4o, large]}
  fast: {cmd: '${server} -m ${env.HOME}/fast.gguf --alias other'}
  embed: {cmd: '${server} -m /m/embed.gguf', ttl: 0}
groups:
  always: {persistent: true, swap: false, members: [embed]}
hooks: {on_startup: {preload: [fast]}}
";
const PRESET: &str =
    "[*]\nc = 8192\n[chat]\nmodel = /m/a.gguf\nalias = talk\nload-on-startup = true\n[code]\nmodel = /m/b.gguf\n";

#[test]
fn llama_swaps_models_keep_their_names_and_their_turns() {
    let done = import(FAR_FLEET, &[("swap.yaml", SWAP)]);
    assert_eq!(done.each("alias"), json!(["big,gpt-4o,large", "fast", "embed"]));
    assert_eq!(done.each("state"), json!(["on-demand", "on-demand", null]));
    assert_eq!(done.each("service"), json!([{"idle_timeout": "600s"}, {"idle_timeout": "900s", "warm": true}, null]));
    assert_eq!((done.each("port"), &done.profiles[1]["model"]), (json!([null, null, null]), &json!("~/fast.gguf")));
    assert_eq!(done.gateway(), &json!({"port": 8080}));
    assert_note(&done.report, "dropped", "swap.yaml:6 `alias: other`");
    done.files.fleet("import swap.yaml").exits(0).says("says this already");
}

#[test]
fn models_that_each_fill_a_card_pass_lint() {
    let files = Workspace::new(TWO_CARDS);
    files.model("qwen3-32b-q4_k_m").model("qwen3-30b-a3b-q4_k_m");
    let folder = files.path("fleet/models");
    let model = |name| {
        format!(
            "  {name}: {{cmd: '/opt/llama/bin/llama-server -m {}/{name}.gguf -c 8192 -np 1 -dev CUDA0'}}\n",
            folder.display()
        )
    };
    let done = import_into(files, &[("part.yaml", &["qwen3-32b-q4_k_m", "qwen3-30b-a3b-q4_k_m"].map(model).concat())]);
    done.files.fleet("lint").exits(0);
}

#[test]
fn the_command_that_starts_llama_swap_gives_the_address_and_what_is_replaced() {
    let unit = "[Service]\nExecStart=/usr/bin/llama-swap --config=/etc/swap.yaml -listen :9292\n";
    let done =
        import(FAR_FLEET, &[("proxy.service", unit), ("swap.yaml", &format!("apiKeys: [hunter2hunter2]{SWAP}"))]);
    assert_eq!(done.gateway(), &json!({"bind": "0.0.0.0", "port": 9292, "api_key_file": "TODO"}));
    assert_eq!(done.each("replaces"), json!(["proxy.service", "proxy.service", "proxy.service"]));

    let compose = "services:\n  swap:\n    image: ghcr.io/mostlygeek/llama-swap:vulkan\n    container_name: swap\n    \
                   ports: ['127.0.0.1:9000:8080']\n    volumes: ['/srv/m:/m', './models.yaml:/app/config.yaml']\n";
    let models = "models: {a: {cmd: '/app/llama-server --port ${PORT} -m /m/a.gguf -c 8'}}";
    let done = import(FAR_FLEET, &[("compose.yaml", compose), ("models.yaml", models)]);
    assert_eq!(done.gateway(), &json!({"bind": "127.0.0.1", "port": 9000}));
    assert_eq!(done.runtime(), &json!({"image": "ghcr.io/mostlygeek/llama-swap:vulkan", "backend": "vulkan"}));
    assert_eq!([done.each("model"), done.each("replaces")], [json!(["/srv/m/a.gguf"]), json!(["container:swap"])]);
}

#[test]
fn a_router_asks_for_its_preset_and_then_keeps_its_published_port() {
    let compose = "services:\n  llm:\n    image: registry.example/my-build:1\n    ports: ['8010:8000']\n    \
                   volumes: ['/srv/m:/m', './presets.ini:/presets.ini:ro']\n    \
                   command: [llama-server, --host, 0.0.0.0, --port, '8000', --models-preset, /presets.ini]\n";
    let files = Workspace::new(FAR_FLEET);
    files
        .write("compose.yaml", compose)
        .fleet("import compose.yaml")
        .exits(1)
        .says("this is a router")
        .says("presets.ini");

    let done = import(FAR_FLEET, &[("compose.yaml", compose), ("presets.ini", PRESET)]);
    assert_eq!(done.gateway(), &json!({"bind": "0.0.0.0", "port": 8010}));
    assert_eq!(done.each("state"), json!(["on-demand", "on-demand"]));
    assert_eq!([done.each("alias"), done.each("service/warm")], [json!(["chat,talk", "code"]), json!([true, null])]);
}

#[test]
fn a_templates_instance_is_told_by_its_preset() {
    let unit = "[Service]\nExecStart=/opt/llama/llama-server --port 8010 --api-key-file /etc/keys --models-preset /etc/llm/%i.ini\n";
    let done = import(FAR_FLEET, &[("llm@.service", unit), ("main.ini", PRESET)]);
    assert_eq!(done.each("replaces"), json!(["llm@main.service", "llm@main.service"]));
    assert_eq!(done.gateway(), &json!({"port": 8010, "api_key_file": "/etc/keys"}));
}

#[test]
fn a_routers_folder_gives_a_profile_for_each_model_in_it() {
    let files = Workspace::new(FAR_FLEET);
    files.write("m/one.gguf", "").write("m/two.gguf", "").write("m/mmproj-one.gguf", "");
    let done = import_into(files, &[("serve.sh", "llama-server --models-dir ./m -c 8")]);
    assert_eq!(done.each("alias"), json!(["one", "two"]));
}

#[test]
fn no_gateway_opens_a_server_wider_than_it_was() {
    let open = FAR_FLEET.replace('}', ", gateway: {port: 9000, bind: 0.0.0.0}}");
    let done = import(&open, &[("a.sh", "llama-server -m /a.gguf -c 8"), ("presets.ini", PRESET)]);
    assert_eq!(done.each("direct"), json!([true, "TODO", "TODO"]));
    assert_note(
        &done.report,
        "review",
        "presets.ini:3 its clients must move from port 8080 to the host's gateway, at 9000",
    );

    let files = Workspace::new(TWO_CARDS);
    files.profile("private", "model: /m.gguf\nctx: 4k\nport: 1");
    let done = import_into(files, &[("a.sh", "llama-server --host 0.0.0.0 --models-preset p.ini"), ("p.ini", PRESET)]);
    assert_eq!(done.gateway()["bind"], "TODO");
}
