//! `export env`, read by a real shell.

use std::process::Command;

use crate::support::run::run;
use crate::support::workspace::{TWO_CARDS, Workspace};

fn sourced(files: &Workspace, profile: &str, echoed: &str) -> String {
    files.profile("chat", &format!("model: qwen3-0.6b-q8_0.gguf\nctx_size: 4k\nport: 7001\n{profile}"));
    let script = format!("{}printf %s \"{echoed}\"", files.fleet("export env chat").exits(0).stdout);
    assert!(!script.contains("first-key"), "{script}");
    run(Command::new("sh").args(["-ec", &script])).exits(0).stdout
}

#[test]
fn it_sets_both_clients_variables_and_reads_the_key_only_when_it_is_run() {
    let files = Workspace::new(TWO_CARDS);
    files.model("qwen3-0.6b-q8_0").write("fleet/it's keys", "# ours\n\nfirst-key # laptop\nsecond\n");
    let all = "$OPENAI_BASE_URL $OPENAI_API_KEY $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY $ANTHROPIC_MODEL";
    assert_eq!(sourced(&files, "", all), "http://127.0.0.1:7001/v1 none http://127.0.0.1:7001 none chat");
    let guarded = "alias: \"a'$(false)\"\napi_key_file: {local: it's keys}";
    assert_eq!(sourced(&files, guarded, "$ANTHROPIC_API_KEY $OPENAI_MODEL"), "first-key a'$(false)");
    files.write("fleet/list", "first-key,second\n");
    assert_eq!(sourced(&files, "env: {LLAMA_API_KEY: {file: list}}", "$OPENAI_API_KEY"), "first-key");
    Workspace::sample().fleet("export env").exits(2).says("name it");
}
