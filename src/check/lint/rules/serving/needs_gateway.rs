use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "needs-gateway",
    severity: Severity::Error,
    summary: "A server is on demand or keeps its cache, and is not behind a gateway.",
    why: "Only a gateway can hold a request while its server loads, or while its slots are restored.",
    bad: "state: on-demand",
    good: "state: on-demand\n# fleet.yaml\nhosts: {den: {gateway: {}}}",
    can_be_allowed: false,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let (profile, host) = (server.profile, &server.profile.host);
    let needs = [
        ("state", "state: on-demand", profile.is_on_demand()),
        ("service.keep_cache", "keep_cache", profile.service.keep_cache.is_some()),
    ];
    for (key, what, _) in needs.into_iter().filter(|(.., is_set)| *is_set && !profile.is_behind_gateway) {
        let (lack, help) = match host.gateway {
            Some(_) => ("the profile is `direct`".to_owned(), "remove `direct: true`".to_owned()),
            None => (
                format!("{} has none", host.name),
                format!("add `gateway: {{}}` to `hosts.{}` in fleet.yaml; clients keep their ports", host.name),
            ),
        };
        sink.add(profile.place_or_start(key), format!("`{what}` needs a gateway, and {lack}"), help);
    }
    Ok(())
}
