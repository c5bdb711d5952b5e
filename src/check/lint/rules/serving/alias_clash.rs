use std::collections::HashMap;

use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "alias-clash",
    severity: Severity::Error,
    summary: "Running servers give one alias to different models.",
    why: "A client or a proxy picks a server by that name, so answers would depend on which one it reached. \
          Replicas of one file may share an alias, wherever the file lies.",
    bad: "alias: chat\n# other.yaml\nalias: chat\nport: 8081\nmodel: qwen3-0.6b-q8_0.gguf",
    good: "alias: chat\n# other.yaml\nalias: chat\nport: 8081",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    let mut first_with: HashMap<&str, &Server> = HashMap::new();
    for server in survey.servers.iter().filter(|server| server.profile.is_running && server.profile.is_whole) {
        let alias = server.settings().text(Key::Alias).unwrap_or_default();
        let first = *first_with.entry(alias).or_insert(server);
        if first.name() == server.name() {
            continue;
        }
        match (first.model(), server.model()) {
            (Ok(a), Ok(b)) if a.identity == b.identity => {}
            (Ok(_), Ok(_)) => {
                let message = format!("`{}` and `{}` serve different models as `{alias}`", first.name(), server.name());
                sink.add(server.place(Key::Alias), message, "give one of them another `alias`")
                    .with_related(first.place(Key::Alias), format!("`{}` takes it here", first.name()))
                    .about([first.name(), server.name()]);
            }
            (Err(blocker), _) | (_, Err(blocker)) => sink.skip(server.profile, &blocker),
        }
    }
}
