//! The planner against a simulated host.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;

use super::order::can_start;
use super::*;
use crate::base::units::MIB;
use crate::config::{Manager, Site};
use crate::deploy::{
    CardUse, Expect, Generation, Heir, Launch, LiveServer, Retired, Route, Run, ServerSpec, ServerState, ServiceKind,
    Share, Step,
};
use crate::estimate::cards::Card;
use crate::estimate::{Capacity, Ledger};

const CARD_MIB: u64 = 24_000;
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

type Servers = BTreeMap<String, ServerSpec>;

fn plan(observed: &Observed, wanted: &Wanted) -> Plan {
    super::plan(observed, wanted, &MissingFiles::default(), &Default::default())
}

/// `budgets` are MiB on cards 0 and 1.
fn server(budgets: [u64; 2], port: u16) -> ServerSpec {
    let used = budgets.into_iter().enumerate().filter(|(_, mib)| *mib > 0);
    let shares: BTreeMap<_, _> =
        used.map(|(card, mib)| (card, Share { peak_mib: mib, budget_mib: mib, overhead_mib: 0 })).collect();
    let launch = Launch {
        image: None,
        engine: None,
        limits: Vec::new(),
        name: String::new(),
        state_dir: String::new(),
        backend: "cuda".into(),
        gpus: shares.keys().copied().collect(),
        start_timeout: Duration::ZERO,
        stall_timeout: Duration::ZERO,
        drain_timeout: Duration::ZERO,
        restart_limit: 0,
        restart_window: Duration::ZERO,
        env: Vec::new(),
        env_file: Vec::new(),
        is_on_demand: false,
        keep_cache: None,
        is_private: false,
        argv: vec![format!("{budgets:?} {port}")],
    };
    let expect = Expect {
        max_slowdown: None,
        alias: "m".into(),
        slots: 1,
        ctx_per_slot: None,
        is_speculative: false,
        service: ServiceKind::Completion,
        prompt: None,
        answer: None,
        timeout: None,
    };
    ServerSpec {
        build: None,
        turns: Default::default(),
        is_running: true,
        launch,
        unit: None,
        files: BTreeMap::new(),
        downloads: Vec::new(),
        inputs: Vec::new(),
        expect,
        bind: "127.0.0.1".into(),
        port,
        url: format!("http://127.0.0.1:{port}"),
        route: None,
        shares,
        ram_mib: 0,
        mapped_mib: 0,
        replaces: None,
        allows_config_ini: false,
    }
}

fn servers<const N: usize>(list: [(&str, ServerSpec); N]) -> Servers {
    list.into_iter().map(|(name, server)| (name.into(), server)).collect()
}

fn room() -> Ledger {
    let card = Card { usable: CARD_MIB * MIB, ..Card::of_memory(CARD_MIB * MIB) };
    Ledger::new(vec![Capacity { card, other_use: 0, headroom: 0 }; 2], None)
}

fn wanted(servers: Servers) -> Wanted {
    let site = Site { card_order: None, fleet: "test".into(), manager: Manager::User, state_dir: String::new() };
    Wanted { prunes: true, ..Wanted::only(servers, &site, &room()) }
}

/// A host that runs exactly these of its servers.
fn host(deployed: &Servers, up: &Servers) -> Observed {
    let state = |name| if up.contains_key(name) { ServerState::Ready } else { ServerState::Stopped };
    let generation = Generation {
        notify: None,
        speeds: BTreeMap::new(),
        number: 1,
        run: Default::default(),
        servers: deployed.clone(),
        boot_unit: None,
        gateway: None,
        stamps: BTreeMap::new(),
        pins: Default::default(),
    };
    let card = CardUse { total_mib: CARD_MIB, others_mib: Some(0), ..CardUse::default() };
    Observed {
        generation: Some(generation),
        servers: deployed
            .keys()
            .map(|name| {
                (name.clone(), LiveServer { state: state(name), runs_as: Some(name.clone()), ..LiveServer::default() })
            })
            .collect(),
        cards: [(0, card.clone()), (1, card)].into(),
        ..Observed::default()
    }
}

fn running(servers: &Servers) -> Servers {
    servers.clone().into_iter().filter(|(_, server)| server.is_running).collect()
}

/// Takes the steps, and asserts that no server starts where it does not fit. Returns what is up at the end.
fn simulate(mut up: Servers, steps: &[Step], target: &Servers) -> Servers {
    for step in steps {
        match step {
            Step::Stop(name) | Step::Remove(name) => drop(up.remove(name)),
            Step::Rename { from, to } => {
                let process = up.remove(from).expect("only a running server is renamed");
                assert_eq!(up.insert(to.clone(), process), None);
            }
            Step::Start(name) => {
                assert!(!up.contains_key(name), "{name} starts twice: {steps:?}");
                assert!(
                    can_start(&target[name], &up.values().collect::<Vec<_>>(), &room()),
                    "{name} does not fit: {steps:?}"
                );
                up.insert(name.clone(), target[name].clone());
            }
            _ => {}
        }
    }
    up
}

