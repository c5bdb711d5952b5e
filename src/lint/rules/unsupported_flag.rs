use super::prelude::*;
use crate::llama::Build;
use crate::llama::argv::{self, Argument, Meaning};
use crate::llama::spell::{Unsupported, spell};
use crate::text::{closest, suggest};

pub static RULE: Rule = Rule {
    id: "unsupported-flag",
    severity: Severity::Error,
    summary: "The runtime lacks a flag or a value, or has removed it.",
    why: "llama-server exits on a flag that it does not know. Keys are spelled as each build wants them, so prefer a \
          key to `extra_args`.",
    bad: "extra_args: [-dio]",
    good: "load_mode: dio",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Gap> {
    let build = server.build.as_deref().map_err(Gap::clone)?;
    let runtime = &server.profile.runtime.name;
    for unsupported in spell(&server.resolved.flags, Some(build)).unsupported {
        match unsupported {
            Unsupported::Flag(key) => {
                let message = format!("runtime `{runtime}` has no flag for `{}`", key.name());
                sink.add(server.place(key), message, "remove the key, or use a build that has it")
            }
            Unsupported::Word { key, word, accepted } => {
                let message = format!("runtime `{runtime}` does not take `{word}` for `{}`", key.name());
                sink.add(server.place(key), message, suggest(&word, accepted.iter().map(String::as_str)))
            }
        };
    }
    let is_flag = |argument: &&Argument| !matches!(argument.meaning, Meaning::Invalid(_));
    for argument in server.resolved.arguments.iter().filter(is_flag).filter(|argument| !build.has(&argument.flag)) {
        let verb = if build.has_removed(&argument.flag) { "has removed" } else { "has no flag" };
        let span = server.profile.place_of_item("extra_args", argument.words.start);
        sink.add(span, format!("runtime `{runtime}` {verb} `{}`", argument.flag), replacement(argument, build));
    }
    Ok(())
}

fn replacement(argument: &Argument, build: &Build) -> String {
    let settings = argv::settings(std::slice::from_ref(argument));
    let as_key = settings.iter().find(|_| spell(&settings, Some(build)).unsupported.is_empty());
    match (as_key, closest(&argument.flag, build.spellings())) {
        (Some((key, value)), _) => format!("write `{}: {value}`, which is spelled as each build wants it", key.name()),
        (None, Some(near)) => format!("did you mean `{near}`?"),
        (None, None) => "remove it, or use a build that has it".into(),
    }
}
