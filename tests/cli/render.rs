use crate::support::workspace::{TWO_CARDS, Workspace};

const PROFILE: &str = "model: /m.gguf\nctx: 4k\n";

#[test]
fn check_fails_until_the_units_are_written_and_only_our_own_are_pruned() {
    let files = Workspace::new(TWO_CARDS);
    files.profile("a", PROFILE).profile("b", PROFILE).write("units/den/fleet-mine.service", "[Service]\n");
    files.fleet("render --check").exits(1).says("create units/den/fleet-a.service");
    files.fleet("render").exits(0);
    files.fleet("render --check").exits(0);

    files.remove("fleet/profiles/b.yaml").profile("a", &PROFILE.replace("4k", "8k"));
    files.fleet("render --check").exits(1).says("+ --ctx-size 8192");
    files.fleet("render a").exits(0);
    assert!(files.path("units/den/fleet-b.service").exists());
    files.fleet("render").exits(0).says("remove units/den/fleet-b.service");
    assert!(!files.path("units/den/fleet-b.service").exists() && files.path("units/den/fleet-mine.service").exists());
}

#[test]
fn two_checkouts_render_the_same_bytes_however_their_files_were_saved() {
    let unit = |template: &str| {
        let files = Workspace::new(TWO_CARDS);
        files.profile("a", "model: ~/m.gguf\nctx: 4k\nchat_template_file: t.jinja").write("fleet/t.jinja", template);
        files.fleet("render").exits(0);
        files.read("units/den/fleet-a.service")
    };
    assert_eq!(unit("one\ntwo\n"), unit("\u{feff}one\r\ntwo\r\n"));
    assert_ne!(unit("one\ntwo\n"), unit("three\n"));
}

#[test]
fn what_cannot_be_written_faithfully_is_refused() {
    let files = Workspace::new(TWO_CARDS);
    let cases = [
        ("service: {unit: {Nice: \"1\\nExecStartPre=/bin/evil\"}}", "would run into the next line"),
        ("service: {unit: {Nice: '1\\'}}", "would run into the next line"),
        ("alias: \"a\\0b\"", "NUL"),
        ("api_key_file: \"/a\\nb\"", "control character"),
        (&format!("grammar: {}", "x".repeat(140_000)), "too long for a command line"),
    ];
    for (line, cause) in cases {
        files.profile("a", &format!("{PROFILE}{line}"));
        files.fleet("render").exits(1).says(cause).says("fleet/profiles/a.yaml:3");
        files.fleet("command a").exits(1).says(cause);
        assert!(!files.path("units").exists());
    }
}
