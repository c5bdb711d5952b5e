//! The scheduler on made-up hosts, with seeded arrivals, cancellations, slow and failed loads, changes and crashes.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::reach::{MEMORY_TIMEOUT, Reachable};
use super::scheduler::{Contender, Decision, Scheduler, Situation};
use crate::deploy::{Footprint, LoadStage, Order, Standing, TurnRules};
use crate::estimate::{CardLimit, Limits};

/// All times are in ticks.
const TICK: Duration = Duration::from_millis(100);
const BUSY_FOR: u32 = 2400;
const LONGEST_LOAD: u32 = 60;
const LONGEST_UNLOAD: u32 = 10;
/// For the driver to give memory back, and for two looks at that.
const LONGEST_LAG: u32 = 8;
const LOOKS: u32 = 4;
const LONGEST_REQUEST: u32 = 80;
/// Of each of two cards, and of RAM.
const SIZE: u64 = 100;

#[derive(Default)]
struct Server {
    footprint: Footprint,
    rules: TurnRules,
    standing: Standing,
    /// When its stage began, and when its load or unload ends.
    since: u32,
    until: u32,
    load_ticks: u32,
    unload_ticks: u32,
    holds_memory_until: u32,
    /// When each began, and when it gives up.
    waiters: Vec<(u32, u32)>,
    /// When each ends.
    requests: Vec<u32>,
    last_used: u32,
    /// Of a request in each tick.
    chance: f64,
}

/// A change that starts a running server's second copy, or verifies an on-demand server.
struct Change {
    footprint: Footprint,
    verifies: Option<usize>,
    /// Once it has room.
    until: Option<u32>,
}

#[derive(Default)]
struct Tally {
    longest_wait: u32,
    served: usize,
    refused: usize,
    loads: usize,
    ticks_serving: u32,
}

struct World {
    random: TestRng,
    now: u32,
    is_stormy: bool,
    tenant: Footprint,
    /// What other programs hold of card 0.
    others: u64,
    servers: Vec<Server>,
    change: Option<Change>,
    scheduler: Scheduler,
    /// The scheduler's clock starts again with it.
    started: u32,
    decision: Decision,
    look: Option<(Reachable, u32)>,
    has_news: bool,
    tally: Tally,
}

fn footprint(cards: &[(usize, u64)], ram_mib: u64) -> Footprint {
    Footprint { cards: cards.iter().copied().collect(), ram_mib }
}

impl World {
    fn new(seed: u8, servers: impl FnOnce(&mut TestRng) -> Vec<Server>) -> World {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        World {
            servers: servers(&mut random),
            random,
            now: 0,
            is_stormy: false,
            tenant: footprint(&[(0, 20)], 10),
            others: 0,
            change: None,
            scheduler: Scheduler::default(),
            started: 0,
            decision: Decision::default(),
            look: None,
            has_news: true,
            tally: Tally::default(),
        }
    }

    fn of_any_servers(seed: u8) -> World {
        let server = |random: &mut TestRng| {
            let cards: &[usize] = [&[0][..], &[0], &[1], &[0, 1], &[]][random.random_range(0..5)];
            let cards = Vec::from_iter(cards.iter().map(|card| (*card, random.random_range(15..=80))));
            let idle_timeout = random.random_bool(0.3).then(|| TICK * random.random_range(1..200));
            Server {
                footprint: footprint(&cards, random.random_range(1..=60)),
                rules: TurnRules { idle_timeout, is_warm: random.random_bool(0.25) },
                chance: [0.002, 0.02, 0.3][random.random_range(0..3)],
                ..Server::default()
            }
        };
        World::new(seed, |random| (0..random.random_range(2..=6)).map(|_| server(random)).collect())
    }

    /// As the manual states it.
    fn bound(&self) -> u32 {
        self.servers.len() as u32 * (2 * (LONGEST_LOAD + LONGEST_UNLOAD + LONGEST_LAG + LOOKS) + LONGEST_REQUEST)
    }

    fn run(&mut self) {
        while self.now < BUSY_FOR || self.servers.iter().any(|it| !it.waiters.is_empty() || !it.requests.is_empty()) {
            assert!(self.now < BUSY_FOR + 2 * self.bound(), "a request never ended");
            self.tick();
        }
    }

