//! Why a server is slow, as far as its figures show. `docs/seeing.md` gives each threshold.

use itertools::Itertools;
use serde::Serialize;

use crate::base::{count, show_mib};
use crate::deploy::{CardUser, ServerSample, Throttle, WorkDone};

/// How far back the samples should go.
pub const WINDOW_SECONDS: u64 = 15 * 60;
const FEWEST_REQUESTS: u64 = 3;
/// Below this a prompt is read too quickly to matter.
const LONG_PROMPT: u64 = 256;
const POOR_REUSE: f64 = 0.25;
const FEWEST_DRAFTED: u64 = 64;
const POOR_ACCEPTANCE: f64 = 0.35;
/// In one sample. The first request after a load may read all of the weights, so one such sample proves nothing.
const PAGING_MIB: u64 = 16;
/// A desktop holds less.
const RIVAL_MIB: u64 = 512;

pub struct Evidence<'a> {
    pub samples: &'a [ServerSample],
    pub queued_now: usize,
    pub slots: u64,
    /// Embeddings and reranking have no cache to reuse.
    pub is_completion: bool,
    /// The other programs on its cards, each with the card.
    pub rivals: Vec<(usize, &'a CardUser)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SlownessKind {
    Queue,
    Cache,
    Paging,
    Throttled,
    Draft,
    SharedCard,
}

#[derive(Clone, Debug, Serialize)]
pub struct Slowness {
    pub kind: SlownessKind,
    pub message: String,
    pub help: &'static str,
}

