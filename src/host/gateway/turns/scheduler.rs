//! Decides which on-demand servers are loaded. It is pure: it is shown the host and the time, and answers with orders.
//!
//! Servers have their turns in the order of their oldest waiters. A later one may load early, but only if it fits in
//! every state that the host will pass through for those before it, so it delays none of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::reach::Reach;
use super::room::Room;
use super::victims::{self, Cost};
use crate::deploy::{Footprint, LoadStage, Order, Standing, TurnRules, UnloadReason};
use crate::estimate::Limits;

/// After a failed load: the first, which doubles up to the second.
const BACK_OFF: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];
/// Long enough for every waiter to hear that other programs have its room.
const REFUSED_FOR: Duration = Duration::from_secs(2);
/// How often a warm server looks whether other programs have given its room back.
const WARM_RETRY: Duration = Duration::from_secs(30);

/// An on-demand server at this moment. Times count from the scheduler's start.
#[derive(Clone, Debug)]
pub struct Contender {
    pub process: String,
    pub footprint: Footprint,
    pub rules: TurnRules,
    /// `None` while it has no supervisor, and so no memory.
    pub standing: Option<Standing>,
    /// A change has closed its gate.
    pub is_withheld: bool,
    pub waiting_since: Option<Duration>,
    pub requests: usize,
    pub last_used: Duration,
}

pub struct Situation<'a> {
    pub now: Duration,
    pub limits: &'a Limits,
    pub tenants: Vec<&'a Footprint>,
    pub contenders: &'a [Contender],
    pub is_changing: bool,
    /// What the change needs room for. It goes before every waiter.
    pub claim: Option<&'a Footprint>,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub orders: Vec<(String, Order)>,
    /// Servers that are sent no new request, since they are to be unloaded.
    pub closed: BTreeSet<String>,
    /// Servers whose requests are answered with this cause.
    pub refused: BTreeMap<String, String>,
    pub has_room_for_claim: bool,
    /// What other programs hold must be read before anything more can be decided.
    pub must_look: bool,
    /// When to decide again, if nothing has happened by then.
    pub wake_at: Option<Duration>,
}

#[derive(Default)]
pub struct Scheduler {
    tracks: BTreeMap<String, Track>,
    /// By waiting server, or by `None` for the claim. Choosing afresh each time could let no busy one ever drain.
    victims: BTreeMap<Option<String>, Vec<String>>,
    pub reach: Reach,
}

/// What is remembered of a server.
#[derive(Default)]
struct Track {
    stage: LoadStage,
    since: Duration,
    failures: u32,
    /// With when it ends.
    refusal: Option<(String, Duration)>,
    /// Before this it does not come back for being warm.
    rests_until: Duration,
}

/// One decision in the making.
struct Round<'a> {
    host: &'a Situation<'a>,
    /// With the memory that other programs are expected to leave.
    room: Room<'a>,
    /// What holds memory now, and then once each server that has been planned for has its turn. A claim is the index
    /// after the contenders.
    states: Vec<BTreeSet<usize>>,
    planned: BTreeSet<usize>,
    victims: BTreeMap<Option<String>, Vec<String>>,
    decision: Decision,
}

impl Contender {
    pub fn stage(&self) -> LoadStage {
        self.standing.as_ref().map_or(LoadStage::Unloaded, |standing| standing.stage)
    }

    fn swap_time(&self) -> Duration {
        self.standing.as_ref().map_or(Duration::ZERO, |standing| standing.swap_time)
    }

    fn takes_orders(&self) -> bool {
        self.standing.is_some() && !self.is_withheld
    }

    /// Such waiters must be served before the other's turn.
    fn has_waiters_from_before(&self, other: Option<&Contender>) -> bool {
        let times = self.waiting_since.zip(other.and_then(|other| other.waiting_since));
        times.is_some_and(|(own, its)| own <= its) && !self.is_withheld
    }
}

