//! One report in each format.

use serde_json::json;

use crate::fixture::Example;

const FAULTY: &str =
    "extends: base\nruntime: older\ncache_type_v: q8_0\n# _base.yaml\ncache_type_k: q4_0\nbind: 0.0.0.0";
const FORMATS: [&str; 5] = ["text", "json", "sarif", "github", "markdown"];

#[test]
fn text_json_and_annotations() {
    let example = Example::new(FAULTY);
    for format in ["text", "json", "github"] {
        insta::assert_snapshot!(format, example.fleet(&format!("lint --format {format}")).exits(1).stdout);
    }
}

#[test]
fn sarif_ties_each_result_to_its_rule_and_place() {
    let log = Example::new(FAULTY).fleet("lint --format sarif").exits(1).json();
    assert_eq!(log["version"], "2.1.0");
    let (rules, results) = (&log["runs"][0]["tool"]["driver"]["rules"], log["runs"][0]["results"].as_array().unwrap());
    assert_eq!(results.iter().map(|result| &result["level"]).collect::<Vec<_>>(), ["warning", "error"]);
    for result in results {
        assert_eq!(rules[result["ruleIndex"].as_u64().unwrap() as usize]["id"], result["ruleId"]);
    }
    let region = json!({"startLine": 3, "startColumn": 15, "endLine": 3, "endColumn": 19});
    let place = json!({"artifactLocation": {"uri": "fleet/profiles/chat.yaml"}, "region": region});
    assert_eq!(results[1]["locations"][0]["physicalLocation"], place);
    assert_eq!(
        results[1]["relatedLocations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "fleet/profiles/_base.yaml"
    );
}

#[test]
fn a_users_text_stays_text() {
    let example = Example::new(r#""a\n::error::b` | <img src=x> [c](d) @all \e[2J 100%": 1"#);
    example.profile("odd, name", "state: stopped");
    let output = |format: &str| example.fleet(&format!("lint --format {format}")).stdout;

    let annotations = output("github");
    assert_eq!(annotations.lines().filter(|line| line.starts_with("::")).count(), 2, "{annotations}");
    assert!(annotations.contains("100%25") && annotations.contains("file=fleet/profiles/odd%2C name.yaml,"));

    let markdown = output("markdown");
    assert!(["<img", "[c]", "@all", "b` |", "\n::"].iter().all(|markup| !markdown.contains(markup)), "{markdown}");

    let sarif = output("sarif");
    assert!(sarif.contains("fleet/profiles/odd%2C%20name.yaml") && !sarif.contains("[c](d)"));
    assert!(FORMATS.iter().all(|format| !output(format).contains("\u{1b}[2J")));
}
