//! A server that is healthy, but not what its profile says, does not stand.

use std::path::Path;

use crate::scene::{PORT, scene};
use crate::support::real;

#[test]
fn a_server_that_is_not_as_declared_is_rolled_back() {
    let scene = scene!(&["den"], "none");
    scene.bed.sh("den", "echo key >/srv/key").exits(0);
    let cases = [
        ("wrong-alias", "", "it calls itself `another`"),
        ("short-context", "", "each slot has a context of 256, not 512"),
        ("foreign-slots", "", "fleet cannot drain this fork"),
        ("500", "", "answered 500"),
        ("", "speculative: {type: ngram-mod}", "it serves without speculation"),
        ("no-keys", "api_key_file: /srv/key", "does not refuse a request that has no API key"),
        ("loading", "service: {start_timeout: 1s}", "loading did not advance for 1s"),
    ];
    for (fault, profile, cause) in cases {
        scene.bed.sh("den", &format!("echo {fault} >/srv/fault-chat")).exits(0);
        scene.files.profile("chat", &format!("runtime: stand-in\n{profile}"));
        scene.fleet("apply --yes").exits(1).says(cause);
        assert_eq!(scene.bed.sh("den", "pgrep --full 'stand-i[n]'").stdout, "", "{cause}");
    }
}

#[test]
fn a_model_with_a_zeroed_tail_fails_its_question() {
    let scene = scene!(&["den"], "none");
    let script = format!(
        "head -c 100000000 {0} >/srv/hollow.gguf; truncate --reference {0} /srv/hollow.gguf",
        scene.model.display()
    );
    scene.bed.sh("den", &script).exits(0);
    scene.files.profile("chat", "model: /srv/hollow.gguf");
    scene.apply().says("as an unfinished download does");
    // Such a model never stops by itself, so the prompt leaves it little room.
    let prompt = "Be brief. ".repeat(68) + "What is the capital of France?";
    scene.files.profile(
        "chat",
        &format!(
            "model: /srv/hollow.gguf
ctx_size: 256
verify: {{prompt: '{prompt}', expect: Paris}}"
        ),
    );
    scene.fleet("apply --yes").exits(1).says("failed and was rolled back").says("answer");
}

#[test]
fn each_kind_of_server_answers_its_own_kind_of_request() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "speculative: {type: ngram-mod}\nparallel: 3\nctx_size: 1000");
    scene.files.profile("embed", "port: 7002\nembeddings: true\npooling: mean\nbatch_size: 512");
    scene.apply();
    assert_eq!(scene.context("den"), Some(512));
    assert!(scene.curl("den", "http://127.0.0.1:7002/embedding -d '{\"content\": \"a\"}'").is_some());
}

#[test]
fn a_reranker_must_tell_a_right_document_from_a_wrong_one() {
    let [whole, broken] = ["reranker", "broken-reranker"].map(real::model);
    let scene = scene!(&["den"], "none");
    let profile = |model: &Path| format!("model: {}\nreranking: true\nbatch_size: 512", model.display());
    scene.files.profile("rank", &profile(&whole));
    scene.apply();
    scene.files.profile("rank", &profile(&broken));
    scene.fleet("apply --yes").exits(1).says("cannot tell a right document from a wrong one").says("rolled back");
}

#[test]
fn a_projector_is_sent_an_image() {
    let projector = real::model("projector");
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", &format!("mmproj: {}", projector.display()));
    assert!(!scene.apply().stderr.contains("not checked"));
    scene.fleet("logs chat").says("image processed");

    // It loads and answers text, and an image that does not fit in one ubatch ends it.
    let allowed = "allow: {input-above-ubatch: a test}";
    scene.files.profile("chat", &format!("mmproj: {}\nubatch_size: 32\n{allowed}", projector.display()));
    scene.fleet("apply --yes").exits(1).says("crashed with SIGABRT").says("GGML_ASSERT").says("rolled back");
    scene.assert_clients_served("den", PORT);
}

#[test]
fn a_server_on_a_card_is_given_a_whole_ubatch() {
    let scene = scene!(&["den"], "user");
    scene.edit_fleet("systemd: user}", "systemd: user, gpus: [{card: RTX 3090}]}");
    scene.edit_fleet("stand-in, backend: cpu", "stand-in, backend: cuda");
    scene.bed.sh("den", "echo crash-with-full-ubatch >/srv/fault-chat").exits(0);
    scene.files.profile("chat", "runtime: stand-in\nubatch_size: 256");
    scene.fleet("apply --yes").exits(1).says("out of memory on card 0");
}

#[test]
fn a_server_whose_card_is_missing_waits_then_fails_and_never_uses_the_cpu() {
    let scene = scene!(&["den"], "user");
    scene.edit_fleet("systemd: user}", "systemd: user, gpus: [{card: RTX 3090}]}");
    let cpu_build = real::llama_server_build("9222");
    scene.edit_fleet("runtimes:\n", &format!("runtimes:\n  cuda: {{bin: {}, backend: cuda}}\n", cpu_build.display()));
    scene.files.profile("chat", "runtime: cuda\nservice: {start_timeout: 6s}");
    scene.fleet("apply --yes").exits(1).says("waiting for chat to find its cards").says("a card is missing");
    assert_eq!(scene.get("den", PORT, "/health"), None);
    scene.fleet("doctor").exits(1).says("sees no cuda device").says("the NVIDIA driver does not answer");
}