    fn tick(&mut self) {
        self.now += 1;
        (0..self.servers.len()).for_each(|index| self.advance(index));
        if self.is_stormy {
            self.storm();
        }
        let clock = self.clock(self.now);
        if let Some((found, began)) = self.look.take() {
            self.scheduler.reach.note(found, self.clock(began), clock);
            self.has_news = true;
        }
        // It is woken only as the gateway would wake it.
        while std::mem::take(&mut self.has_news) || self.decision.wake_at.is_some_and(|time| time <= clock) {
            self.decide();
            assert!(self.decision.wake_at.is_none_or(|time| time > clock), "it would spin");
            (0..self.servers.len()).for_each(|index| self.deliver(index));
        }
        self.tally.ticks_serving += u32::from(self.servers.iter().any(|server| !server.requests.is_empty()));
    }

    fn clock(&self, tick: u32) -> Duration {
        TICK * tick.saturating_sub(self.started)
    }

    fn advance(&mut self, index: usize) {
        let (now, random, server) = (self.now, &mut self.random, &mut self.servers[index]);
        let before = (server.standing.stage, server.waiters.len(), server.requests.len());
        server.waiters.retain(|(_, gives_up)| *gives_up > now);
        server.requests.retain(|end| *end > now);
        if server.requests.len() < before.2 {
            server.last_used = now;
        }
        match server.standing.stage {
            LoadStage::Loading if now >= server.until && self.is_stormy && random.random_bool(0.15) => {
                server.standing.failure = Some("it failed".into());
                server.end(now, random);
            }
            LoadStage::Loading if now >= server.until => {
                (server.standing.stage, server.since) = (LoadStage::Loaded, now);
                server.standing.swap_time = TICK * (server.load_ticks + server.unload_ticks);
            }
            LoadStage::Loaded if self.is_stormy && random.random_bool(0.001) => server.end(now, random),
            LoadStage::Unloading if now >= server.until => server.end(now, random),
            _ => {}
        }
        self.has_news |= before != (server.standing.stage, server.waiters.len(), server.requests.len());
        if now < BUSY_FOR && random.random_bool(server.chance) {
            server
                .waiters
                .push((now, if random.random_bool(0.2) { now + random.random_range(1..100) } else { u32::MAX }));
            self.has_news = true;
        }
    }

    fn storm(&mut self) {
        if self.random.random_bool(0.002) {
            // The gateway crashes. Its clients are cut off, and its servers go on with what they were told.
            (self.scheduler, self.started, self.decision, self.look) =
                (Scheduler::default(), self.now, Decision::default(), None);
            self.servers.iter_mut().for_each(|server| (server.waiters, server.requests) = Default::default());
            self.has_news = true;
        } else if self.change.is_none() && self.now < BUSY_FOR && self.random.random_bool(0.003) {
            let is_away = |index: &usize| self.servers[*index].holds_memory_until < self.now;
            let verifies = Some(self.random.random_range(0..self.servers.len() + 1))
                .filter(|it| *it < self.servers.len())
                .filter(is_away);
            let footprint = verifies.map_or(&self.tenant, |index| &self.servers[index].footprint).clone();
            (self.change, self.has_news) = (Some(Change { footprint, verifies, until: None }), true);
        } else if self.change.take_if(|change| change.until.is_some_and(|until| until <= self.now)).is_some() {
            self.has_news = true;
        }
    }

