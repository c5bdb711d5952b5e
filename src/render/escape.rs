//! systemd's quoting, which is not the shell's. See "Quoting" in systemd.syntax(7).

/// A directive whose value is already escaped.
pub fn line(name: &str, value: impl std::fmt::Display) -> String {
    format!("{name}={value}\n")
}

/// One argument of a command, so that the process gets exactly these bytes.
pub fn argument(word: &str) -> String {
    quoted(&word.replace('%', "%%").replace('$', "$$"))
}

/// A program's path, where `$` is not special and a leading `~` is the unit's own home.
pub fn program(path: &str) -> String {
    quoted(&bare_path(path))
}

/// A path in a directive that takes one value and no quotes.
pub fn bare_path(path: &str) -> String {
    let escaped = path.replace('%', "%%");
    escaped.strip_prefix("~/").map_or_else(|| escaped.clone(), |rest| format!("%h/{rest}"))
}

/// The unit that would mount a folder, as `systemd-escape --path` names it. `None` for the root, and for a folder
/// that no unit can name.
pub fn mount_unit(folder: &std::path::Path) -> Option<String> {
    let mut name = String::new();
    let parts: Vec<&str> = folder.to_str()?.split('/').filter(|part| !["", "."].contains(part)).collect();
    for byte in parts.join("/").bytes() {
        match byte {
            b'/' => name.push('-'),
            b'.' if !name.is_empty() => name.push('.'),
            _ if byte.is_ascii_alphanumeric() || b":_".contains(&byte) => name.push(byte.into()),
            _ => name += &format!("\\x{byte:02x}"),
        }
    }
    ((1..250).contains(&name.len()) && !parts.contains(&"..")).then(|| name + ".mount")
}

/// Quotes only what needs it, so that units stay easy to read.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./,:=+@~%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    let mut text = String::from('"');
    for c in word.chars() {
        match c {
            '\\' | '"' => text.extend(['\\', c]),
            // Written by the byte: systemd refuses some valid characters, such as U+FFFE, in a unit's text.
            c if c.is_control() || is_noncharacter(c) => {
                text.extend(c.to_string().bytes().map(|byte| format!("\\x{byte:02x}")));
            }
            c => text.push(c),
        }
    }
    text + "\""
}

fn is_noncharacter(c: char) -> bool {
    matches!(c, '\u{fdd0}'..='\u{fdef}' | '\u{feff}') || u32::from(c) & 0xfffe == 0xfffe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everything_that_systemd_would_interpret_is_escaped() {
        assert_eq!(argument("--ctx-size"), "--ctx-size");
        assert_eq!(argument(""), r#""""#);
        assert_eq!(argument(";"), r#"";""#);
        assert_eq!(argument("a%hb"), "a%%hb");
        assert_eq!(argument("${X} \"\\b\n"), r#""$${X} \"\\b\x0a""#);
    }

    #[test]
    fn a_folder_is_named_as_its_mount_unit_is() {
        let unit = |folder: &str| mount_unit(folder.as_ref());
        assert_eq!(unit("/.mnt//big-disk/a b.c/").as_deref(), Some(r"\x2emnt-big\x2ddisk-a\x20b.c.mount"));
        assert_eq!([unit("/"), unit("/a/../b")], [None, None]);
    }

    #[test]
    fn a_program_keeps_its_dollar_and_finds_its_home() {
        assert_eq!(program("~/a $b/100%/fleet"), r#""%h/a $b/100%%/fleet""#);
    }
}
