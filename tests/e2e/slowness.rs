//! `status NAME` and the page, on a real server that is slow for real reasons.

use serde_json::{Value, json};

use crate::scene::{PORT, Scene, eventually, scene};
use crate::support::page::Ui;
use crate::support::real;
use crate::support::run::{run, unwrapped};

impl Scene {
    #[track_caller]
    fn slowness(&self, name: &str, kind: &str) -> Value {
        eventually(|| self.status(name)["slowness"].as_array()?.iter().find(|cause| cause["kind"] == kind).cloned())
    }
}

#[test]
fn a_queue_is_counted_and_the_page_shows_it_in_a_browser() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "parallel: 1");
    scene.fleet("lock").exits(0);
    scene.apply();
    scene.crash("chat");
    scene.bring_crowd("den", 6, 100);
    scene.status_when("chat", |it| it["queued"] == 5 && it["busy_slots"] == 1 && it["prefill_per_second"].is_f64());
    scene.fleet("status chat").exits(0).says("queued for its 1 slot").says("raise `parallel`");

    let (ui, [node, script, chromium]) =
        (Ui::start(&mut scene.controller("")), real::browser_script("tests/page/deployed.js"));
    run(scene.bed.on_network(&node).args([&script, &chromium, &ui.url]).arg(scene.files.path("fleet"))).exits(0);
    assert_eq!(scene.context("den"), Some(512));
}

#[test]
fn prompts_read_again_a_rejected_draft_and_paging_are_named_and_no_prompt_is_kept() {
    let scene = scene!(&["den"], "user");
    // Its own copy, since the kernel takes no page from a process while another maps it.
    scene.bed.sh("den", &format!("cp {} /srv/own.gguf && sync /srv/own.gguf", scene.model.display())).exits(0);
    let draft = format!("speculative: {{type: draft-simple, model: {}, n_max: 8, p_min: 0}}", scene.model.display());
    scene.files.profile("chat", "port: 7100\nparallel: 1\nmodel: /srv/own.gguf");
    scene.files.profile("drafted", &format!("port: 7101\nparallel: 1\n{draft}"));
    scene.apply();
    let ask =
        |port: u16, body: Value| scene.curl("den", &format!("http://127.0.0.1:{port}/completion -d '{body}'")).unwrap();
    for word in ["quiet", "private", "secret"] {
        ask(7100, json!({"prompt": format!("{word} ").repeat(400), "n_predict": 2}));
    }
    ask(
        7101,
        json!({"prompt": "Once", "n_predict": 24, "temperature": 5, "ignore_eos": true, "seed": 1, "top_k": 1000, "min_p": 0}),
    );
    assert!(scene.slowness("chat", "cache")["message"].as_str().unwrap().contains("prompts are read again"));
    assert!(scene.slowness("drafted", "draft")["message"].as_str().unwrap().contains("mostly rejected"));
    assert!(scene.status("chat")["context_tokens"].as_u64() > Some(400));

    let pager = scene.put_script("den", "tests/e2e/page_out.py");
    scene.bed.sh("den", &format!("systemd-run {pager} {}", scene.status("chat")["pid"])).exits(0);
    scene.bring_crowd_to("den", &[7100], 1, 2);
    scene.slowness("chat", "paging");
    scene.bed.sh("den", "cd /home/op/.local/state && ! grep -rsq 'quiet quiet'").exits(0);
}

#[test]
fn servers_with_no_profile_are_listed_and_a_client_is_pointed_at_one_that_has() {
    let scene = scene!(&["den"], "user");
    scene.bed.ssh("den", r"printf '\357\273\277# ours\r\nclients-key # tests\r\nsecond\r\n' >~/'the keys'").exits(0);
    scene.edit_fleet("ssh_args:", "address: 10.213.0.2, ssh_args:");
    scene
        .files
        .profile("chat", "bind: 0.0.0.0\napi_key_file: ~/the keys")
        .profile("gone", "runtime: stand-in\nport: 7002");
    scene.fleet("lock").exits(0);
    scene.apply();
    scene.files.remove("fleet/profiles/gone.yaml");
    let by_hand = format!("{} -m {} --port 7050 -c 256 --api-key hush", scene.server.display(), scene.model.display());
    scene.bed.sh("den", &format!("systemd-run --unit by-hand --setenv HOME=/root {by_hand}")).exits(0);
    let text = eventually(|| {
        Some(unwrapped(&scene.fleet("status").stdout)).filter(|it| it.contains("by-hand.service serves"))
    });
    assert!(
        text.contains("7050, with no profile") && text.contains("it has no profile here") && !text.contains("hush"),
        "{text}"
    );

    let exported = scene.fleet("export env chat").exits(0).stdout;
    assert!(exported.contains("the keys") && !exported.contains("clients-key"), "{exported}");
    let script = format!(
        "{}\necho \"$ANTHROPIC_API_KEY $ANTHROPIC_BASE_URL\"",
        exported.replace("# curl", "curl --noproxy '*' -sSf")
    );
    let answer = run(scene.bed.on_network("sh").args(["-ec", &script])).exits(0);
    answer.says("\"choices\"").says(&format!("}}clients-key http://10.213.0.2:{PORT}\n"));
}
