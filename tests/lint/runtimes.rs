//! Runtimes that fleet gets, and a fork with a command line of its own.

use llama_fleet::config::facts::{Lock, RuntimeFacts};

use crate::fixture::Example;
use crate::support::builds;

#[test]
fn a_runtime_that_cannot_be_had_says_why() {
    let cases = [
        ("bin: /a, release: b1", "runtime `r` has `bin` and `release`"),
        ("source: {git: 'https://example.org/r', rev: x, patches: [no.patch]}", "cannot read no.patch"),
        ("source: {rev: x}", "`source` has no `git`"),
        ("image: a, engine: lxc", "must be one of podman, docker"),
        ("bin: /a, engine: docker", "has an `engine`, and no `image`"),
        ("url: 'ftp://example.org/a.tar.gz'", "must be the URL of an archive"),
        ("release: b10630", "runtime `r` is not pinned for den"),
    ];
    for (supply, cause) in cases {
        let files =
            format!("runtime: r\n# fleet.yaml\nhosts: {{den: {{runtimes: {{r: {{backend: cuda, {supply}}}}}}}}}");
        Example::new(&files).fleet("lint --strict").exits(1).says(cause);
    }
}

fn on_the_fork(profile: &str) -> Example {
    let example = Example::new(&format!("runtime: older\n{profile}"));
    let mut lock = Lock::read(&example.path("fleet")).unwrap();
    let fork = RuntimeFacts { build: builds::build("ik-2026-08").into(), ..RuntimeFacts::default() };
    lock.hosts.get_mut("den").unwrap().facts.runtimes.insert("/opt/older/llama-server".into(), fork);
    lock.write(&example.path("fleet")).unwrap();
    example
}

#[test]
fn the_fork_is_told_each_setting_in_its_own_words() {
    let example = on_the_fork(
        "context_shift: false\nui: false\nspeculative: {type: ngram-mod, n_max: 8}\nik: {fused_moe: false}",
    );
    let command = example.command("chat");
    for words in [" --context-shift off ", " --webui none ", " --spec-type ngram-mod:n_max=8 ", " --no-fused-moe "] {
        assert!(command.contains(words), "{words} is not in {command}");
    }
    assert!(!command.contains("--fit"), "{command}");
}

#[test]
fn what_one_of_the_two_lacks_is_refused_by_name() {
    on_the_fork("swa_full: true").fleet("lint").exits(1).says("has no flag for `swa_full`");
    Example::new("ik: {v_cache_hadamard: true}").fleet("lint").exits(1).says("v_cache_hadamard");
}
