//! The Markdown fit table, and `--base`.

use crate::fixture::Example;

const BEFORE: &str = "\
# grows.yaml
{port: 1, gpus: [0]}
# same.yaml
{port: 2, gpus: [1], model: qwen3-0.6b-q8_0.gguf, threads: 4}
# parked.yaml
{port: 3, gpus: [1]}
# dropped.yaml
{port: 4, gpus: [1]}
";

const AFTER: &str = "\
# grows.yaml
{port: 1, gpus: [0], ctx_size: 16k}
# same.yaml
{threads: '4', port: 2, gpus: [1], model: qwen3-0.6b-q8_0.gguf, locked: threads}
# parked.yaml
{port: 3, gpus: [1], state: stopped}
# added.yaml
{port: 5, gpus: [1], slots: false}
";

fn compare(after: &Example, before: &Example) -> String {
    after.fleet(&format!("lint --format markdown --base {}", before.root().display())).stdout
}

fn cells<'a>(page: &'a str, first: &str) -> Vec<&'a str> {
    let row = page.lines().find(|line| line.starts_with(&format!("| {first}"))).unwrap_or_else(|| panic!("{page}"));
    row.trim_matches('|').split('|').map(str::trim).collect()
}

fn action<'a>(page: &'a str, server: &str) -> &'a str {
    cells(page, &format!("`{server}`"))[6]
}

#[test]
fn the_table_says_what_happens_to_each_server() {
    let page = compare(&Example::new(AFTER), &Example::new(BEFORE));
    let actions = ["grows", "same", "parked", "dropped", "added"].map(|server| action(&page, server));
    assert_eq!(actions, ["**restart**", "", "**stop**", "**remove**", "**create**"]);
    assert!(page.starts_with("## Lint: 1 warning\n") && page.contains("| warning | slots-hidden |"), "{page}");
}

#[test]
fn memory_moves_by_at_least_the_added_cache() {
    let page = compare(&Example::new(AFTER), &Example::new(BEFORE));
    let (card, server) = (cells(&page, "den | card 0"), cells(&page, "`grows`"));
    assert_eq!((card[3], card[5]), (server[3], "fits"));
    // 8192 more tokens, at 128 KiB each.
    let change: u64 = server[3].split_once("(+").unwrap().1.trim_end_matches(')').parse().unwrap();
    assert!((1024..1200).contains(&change), "{page}");
    assert!(!cells(&page, "`same`")[3].contains('('));
}

#[test]
fn editing_a_shipped_template_restarts_its_server() {
    let with_template = |text: &str| {
        let example = Example::new("chat_template_file: chat.jinja");
        example.write("fleet/chat.jinja", text);
        example
    };
    assert_eq!(action(&compare(&with_template("a"), &with_template("a")), "chat"), "");
    assert_eq!(action(&compare(&with_template("b"), &with_template("a")), "chat"), "**restart**");
}

#[test]
fn a_server_with_no_estimate_leaves_its_host_unknown() {
    let page = Example::new("model: missing.gguf").fleet("lint --format markdown").exits(1).stdout;
    assert_eq!(cells(&page, "den | card 0")[5], "unknown");
}

#[test]
fn a_base_must_be_a_fleet_and_needs_markdown() {
    let example = Example::new("{}");
    example.fleet("lint --format markdown --base nowhere").exits(2).says("there is no fleet.yaml in nowhere");
    example.fleet("lint --base .").exits(2).says("needs `--format markdown`");
}
