//! Compose files, `docker run` and Kubernetes become image runtimes.

use serde_json::json;

use crate::support::workspace::Workspace;
use crate::{FAR_FLEET, Imported, assert_note, import, import_into};

const IMAGE: &str = "ghcr.io/ggml-org/llama.cpp:server";

fn service(tag: &str, keys: &str) -> Imported {
    let keys: String = keys.lines().map(|line| format!("    {line}\n")).collect();
    let start = format!("name: ai\nservices:\n  llm:\n    image: {IMAGE}{tag}\n    volumes: ['/srv/m:/m']\n");
    import(FAR_FLEET, &[("compose.yaml", &format!("{start}    ports: ['127.0.0.1:8010:8080']\n{keys}"))])
}

#[test]
fn the_image_and_its_limits_come_along() {
    let done = service("", "cpus: 2\nmem_limit: 6g\ncommand: -m /m/a.gguf -c 4096 -np 1 -t 32");
    assert_eq!(done.runtime(), &json!({"image": IMAGE, "backend": "cpu"}));
    assert_eq!(done.each("service/unit"), json!([{"CPUQuota": "200%", "MemoryMax": "6G"}]));
    assert_eq!(done.each("replaces"), json!(["container:ai-llm-1"]));
    assert!(done.files.fleet("lint").stdout.contains("it has 32 threads, and `CPUQuota` allows 2 CPUs"));
}

#[test]
fn the_back_end_and_the_cards_come_from_the_tag_and_the_devices() {
    const COMMAND: &str = "command: -m /m/a.gguf -c 8";
    for (tag, keys, backend, gpus) in [
        ("-cuda", "devices: ['nvidia.com/gpu=1']", "cuda", json!([1])),
        ("-cuda", "devices: ['nvidia.com/gpu=all']", "cuda", json!(null)),
        ("-vulkan", "gpus: all", "vulkan", json!(null)),
        ("-b9222", "gpus: all", "cpu", json!(null)),
        ("-mine", "devices: ['/dev/dri', '/dev/kfd:/dev/kfd']", "rocm", json!(null)),
        ("-mine", "tty: true", "TODO", json!(null)),
    ] {
        let done = service(tag, &format!("{keys}\n{COMMAND}"));
        assert_eq!((&done.runtime()["backend"], &done.profiles[0]["gpus"]), (&json!(backend), &gpus), "{tag} {keys}");
    }
}

#[test]
fn a_variable_that_no_build_reads_sets_nothing() {
    let done =
        service("-cuda", "environment: {LLAMA_ARG_MODEL: /m/a.gguf, LLAMA_ARG_CTX_SIZE: 8, LLAMA_ARG_PARALLEL: 2}");
    assert_eq!([done.each("parallel"), done.each("kv_unified")], [json!([4]), json!([true])]);
    assert_note(&done.report, "review", "compose.yaml:7 no build reads `LLAMA_ARG_PARALLEL`");
}

#[test]
fn every_variable_that_a_build_reads_is_known() {
    for name in ["b6441", "b7880", "b9222", "2026-07", "2026-12", "ik-2026-08"] {
        let build = crate::support::builds::build(name);
        let mut variables = build.flags().filter_map(|(_, flag)| flag.env.as_deref());
        assert_eq!(variables.find(|name| llama_fleet::llama::variables::is_dead(name)), None);
    }
}

#[test]
fn a_service_has_what_it_extends_and_its_base_is_no_profile() {
    let base = format!(
        "  base:\n    image: {IMAGE}\n    volumes: ['/srv/m:/m']\n    environment: {{LLAMA_ARG_CTX_SIZE: 8192}}\n"
    );
    let chat =
        |extends| format!("  chat:\n    extends: {extends}\n    environment: {{LLAMA_ARG_MODEL: /m/chat.gguf}}\n");
    let [whole, part, other] = [base.clone() + &chat("base"), chat("{file: base.yaml, service: base}"), base]
        .map(|services| format!("services:\n{services}"));
    for inputs in [
        vec![("compose.yaml", &*whole)],
        vec![("compose.yaml", &part), ("base.yaml", &other)],
        vec![("compose.yaml", "include: [more.yaml]"), ("more.yaml", &whole)],
    ] {
        let done = import(FAR_FLEET, &inputs);
        assert_eq!([done.each("model"), done.each("ctx_size")], [json!(["/srv/m/chat.gguf"]), json!([8192])]);
    }
    let files = Workspace::new(FAR_FLEET);
    files
        .write("loop.yaml", "services: {a: {extends: a}}")
        .fleet("import loop.yaml")
        .exits(2)
        .says("more than 100 deep");
}

#[test]
fn a_container_that_is_deleted_when_it_stops_is_not_replaced() {
    let run = |options| format!("podman run {options} -v models:/m --cpus 1.5 {IMAGE} -m /m/a.gguf -c 8");
    let done = import(FAR_FLEET, &[("a.sh", &run("--name llm"))]);
    assert_eq!((done.each("replaces"), &done.runtime()["engine"]), (json!(["container:llm"]), &json!("podman")));
    assert_eq!(done.each("model"), json!(["/var/lib/containers/storage/volumes/models/_data/a.gguf"]));
    let done = import(FAR_FLEET, &[("a.sh", &run("--rm --name llm"))]);
    assert_eq!(done.each("replaces"), json!([null]));
    assert_note(&done.report, "review", "a.sh:1 stop its container before");
}

#[test]
fn a_kubernetes_workload_is_read_among_other_documents() {
    let manifest = format!(
        "apiVersion: v1\nkind: Service\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: llm}}\nspec:\n  template:\n    spec:
      volumes: [{{name: models, hostPath: {{path: /srv/m}}}}]
      containers:
        - name: server
          image: {IMAGE}-cuda
          args: [-m, /m/a.gguf, -c, $(WINDOW)]
          env: [{{name: WINDOW, value: '8192'}}, {{name: LLAMA_API_KEY, valueFrom: {{secretKeyRef: {{name: k}}}}}}]
          volumeMounts: [{{name: models, mountPath: /m}}]
          resources: {{limits: {{cpu: 500m, memory: 6Gi, nvidia.com/gpu: 1}}}}\n"
    );
    let done = import_into(Workspace::new(FAR_FLEET), &[("llm.yaml", &manifest)]);
    let llm = &done.profiles[0];
    assert_eq!(
        json!([llm["model"], llm["ctx_size"], llm["gpus"], llm["api_key_file"]]),
        json!(["/srv/m/a.gguf", 8192, [0], "TODO"])
    );
    assert_eq!(llm["service"]["unit"], json!({"CPUQuota": "50%", "MemoryMax": "6G"}));
    assert_note(&done.report, "gap", "llm.yaml:15 `api_key_file`");
}

#[test]
fn containers_that_publish_no_port_all_run() {
    let service =
        |name| format!("  {name}: {{image: llama.cpp, volumes: ['/m:/m'], command: -m /m/{name}.gguf -c 8}}\n");
    let done = import(FAR_FLEET, &[("compose.yaml", &format!("services:\n{}{}", service("a"), service("b")))]);
    assert_eq!([done.each("port"), done.each("state")], [json!([8080, 8081]), json!([null, null])]);
}