pub fn causes(evidence: &Evidence) -> Vec<Slowness> {
    let work: WorkDone = evidence.samples.iter().map(|sample| sample.work).sum();
    let cache = cache(&work).filter(|_| evidence.is_completion);
    [queue(evidence), cache, paging(evidence.samples), throttle(evidence.samples), draft(&work), rivals(evidence)]
        .into_iter()
        .flatten()
        .collect()
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn queue(Evidence { samples, queued_now, slots, .. }: &Evidence) -> Option<Slowness> {
    let queues = Vec::from_iter(samples.iter().map(|sample| sample.queued).filter(|&queued| queued > 0));
    let slots = count(*slots as usize, "slot");
    let message = match (queued_now, queues.iter().max()) {
        (1.., _) => format!("{} queued for its {slots}", count(*queued_now, "request")),
        (0, Some(most)) if queues.len() > 1 => {
            let share = percent(queues.len() as f64 / samples.len() as f64);
            format!("up to {} queued for its {slots}, {share} of the time", count(*most, "request"))
        }
        _ => return None,
    };
    let help = "raise `parallel`; `fleet fit` with `--solve parallel` finds how many slots fit";
    Some(Slowness { kind: SlownessKind::Queue, message, help })
}

fn cache(work: &WorkDone) -> Option<Slowness> {
    let reuse = work.cache_reuse().filter(|&reuse| reuse < POOR_REUSE && work.requests >= FEWEST_REQUESTS)?;
    (work.read / work.requests >= LONG_PROMPT && work.read_ms > work.generated_ms).then(|| Slowness {
        kind: SlownessKind::Cache,
        message: format!(
            "prompts are read again: only {} of their tokens came from the cache, and reading took {} of its time",
            percent(reuse),
            percent(work.read_ms as f64 / (work.read_ms + work.generated_ms) as f64)
        ),
        help: "if conversations take turns on its slots, raise `parallel` or `cache_ram`; a client must keep the start of its prompt unchanged",
    })
}

fn paging(samples: &[ServerSample]) -> Option<Slowness> {
    let reads = Vec::from_iter(samples.iter().map(|sample| sample.paged_mib).filter(|&mib| mib >= PAGING_MIB));
    (reads.len() > 1).then(|| Slowness {
        kind: SlownessKind::Paging,
        message: format!(
            "its weights are paging: it read {} from the disk while it served",
            show_mib(reads.iter().sum())
        ),
        help: "free some RAM, move more of the model to a card, or take a smaller quantization",
    })
}

fn throttle(samples: &[ServerSample]) -> Option<Slowness> {
    let throttled = Vec::from_iter(samples.iter().filter_map(|sample| sample.throttled));
    let (&(card, by), share) = (throttled.last()?, percent(throttled.len() as f64 / samples.len() as f64));
    let (limit, help) = match by {
        Throttle::Heat => ("its temperature", "check its fans and the air flow, or lower its power limit"),
        Throttle::Power => ("its power supply or limit", "raise its power limit, or check the supply"),
    };
    let message = format!("card {card} was throttled by {limit}, {share} of the time");
    Some(Slowness { kind: SlownessKind::Throttled, message, help })
}

fn draft(work: &WorkDone) -> Option<Slowness> {
    let taken = work.draft_acceptance().filter(|&taken| taken < POOR_ACCEPTANCE && work.drafted >= FEWEST_DRAFTED)?;
    Some(Slowness {
        kind: SlownessKind::Draft,
        message: format!("its draft is mostly rejected: {} of {} tokens were accepted", percent(taken), work.drafted),
        help: "draft fewer tokens, or none; `fleet tune` measures it both ways",
    })
}

fn rivals(evidence: &Evidence) -> Option<Slowness> {
    let large = evidence.rivals.iter().filter(|(_, user)| user.mib >= RIVAL_MIB);
    let named = |(card, user): &(usize, &CardUser)| {
        format!("card {card} with {} (process {}, {})", user.program, user.pid, show_mib(user.mib))
    };
    let shared = Some(large.map(named).join(", and ")).filter(|text| !text.is_empty())?;
    let help = "programs on one card take turns on it; stop the other, or move one of them";
    Some(Slowness { kind: SlownessKind::SharedCard, message: format!("it shares {shared}"), help })
}

#[cfg(test)]
mod tests {
    use super::SlownessKind::*;
    use super::*;

    fn kinds(samples: &[ServerSample]) -> Vec<SlownessKind> {
        let evidence = Evidence { samples, queued_now: 0, slots: 1, is_completion: true, rivals: Vec::new() };
        causes(&evidence).iter().map(|cause| cause.kind).collect()
    }

    fn of_work(work: WorkDone) -> Vec<SlownessKind> {
        kinds(&[ServerSample { work, ..ServerSample::default() }])
    }

    #[test]
    fn a_moments_queue_or_a_first_read_of_the_weights_is_no_cause() {
        let sample = ServerSample { queued: 2, paged_mib: 9000, ..ServerSample::default() };
        assert_eq!(kinds(&[sample.clone(), ServerSample::default()]), []);
        assert_eq!(kinds(&[sample.clone(), sample]), [Queue, Paging]);
    }

    #[test]
    fn a_cache_is_blamed_only_for_long_prompts_that_take_most_of_the_time() {
        let slow = WorkDone { requests: 4, read: 8000, read_ms: 9000, generated_ms: 1000, ..WorkDone::default() };
        assert_eq!(of_work(slow), [Cache]);
        let fine =
            [WorkDone { reused: 9000, ..slow }, WorkDone { read: 80, ..slow }, WorkDone { read_ms: 900, ..slow }];
        assert!(fine.into_iter().all(|work| of_work(work).is_empty()));
    }

    #[test]
    fn a_draft_is_judged_only_on_enough_tokens() {
        let draft = |drafted, accepted| of_work(WorkDone { drafted, accepted, ..WorkDone::default() });
        assert_eq!([draft(200, 20), draft(200, 150), draft(20, 0)], [vec![Draft], vec![], vec![]]);
    }

    #[test]
    fn a_hot_card_and_a_rival_are_named_and_a_desktop_is_not() {
        let samples = &[ServerSample { throttled: Some((1, Throttle::Heat)), ..ServerSample::default() }];
        let [comfy, desktop] =
            [("python", 6144), ("Xorg", 300)].map(|(name, mib)| CardUser { program: name.into(), pid: 7, mib });
        let rivals = vec![(1, &comfy), (1, &desktop)];
        let found = causes(&Evidence { samples, queued_now: 0, slots: 1, is_completion: true, rivals });
        assert_eq!(
            Vec::from_iter(found.iter().map(|cause| &cause.message)),
            [
                "card 1 was throttled by its temperature, 100% of the time",
                "it shares card 1 with python (process 7, 6144 MiB)"
            ]
        );
    }
}
