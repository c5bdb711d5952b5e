//! Which replica of a model a request goes to.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// When this many are remembered, the half that has been quiet for longest is forgotten.
const MOST_CONVERSATIONS: usize = 8192;

/// The best first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Readiness {
    Ready,
    Sleeping,
    Unhealthy,
    /// These two serve a request that waits for them.
    LoadingOnDemand,
    Unloaded,
    /// Its gate is closed.
    Changing,
    Loading,
    Unreachable,
    /// It will not come by itself, for this reason.
    Stopped(String),
    Failed(String),
}

impl Readiness {
    pub fn is_to_be_asked(&self) -> bool {
        matches!(self, Readiness::LoadingOnDemand | Readiness::Unloaded)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Readiness::Ready => "ready",
            Readiness::Sleeping => "sleeping",
            Readiness::Unhealthy => "unhealthy",
            Readiness::Changing => "changing",
            Readiness::Loading | Readiness::LoadingOnDemand => "loading",
            Readiness::Unloaded => "unloaded",
            Readiness::Unreachable => "unreachable",
            Readiness::Stopped(_) => "stopped",
            Readiness::Failed(_) => "failed",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Replica {
    pub id: String,
    pub readiness: Readiness,
    /// Below zero when requests are queued for it.
    pub free_slots: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ReplicaChoice {
    Take(usize),
    /// It is not loaded, and none that is can serve.
    Ask(usize),
    Wait,
    Refuse(String),
}

#[derive(Default)]
pub struct Balancer {
    /// The replica that has each conversation's cache, and the turn at which it was last asked.
    conversations: HashMap<u64, (String, u64)>,
    /// The turn at which each replica was last given a new conversation.
    last_given: HashMap<String, u64>,
    turn: u64,
}

impl Balancer {
    /// A conversation stays where its cache is, unless that replica is full and another is not.
    pub fn choose(&mut self, replicas: &[Replica], conversation: Option<u64>) -> ReplicaChoice {
        let is_sound = |replica: &Replica| replica.readiness <= Readiness::Sleeping;
        let worst = if replicas.iter().any(is_sound) { Readiness::Sleeping } else { Readiness::Unhealthy };
        let usable = || replicas.iter().enumerate().filter(|(_, replica)| replica.readiness <= worst);
        let given = |replica: &Replica| self.last_given.get(&replica.id).copied().unwrap_or(0);
        let Some((freest, other)) = usable().min_by_key(|(_, replica)| (-replica.free_slots, given(replica))) else {
            return match replicas.iter().map(|replica| &replica.readiness).enumerate().min_by_key(|(_, it)| *it) {
                Some((index, readiness)) if readiness.is_to_be_asked() => ReplicaChoice::Ask(index),
                Some((_, Readiness::Stopped(reason) | Readiness::Failed(reason))) => {
                    ReplicaChoice::Refuse(reason.clone())
                }
                _ => ReplicaChoice::Wait,
            };
        };
        let home = conversation.and_then(|conversation| self.home_of(conversation));
        let stays = |(_, replica): &(usize, &Replica)| {
            Some(replica.id.as_str()) == home && (replica.free_slots > 0 || other.free_slots <= 0)
        };
        let staying = usable().find(stays).map(|(index, _)| index);
        let chosen = staying.unwrap_or(freest);
        self.turn += 1;
        if staying.is_none() && replicas.len() > 1 {
            self.last_given.insert(other.id.clone(), self.turn);
        }
        conversation.into_iter().for_each(|conversation| self.remember(conversation, &replicas[chosen].id));
        ReplicaChoice::Take(chosen)
    }

    pub fn home_of(&self, conversation: u64) -> Option<&str> {
        self.conversations.get(&conversation).map(|(replica, _)| replica.as_str())
    }

    fn remember(&mut self, conversation: u64, replica: &str) {
        if self.conversations.len() >= MOST_CONVERSATIONS {
            let mut turns: Vec<u64> = self.conversations.values().map(|(_, turn)| *turn).collect();
            let middle = *turns.select_nth_unstable(MOST_CONVERSATIONS / 2).1;
            self.conversations.retain(|_, (_, turn)| *turn >= middle);
        }
        self.conversations.insert(conversation, (replica.into(), self.turn));
    }
}

#[cfg(test)]
mod tests {
    use super::Readiness::*;
    use super::*;

    fn replicas<const N: usize>(list: [(Readiness, i64); N]) -> Vec<Replica> {
        let replica = |(id, (readiness, free_slots)): (usize, _)| Replica { id: id.to_string(), readiness, free_slots };
        list.into_iter().enumerate().map(replica).collect()
    }

    #[test]
    fn new_conversations_go_by_free_slots_and_then_in_turn() {
        let mut balancer = Balancer::default();
        assert_eq!(balancer.choose(&replicas([(Ready, 1), (Ready, 3)]), None), ReplicaChoice::Take(1));
        let equal = replicas([(Ready, 2), (Ready, 2)]);
        assert_eq!([1, 2, 3].map(|new| balancer.choose(&equal, Some(new))), [0, 1, 0].map(ReplicaChoice::Take));
    }

    #[test]
    fn a_conversation_leaves_its_replica_only_when_that_is_full_or_away() {
        let mut balancer = Balancer::default();
        let turns = [
            ([(Ready, 2), (Ready, 1)], 0),
            ([(Ready, 1), (Ready, 4)], 0),
            ([(Ready, -3), (Ready, 0)], 0),
            ([(Ready, 0), (Ready, 1)], 1),
            ([(Ready, 4), (Ready, 1)], 1),
            ([(Ready, -5), (Changing, 4)], 0),
            ([(Unhealthy, 4), (Ready, -5)], 1),
        ];
        for (list, chosen) in turns {
            assert_eq!(balancer.choose(&replicas(list.clone()), Some(7)), ReplicaChoice::Take(chosen), "{list:?}");
        }
    }

    #[test]
    fn a_request_waits_unless_no_replica_will_come_by_itself() {
        let choose = |list: [_; 2]| Balancer::default().choose(&replicas(list), None);
        assert_eq!(choose([(Failed("x".into()), 1), (Unreachable, 1)]), ReplicaChoice::Wait);
        assert_eq!(choose([(Failed("x".into()), 1), (Stopped("y".into()), 1)]), ReplicaChoice::Refuse("y".into()));
        assert_eq!(choose([(Loading, 1), (Unhealthy, 1)]), ReplicaChoice::Take(1));
    }

    #[test]
    fn a_replica_is_loaded_only_if_none_serves_or_is_on_its_way() {
        let choose = |list: [_; 2]| Balancer::default().choose(&replicas(list), None);
        assert_eq!(choose([(Unloaded, 1), (Ready, -3)]), ReplicaChoice::Take(1));
        assert_eq!(choose([(Unloaded, 1), (LoadingOnDemand, 1)]), ReplicaChoice::Ask(1));
        assert_eq!(choose([(Changing, 1), (Unloaded, 1)]), ReplicaChoice::Ask(1));
    }

    #[test]
    fn memory_for_conversations_is_bounded_and_keeps_the_active_ones() {
        let (mut balancer, both) = (Balancer::default(), replicas([(Ready, 1), (Ready, 1)]));
        for conversation in 1..50_000 {
            assert_eq!(balancer.choose(&both, Some(0)), ReplicaChoice::Take(0));
            balancer.choose(&both, Some(conversation));
        }
        assert!(balancer.conversations.len() <= MOST_CONVERSATIONS);
    }
}
