//! Limits, and addresses in a list.

use llama_fleet::config::facts::Lock;

use crate::fixture::Example;

#[test]
fn a_hosts_own_cpu_limit_is_held_against_threads() {
    let verdicts = |profile: &str| {
        let example = Example::new(profile);
        let mut lock = Lock::read(&example.path("fleet")).unwrap();
        lock.hosts.get_mut("den").unwrap().facts.cpu_limit = Some(4);
        lock.write(&example.path("fleet")).unwrap();
        example.verdicts().contains(&"warning threads-above-limit".into())
    };
    let profiles = ["threads: 8", "gpus: []", "gpus: []\nthreads: 4", "port: 8080"];
    assert_eq!(profiles.map(verdicts), [true, true, false, false]);
}

#[test]
fn fit_tells_of_a_unit_that_allows_too_little() {
    let example = Example::new("gpus: []\nload_mode: none\nservice: {unit: {MemoryMax: 2G}}");
    example.fleet("fit").says("`MemoryMax` allows 2048 MiB").says("finds an error");
}

#[test]
fn bind_takes_a_list_where_the_build_does() {
    let list = "bind: [127.0.0.1, 10.0.0.5]";
    let example = Example::new(list);
    assert!(example.command("chat").contains(" --host 127.0.0.1,10.0.0.5 "));
    assert_eq!(example.verdicts(), ["warning public-without-key"]);
    Example::new(&format!("{list}\nruntime: older")).fleet("lint").exits(1).says("this build listens on one address");
    Example::new("bind: [0.0.0.0, 127.0.0.1]").fleet("lint").exits(1).says("may be the same address");
}
