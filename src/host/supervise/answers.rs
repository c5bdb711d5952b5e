//! Decides when to ask a server a real request, and whether it can answer one. It may be alive and fail them all.

use std::time::Duration;

use super::output::LoggedRequests;

/// A client's mistake can look like the server's, so these only raise the question.
const ERRORS_IN_A_ROW: u32 = 3;
/// Our request takes a slot's cached prompt away. One this short is not missed.
const CHEAP_TOKENS: u64 = 256;
/// An unused server is asked after the first of these, and then less often, down to the second.
const INTERVALS: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(600)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its clients' requests fail, or ours did.
    Errors,
    Routine,
}

/// Each has the server's own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failing {
    /// A chat template is at fault, as a rule, and a restart would not mend that.
    OfChats(String),
    OfEverything(String),
}

pub struct Answers {
    /// False for one that sleeps, or whose log would not show a prompt that is worth keeping.
    may_ask_by_routine: bool,
    /// The last time that it answered anybody, or was asked, and its log then.
    last: (Duration, LoggedRequests),
    interval: Duration,
    /// With when it began.
    refusal: Option<(Failing, Duration)>,
}

impl Answers {
    pub fn new(may_ask_by_routine: bool) -> Answers {
        Answers { may_ask_by_routine, last: Default::default(), interval: INTERVALS[0], refusal: None }
    }

    /// `now` counts from when it became ready.
    pub fn reason_to_ask(&mut self, now: Duration, log: LoggedRequests, is_idle: bool) -> Option<Reason> {
        if log.work.requests > self.last.1.work.requests {
            (self.last, self.refusal) = ((now, LoggedRequests { errors: 0, ..log }), None);
        }
        let is_due = now - self.last.0 >= self.interval;
        if self.refusal.is_some() || log.errors >= self.last.1.errors + ERRORS_IN_A_ROW {
            Some(Reason::Errors)
        } else {
            (self.may_ask_by_routine && is_idle && is_due && log.longest <= CHEAP_TOKENS).then_some(Reason::Routine)
        }
    }

    /// `log` must already have our own request in it.
    pub fn note(&mut self, now: Duration, log: LoggedRequests, refusal: Option<Failing>) {
        let since = match &self.refusal {
            Some((Failing::OfEverything(_), since)) => *since,
            _ => now,
        };
        (self.last, self.refusal) = ((now, log), refusal.map(|refusal| (refusal, since)));
        self.interval = (self.interval * 2).min(INTERVALS[1]);
    }

    pub fn trouble(&self) -> Option<String> {
        self.refusal.as_ref().map(|(refusal, _)| match refusal {
            Failing::OfChats(words) => format!("every chat fails: {words}"),
            Failing::OfEverything(words) => format!("every request fails: {words}"),
        })
    }

    pub fn must_be_replaced(&self, now: Duration, stall_timeout: Duration) -> bool {
        matches!(self.refusal, Some((Failing::OfEverything(_), since)) if now - since >= stall_timeout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::deploy::WorkDone;

    fn finished(requests: u64) -> WorkDone {
        WorkDone { requests, ..WorkDone::default() }
    }

    fn at(second: u64) -> Duration {
        Duration::from_secs(second)
    }

    /// The seconds, within an hour, at which an idle server that answers is asked.
    fn asked_at(log: impl Fn(u64) -> LoggedRequests) -> Vec<u64> {
        let mut answers = Answers::new(true);
        let mut asked = Vec::new();
        for second in 0..3600 {
            if answers.reason_to_ask(at(second), log(second), true).is_some() {
                answers.note(at(second), log(second), None);
                asked.push(second);
            }
        }
        asked
    }

    #[test]
    fn an_unused_server_is_asked_less_and_less_and_one_with_a_prompt_to_lose_never() {
        let unused = LoggedRequests::default();
        assert_eq!(asked_at(|_| unused)[..8], [10, 30, 70, 150, 310, 630, 1230, 1830]);
        assert_eq!(asked_at(|_| LoggedRequests { work: finished(1), longest: 5000, ..unused }), [0; 0]);
        assert_eq!(asked_at(|second| LoggedRequests { work: finished(second / 5), ..unused }), [0; 0]);
    }

    #[test]
    fn errors_raise_the_question_once_for_every_three() {
        let log = |second: u64| LoggedRequests { errors: second.min(7) as u32, longest: 5000, ..Default::default() };
        assert_eq!(asked_at(log), [3, 6]);
    }

    #[test]
    fn only_a_server_that_refuses_everything_is_replaced_and_a_clients_answer_clears_it() {
        for (refusal, is_replaced) in [(Failing::OfEverything("x".into()), true), (Failing::OfChats("x".into()), false)]
        {
            let (mut answers, log) = (Answers::new(true), LoggedRequests::default());
            for second in [10, 25, 40] {
                assert!(!answers.must_be_replaced(at(second - 1), at(30)));
                answers.note(at(second), log, Some(refusal.clone()));
            }
            assert_eq!(answers.must_be_replaced(at(40), at(30)), is_replaced);
            assert_eq!(answers.reason_to_ask(at(41), LoggedRequests { work: finished(1), ..log }, true), None);
            assert_eq!(answers.trouble(), None);
        }
    }
}
