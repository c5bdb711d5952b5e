//! The formats that point at running servers: endpoints, Prometheus and llama-swap.

use std::process::Command;

use insta::assert_snapshot;
use llama_fleet::host::client::Client;
use serde_json::{Value, json};

use crate::fixture::{CHAT, Daemon, KEY, TIMEOUT, complete, export_sample, on_paper, runnable, strings};
use crate::support::ports::free_port;
use crate::support::real::program;
use crate::support::run::run;
use crate::support::workspace::{TWO_CARDS, Workspace};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn start(workspace: &Workspace, endpoint: &Value) -> Daemon {
    let argv = strings(&workspace.fleet(&format!("command {} --format json", endpoint["name"])).json()["argv"]);
    let client = Client::new(text(&endpoint["url"]), Some(KEY));
    Daemon::start(Command::new(&argv[0]).args(&argv[1..])).wait_until(|| client.get("/health", TIMEOUT).is_ok())
}

/// The labels of each target, as Prometheus would scrape it.
fn discovered(workspace: &Workspace) -> Vec<Value> {
    workspace.write("targets.json", workspace.fleet("export prometheus").exits(0).stdout);
    workspace
        .write("prometheus.yml", "scrape_configs: [{job_name: llama, file_sd_configs: [{files: [targets.json]}]}]");
    let promtool = |args: &str| {
        run(Command::new(program("prometheus", "promtool")).current_dir(workspace.root()).args(args.split(' ')))
            .exits(0)
    };
    promtool("check config prometheus.yml");
    // promtool always waits for its whole timeout.
    let targets = promtool("check service-discovery --timeout=2s prometheus.yml llama").json();
    targets.as_array().unwrap().iter().map(|target| target["labels"].clone()).collect()
}

#[test]
fn each_endpoint_answers_as_described_and_each_target_has_metrics() {
    let workspace = runnable();
    let chat = "alias: 'my \"chat\"'\nctx_size: 900\nparallel: 2\napi_key_file: key\napi_prefix: /llm\nmetrics: true";
    workspace.profile("chat", &format!("port: {}\n{chat}\n", free_port()));
    workspace.profile("embed", &format!("port: {}\nembeddings: true\npooling: mean\n", free_port()));
    let export = workspace.fleet("export endpoints --strict").exits(0).json();
    let endpoints = export["endpoints"].as_array().unwrap();
    assert_eq!(Vec::from_iter(endpoints.iter().map(|endpoint| &endpoint["service"])), ["completion", "embedding"]);
    let _servers = Vec::from_iter(endpoints.iter().map(|endpoint| start(&workspace, endpoint)));

    for endpoint in endpoints {
        let client = |url: &str| Client::new(text(&endpoint[url]), (endpoint["needs_key"] == true).then_some(KEY));
        let (api, alias) = (client("openai_url"), &endpoint["alias"]);
        let reply = match text(&endpoint["service"]) {
            "completion" => complete(&api, "/chat/completions", text(alias)),
            _ => api.post("/embeddings", &json!({"model": alias, "input": "Hello"}), TIMEOUT).unwrap(),
        };
        assert_eq!([&reply["model"], &api.get("/models", TIMEOUT).unwrap()["data"][0]["id"]], [alias, alias]);
        let props = client("url").get("/props", TIMEOUT).unwrap();
        assert_eq!(props["default_generation_settings"]["n_ctx"], endpoint["ctx_per_slot"]);
        assert_eq!(props["total_slots"], endpoint["slots"]);
    }

    workspace.fleet("export prometheus").says("`embed`: left out, with no metrics").says("`authorization`");
    let [target] = &discovered(&workspace)[..] else { panic!("there should be one target") };
    assert_eq!([&target["name"], &target["alias"]], ["chat", "my \"chat\""]);
    let url = format!("{}://{}", text(&target["__scheme__"]), text(&target["__address__"]));
    let scrape = |key| Client::new(&url, key).get(text(&target["__metrics_path__"]), TIMEOUT);
    assert!(scrape(Some(KEY)).is_ok());
    assert_eq!(scrape(None).unwrap_err().status(), Some(401));
}

#[test]
fn a_url_is_the_proxys_for_clients_and_the_servers_own_for_scrapes() {
    let public = "metrics: true\npublic_url: https://llm.example/a/v1/\n";
    let workspace =
        on_paper(&[("open", &format!("{CHAT}{public}bind: '::'\nport: 9\n")), ("shut", &format!("{CHAT}{public}"))]);
    workspace.set_fleet(&TWO_CARDS.replace("den:\n", "den:\n    address: 'fd00::1'\n"));
    let endpoints = workspace.fleet("export endpoints").exits(0).json();
    assert_eq!(endpoints["endpoints"][0]["openai_url"], "https://llm.example/a/v1");
    let groups = workspace.fleet("export prometheus").exits(0).json();
    let scraped = |index: usize| json!([groups[index]["targets"][0], groups[index]["labels"]["__metrics_path__"]]);
    assert_eq!([0, 1].map(scraped), [json!(["[fd00::1]:9", "/metrics"]), json!(["llm.example", "/a/metrics"])]);
}

#[test]
fn the_samples_endpoints_and_peers_read_well() {
    for format in ["endpoints moe fork", "llama-swap"] {
        let export = export_sample(format).exits(0);
        assert_snapshot!(format.split(' ').next().unwrap(), export.stdout + "\n" + &export.stderr);
    }
}

#[test]
fn llama_swap_spreads_replicas_and_gives_each_key_its_own_variable() {
    let replica = |port: u16| format!("{CHAT}alias: chat\nparallel: {port}\nport: {port}\napi_key_file: /k\n");
    let workspace =
        on_paper(&[("a-b", &replica(2)), ("a_b", &replica(3)), ("macro", &format!("{CHAT}alias: ${{env.HOME}}\n"))]);
    let export = workspace.fleet("export llama-swap --format json").exits(0).says("for a macro; ask for `macro`");
    let (config, targets) = (export.json(), ["a-b/chat", "a_b/chat"]);
    let selector = json!({"strategy": "spillover", "targets": targets, "settings": {"spillover": 2}});
    assert_eq!(config["selectors"], json!({"chat": selector}));
    assert_ne!(config["peers"]["a-b"]["apiKey"], config["peers"]["a_b"]["apiKey"]);
    assert_eq!(config["peers"]["macro"]["models"], json!(["macro"]));
    // Unquoted, a key such as `0123` or `a #b` would change once llama-swap had put it in.
    let text = workspace.fleet("export llama-swap").exits(0).stdout;
    assert_eq!([text.matches("${env.").count(), text.matches("\"${env.").count()], [3, 3], "{text}");
}
