//! Decides which events a person is told of. Times are in seconds, on any clock that does not jump.

use std::collections::BTreeMap;

use crate::base::count;
use crate::deploy::{EventKind, HostEvent};

/// For how long a server must serve to have recovered, and for how long a wait is only a delay.
const SETTLED: u64 = 30;
/// Trouble so soon after a recovery is flapping, and the next recovery takes this long.
const FLAPPING: u64 = 3600;

/// How a server is at this moment.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Well,
    /// It is loading, or has had an event for what is wrong.
    Away,
    /// In a way that no supervisor has an event for.
    Troubled(EventKind, String),
    /// It is not meant to run.
    Stopped,
}

#[derive(Debug, PartialEq)]
pub struct Alarm {
    pub event: HostEvent,
    /// What happened, without its subject.
    pub text: String,
}

#[derive(Default)]
pub struct Alarms {
    servers: BTreeMap<String, Watch>,
    /// One change has an event for each of its servers.
    last_undone_us: u64,
}

#[derive(Default)]
struct Watch {
    /// With when it began, and whether it has had its event.
    condition: Option<(Condition, u64, bool)>,
    episode: Option<Episode>,
    recovered_at: Option<u64>,
}

/// From a first trouble until the server has recovered.
struct Episode {
    troubles: usize,
    last_at: u64,
    has_told_of_failure: bool,
    is_flapping: bool,
}

impl Alarms {
    pub fn hear(&mut self, event: &HostEvent, now: u64) -> Option<Alarm> {
        let what = match event.kind {
            _ if !event.is_trouble() => return None,
            EventKind::Undone if std::mem::replace(&mut self.last_undone_us, event.time_us) == event.time_us => {
                return None;
            }
            EventKind::Undone => "had a change undone",
            EventKind::Booted => "has started again",
            _ => self.servers.entry(event.name.clone()).or_default().trouble(event.kind, now)?,
        };
        Some(Alarm { event: event.clone(), text: format!("{what}: {}", event.cause) })
    }

    /// Returns the kind and the cause of an event to record, once a trouble has lasted.
    pub fn see(&mut self, name: &str, condition: Condition, now: u64) -> Option<(EventKind, String)> {
        let watch = self.servers.entry(name.into()).or_default();
        watch.episode.take_if(|_| condition == Condition::Stopped);
        watch.condition.take_if(|(earlier, ..)| *earlier != condition);
        let (condition, since, has_event) = watch.condition.get_or_insert((condition, now, false));
        let Condition::Troubled(kind, cause) = condition else { return None };
        (now - *since >= SETTLED && !std::mem::replace(has_event, true)).then(|| (*kind, cause.clone()))
    }

    /// The cause for a server's recovery, when that is due.
    pub fn recovery(&mut self, name: &str, now: u64) -> Option<String> {
        let watch = self.servers.get_mut(name)?;
        let Some((Condition::Well, since, _)) = watch.condition else { return None };
        let needed = |episode: &Episode| if episode.is_flapping { FLAPPING } else { SETTLED };
        let episode = watch.episode.take_if(|episode| now - since.max(episode.last_at) >= needed(episode))?;
        watch.recovered_at = Some(now);
        Some(format!("it serves again, after {}", count(episode.troubles, "fault")))
    }

    pub fn keep_only(&mut self, is_deployed: impl Fn(&str) -> bool) {
        self.servers.retain(|name, _| is_deployed(name));
    }
}

impl Watch {
    /// An episode has one message as it begins, and one more if the server is then left failed.
    fn trouble(&mut self, kind: EventKind, now: u64) -> Option<&'static str> {
        let is_flapping = self.recovered_at.is_some_and(|time| now - time < FLAPPING);
        let new = Episode { troubles: 0, last_at: now, has_told_of_failure: false, is_flapping };
        let episode = self.episode.get_or_insert(new);
        (episode.troubles, episode.last_at) = (episode.troubles + 1, now);
        Some(match kind {
            EventKind::Failed if !std::mem::replace(&mut episode.has_told_of_failure, true) => "has failed",
            _ if episode.troubles > 1 => return None,
            _ if is_flapping => "keeps failing, and is reported again once it has served for an hour",
            EventKind::Waiting => "cannot start",
            EventKind::Unhealthy => "is unhealthy",
            EventKind::Stalled => "was replaced",
            _ => "crashed",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::EventKind::*;
    use super::*;

    fn event(time_us: u64, kind: EventKind) -> HostEvent {
        HostEvent { time_us, name: "chat".into(), kind, cause: "why".into(), lines: Vec::new() }
    }

    /// The second of each message in six hours. A server takes 5 s to load after each event.
    fn messages(happens: impl Fn(u64) -> Option<EventKind>) -> Vec<(u64, String)> {
        let (mut alarms, mut told, mut back_at) = (Alarms::default(), Vec::new(), 0);
        for now in 0..6 * 3600 {
            if let Some(kind) = happens(now) {
                back_at = if kind == Failed { u64::MAX } else { now + 5 };
                told.extend(alarms.hear(&event(now, kind), now).map(|alarm| (now, alarm.text)));
            }
            alarms.see("chat", if now >= back_at { Condition::Well } else { Condition::Away }, now);
            told.extend(alarms.recovery("chat", now).map(|cause| (now, cause)));
        }
        told
    }

    #[test]
    fn a_server_that_flaps_sends_one_message_and_one_when_it_has_recovered() {
        let told = messages(|now| (now <= 600 && now % 20 == 0).then_some(Crashed));
        assert_eq!(told, [(0, "crashed: why".into()), (635, "it serves again, after 31 faults".into())]);
    }

    #[test]
    fn slow_flapping_is_named_and_then_silent() {
        let told = messages(|now| (now <= 9000 && now % 300 == 0).then_some(Crashed));
        assert_eq!(Vec::from_iter(told.iter().map(|(time, _)| *time)), [0, 35, 300, 12_605]);
        assert!(told[2].1.starts_with("keeps failing"));
    }

    #[test]
    fn a_server_that_is_left_failed_is_reported_even_after_its_crashes() {
        let told = messages(|now| [Crashed, Crashed, Failed].get(now as usize).copied());
        assert_eq!(told, [(0, "crashed: why".into()), (2, "has failed: why".into())]);
    }

    #[test]
    fn one_undone_change_is_one_message_and_good_news_is_none() {
        let mut alarms = Alarms::default();
        let heard = [(1, Undone), (1, Undone), (2, Applied), (3, Ready), (4, Evicted), (5, Undone)];
        let told = heard.map(|(time, kind)| alarms.hear(&event(time, kind), 0).is_some());
        assert_eq!(told, [true, false, false, false, false, true]);
    }

    #[test]
    fn a_wait_has_one_event_once_it_has_lasted() {
        let mut alarms = Alarms::default();
        let waits = |now: &u64| alarms.see("chat", Condition::Troubled(Waiting, "a file".into()), *now).is_some();
        assert_eq!(Vec::from_iter((0..100).filter(waits)), [SETTLED]);
    }
}
