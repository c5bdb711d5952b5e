use std::collections::HashMap;

use crate::base::address::addresses_overlap;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "port-clash",
    severity: Severity::Error,
    summary: "Two running servers on one host have the same port.",
    why: "A newer build fails to bind. Older ones share the port in silence, and requests are split between the two \
          models. A stopped profile claims no port.",
    bad: "port: 7770\n# other.yaml\nport: 7770",
    good: "port: 7770\n# other.yaml\nport: 7771",
    can_be_allowed: false,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    let mut claims: HashMap<(&str, u16), Vec<&Server>> = HashMap::new();
    // A profile whose `port` could not be read is left with the default, which it did not ask for.
    let has_port = |server: &&Server| server.profile.is_whole || server.profile.settings.has(Key::Port);
    for server in survey.servers.iter().filter(|server| !server.profile.is_stopped()).filter(has_port) {
        let (host, Some(port)) = (server.profile.host.name.as_str(), server.own_port()) else { continue };
        if let Some((gateway, _)) = server
            .profile
            .host
            .gateway_address()
            .filter(|(gateway, its)| *its == port && addresses_overlap(&gateway.bind, bind(server)))
        {
            let message = format!("`{}` and the gateway both use port {port} on {host}", server.name());
            sink.add(
                server.place(Key::Port),
                message,
                "give one of them another `port`; behind the gateway, a profile needs none",
            )
            .with_related(gateway.place("port"), "the gateway takes it here")
            .about([server.name()]);
        }
        let earlier = claims.entry((host, port)).or_default();
        if let Some(first) = earlier.iter().find(|other| addresses_overlap(bind(other), bind(server))) {
            let message = format!("`{}` and `{}` both use port {port} on {host}", first.name(), server.name());
            sink.add(server.place(Key::Port), message, "give one of them another `port`, or `state: stopped`")
                .with_related(first.place(Key::Port), format!("`{}` takes it here", first.name()))
                .about([first.name(), server.name()]);
        }
        earlier.push(server);
    }
}

fn bind<'a>(server: &'a Server) -> &'a str {
    server.settings().text(Key::Bind).unwrap_or_default()
}
