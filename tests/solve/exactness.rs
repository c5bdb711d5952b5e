//! The search finds what trying everything finds.

use llama_fleet::check::solve::{Goal, NoSolution, WhatIf};
use llama_fleet::config::edit::Edit;
use llama_fleet::estimate;
use llama_fleet::estimate::{Capacity, Estimate, Ledger};
use llama_fleet::llama::gguf::Metadata;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::server::Server;
use crate::support::seeded;

const LAYERS: usize = 5;
const MODELS: [&str; 5] =
    ["qwen3-30b-a3b-q4_k_m", "glm47-flash-q4_k_m", "qwen36-35b-a3b-q6_k", "gpt-oss-20b-mxfp4", "granite4-tiny-q6_k"];
const OPTIONS: [&str; 7] = [
    "-fa off",
    "-ctk q8_0 -ctv q8_0",
    "-nkvo",
    "-kvu",
    "--load-mode none",
    "-ot attn_output=CUDA0",
    "--n-cpu-moe 2 --moe-cache-mib 99",
];

/// Each goal, with every value that it may take, the best first.
const GOALS: [(&str, &[&str]); 5] = [
    ("ctx_per_slot=..1536", &["1536", "1280", "1024", "768", "512", "256"]),
    ("ubatch_size=128..", &["1024", "768", "512", "256", "128"]),
    ("parallel=..4", &["4", "3", "2", "1"]),
    ("n_cpu_moe", &["0", "1", "2", "3", "4", "5"]),
    ("n_gpu_layers", &["all", "5", "4", "3", "2", "1", "0"]),
];

fn cut_short(model: &str, args: &str, cards: usize) -> Server {
    let mut server = Server::new(model, args).on(cards, "3090");
    server.model.metadata.insert("block_count".into(), Metadata::Integer(LAYERS as i64));
    server
}

/// A host with exactly this much room on each card.
fn host(server: &Server, rooms: &[u64], ram: Option<u64>) -> Ledger {
    let capacity = |(card, room): (&llama_fleet::estimate::cards::Card, &u64)| Capacity {
        card: card.clone(),
        other_use: card.usable.saturating_sub(*room),
        headroom: 0,
    };
    Ledger::new(server.cards.iter().zip(rooms).map(capacity), ram)
}

fn tightest(host: &Ledger, estimate: &Estimate) -> i128 {
    estimate.devices.iter().map(|device| host.spare_on(device.gpu) - i128::from(device.budget())).min().unwrap()
}

/// Every way to deal the layers to the cards in order.
fn splits(layers: usize, cards: usize) -> Vec<Vec<usize>> {
    if cards == 1 {
        return vec![vec![layers]];
    }
    let starting_with =
        |first| splits(layers - first, cards - 1).into_iter().map(move |rest| [vec![first], rest].concat());
    (0..=layers).flat_map(starting_with).collect()
}

/// The first combination that fits, and the most room that any split of it leaves.
fn brute_force(
    what_if: &WhatIf,
    edits: &[Edit],
    goals: &[(&str, &[&str])],
    is_split: bool,
) -> Option<(Vec<Edit>, i128)> {
    if let Some(((goal, values), later)) = goals.split_first() {
        let with = |value: &&str| [edits, &[Edit::parse(goal.split('=').next().unwrap(), value).unwrap()]].concat();
        return values.iter().find_map(|value| brute_force(what_if, &with(value), later, is_split));
    }
    let on_cards = what_if.settings(edits).int(llama_fleet::llama::Key::NGpuLayers).map_or(LAYERS + 1, |n| n as usize);
    let with_split = |shares| [edits, &[Edit::parse("tensor_split", &format!("{shares:?}")).unwrap()]].concat();
    let candidates = match is_split {
        true => splits(on_cards, what_if.gpus.len()).into_iter().map(with_split).collect(),
        false => vec![edits.to_vec()],
    };
    let estimates = candidates.iter().map(|edits| what_if.estimate(edits).unwrap());
    let rooms =
        estimates.filter(|found| what_if.has_room_for(found)).map(|found| tightest(&what_if.neighbours, &found));
    Some((edits.to_vec(), rooms.max()?))
}

proptest! {
    #![proptest_config(seeded(std::env::var("SOLVER_CASES").map_or(120, |cases| cases.parse().unwrap())))]

    #[test]
    fn any_keys_in_any_order_agree_with_brute_force(
        model in select(&MODELS[..]),
        options in subsequence(OPTIONS.to_vec(), 0..3),
        goals in subsequence(GOALS.to_vec(), 0..4).prop_shuffle(),
        percents in prop::collection::vec(60..125u64, 1..4),
        ram_percent in prop::option::weighted(0.3, 90..400u64),
        is_split: bool,
    ) {
        let is_split = percents.len() > 1 && (is_split || goals.is_empty());
        let args = format!("-c 2048 -np 2 -b 1024 -ub 512 -fa on {}", options.join(" "));
        let server = cut_short(model, &args, percents.len());
        let now = server.estimate();
        let rooms = Vec::from_iter(now.devices.iter().zip(&percents).map(|(device, percent)| device.budget() * percent / 100));
        let host = host(&server, &rooms, ram_percent.map(|percent| now.ram.required() * percent / 100));
        let asked = goals.iter().map(|(goal, _)| *goal).chain(is_split.then_some("tensor_split"));
        let asked = Vec::from_iter(asked.map(|goal| goal.parse::<Goal>().unwrap()));

        let (solved, expected) = server.with_what_if(&host, |what_if| {
            (what_if.solve(&[], &asked), brute_force(what_if, &[], &goals, is_split))
        });
        let solved = match solved {
            Ok(solution) => Some((solution.edits[..goals.len()].to_vec(), tightest(&host, &solution.estimate))),
            Err(NoSolution::NothingFits) => None,
            Err(other) => panic!("{other}"),
        };
        prop_assert_eq!(solved, expected);
    }

    /// What the search skips on: with no gaps in the compute buffer, more context or a larger batch never takes less.
    #[test]
    fn the_floor_rises_steadily_and_the_stack_is_below_it(
        model in select(&MODELS[..]),
        options in subsequence(OPTIONS.to_vec(), 0..3),
        [context, more_context] in [1..200u64, 0..3],
        [ubatch, more_ubatch] in [1..64u64, 0..3],
        cards in 1..4usize,
    ) {
        let sized = |context: u64, ubatch: u64| {
            cut_short(model, &format!("-c {} -np 1 -b 4096 -ub {} {}", context * 256, ubatch * 32, options.join(" ")), cards)
        };
        let floors = |server: &Server| Vec::from_iter(server.estimate().devices.iter().map(|device| device.budget() - device.waste));
        let smaller = sized(context, ubatch);
        let (lower, higher) = (floors(&smaller), floors(&sized(context + more_context, ubatch + more_ubatch)));
        prop_assert!(lower.iter().zip(&higher).all(|(lower, higher)| lower <= higher), "{lower:?} {higher:?}");

        let stack = smaller.with_workload(estimate::stack).unwrap();
        let stacked: u64 = stack.cards.iter().map(|(_, own)| own).chain(&stack.layers).sum();
        prop_assert!(stacked <= lower.iter().sum());
    }
}
