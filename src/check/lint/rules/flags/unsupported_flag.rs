use itertools::Itertools;

use crate::base::suggest;
use crate::check::lint::prelude::*;
use crate::llama::spell::{Unsupported, spell};
use crate::llama::{Argument, Kind, argv, successors};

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

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let build = server.known_build()?;
    let (profile, runtime) = (server.profile, &server.profile.runtime.name);
    for unsupported in spell(&server.resolved.flags, Some(build)).unsupported {
        match unsupported {
            Unsupported::Flag(key) => {
                let message = format!("runtime `{runtime}` has no flag for `{}`", key.name());
                sink.add(server.place(key), message, "remove the key, or use a build that has it")
            }
            Unsupported::Word { key, word, accepted } => {
                let message = format!("runtime `{runtime}` does not take `{word}` for `{}`", key.name());
                sink.add(server.place(key), message, other_word(key, &word, &accepted))
            }
        };
    }
    for argument in server.resolved.arguments.iter().filter(|argument| !matches!(argument.meaning, Meaning::Invalid(_)))
    {
        let (flag, span) = (&argument.flag, profile.place_of_item("extra_args", argument.words.start));
        if !build.has(flag) {
            let verb = if build.has_removed(flag) { "has removed" } else { "has no flag" };
            sink.add(span, format!("runtime `{runtime}` {verb} `{flag}`"), replacement(argument, build));
        } else if let Meaning::Set(key, _) = argument.meaning
            && let Some(text) = profile.extra_args[argument.words.clone()].get(1)
            && let Some(word) = refused_word(server, build, key, text)
        {
            let help = as_key(argument, build).unwrap_or_else(|| other_word(key, &word, build.words(key)));
            sink.add(span, format!("runtime `{runtime}` does not take `{word}` for `{flag}`"), help);
        }
    }
    Ok(())
}

/// `extra_args` reach the server as they are, without the respelling that keys get.
fn refused_word(server: &Server, build: &Build, key: Key, text: &str) -> Option<String> {
    let (kind, accepted) = (key.setting().kind, build.words(key));
    let is_refused = |word: &&str| match kind.item().unwrap_or(kind) {
        Kind::Layers => accepted.is_empty() && word.parse::<i64>().is_err(),
        // Synonyms for on and off are not listed.
        Kind::Choice(choices) if choices.contains(&"on") => false,
        Kind::Choice(_) | Kind::CacheType => {
            let listed_name = server.profile.normalised_value(key, Value::text(*word)).to_string();
            !accepted.is_empty() && !accepted.contains(&listed_name)
        }
        _ => false,
    };
    text.split(',').find(is_refused).map(str::to_owned)
}

fn other_word(key: Key, word: &str, accepted: &[String]) -> String {
    if key.setting().kind == Kind::CacheType
        && CacheType::find(word, &[]).is_none()
        && closest(word, CacheType::stock_names()).is_none()
    {
        return format!("a fork's type needs that fork's binary; this one has {}", accepted.join(", "));
    }
    suggest(word, accepted.iter().map(String::as_str))
}

/// The key that says the same, if this build can be told it.
fn as_key(argument: &Argument, build: &Build) -> Option<String> {
    let settings = argv::settings(std::slice::from_ref(argument));
    let (key, value) = settings.iter().find(|(key, _)| key.setting().is_profile_key())?;
    let written = match key.name().split_once('.') {
        Some((group, name)) => format!("{group}: {{{name}: {value}}}"),
        None => format!("{}: {value}", key.name()),
    };
    let is_supported = spell(&settings, Some(build)).unsupported.is_empty();
    is_supported.then(|| format!("write `{written}`, which is spelled as each build wants it"))
}

fn replacement(argument: &Argument, build: &Build) -> String {
    let near = || closest(&argument.flag, build.spellings()).map(|near| format!("did you mean `{near}`?"));
    let keys = successors::of_flag(&argument.flag).iter().filter(|key| build.supports(**key));
    let keys = keys.map(|key| format!("`{}`", key.name())).join(" or ");
    let successor = (!keys.is_empty()).then(|| format!("its successor is the key {keys}"));
    as_key(argument, build)
        .or(successor)
        .or_else(near)
        .unwrap_or_else(|| "remove it, or use a build that has it".into())
}