impl Decision {
    fn wake(&mut self, time: Duration) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

impl Scheduler {
    /// Each order must have moved its server's stage before this is called again.
    pub fn decide(&mut self, host: &Situation) -> Decision {
        self.follow_stages(host);
        let all = || host.contenders.iter().enumerate();
        let holders = all().filter(|(_, server)| server.stage() != LoadStage::Unloaded).map(|(index, _)| index);
        let mut round = Round {
            host,
            room: Room::new(&self.reach.expected(host.limits), host),
            states: vec![holders.collect()],
            planned: BTreeSet::new(),
            victims: BTreeMap::new(),
            decision: Decision::default(),
        };
        if host.claim.is_some() {
            let claim = host.contenders.len();
            round.decision.has_room_for_claim = round.fits_all_along(claim);
            self.make_room(&mut round, claim);
        }

        let waits = |server: &Contender| server.takes_orders() && self.tracks[&server.process].refusal.is_none();
        let mut queue = Vec::from_iter(
            all()
                .filter(|(_, server)| waits(server))
                .filter_map(|(index, server)| Some((server.waiting_since?, index))),
        );
        queue.sort();
        for &(_, index) in &queue {
            if matches!(host.contenders[index].stage(), LoadStage::Unloaded | LoadStage::Unloading) {
                self.plan_turn(&mut round, index);
            }
        }
        all().for_each(|(index, _)| self.unload_if_idle(&mut round, index));
        if queue.is_empty() && !host.is_changing {
            all().for_each(|(index, _)| self.warm_up(&mut round, index));
        }

        for (process, track) in &self.tracks {
            if let Some((cause, until)) = &track.refusal {
                round.decision.refused.insert(process.clone(), cause.clone());
                round.decision.wake(*until);
            } else if track.stage == LoadStage::Unloading {
                round.decision.closed.insert(process.clone());
            }
        }
        self.victims = round.victims;
        round.decision
    }

    fn follow_stages(&mut self, host: &Situation) {
        self.tracks.retain(|process, _| host.contenders.iter().any(|server| server.process == *process));
        self.reach.is_changing = host.is_changing;
        for server in host.contenders {
            let (track, stage) = (self.tracks.entry(server.process.clone()).or_default(), server.stage());
            track.refusal.take_if(|(_, until)| *until <= host.now || server.is_withheld);
            if stage == track.stage {
                continue;
            }
            let failure = match &server.standing {
                Some(standing) => standing.failure.clone(),
                None => (track.stage == LoadStage::Loading).then(|| "its supervisor ended while it loaded".into()),
            };
            match (stage, failure) {
                (LoadStage::Loaded, _) => track.failures = 0,
                (LoadStage::Unloaded, Some(cause)) if !server.is_withheld => {
                    let pause = BACK_OFF[0].saturating_mul(1 << track.failures.min(16)).min(BACK_OFF[1]);
                    (track.refusal, track.failures) = (Some((cause, host.now + pause)), track.failures + 1);
                }
                _ => {}
            }
            if stage == LoadStage::Unloaded {
                self.reach.freed_at = host.now;
            }
            (track.stage, track.since) = (stage, host.now);
        }
    }

    fn plan_turn(&mut self, round: &mut Round, index: usize) {
        let (host, server) = (round.host, &round.host.contenders[index]);
        let declared = Room::new(host.limits, host);
        // Outside a change, lint has been overruled, and it gets all the room that can be made.
        if host.is_changing && !declared.shortfalls_alone(index).is_empty() {
            return;
        }
        let Some(latest) = self.reach.latest(host.limits, host.now) else {
            // Victims that were chosen go on leaving, and there is nothing to look for until they have.
            let name = Some(server.process.clone());
            if self.victims.contains_key(&name) {
                self.make_room(round, index);
            }
            return round.decision.must_look |= round.victims.get(&name).is_none_or(Vec::is_empty);
        };
        if let Some(short) = round.room.taken_by_others(index, &declared) {
            let cause = format!("{short}, since other programs hold more of it than `other_use` allows");
            return self.track(server).refusal = Some((cause, host.now + REFUSED_FOR));
        }
        if server.stage() == LoadStage::Unloaded && round.fits_all_along(index) {
            let claim = round.decision.has_room_for_claim.then_some(host.contenders.len());
            if Room::new(&latest, host).can_load_now(
                index,
                &round.states[0].iter().copied().chain(claim).collect(),
                &declared,
            ) {
                self.tracks.values_mut().for_each(|track| track.rests_until = Duration::ZERO);
                return self.load(round, index);
            }
            let again_at = self.reach.wait_for_memory(host.now);
            round.decision.wake(again_at);
        }
        self.make_room(round, index);
    }

