//! Files as people save them give the same result as clean ones, or a message that names the cause.

use llama_fleet::check::lint::format::page::EXAMPLE_FLEET;

use crate::fixture::Example;

const CLEAN: &str =
    "ctx_size: 32768\nflash_attn: on\ncache_type_k: q8_0\ncache_type_v: q8_0\nmetrics: true\nparallel: 2\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn encodings(text: &str) -> Vec<Vec<u8>> {
    let plain = [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        format!("%YAML 1.2\n---\n{text}...\n"),
        text.trim_end().into(),
    ];
    plain
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)])
        .collect()
}

#[test]
fn every_way_to_write_a_profile_gives_one_command() {
    let example = Example::new(CLEAN);
    let expected = example.command("chat");
    let respelled = [
        ("32768", "32k"),
        ("32768", "32K"),
        ("32768", "\"32768\""),
        ("32768", "32_768"),
        (": on", ": true"),
        (": on", ": Yes"),
        (": true", ": on"),
        ("q8_0", "Q8_0"),
        ("cache_type_", "cache-type-"),
        ("parallel: 2", "x-shared: &shared {parallel: 2, metrics: false}\n<<: *shared"),
        ("q8_0\ncache_type_v: q8_0", "&type q8_0\ncache_type_v: *type"),
    ];
    for bytes in encodings(CLEAN).into_iter().chain(respelled.map(|(from, to)| CLEAN.replace(from, to).into_bytes())) {
        example.write("fleet/profiles/chat.yaml", &bytes);
        assert_eq!(example.command("chat"), expected, "{}", String::from_utf8_lossy(&bytes));
    }
    for bytes in encodings(EXAMPLE_FLEET) {
        example.write("fleet/fleet.yaml", &bytes);
        assert_eq!(example.command("chat"), expected, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn lines_are_counted_alike_in_every_encoding() {
    let example = Example::new("{}");
    let text = "# é\nthreads: 4\nslots: false\n";
    for bytes in [text.replace('\n', "\r\n").into_bytes(), utf16(text, u16::to_le_bytes)] {
        example.write("fleet/profiles/chat.yaml", bytes);
        assert_eq!(example.places(), ["slots-hidden chat.yaml:3"]);
    }
}

#[test]
fn what_is_ambiguous_names_its_cause() {
    for (text, cause) in [
        ("threads: 4\nthreads: 8", "`threads` is set twice"),
        ("ubatch-size: 4\nubatch_size: 8", "`ubatch_size` is set twice"),
        ("sampling:\n\ttop_k: 4", "indented with a tab"),
        ("sampling:\n  top_p: 0,95", "a comma is ambiguous"),
        ("sampling: {top_p: 0,95}", "a comma is ambiguous"),
        ("ctx_size: 32,768", "a comma is ambiguous"),
        ("extra_memory: {ram: 24}", "`24` has no unit"),
        ("service: {drain_timeout: 90}", "has no unit"),
        ("threads: 4\n---\nthreads: 8", "a second YAML document"),
        ("<<<<<<< HEAD\nthreads: 4\n=======\nthreads: 8\n>>>>>>> theirs", "merge conflict"),
        ("```yaml\nthreads: 4\n```", "Markdown code fence"),
        ("threads:\u{a0}4", "no-break space"),
        ("sampling:\n\u{a0}\u{a0}top_k: 4", "no-break space"),
        ("alias: “chat”", "typographic quotes"),
    ] {
        let ran = Example::new(text).fleet("lint").exits(1).says(cause);
        assert!(ran.stdout.ends_with(": 1 error\n"), "{}", ran.stdout);
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let example = Example::new("{}");
    let level = |n: usize| format!("x-{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(","));
    for (text, limit) in [
        ("# padding\n".repeat(110_000), "limit of 1 MiB"),
        (format!("x-0: &l0 x\n{}", (1..30).map(level).collect::<String>()), "200000 values"),
        (format!("x-deep: {}", "[".repeat(100) + &"]".repeat(100)), "nested more than 64 deep"),
        (format!("x-deep: {}", "[".repeat(100_000)), "nested more than 64 deep"),
    ] {
        example.profile("chat", &text).fleet("lint").exits(1).says(limit);
    }
}

#[test]
fn a_flood_of_problems_is_cut_short() {
    let keys: String = (0..20_000).map(|number| format!("key_{number}: 1\n")).collect();
    let findings = Example::new(&keys).findings();
    assert_eq!(findings.len(), 101);
    assert!(findings.iter().any(|found| found.message.contains("more than 100 problems")));
}
