//! What `tune` would try for the sample's 35B model on its RTX 3090.

use std::collections::BTreeMap;

use llama_fleet::check::solve::WhatIf;
use llama_fleet::check::tune::{CandidateSpec, Candidates};
use llama_fleet::config::facts::Lock;
use llama_fleet::config::survey::Survey;
use llama_fleet::config::{Fleet, folder};
use llama_fleet::host::probe;

use crate::support::repository;
use crate::support::workspace::Workspace;

#[test]
fn by_default_they_lie_along_the_edge_of_what_fits() {
    let sample = repository().join("fleet");
    let fleet = Fleet::read(&folder::read(&sample).unwrap(), |_, _| false);
    let facts = probe::gather_facts(&fleet, &Lock::read(&sample).unwrap(), BTreeMap::new());
    let survey = Survey::new(&fleet, &facts);
    let server = survey.server("moe").unwrap();
    let spec = CandidateSpec { combinations: Vec::new(), goals: &[], prompt_tokens: 2048, port: 40000 };
    let candidates = Candidates::new(&WhatIf::of(&survey, server).unwrap(), &spec).unwrap();

    let value = |key: &str, values: &[String]| -> u64 {
        values[candidates.keys.iter().position(|known| *known == key).unwrap()].parse().unwrap()
    };
    let tried = candidates.list.iter().filter(|candidate| candidate.server.is_ok());
    let pairs: Vec<_> = tried.map(|it| (value("n_cpu_moe", &it.values), value("ubatch_size", &it.values))).collect();
    // The two that an operator kept after a sweep by hand, and the first again without speculation.
    assert_eq!(pairs[..2], [(32, 1024), (32, 1024)]);
    assert!(pairs.iter().any(|&(offloaded, batch)| batch == 2048 && (33..=34).contains(&offloaded)), "{pairs:?}");

    let files = Workspace::sample();
    for (offloaded, batch) in pairs {
        let fit = |offloaded| files.fleet(&format!("fit moe --set n_cpu_moe={offloaded} --set ubatch_size={batch}"));
        fit(offloaded).exits(0);
        fit(offloaded - 1).exits(1);
    }
}
