//! Names of models that are published somewhere: on the Hugging Face Hub, or at a URL.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::{Key, Settings, SpecType, Value};

/// A published file, pinned. The lock and generations hold it, so it is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteFile {
    /// `hf:OWNER/REPO@COMMIT/PATH`, or a URL.
    pub source: String,
    pub bytes: u64,
    pub sha256: String,
}

const WEB_HOSTS: [&str; 2] = ["huggingface.co", "hf.co"];
const FORMS: &str = "write `hf:OWNER/REPO:QUANT` or `hf:OWNER/REPO/PATH.gguf`, with any `@REVISION` after REPO";

#[derive(Clone, Debug, PartialEq)]
pub enum Remote {
    Hub(HubName),
    Url { url: String, sha256: Option<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct HubName {
    /// `OWNER/REPO`.
    pub repo: String,
    /// A branch, a tag or a commit; `None` is the default branch.
    pub revision: Option<String>,
    pub file: Choice,
}

/// Which file of a repository is meant.
#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Path(String),
    /// The model in this quantization, or in the usual one.
    Model(Option<String>),
    /// The file of this kind that goes best with that model.
    Companion(Companion, Option<String>),
}

/// A file that is published beside a model. llama.cpp calls these sidecars (`common/download.cpp`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Companion {
    Mmproj,
    Mtp,
    Dspark,
    Dflash,
    Eagle3,
}

impl Companion {
    /// The drafts are in the order that llama-server prefers them.
    pub const ALL: [Companion; 5] = [Self::Mmproj, Self::Mtp, Self::Dspark, Self::Dflash, Self::Eagle3];

    /// The file that this way of drafting needs, if any is published for it.
    pub fn for_drafting(kind: SpecType) -> Option<Companion> {
        match kind {
            SpecType::Mtp => Some(Self::Mtp),
            SpecType::Dspark => Some(Self::Dspark),
            SpecType::Eagle3 => Some(Self::Eagle3),
            _ => kind.is_block().then_some(Self::Dflash),
        }
    }

    /// What its file's name holds.
    pub fn keyword(self) -> &'static str {
        ["mmproj", "mtp-", "dspark-", "dflash-", "eagle3-"][self as usize]
    }

    pub fn name(self) -> &'static str {
        self.keyword().trim_end_matches('-')
    }
}

/// Whether a value that names a GGUF file is meant as a `Remote`, and not as a path.
pub fn is_remote(text: &str) -> bool {
    ["hf:", "http://", "https://"].iter().any(|scheme| after(text.trim(), scheme).is_some())
}

/// What follows a prefix in any letter case.
fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

impl Remote {
    /// The error completes "`KEY` ...". It never repeats a URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Remote, String> {
        let text = text.trim();
        match after(text, "hf:") {
            _ if text.contains(char::is_control) => Err("holds a control character; write it on one line".into()),
            Some(name) => {
                let name = HubName::parse(name.trim_start().trim_start_matches("//"));
                name.map(Remote::Hub).ok_or_else(|| format!("names no file on the Hub; {FORMS}"))
            }
            None => parse_url(text),
        }
    }

    /// As a projector's name, `hf:OWNER/REPO` means the repository's projector.
    pub fn of_projector(text: &str) -> String {
        match Remote::parse(text) {
            Ok(Remote::Hub(HubName { repo, revision, file: Choice::Model(quant) })) => {
                HubName { repo, revision, file: Choice::Companion(Companion::Mmproj, quant) }.to_string()
            }
            _ => text.into(),
        }
    }

    /// The last part of its path, if it names one file.
    pub fn file_name(&self) -> Option<String> {
        let last = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        match self {
            Remote::Hub(HubName { file: Choice::Path(path), .. }) => Some(last(path)),
            Remote::Hub(_) => None,
            Remote::Url { url, .. } => Some(decoded(&last(url.split('?').next()?))),
        }
    }
}

