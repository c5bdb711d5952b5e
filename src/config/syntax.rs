//! Names the cause when a file is not the YAML that its writer took it for.

use std::sync::Arc;

use granit_parser::ScanError;

use super::{Fault, Problem, Source, Span};

pub const MAX_DEPTH: usize = 64;

/// What copying from a web page leaves behind. YAML reads these as text, and fails somewhere else or not at all.
pub fn refuse_pasted_marks(source: &Arc<Source>) -> Result<(), Box<Problem>> {
    const NO_BREAK_SPACE: char = '\u{a0}';
    let mut start = 0;
    for line in source.text.split_inclusive('\n') {
        if line.starts_with("```") {
            let span = Span::new(source, start..start + 3);
            return Err(syntax(&span, "this is a Markdown code fence", "remove it, and the one that closes it"));
        }
        if let Some((before, _)) = line.split_once(NO_BREAK_SPACE)
            && is_layout(before)
        {
            let span = Span::new(source, start + before.len()..start + before.len() + NO_BREAK_SPACE.len_utf8());
            return Err(syntax(&span, "this is a no-break space, which YAML takes for text", "type a plain space"));
        }
        start += line.len();
    }
    Ok(())
}

/// Whether a space after this start of a line is indentation, or parts a key from its value.
fn is_layout(before: &str) -> bool {
    let key = before.trim_start_matches([' ', '-']);
    key.is_empty()
        || key.strip_suffix(':').is_some_and(|key| key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)))
}

pub fn explain(source: &Arc<Source>, error: &ScanError) -> Box<Problem> {
    let offset = error.marker().byte_offset().unwrap_or_default();
    let span = Span::new(source, offset..offset + 1);
    // The scanner looks ahead, and so can meet its own limit before ours.
    if error.info().contains("recursion limit") {
        return too_deep(&span);
    }
    let line = source.text.lines().nth(span.start().0 - 1).unwrap_or_default();
    let indentation = &line[..line.len() - line.trim_start().len()];
    if indentation.contains('\t') {
        return syntax(&span, "this line is indented with a tab", "YAML is indented with spaces; replace the tab");
    }
    let help = if source.text.lines().any(|line| line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ")) {
        "the file holds a merge conflict; resolve it"
    } else if line.contains('"') && line.contains('\\') {
        "backslashes are escapes inside double quotes; use single quotes"
    } else {
        "check the indentation, and put quotes around a value that holds `: `, ` #` or brackets"
    };
    syntax(&span, format!("this is not valid YAML: {}", error.info()), help)
}

pub fn too_deep(span: &Span) -> Box<Problem> {
    syntax(span, format!("values are nested more than {MAX_DEPTH} deep"), "flatten them")
}

pub fn syntax(span: &Span, message: impl Into<String>, help: &str) -> Box<Problem> {
    Box::new(Problem::new(Fault::Syntax, span, message, help))
}
