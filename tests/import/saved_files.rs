//! A file as people really save or type it reads like a clean one.

use serde_json::Value;

use crate::{FAR_FLEET, case, profiles, tried};

type Change = fn(&str) -> String;

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

fn each_assignment(text: &str, change: fn(&str, &str) -> String) -> String {
    each_line(text, |line| {
        line.split_once('=')
            .filter(|_| !line.starts_with('#'))
            .map_or(line.into(), |(name, value)| change(name.trim(), value.trim()))
    })
}

/// The profiles of a case, once those of its files that end so are saved another way.
fn changed(name: &str, ending: &str, change: impl Fn(&str) -> Vec<u8>) -> Vec<Value> {
    let (files, inputs) = case(name, FAR_FLEET);
    for input in inputs.iter().filter(|input| input.ends_with(ending)) {
        files.write(input, change(&files.read(input)));
    }
    profiles(&tried(&files, &inputs.join(" ")))
}

#[test]
fn encodings_line_endings_and_pasting_make_no_difference() {
    let changes: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| each_line(text, |line| format!("{line}  ")).into(),
        |text| format!("\n```\n{}\n```", text.trim_end()).into(),
    ];
    for name in ["small", "giant", "wrapper", "swap", "presets", "stack", "template", "careful-script"] {
        let clean = changed(name, "", |text| text.into());
        for (index, change) in changes.into_iter().enumerate() {
            assert_eq!(changed(name, "", change), clean, "{name}, change {index}");
        }
    }
}

#[test]
fn an_assignment_may_be_written_in_any_usual_way() {
    let changes: [Change; 6] = [
        |text| each_assignment(text, |name, value| format!("{name}=\"{value}\"")),
        |text| each_assignment(text, |name, value| format!("{name}='{value}'  # it's so")),
        |text| each_assignment(text, |name, value| format!("{name}={value} # why")),
        |text| each_assignment(text, |name, value| format!("  {name} =\t{value}")),
        |text| each_assignment(text, |name, value| format!("{}={value}", name.to_lowercase())),
        |text| each_assignment(text, |name, value| format!("export {name}={value}")),
    ];
    for (name, ending, count) in
        [("small", "env", 6), ("moe", "env", 6), ("wrapper", "env", 6), ("launcher", "env", 6), ("presets", "ini", 5)]
    {
        let clean = changed(name, ending, |text| text.into());
        for (index, change) in changes.into_iter().take(count).enumerate() {
            assert_eq!(changed(name, ending, |text| change(text).into()), clean, "{name}, change {index}");
        }
    }
}

#[test]
fn letter_case_makes_no_difference_to_a_preset_or_to_a_units_extension() {
    let upper = changed("presets", "ini", |text| {
        each_assignment(text, |name, value| format!("{}={value}", name.to_uppercase())).into()
    });
    assert_eq!(upper, changed("presets", "ini", |text| text.into()));
    let (files, _) = case("wrapper", FAR_FLEET);
    files.write("llm.SERVICE", files.read("llm.service"));
    assert_eq!(profiles(&tried(&files, "llm.SERVICE"))[0]["replaces"], "llm.service");
}
