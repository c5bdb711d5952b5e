use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "malformed-text",
    severity: Severity::Error,
    summary: "A value is not in the form that llama-server parses.",
    why: "It exits at start on a CPU mask, a CPU range or a metadata override that it cannot read. It takes a \
          path under `chat_template` for the template itself.",
    bad: "override_kv: [tokenizer.ggml.add_bos_token=false]",
    good: "override_kv: ['tokenizer.ggml.add_bos_token=bool:false']",
    can_be_allowed: true,
    check: Check::Server(check),
};

type Form = (Key, fn(&str) -> bool, &'static str);

const FORMS: [Form; 4] = [
    (Key::ChatTemplate, is_template, "a file goes in `chat_template_file`"),
    (Key::OverrideKv, is_override, "write `KEY=TYPE:VALUE`, with int, float, bool or str as the type"),
    (Key::CpuMask, is_mask, "write hexadecimal digits, such as `ff`; a span of CPUs goes in `cpu_range`"),
    (Key::CpuRange, is_range, "write `LOW-HIGH`, such as `0-7`"),
];

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for (key, is_well_formed, help) in FORMS {
        for text in server.settings().texts(key).filter(|text| !is_well_formed(text)) {
            sink.add(server.place(key), format!("`{}` cannot be `{text}`", key.name()), help);
        }
    }
    Ok(())
}

/// See `string_parse_kv_override` in `common/common.cpp`, which keeps names and texts in 128 bytes.
fn is_override(text: &str) -> bool {
    let Some((name, typed)) = text.split_once('=') else { return false };
    name.len() < 128
        && match typed.split_once(':') {
            Some(("int", value)) => value.parse::<i64>().is_ok(),
            Some(("float", value)) => value.parse::<f64>().is_ok(),
            Some(("bool", value)) => value == "true" || value == "false",
            Some(("str", value)) => value.len() < 128,
            _ => false,
        }
}

/// A built-in template's name, or Jinja. A path would itself be taken for the template, and become every prompt.
pub fn is_template(text: &str) -> bool {
    text.contains('{') || !(text.contains('/') || text.ends_with(".jinja"))
}

fn is_mask(text: &str) -> bool {
    text.trim_start_matches("0x").chars().all(|c| c.is_ascii_hexdigit())
}

fn is_range(text: &str) -> bool {
    let is_end = |end: &str| end.is_empty() || end.parse::<u16>().is_ok_and(|cpu| cpu < 512);
    text.split_once('-').is_some_and(|(low, high)| is_end(low) && is_end(high))
}
