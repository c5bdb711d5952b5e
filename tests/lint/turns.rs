//! Servers that take turns, on paper.

use serde_json::json;

use crate::fixture::Example;

/// Each line has a name, a state and a context, for a server on the first card.
fn on_one_card(servers: &[(&str, &str, &str)]) -> Example {
    let profile = |(number, (name, state, context)): (usize, &(&str, &str, &str))| {
        format!(
            "# {name}.yaml\nstate: {state}\nctx_size: {context}\nport: {}\ngpus: [0]\ncache_ram: 0\n",
            8080 + number
        )
    };
    Example::new(
        &(String::from_iter(servers.iter().enumerate().map(profile)) + "# fleet.yaml\nhosts: {den: {gateway: {}}}"),
    )
}

#[test]
fn fit_advises_taking_turns_and_then_shows_who_does() {
    let servers = |state| [("chat", state, "100k"), ("code", state, "60k"), ("tiny", state, "8k")];
    let refused = on_one_card(&servers("running"));
    refused.fleet("fit chat").exits(1).says("state: on-demand, here and in code, tiny");

    let example = on_one_card(&servers("on-demand"));
    example.fleet("lint --strict").exits(0);
    example.fleet("fit chat").exits(0).says("\n  chat\n  code + tiny\n");
    let turns = example.fleet("fit --format json").json()["turns"].take();
    assert_eq!(turns, json!([{"host": "den", "together": [["chat"], ["code", "tiny"]], "exhaustive": true}]));
}

#[test]
fn each_on_demand_server_is_held_to_the_running_ones_and_they_to_it() {
    let example =
        on_one_card(&[("chat", "on-demand", "100k"), ("code", "on-demand", "110k"), ("tiny", "running", "8k")]);
    assert_eq!(example.verdicts(), ["error no-room-on-demand"; 2]);
    ["fit chat", "fit tiny", "lint tiny"].into_iter().for_each(|command| drop(example.fleet(command).exits(1)));

    let solved = |example: &Example, name: &str| {
        example.fleet(&format!("fit {name} --solve ctx_size --format json")).exits(0).json()["solution"]["ctx_size"]
            .as_u64()
    };
    let beside = |other| on_one_card(&[("chat", "on-demand", "8k"), ("code", other, "40k"), ("tiny", "running", "8k")]);
    assert_eq!(solved(&beside("on-demand"), "chat"), solved(&beside("stopped"), "chat"));
    assert!(solved(&beside("on-demand"), "tiny") < solved(&beside("stopped"), "tiny"));
}

#[test]
fn without_a_gateway_the_error_says_how_to_add_one() {
    assert!(Example::new("state: on-demand").findings()[0].help.contains("add `gateway: {}` to `hosts.den`"));
}
