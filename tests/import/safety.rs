//! An input is only ever read, its secrets go nowhere, and none can take the import past its limits.

use std::process::Command;

use serde_json::json;

use crate::support::run::run;
use crate::support::workspace::Workspace;
use crate::{FAR_FLEET, case, profiles, tried};

#[test]
fn nothing_is_executed() {
    let files = Workspace::new("hosts: {here: {}}\n");
    let (trace, server) = (files.path("ran").display().to_string(), files.path("llama-server").display().to_string());
    files.write("llama-server", format!("#!/bin/sh\ntouch {trace}\n"));
    run(Command::new("chmod").args(["+x", &server])).exits(0);
    let touch = format!("$(touch {trace})`touch {trace}`");
    files
        .write(
            "a.sh",
            format!("touch {trace}\necho > {trace}\neval 'touch {trace}'\n{server} -m /a.gguf -c {touch} --port 1"),
        )
        .write("b.env", format!("BIN={server}\nMODEL=/b.gguf\nPORT=2\nCTX=\"{touch}\"\n"))
        .write(
            "c.service",
            format!(
                "[Service]\nExecStartPre=/bin/touch {trace}\nExecStart=/bin/sh -c '{server} -m /c.gguf -c {touch}'\n"
            ),
        );
    // The second time, the fleet has the binary as a runtime.
    for _ in 0..2 {
        assert_eq!(
            files.fleet("import a.sh b.env c.service --format json").exits(0).json()["profiles"][2]["gaps"],
            json!(["ctx_size"])
        );
    }
    assert!(!files.path("ran").exists());
}

#[test]
fn no_secret_is_printed_or_written() {
    let (files, _) = case("secrets", FAR_FLEET);
    let model = "-m /m/a.gguf -c 8";
    files
        .write("a.env", "MODEL=/m/a.gguf\nAPI_KEY=hunter1x # or hunter1x\nKEY2=hunter2x\nhunter3x\nLLAMA_HF_TOKEN=\"hunter4x\n")
        .write("b.service", format!("[Service]\nEnvironment=LLAMA_API_KEY=hunter1x\nExecStart=/b/llama-server {model} --api-key=hunter2x hunter3x\n"))
        .write("c.yaml", format!("apiKeys: [hunter1x]\nmacros: {{k: hunter2x}}\nmodels:\n  c: {{cmd: 'llama-server {model} --api-key ${{k}}'}}\n"))
        .write("d.ini", "[d]\nmodel = /m/a.gguf\n; api-key = hunter1x\napi-key = hunter2x\nmodel-url = https://op:hunter3x@example.org/m.gguf\n")
        .write("e.yml", "services:\n  e:\n    image: llama.cpp\n    environment: {LLAMA_API_KEY: hunter1x, HF_TOKEN: hunter2x, DB_PASS: hunter3x}\n")
        .write("f.sh", format!("T=hunter1x\n[ -e /x ] && T=hunter2x\n[ -e /y ] && A=\"--api-key hunter3x\"\nllama-server {model} --api-key $T $A\n"))
        .write("torn", "#!/bin/sh\nAPI_KEY=a)hunter1x\n");
    let mut said = format!("{:?}", files.fleet("import torn").exits(2));
    for input in [
        "private.sh",
        "a.env",
        "b.service",
        "c.yaml",
        "d.ini",
        "e.yml",
        "f.sh",
        "-- llama-server -m /g.gguf --api-key hunter1x",
    ] {
        let gaps = tried(&files, input)["profiles"][0]["gaps"].clone();
        let is_of_keys =
            |gap: &serde_json::Value| gap == "api_key_file" || gap == "gateway.api_key_file" || gap == "direct";
        assert!(gaps.as_array().unwrap().iter().any(is_of_keys), "{input} would be open to anyone");
        for options in ["--dry-run", "--dry-run --format json", ""] {
            said += &format!("{:?}", files.fleet(&format!("import {options} {input}")).exits(0));
        }
    }
    said += &run(Command::new("grep").args(["-r", ""]).arg(files.path("fleet"))).exits(0).stdout;
    assert!(said.contains("api_key_file") && !said.contains("hunter"), "{said}");
}

#[test]
fn a_secret_that_is_in_a_file_stays_there() {
    let files = Workspace::new(FAR_FLEET);
    files.write("a.sh", "HF_TOKEN=$(< ~/.hf) llama-server -m /a.gguf --api-key \"$(cat /etc/k | tr -d '\\n')\"");
    let profile = &profiles(&tried(&files, "a.sh"))[0];
    assert_eq!(
        (&profile["api_key_file"], &profile["env"]),
        (&json!("/etc/k"), &json!({"HF_TOKEN": {"file": "~/.hf"}}))
    );
}

#[test]
fn past_a_limit_it_refuses() {
    let files = Workspace::new(FAR_FLEET);
    let macros: String = (1..16).map(|n| format!("  m{n}: '{}'\n", format!("${{m{}}} ", n - 1).repeat(9))).collect();
    for (name, text, limit) in [
        ("large.env", "A=1\n".repeat(300_000), "limit of 1 MiB"),
        (
            "wide.service",
            format!(
                "[Service]\nExecStart=/llama-server\n{}",
                (0..2000).map(|n| format!("Environment=V{n}=1\n")).collect::<String>()
            ),
            "more than 1000 variables",
        ),
        ("nested.sh", format!("a={}", "$(".repeat(5000)), "nested more than 24 deep"),
        ("again.sh", ". ./again.sh\n".into(), "nested more than 100 deep"),
        ("doubling.sh", format!("a=x\n{}", "a=$a$a\n".repeat(64)), "more than 64 MiB"),
        ("loops.sh", format!("{} : {}", "for i in {1..60}; do ".repeat(8), "; done".repeat(8)), "more than 64 MiB"),
        (
            "many.sh",
            "for a in {1..20}; do for b in {1..20}; do llama-server -m /$a-$b.gguf; done; done".into(),
            "more than 256 servers",
        ),
        ("macros.yaml", format!("macros:\n  m0: x\n{macros}models: {{a: {{cmd: '${{m15}}'}}}}"), "more than 64 MiB"),
    ] {
        files.write(name, text).fleet(&format!("import {name}")).exits(2).says(name).says(limit);
    }
}

#[test]
fn a_script_that_never_ends_is_still_read() {
    let files = Workspace::new(FAR_FLEET);
    let script = "[ $(id -u) = 0 ] || exec sudo \"$0\"\nf() { f; }; f\nn=0\nwhile true; do llama-server -m /a.gguf -c 8; n=$((n + 1)); done";
    assert_eq!(profiles(&tried(files.write("a.sh", script), "a.sh")).len(), 1);
}