    fn decide(&mut self) {
        let is_steered = |index: &usize| self.change.as_ref().is_none_or(|change| change.verifies != Some(*index));
        let contender = |index: usize| {
            let server = &self.servers[index];
            Contender {
                process: index.to_string(),
                footprint: server.footprint.clone(),
                rules: server.rules,
                standing: Some(server.standing.clone()),
                is_withheld: false,
                waiting_since: server.waiters.first().map(|(since, _)| self.clock(*since)),
                requests: server.requests.len(),
                last_used: self.clock(server.last_used),
            }
        };
        let contenders = Vec::from_iter((0..self.servers.len()).filter(is_steered).map(contender));
        self.decision = self.scheduler.decide(&Situation {
            now: self.clock(self.now),
            limits: &Limits { cards: vec![CardLimit { mib: SIZE, is_unified: false }; 2], ram_mib: Some(SIZE) },
            tenants: vec![&self.tenant],
            contenders: &contenders,
            is_changing: self.change.is_some(),
            claim: self.change.as_ref().map(|change| &change.footprint),
        });
        for (process, order) in std::mem::take(&mut self.decision.orders) {
            self.carry_out(process.parse().unwrap(), order);
        }
        if self.decision.has_room_for_claim && self.change.as_ref().is_some_and(|change| change.until.is_none()) {
            self.change.as_mut().unwrap().until = Some(self.now + self.random.random_range(1..LONGEST_LOAD));
            // The agent itself waits for memory to come back, and its plan has counted other programs.
            assert!(self.held(|server| server.standing.stage != LoadStage::Unloaded).iter().all(|mib| *mib <= SIZE));
        }
        if self.decision.must_look {
            let lagging =
                |server: &Server| server.standing.stage == LoadStage::Unloaded && server.holds_memory_until > self.now;
            let [lost, ours] = [self.held(lagging), self.held(|_| false)];
            let [first, second, ram] = [0, 1, 2].map(|place| SIZE.saturating_sub(lost[place] - ours[place]));
            self.look = Some((Reachable { cards: vec![first.saturating_sub(self.others), second], ram }, self.now));
        }
    }

    /// Of each card and of RAM: by these servers, the running one, and a change that has its room.
    fn held(&self, is_counted: impl Fn(&Server) -> bool) -> [u64; 3] {
        let claim = self.change.iter().filter(|change| change.until.is_some()).map(|change| &change.footprint);
        let all = self
            .servers
            .iter()
            .filter(|server| is_counted(server))
            .map(|it| &it.footprint)
            .chain(claim)
            .chain([&self.tenant]);
        let card = |it: &Footprint, card| it.cards.get(&card).copied().unwrap_or(0);
        all.fold([0; 3], |sum, it| [sum[0] + card(it, 0), sum[1] + card(it, 1), sum[2] + it.ram_mib])
    }

    fn carry_out(&mut self, index: usize, order: Order) {
        let (now, server) = (self.now, &mut self.servers[index]);
        self.has_news = true;
        if matches!(order, Order::Unload(_)) {
            assert!(server.standing.stage == LoadStage::Loaded && server.requests.is_empty());
            assert!(now - server.since >= server.load_ticks, "it did not stay for as long as it took to load");
            server.unload_ticks = self.random.random_range(1..=LONGEST_UNLOAD);
            return (server.standing.stage, server.until) = (LoadStage::Unloading, now + server.unload_ticks);
        }
        assert_eq!(server.standing.stage, LoadStage::Unloaded);
        server.load_ticks = self.random.random_range(1..=LONGEST_LOAD);
        (server.standing.stage, server.standing.failure) = (LoadStage::Loading, None);
        (server.until, server.holds_memory_until) = (now + server.load_ticks, u32::MAX);
        self.tally.loads += 1;
        let [first, second, _] = self.held(|server| server.holds_memory_until > now);
        for (card, mib) in [(0, first + self.others), (1, second)] {
            assert!(
                mib <= SIZE || !self.servers[index].footprint.cards.contains_key(&card),
                "card {card} is overfilled at {now}"
            );
        }
        assert!(self.held(|server| server.standing.stage != LoadStage::Unloaded)[2] <= SIZE, "RAM is overfilled");
    }

    fn deliver(&mut self, index: usize) {
        let (process, server) = (index.to_string(), &mut self.servers[index]);
        let is_refused = self.decision.refused.contains_key(&process);
        let is_open = server.standing.stage == LoadStage::Loaded && !self.decision.closed.contains(&process);
        for (since, _) in server.waiters.extract_if(.., |_| is_open || is_refused) {
            server.requests.extend((!is_refused).then(|| self.now + self.random.random_range(1..=LONGEST_REQUEST)));
            *if is_refused { &mut self.tally.refused } else { &mut self.tally.served } += 1;
            (self.tally.longest_wait, self.has_news) = (self.tally.longest_wait.max(self.now - since), true);
        }
    }

