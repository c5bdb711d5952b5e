use crate::base::address;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "unreachable-peer",
    severity: Severity::Error,
    summary: "A gateway is to serve the models of a host that it cannot reach.",
    why: "It reaches another host's models through that host's gateway, which needs a `port` and an address that other \
          machines can use. Under `hosts: all`, a host with no such gateway is left out, with a warning.",
    bad: "host: den\n# fleet.yaml\nhosts: {den: {gateway: {port: 9000, hosts: box}}, box: {ssh: box}}",
    good: "host: den\n# fleet.yaml\nhosts: {den: {gateway: {port: 9000, hosts: box}}, box: {ssh: box, gateway: {port: 9000, bind: 10.0.0.2}}}",
    can_be_allowed: false,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    for host in &survey.fleet.hosts {
        let Some(gateway) = &host.gateway else { continue };
        for peer in survey.fleet.hosts_named_by(host) {
            let (cause, help) = match peer.gateway_address() {
                None => ("has no gateway with a `port`", "give it one, such as `gateway: {port: 8080, bind: 0.0.0.0}`"),
                Some(_) if peer.ssh == host.ssh => continue,
                Some((its, _)) if address::is_loopback(&its.bind) => {
                    ("has its gateway on loopback", "set that gateway's `bind`")
                }
                Some((its, _)) if address::is_loopback(peer.client_address(&its.bind)) => {
                    ("has no address", "give it an `address`")
                }
                Some(_) => continue,
            };
            let message =
                format!("the gateway of {} cannot serve the models of {}, which {cause}", host.name, peer.name);
            sink.add(gateway.place("hosts"), message, help).warning_if(!gateway.hosts.contains(&peer.name));
        }
    }
}