fn parse_url(text: &str) -> Result<Remote, String> {
    let (url, fragment) = text.split_once('#').unwrap_or((text, ""));
    let (scheme, rest) = url.split_once("://").ok_or("is not a URL")?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    if authority.contains('@') {
        return Err("holds a user name or password, which would be written into the lock; use a URL without".into());
    }
    if WEB_HOSTS.iter().any(|host| authority.eq_ignore_ascii_case(host)) {
        let name = HubName::of_page(path.split('?').next().unwrap_or_default());
        return name.map(Remote::Hub).ok_or_else(|| format!("is not the page of a model or its file; {FORMS}"));
    }
    if authority.is_empty() || path.is_empty() || url.contains(char::is_whitespace) || !url.is_ascii() {
        return Err("is not the URL of a file; write it as a browser would copy it, with `%20` for a space".into());
    }
    let sha256 = match fragment.strip_prefix("sha256=") {
        None if fragment.is_empty() => None,
        Some(digits) if is_hex(digits, 64) => Some(digits.to_ascii_lowercase()),
        _ => return Err("may end only in `#sha256=` and the file's 64 hexadecimal digits".into()),
    };
    Ok(Remote::Url { url: format!("{}://{rest}", scheme.to_ascii_lowercase()), sha256 })
}

pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl HubName {
    /// `OWNER/REPO[@REVISION]`, and then `:TAG`, `/PATH` or nothing.
    fn parse(text: &str) -> Option<HubName> {
        let end_of =
            |text: &str, from: usize, marks: &[char]| text[from..].find(marks).map_or(text.len(), |at| from + at);
        let (repo, rest) = text.split_at(end_of(text, text.find('/')? + 1, &['@', ':', '/']));
        let (revision, rest) = match rest.strip_prefix('@') {
            // A pull request's revision is the one kind that the Hub lets hold slashes.
            Some(rest) => {
                let from = if rest.starts_with("refs/pr/") { "refs/pr/".len() } else { 0 };
                let (revision, rest) = rest.split_at(end_of(rest, from, &[':', '/']));
                (Some(decoded(revision)), rest)
            }
            None => (None, rest),
        };
        let file = match rest.split_at_checked(1) {
            None | Some(("/", "")) => Choice::Model(None),
            Some((_, path)) if path.ends_with(".gguf") => Choice::Path(path.into()),
            Some((":", tag)) => Choice::of_tag(tag)?,
            Some(_) => return None,
        };
        HubName { repo: repo.into(), revision, file }.checked()
    }

    /// The path of a repository's page, or of a file's page or download link.
    fn of_page(path: &str) -> Option<HubName> {
        let (revision, file) = match path.trim_end_matches('/').splitn(5, '/').collect::<Vec<_>>()[..] {
            [_, _] => return HubName::parse(path),
            [_, _, "tree", revision] => (revision, Choice::Model(None)),
            [_, _, "blob" | "resolve", revision, file] if file.ends_with(".gguf") => {
                (revision, Choice::Path(decoded(file)))
            }
            _ => return None,
        };
        let repo = path.split('/').take(2).collect::<Vec<_>>().join("/");
        HubName { repo, revision: Some(decoded(revision)), file }.checked()
    }

    fn checked(self) -> Option<HubName> {
        let has_parts = |path: &str| !path.split('/').any(|part| ["", ".", ".."].contains(&part));
        let is_valid = self.repo.split('/').all(is_word)
            && has_parts(&self.repo)
            && self.revision.as_deref().is_none_or(has_parts)
            && !matches!(&self.file, Choice::Path(path) if !has_parts(path));
        is_valid.then_some(self)
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

impl Choice {
    fn of_tag(tag: &str) -> Option<Choice> {
        let companion = Companion::ALL.into_iter().find_map(|kind| match after(tag, kind.name())? {
            "" => Some(Choice::Companion(kind, None)),
            rest => Some(Choice::Companion(kind, Some(rest.strip_prefix('-').filter(|rest| is_word(rest))?.into()))),
        });
        companion.or_else(|| is_word(tag).then(|| Choice::Model((tag != "latest").then(|| tag.into()))))
    }
}

impl fmt::Display for HubName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf:{}", self.repo)?;
        if let Some(revision) = &self.revision {
            write!(f, "@{}", revision.replace('/', "%2F"))?;
        }
        match &self.file {
            Choice::Path(path) => write!(f, "/{path}"),
            Choice::Model(None) => Ok(()),
            Choice::Model(Some(quant)) => write!(f, ":{quant}"),
            Choice::Companion(kind, None) => write!(f, ":{}", kind.name()),
            Choice::Companion(kind, Some(quant)) => write!(f, ":{}-{quant}", kind.name()),
        }
    }
}