/// Servers that fit together, on ports that are often the same as another fleet's.
fn fitting_servers() -> impl Strategy<Value = Servers> {
    let budget = || prop::sample::select(vec![0, 0, 4000, 11_000, 20_000]);
    let candidate = proptest::option::weighted(0.7, ([budget(), budget()], 1..8u16, proptest::bool::weighted(0.85)));
    proptest::collection::vec(candidate, NAMES.len()).prop_map(|candidates| {
        let mut kept = Servers::new();
        for (name, (budgets, port, is_running)) in
            NAMES.into_iter().zip(candidates).filter_map(|(name, found)| Some((name, found?)))
        {
            let server = server(budgets, port);
            let fits = can_start(&server, &running(&kept).values().collect::<Vec<_>>(), &room());
            kept.insert(name.into(), ServerSpec { is_running: is_running && fits, ..server });
        }
        kept
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_step_overfills_a_card_and_planning_again_gives_nothing(old in fitting_servers(), new in fitting_servers()) {
        let first = plan(&host(&old, &running(&old)), &wanted(new.clone()));
        prop_assert_eq!(&first.obstacles, &[]);
        let up = simulate(running(&old), &first.steps, &first.servers);
        prop_assert_eq!(&up, &running(&new));
        let second = plan(&host(&first.servers, &up), &wanted(new));
        prop_assert!(second.is_empty() && second.steps.is_empty(), "{second:?}");
    }

    #[test]
    fn a_reversal_fits_too_and_brings_back_what_was_up(old in fitting_servers(), new in fitting_servers()) {
        let (before, wanted) = (host(&old, &running(&old)), wanted(new.clone()));
        let applied = HostPlan { host: "den".into(), plan: plan(&before, &wanted), observed: before, room: room() };
        let planner = Planner { site: &wanted.site, run: &Run::default(), observed: &host(&new, &running(&new)) };
        let steps = planner.revert(&applied, 1).steps;
        prop_assert_eq!(simulate(running(&new), &steps, &old), running(&old));
    }

    #[test]
    fn a_narrowed_plan_touches_no_other_server_and_fits_or_is_refused(old in fitting_servers(), mut new in fitting_servers()) {
        new.retain(|name, _| name == "a");
        let narrowed = plan(&host(&old, &running(&old)), &Wanted { prunes: false, ..wanted(new) });
        prop_assert!(narrowed.changes.iter().all(|change| change.name == "a"));
        prop_assert!(old.iter().all(|(name, server)| name == "a" || narrowed.servers[name] == *server));
        if narrowed.obstacles.is_empty() {
            simulate(running(&old), &narrowed.steps, &narrowed.servers);
        }
    }
}

fn steps(old: &Servers, new: Servers) -> String {
    format!("{:?}", plan(&host(old, &running(old)), &wanted(new)).steps).replace('"', "")
}

#[test]
fn a_swap_on_one_card_stops_first() {
    let (small, moe) = (servers([("small", server([21_000, 0], 1))]), servers([("moe", server([21_000, 0], 2))]));
    assert_eq!(steps(&small, moe), "[Remove(small), Start(moe)]");
}

#[test]
fn a_server_that_shrinks_goes_first_so_that_only_one_is_down_at_a_time() {
    let old = servers([("a", server([4000, 0], 1)), ("b", server([20_000, 0], 2))]);
    let new = servers([("a", server([20_000, 0], 1)), ("b", server([4000, 0], 2))]);
    assert_eq!(steps(&old, new), "[Stop(b), Start(b), Stop(a), Start(a)]");
}

#[test]
fn a_renamed_server_keeps_its_process_until_another_takes_its_old_name() {
    let (before, after) = (servers([("a", server([4000, 0], 1))]), servers([("b", server([4000, 0], 1))]));
    assert_eq!(steps(&before, after.clone()), "[Rename { from: a, to: b }]");

    let mut observed = host(&after, &after);
    observed.servers.get_mut("b").unwrap().runs_as = Some("a".into());
    assert!(plan(&observed, &wanted(after)).is_empty());
    let newcomer = Wanted { prunes: false, ..wanted(servers([("a", server([4000, 0], 2))])) };
    let [a, b] = ["a", "b"].map(String::from);
    assert_eq!(plan(&observed, &newcomer).steps, [Step::Stop(b.clone()), Step::Start(a), Step::Start(b)]);
}

#[test]
fn only_a_rollback_to_before_a_takeover_gives_the_old_unit_its_place_back() {
    let heir = servers([("a", server([4000, 0], 1))]);
    let heirs = vec![Heir { name: "a".into(), bind: "127.0.0.1".into(), port: 1 }];
    let retired = [("old".into(), Retired { was_enabled: true, was_active: true, generation: 2, heirs })].into();
    let observed = Observed { retired, ..host(&heir, &heir) };
    let reinstates = |servers, returns_to| plan(&observed, &Wanted { returns_to, ..wanted(servers) }).reinstates;
    assert_eq!(reinstates(Servers::new(), Some(1)), ["old"]);
    assert_eq!(reinstates(servers([("a", server([4000, 0], 2))]), Some(1)), ["old"]);
    for (servers, returns_to) in [(Servers::new(), None), (Servers::new(), Some(2)), (heir.clone(), Some(1))] {
        assert_eq!(reinstates(servers, returns_to), [""; 0]);
    }
}

#[test]
fn behind_a_gateway_the_new_process_starts_first_where_both_fit_and_a_new_port_restarts_nothing() {
    let gated = |mib, port| {
        let route = Route { own_port: None, aliases: Vec::new(), prefix: String::new() };
        servers([("a", ServerSpec { route: Some(route), ram_mib: 1, port, ..server([mib, 0], 1) })])
    };
    assert_eq!(steps(&gated(12_000, 1), gated(11_000, 1)), "[StartBeside(a)]");
    assert_eq!(steps(&gated(12_000, 1), gated(13_000, 1)), "[Stop(a), Start(a)]");
    assert_eq!(steps(&servers([("a", server([100, 0], 1))]), gated(200, 1)), "[Stop(a), Start(a)]");
    assert_eq!(steps(&gated(12_000, 1), gated(12_000, 2)), "[Install(a)]");
}

#[test]
fn a_held_server_is_updated_but_not_started() {
    let old = servers([("a", server([4000, 0], 1))]);
    let observed = Observed { held: BTreeSet::from(["a".into()]), ..host(&old, &Servers::new()) };
    assert!(plan(&observed, &wanted(old)).is_empty());
    assert_eq!(plan(&observed, &wanted(servers([("a", server([5000, 0], 1))]))).steps, [Step::Install("a".into())]);
}

#[test]
fn a_better_estimate_alone_changes_nothing() {
    let old = servers([("a", server([4000, 0], 1))]);
    let new = servers([("a", ServerSpec { launch: old["a"].launch.clone(), ..server([4100, 0], 1) })]);
    assert_eq!(steps(&old, new), "[]");
}

#[test]
fn cards_must_be_as_declared_and_have_room_beside_other_programs() {
    let review = |change: fn(&mut BTreeMap<usize, CardUse>)| {
        let mut observed = host(&Servers::new(), &Servers::new());
        change(&mut observed.cards);
        let obstacles = plan(&observed, &wanted(servers([("a", server([0, 20_000], 1))]))).obstacles;
        obstacles.into_iter().map(|obstacle| obstacle.message).collect::<String>()
    };
    assert_eq!(review(|cards| cards.get_mut(&1).unwrap().others_mib = Some(3000)), "");
    assert!(
        review(|cards| cards.get_mut(&1).unwrap().others_mib = Some(5000))
            .contains("other programs hold 5000 MiB of card 1")
    );
    assert!(review(|cards| cards.get_mut(&1).unwrap().total_mib = 12_000).contains("card 1 is declared with"));
    assert!(review(|cards| drop(cards.remove(&1))).contains("card 1 is missing"));
}

#[test]
fn servers_on_demand_are_verified_last_and_every_running_one_must_leave_them_room() {
    let on_demand = |mib, port| {
        let mut server = server([mib, 0], port);
        server.launch.is_on_demand = true;
        server
    };
    let before = servers([("a", on_demand(19_000, 1)), ("b", on_demand(19_000, 2)), ("c", server([4000, 0], 3))]);
    let mut observed = host(&before, &before);
    observed.servers.get_mut("b").unwrap().state = ServerState::Unloaded;
    let after = servers([("a", on_demand(18_000, 1)), ("b", on_demand(18_000, 2)), ("c", server([6000, 0], 3))]);
    let start = |name: &str| Step::Start(name.into());
    assert_eq!(
        plan(&observed, &wanted(after.clone())).steps,
        [Step::Stop("c".into()), start("c"), start("b"), start("a")]
    );

    let only_c = Wanted { prunes: false, ..wanted(servers([("c", after["c"].clone())])) };
    assert!(plan(&observed, &only_c).obstacles[0].message.contains("card 0 is 1000 MiB short"));
}
