//! Formats that would be misread as one of ours, and so are refused by name.

use super::InputFormat;
use crate::import::{InputFile, before_comment, path};

const BATCH: &str = "a Windows batch file";
const POWERSHELL: &str = "a PowerShell script";
const TEMPLATE: &str = "a Jinja or Helm template";

/// `look` is what it would otherwise be read as.
pub fn name(input: &InputFile, look: InputFormat) -> Option<&'static str> {
    let has_line = |test: fn(&str) -> bool| input.text.lines().any(|line| test(before_comment(line, "#")));
    Some(match path::extension(&input.path).as_str() {
        "bat" | "cmd" => BATCH,
        "ps1" | "psm1" => POWERSHELL,
        "nix" => "a Nix expression",
        "j2" | "jinja" | "jinja2" => TEMPLATE,
        // A script may hold anything in its quotes and here-documents.
        _ if input.text.starts_with("#!") => return None,
        _ if has_line(|line| line.eq_ignore_ascii_case("@echo off")) => BATCH,
        _ if has_line(|line| line.starts_with("$env:")) => POWERSHELL,
        _ if look != InputFormat::Script && has_line(has_template_mark) => TEMPLATE,
        _ => return None,
    })
}

/// A chat template is Jinja too, and Docker's own formats have `{{ .Name }}`.
fn has_template_mark(line: &str) -> bool {
    let is_variable = |rest: &str| rest.starts_with(|c: char| c.is_ascii_lowercase()) || rest.starts_with(".Values");
    !line.contains("template") && (line.starts_with("{%") || line.split("{{ ").skip(1).any(is_variable))
}