    fn stages(&self) -> Vec<LoadStage> {
        self.servers.iter().map(|server| server.standing.stage).collect()
    }

    /// One request, and time enough for it.
    fn ask(&mut self, index: usize) -> Vec<bool> {
        self.servers[index].waiters.push((self.now, u32::MAX));
        self.has_news = true;
        self.pass(400)
    }

    /// Returns which are loaded then.
    fn pass(&mut self, ticks: u32) -> Vec<bool> {
        (0..ticks).for_each(|_| self.tick());
        self.stages().iter().map(|stage| *stage == LoadStage::Loaded).collect()
    }
}

impl Server {
    fn on_first_card(mib: u64) -> Server {
        Server { footprint: footprint(&[(0, mib)], 1), ..Server::default() }
    }

    fn end(&mut self, now: u32, random: &mut TestRng) {
        (self.standing.stage, self.holds_memory_until) =
            (LoadStage::Unloaded, now + random.random_range(0..=LONGEST_LAG));
        self.requests.clear();
    }
}

#[test]
fn no_wait_passes_the_bound_and_no_request_is_refused() {
    for seed in 0..60 {
        let mut world = World::of_any_servers(seed);
        world.run();
        assert!(world.tally.longest_wait <= world.bound() && world.tally.refused == 0, "seed {seed}");
    }
}

#[test]
fn through_failures_changes_crashes_and_other_programs_no_card_is_overfilled_and_every_request_ends() {
    let mut refused = 0;
    for seed in 100..160 {
        let mut world =
            World { is_stormy: true, others: [0, 25][usize::from(seed % 2)], ..World::of_any_servers(seed) };
        world.run();
        refused += world.tally.refused;
    }
    assert!(refused > 0);
}

#[test]
fn two_busy_servers_spend_half_of_the_time_serving() {
    for seed in 0..10 {
        let mut world =
            World::new(seed, |_| (0..2).map(|_| Server { chance: 0.5, ..Server::on_first_card(80) }).collect());
        world.run();
        assert!(world.tally.loads > 10 && world.tally.ticks_serving * 2 >= world.now, "seed {seed}");
    }
}

#[test]
fn the_fewest_idle_servers_on_the_card_that_is_short_are_unloaded() {
    let elsewhere = Server { footprint: footprint(&[(1, 90)], 1), ..Server::default() };
    let mut world =
        World::new(1, |_| [elsewhere].into_iter().chain([10, 10, 30, 30, 30].map(Server::on_first_card)).collect());
    assert_eq!([0, 1, 2, 3, 4].map(|index| world.ask(index))[4], [true, true, true, true, true, false]);
    world.servers[3].requests.push(u32::MAX);
    assert_eq!(world.ask(5), [true, true, true, true, false, true]);
}

#[test]
fn a_warm_server_comes_back_after_a_visitor_and_not_after_its_own_timeout() {
    let rules = |seconds, is_warm| TurnRules { idle_timeout: Some(Duration::from_secs(seconds)), is_warm };
    let servers = [rules(300, true), rules(60, false)].map(|rules| Server { rules, ..Server::on_first_card(80) });
    let mut world = World::new(1, |_| servers.into());
    assert_eq!([world.pass(100), world.ask(1), world.pass(600)], [[true, false], [false, true], [true, false]]);
    assert_eq!([world.pass(9000), world.ask(1), world.pass(600)], [[false, false], [false, true], [true, false]]);
}

#[test]
fn what_other_programs_hold_unloads_more_and_then_refuses() {
    let mut world = World { others: 25, ..World::new(1, |_| [30, 30, 70].map(Server::on_first_card).into()) };
    world.pass((MEMORY_TIMEOUT.as_millis() / TICK.as_millis()) as u32);
    assert_eq!(
        [world.ask(0), world.ask(1), world.ask(2)],
        [[true, false, false], [false, true, false], [false, true, false]]
    );
    assert_eq!((world.tally.served, world.tally.refused), (2, 1));
    world.others = 0;
    assert_eq!(world.ask(2), [false, false, true]);
}
