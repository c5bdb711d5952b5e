//! `notify`: where hosts post the events that need a person.

use super::runtime::require;
use super::{Fault, Field, Item, Problem, SecretFile, Shape};

#[derive(Debug)]
pub enum NotifyUrl {
    Written(String),
    InFile(SecretFile),
}

pub(super) fn notify_shape() -> Shape {
    let in_file = Shape::Record(vec![
        Field::new("file", Shape::PATH, "A file on each host that holds the URL."),
        Field::new("local", Shape::PATH, "Such a file on the controller, which `apply` copies to each host."),
    ]);
    let url = Shape::Either(vec![Shape::Checked(check_url), in_file]);
    Shape::Record(vec![Field::new("url", url, "Each message is posted here, as JSON. It is never shown.")])
}

fn check_url(text: &str) -> Result<(), &'static str> {
    let uri = text.parse::<hyper::Uri>().ok().filter(|uri| uri.host().is_some_and(|host| !host.is_empty()));
    match uri.as_ref().and_then(hyper::Uri::scheme_str) {
        Some("http" | "https") => Ok(()),
        _ => Err("a URL that starts with https:// or http://"),
    }
}

impl NotifyUrl {
    pub const KEY: &str = "notify.url";

    pub(super) fn read(notify: &Item, problems: &mut Vec<Problem>) -> Option<NotifyUrl> {
        require(notify, "`notify`", &[("url", "{local: ~/.secrets/notify-url}")], problems);
        let url = notify.get("url")?;
        match (url.as_text(), url.string("file"), url.string("local")) {
            (Some(text), ..) => return Some(NotifyUrl::Written(text.into())),
            (_, Some(path), None) => return Some(NotifyUrl::InFile(SecretFile::OnHost(path))),
            (_, None, Some(path)) => return Some(NotifyUrl::InFile(SecretFile::Local(path))),
            _ if !url.is_valid() => {}
            _ => {
                let (message, help) = ("`url` needs one of `file` and `local`", "write the URL, or name one file");
                problems.push(Problem::new(Fault::InvalidValue, &url.span, message, help));
            }
        }
        None
    }

    /// The file that a host reads it from.
    pub fn file(&self) -> SecretFile {
        match self {
            NotifyUrl::Written(_) => SecretFile::Local(NotifyUrl::KEY.into()),
            NotifyUrl::InFile(file) => file.clone(),
        }
    }

    /// The first line that is not blank or a comment, if that is a URL.
    pub fn in_file(text: &str) -> Option<&str> {
        let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        first.filter(|line| check_url(line).is_ok())
    }
}
