//! Paths as text: they may be another machine's, start with `~`, or be partly unknown.

use super::is_known;
use crate::config::is_host_path;

pub fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

pub fn stem(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or(file_name(path), |(stem, _)| stem)
}

pub fn extension(path: &str) -> String {
    file_name(path).rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default()
}

pub fn parent(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some(("", _)) => "/",
        Some((parent, _)) => parent,
        None if path.starts_with('/') => "/",
        None => ".",
    }
}

/// Whether it starts at the working folder. One that starts with an unknown might not.
pub fn is_relative(path: &str) -> bool {
    !is_host_path(path) && is_known(&path[..path.ceil_char_boundary(1)])
}

/// The path as seen from a folder, without `.` and `..`.
pub fn join(folder: &str, path: &str) -> String {
    let whole = if is_relative(path) { format!("{folder}/{path}") } else { path.into() };
    let mut parts: Vec<&str> = Vec::new();
    for (index, part) in whole.split('/').enumerate() {
        match (part, parts.last()) {
            ("" | ".", _) if index > 0 => {}
            ("..", Some(&"")) => {}
            ("..", Some(last)) if is_known(last) && !["~", ".", ".."].contains(last) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    if parts == [""] { "/".into() } else { parts.join("/") }
}

/// The rest of a path that is the folder, or is inside it.
pub fn inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_are_worked_out_as_far_as_is_safe() {
        assert_eq!(join("/a/b", "./../c//d"), "/a/c/d");
        assert_eq!(join("/a", "../.."), "/");
        assert_eq!(join("~", "../x"), "~/../x");
        assert_eq!(join("/a", "~/x"), "~/x");
    }
}
