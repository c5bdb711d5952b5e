//! What `status NAME` says of that server, beyond its row.

use itertools::Itertools;

use crate::base::{count, printable, show_speed};
use crate::cli::events;
use crate::cli::output::{self, BOLD, DIM, WARN, paint};
use crate::ops::status::{Explanation, ServerStatus};

pub fn render(row: &ServerStatus, width: usize) -> Option<String> {
    let Explanation { recent, slowness, events } = row.explanation.as_ref()?;
    let line = |text: String| output::wrap(&text, width, 2);
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    let mut text = format!("{}\n", paint(BOLD, &row.name));
    if let Some(((held, each), slots)) = row.context_tokens.zip(row.ctx_per_slot).zip(row.slots) {
        text += &line(format!("context: {held} tokens in use, in {} of {each}", count(slots as usize, "slot")));
    }
    let figures = [
        Some(count(recent.requests as usize, "request")),
        recent.prefill_per_second.map(|speed| format!("prefill {} tok/s", show_speed(speed))),
        recent.tokens_per_second.map(|speed| format!("generation {} tok/s", show_speed(speed))),
        recent.cache_reuse.map(|share| format!("{} of prompts from the cache", percent(share))),
        recent.draft_acceptance.map(|share| format!("{} of drafts accepted", percent(share))),
    ];
    text += &line(match recent.seconds {
        0 => "it has no recent samples".into(),
        seconds => {
            format!("last {}: {}", count(seconds.div_ceil(60) as usize, "minute"), figures.iter().flatten().join(", "))
        }
    });
    for cause in slowness {
        text += &line(format!("{} {}", paint(WARN, "slow:"), printable(&cause.message)));
        text += &output::wrap(&paint(DIM, format_args!("help: {}", cause.help)), width, 4);
    }
    if slowness.is_empty() && recent.requests > 0 {
        text += &line("its figures show no cause of slowness".into());
    }
    Some(text + &events::text(events, 2, false))
}