    /// Reserves its place, unless only a server that is ahead of it could give it one.
    fn make_room(&mut self, round: &mut Round, index: usize) {
        let (host, waiter) = (round.host, round.host.contenders.get(index));
        let name = waiter.map(|server| server.process.clone());
        let mut then = round.states[round.states.len() - 1].clone();
        then.remove(&index);
        let costs = then.difference(&round.planned).map(|&other| (other, self.cost(host, other, waiter)));
        let earlier =
            |other: usize| self.victims.get(&name).is_some_and(|it| it.contains(&host.contenders[other].process));
        let Some(victims) = victims::choose(&round.room, index, &then, costs.collect(), earlier) else { return };
        for &victim in &victims {
            then.remove(&victim);
            let server = &host.contenders[victim];
            if self.tracks[&server.process].stage != LoadStage::Loaded || server.has_waiters_from_before(waiter) {
                continue;
            } else if host.now < self.stay_ends(server) {
                round.decision.wake(self.stay_ends(server));
            } else if server.requests > 0 {
                round.decision.closed.insert(server.process.clone());
            } else {
                self.give(round, server, Order::Unload(UnloadReason::Room));
            }
        }
        then.insert(index);
        round.states.push(then);
        round.planned.insert(index);
        round.victims.insert(name, victims.iter().map(|&victim| host.contenders[victim].process.clone()).collect());
    }

    fn cost(&self, host: &Situation, index: usize, waiter: Option<&Contender>) -> Cost {
        let server = &host.contenders[index];
        let stage = self.tracks[&server.process].stage;
        if stage == LoadStage::Unloading {
            return Cost::default();
        }
        let is_busy = stage == LoadStage::Loading || server.requests > 0 || server.has_waiters_from_before(waiter);
        Cost {
            busy: is_busy.into(),
            not_yet_free: (is_busy || host.now < self.stay_ends(server)).into(),
            servers_swap_seconds: 1 + server.swap_time().as_secs(),
            last_used: server.last_used,
        }
    }

    /// It stays for as long as a swap takes, so that at least half of the time is spent serving.
    fn stay_ends(&self, server: &Contender) -> Duration {
        self.tracks[&server.process].since + server.swap_time()
    }

    fn unload_if_idle(&mut self, round: &mut Round, index: usize) {
        let server = &round.host.contenders[index];
        let (track, is_unused) =
            (&self.tracks[&server.process], server.requests == 0 && server.waiting_since.is_none());
        let Some(timeout) = server.rules.idle_timeout else { return };
        if track.stage != LoadStage::Loaded || !is_unused || !server.takes_orders() {
            return;
        }
        let due = (track.since.max(server.last_used) + timeout).max(self.stay_ends(server));
        if round.host.now < due {
            return round.decision.wake(due);
        }
        self.give(round, server, Order::Unload(UnloadReason::Idle));
        // Until some server is asked for, or else its timeout would give nothing back.
        self.track(server).rests_until = Duration::MAX;
    }

    fn warm_up(&mut self, round: &mut Round, index: usize) {
        let (host, server) = (round.host, &round.host.contenders[index]);
        let (track, declared) = (&self.tracks[&server.process], Room::new(host.limits, host));
        let is_away = track.stage == LoadStage::Unloaded && track.refusal.is_none() && server.takes_orders();
        if !server.rules.is_warm
            || !is_away
            || !declared.fits(index, &round.states[0])
            || track.rests_until == Duration::MAX
        {
            return;
        } else if host.now < track.rests_until {
            return round.decision.wake(track.rests_until);
        }
        match self.reach.latest(host.limits, host.now) {
            None => round.decision.must_look = true,
            Some(latest) if Room::new(&latest, host).can_load_now(index, &round.states[0], &declared) => {
                self.load(round, index)
            }
            Some(_) => {
                let again_at = if self.reach.may_come_back(host.now) {
                    self.reach.wait_for_memory(host.now)
                } else {
                    host.now + WARM_RETRY
                };
                self.track(server).rests_until = again_at;
                round.decision.wake(again_at);
            }
        }
    }

    fn load(&mut self, round: &mut Round, index: usize) {
        round.states.iter_mut().for_each(|state| state.extend([index]));
        round.planned.insert(index);
        self.give(round, &round.host.contenders[index], Order::Load);
    }

    fn give(&mut self, round: &mut Round, server: &Contender, order: Order) {
        self.track(server).stage = if order == Order::Load { LoadStage::Loading } else { LoadStage::Unloading };
        round.decision.orders.push((server.process.clone(), order));
    }

    fn track(&mut self, server: &Contender) -> &mut Track {
        self.tracks.entry(server.process.clone()).or_default()
    }
}

impl Round<'_> {
    fn fits_all_along(&self, index: usize) -> bool {
        self.states.iter().all(|state| self.room.fits(index, state))
    }
}
