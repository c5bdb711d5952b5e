//! Launch scripts as people publish and paste them.

use serde_json::json;

use crate::support::workspace::{TWO_CARDS, Workspace};
use crate::{FAR_FLEET, Imported, assert_note, import, import_into, notes};

fn script(text: &str) -> Imported {
    import(FAR_FLEET, &[("serve.sh", text)])
}

#[test]
fn every_choice_that_comes_to_another_server_is_a_profile() {
    let done = script(
        "size=$1\ncase $size in\n  t|tiny|mid|mid-long) ;;\n  *) exit 2 ;;\nesac\nweights=tiny window=4096\n\
         if [[ $size == mid* ]]; then\n  weights=mid window=16384\n  [[ $size == mid-long ]] && window=65536\nfi\n\
         exec /opt/llama/llama-server -m /m/$weights.gguf -c $window",
    );
    assert_eq!(done.each("ctx_size"), json!([4096, 16384, 65536]));
    assert_eq!(done.report["profiles"][0]["name"], "tiny");
}

#[test]
fn a_back_end_comes_from_evidence_or_is_a_gap() {
    const FLAGS: &str = "-m /m/a.gguf -c 8 --fit on --fit-target 768";
    let done = script(&format!("llama-server {FLAGS}"));
    assert_eq!(
        (done.runtime(), done.each("n_gpu_layers")),
        (&json!({"bin": "llama-server", "backend": "TODO"}), json!(["all"]))
    );
    assert_note(
        &done.report,
        "assumed",
        "serve.sh:1 all layers fit; if not, `fleet fit a --solve n_gpu_layers --write`",
    );
    done.files.fleet("lint").exits(1).says("nothing says what it was built for");

    assert_eq!(
        script(&format!("~/build-vulkan/llama serve {FLAGS}")).runtime(),
        &json!({"bin": "~/build-vulkan/llama", "backend": "vulkan"})
    );
    assert_eq!(script(&format!("LD_LIBRARY_PATH=/opt/rocm/lib llama-server {FLAGS}")).runtime()["backend"], "rocm");
    assert_eq!(script(&format!("HSA_XNACK=1 RADV_DEBUG=a llama-server {FLAGS}")).runtime()["backend"], "TODO");
    for (card, backend) in [("RTX 3090", "cuda"), ("RX 7900 XTX", "TODO")] {
        let fleet = format!("hosts: {{den: {{ssh: den, gpus: [{{card: {card}}}]}}}}");
        assert_eq!(import(&fleet, &[("a.sh", &format!("llama-server {FLAGS}"))]).runtime()["backend"], backend);
    }
}

#[test]
fn a_context_that_was_left_to_fit_is_solved_by_the_command_that_the_report_gives() {
    let files = Workspace::new(TWO_CARDS);
    files.model("qwen3-32b-q4_k_m");
    let line = format!(
        "/opt/llama/bin/llama-server -dev CUDA0 -m {}",
        files.path("fleet/models/qwen3-32b-q4_k_m.gguf").display()
    );
    files.write("big.sh", line).fleet("import big.sh").exits(0).says("fleet fit big --solve ctx_size --write  #");
    files.fleet("lint").exits(1).says("unfilled-gap");
    files.fleet("fit big --solve ctx_size --write").exits(0);
    files.fleet("lint").exits(0);
}

#[test]
fn an_example_of_an_env_file_stands_for_the_one_that_is_named() {
    let launch =
        "#!/bin/bash\nif [[ -f $1 ]]; then source \"$1\"; fi\nexec /b/llama-server -m /a.gguf -c \"${WINDOW:-4096}\"";
    let unit = "[Service]\nExecStart=/srv/llm/launch.sh /etc/llm/small.env";
    let done =
        import(FAR_FLEET, &[("launch.sh", launch), ("llm.service", unit), ("small.env.example", "WINDOW=32768")]);
    assert_eq!([done.each("ctx_size"), done.each("replaces")], [json!([32768]), json!(["llm.service"])]);
}

#[test]
fn a_renamed_value_gets_its_new_name_and_rpc_is_left_for_lint_to_refuse() {
    let line = "/opt/llama/bin/llama-server -m /a.gguf -c 8 --top-k 0.0 --spec-type mtp --rpc worker:50052";
    let done = import_into(Workspace::new(TWO_CARDS), &[("a.sh", line)]);
    assert_eq!([done.each("speculative/type"), done.each("sampling/top_k")], [json!([["draft-mtp"]]), json!([0])]);
    assert_note(&done.report, "assumed", "a.sh:1 `draft-mtp`: what llama.cpp now calls `mtp`");
    done.files.fleet("lint").exits(1).says("rpc-workers");
}

#[test]
fn a_web_pages_debris_is_one_line_and_its_placeholders_are_gaps() {
    let pasted = "Someone\nchat: two slots\n14 lines\n|\n|\nMODEL_FILE=/m/chat.gguf\n||\nCTX_SIZE=16384\n|\n";
    let done = import(FAR_FLEET, &[("page.txt", pasted)]);
    assert_eq!(done.each("ctx_size"), json!([16384]));
    assert_eq!(notes(&done.report, "review"), ["page.txt:1 what is not NAME=VALUE was skipped, at lines 1-5, 7, 9"]);

    let done =
        script("llama-server -m <first shard> -c 8 -md /m/<draft>.gguf -ngld 0 --mmproj '/<you>/p.gguf' <in 2>out");
    assert_eq!(done.report["profiles"][0]["gaps"], json!(["model", "mmproj", "speculative.model"]));
    assert_eq!(done.each("speculative/n_gpu_layers"), json!([0]));
}

#[test]
fn a_format_that_would_be_misread_is_refused_by_name() {
    let files = Workspace::new(FAR_FLEET);
    for (name, text, format) in [
        ("serve.bat", "llama-server.exe -m models\\a.gguf", "a Windows batch file"),
        ("serve.txt", "@echo off\nllama-server.exe -m models\\a.gguf", "a Windows batch file"),
        ("serve.ps1", "llama-server -m a.gguf", "a PowerShell script"),
        ("llm.nix", "{ services.llama-cpp.enable = true; }", "a Nix expression"),
        ("llm.service.j2", "[Service]\nExecStart=/b/llama-server -m /a.gguf", "a Jinja or Helm template"),
        ("llm.service", "[Service]\nExecStart=/b/llama-server -m {{ model }}", "a Jinja or Helm template"),
    ] {
        let refused =
            files.write(name, text).fleet(&format!("import {name}")).exits(2).says(&format!("{name}: it is {format}"));
        assert_eq!(refused.stderr.trim().lines().count(), 1, "{refused:?}");
    }
    files.write("swap.yaml", r"models: {a: {cmd: 'C:\llama\llama-server.exe -m C:\m\a.gguf'}}");
    files.fleet("import swap.yaml").exits(1).says("ran on Windows");
}
