use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "gateway-without-key",
    severity: Severity::Error,
    summary: "A gateway with no keys stands in front of a server or a gateway that has them.",
    why: "A gateway's keys guard its address, and a profile's keys guard only that profile's port. So anyone could \
          reach the model without a key, by going through the gateway.",
    bad: "api_key_file: /etc/llama/key\n# fleet.yaml\nhosts: {den: {gateway: {port: 9000}}}",
    good: "api_key_file: /etc/llama/key\n# fleet.yaml\nhosts: {den: {gateway: {port: 9000, api_key_file: /etc/llama/key}}}",
    can_be_allowed: false,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    const HELP: &str = "give this gateway an `api_key_file`";
    for host in &survey.fleet.hosts {
        let Some((gateway, _)) = host.gateway_address().filter(|(it, _)| it.api_key_file.is_none() && it.is_valid())
        else {
            continue;
        };
        let is_served = |server: &&Server| server.profile.host.name == host.name && server.profile.is_behind_gateway;
        for server in survey.servers.iter().filter(is_served).filter(|server| server.has_keys()) {
            let message =
                format!("the gateway of {} has no keys, and serves `{}`, which has", host.name, server.name());
            sink.add(gateway.place("port"), message, format!("{HELP}, or write `direct: true` in the profile"))
                .with_related(server.place(Key::ApiKeyFile), "its keys")
                .about([server.name()]);
        }
        for peer in survey.fleet.hosts_named_by(host) {
            if let Some(keyed) = peer.gateway.as_ref().filter(|other| other.api_key_file.is_some()) {
                let message = format!(
                    "the gateway of {} has no keys, and serves the models of {}, whose gateway has",
                    host.name, peer.name
                );
                sink.add(gateway.place("hosts"), message, HELP).with_related(keyed.place("api_key_file"), "its keys");
            }
        }
    }
}