/// The name that `-hf` and `-hff` mean together.
pub fn on_hub(repo: &str, file: Option<&str>) -> String {
    match file {
        Some(file) => format!("hf:{}/{file}", repo.split(':').next().unwrap_or_default()),
        None => format!("hf:{repo}"),
    }
}

/// Turns llama-server's own download flags into names under `model`, `mmproj` and `speculative.model`.
pub fn fold(settings: &mut Settings) {
    let mut take = |key| settings.remove(key).map(|value| value.to_string());
    let (file, url) = (take(Key::HfFile), take(Key::ModelUrl));
    let model = take(Key::HfRepo).map(|repo| on_hub(&repo, file.as_deref())).or(url);
    // Beside `-hfd`, `-md` names a file in that repository.
    let draft = take(Key::DraftHfRepo).map(|repo| on_hub(&repo, take(Key::DraftModel).as_deref()));
    for (key, name) in [(Key::Model, model), (Key::DraftModel, draft), (Key::Mmproj, take(Key::MmprojUrl))] {
        if let Some(name) = name {
            settings.set(key, Value::Text(name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llama::argv;

    #[test]
    fn every_way_to_write_a_name_means_one_thing() {
        let same = [
            ("hf:o/r", "hf:o/r:latest HF://o/r/ https://huggingface.co/o/r"),
            ("hf:o/r:Q4_K_M", "https://hf.co/o/r:Q4_K_M"),
            ("hf:o/r@v1.2:mmproj-F16", "hf:o/r@v1.2:MMPROJ-F16"),
            ("hf:o/r/m.gguf", "hf:o/r:m.gguf hf://o/r/m.gguf"),
            ("hf:o/r@main/d/m+.gguf", "https://huggingface.co/o/r/resolve/main/d/m%2B.gguf?download=true"),
            ("hf:o/r@refs%2Fpr%2F3/m.gguf", "hf:o/r@refs/pr/3/m.gguf https://hf.co/o/r/blob/refs%2Fpr%2F3/m.gguf"),
        ];
        for (plain, others) in same {
            for text in others.split(' ').chain([plain]) {
                let Ok(Remote::Hub(name)) = Remote::parse(text) else { panic!("{text}") };
                assert_eq!(name.to_string(), plain);
            }
        }
    }

    #[test]
    fn what_names_no_file_is_refused() {
        let names = "hf: hf:repo hf:o/ hf:/r hf:o/r: hf:o/r@ hf:o/r/d hf:o/r/../m.gguf hf:../r hf:o/é hf:o/r:a:b \
                     https://host https://hf.co/o/r/discussions https://host/m.gguf#sha256=12 http://me:secret@host/m";
        for name in names.split_whitespace() {
            assert!(is_remote(name) && !Remote::parse(name).unwrap_err().contains("secret"), "{name}");
        }
        assert!(!is_remote("./hf:o/r") && !is_remote("é"));
    }

    #[test]
    fn download_flags_become_names() {
        let folded = |line: &str| {
            let mut settings = argv::settings(&argv::parse(&shlex::split(line).unwrap(), None));
            fold(&mut settings);
            settings.iter().map(|(key, value)| format!("{}={value}", key.name())).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(folded("-hf o/r:Q8_0 -hfd o/d -md d.gguf"), "model=hf:o/r:Q8_0 speculative.model=hf:o/d/d.gguf");
        assert_eq!(folded("-hf o/r:Q8_0 -hff m.gguf -md d.gguf"), "model=hf:o/r/m.gguf speculative.model=d.gguf");
        assert_eq!(folded("-m here.gguf -mu http://h/m -mmu http://h/p"), "model=http://h/m mmproj=http://h/p");
    }
}
