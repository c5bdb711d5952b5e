//! Reads a request's body whole, so that it can wait and be sent again, within limits of size, time and memory.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};

use super::refusal::Refusal;

/// llama-server itself takes 100 MB.
const MOST_BYTES: usize = 128 << 20;
/// All bodies together. Those that are large may take only the second figure, so they cannot keep the usual ones out.
const BUDGET_BYTES: [usize; 2] = [512 << 20, 384 << 20];
const LARGE_BYTES: usize = 1 << 20;
/// A body has this long, and a second more for each of so many bytes.
const TIMEOUT: Duration = Duration::from_secs(20);
const BYTES_A_SECOND: usize = 16 << 10;

#[derive(Default)]
pub struct BodyBudget(Rc<Cell<usize>>);

/// Part of the budget, given back when the last copy of a body has gone.
pub struct BodyShare {
    used: Rc<Cell<usize>>,
    bytes: usize,
}

impl BodyBudget {
    pub async fn read(&self, mut body: Incoming) -> Result<(Bytes, BodyShare), Refusal> {
        let too_large = || Refusal::TooLarge(MOST_BYTES >> 20);
        let declared = usize::try_from(body.size_hint().lower())
            .ok()
            .filter(|bytes| *bytes <= MOST_BYTES)
            .ok_or_else(too_large)?;
        let mut share = BodyShare { used: self.0.clone(), bytes: 0 };
        let (started, mut bytes) = (Instant::now(), Vec::new());
        loop {
            let earned = started + TIMEOUT + Duration::from_secs((bytes.len() / BYTES_A_SECOND) as u64);
            let frame =
                timeout_at(earned.min(Instant::now() + TIMEOUT), body.frame()).await.map_err(|_| Refusal::TooSlow)?;
            let Some(frame) = frame else { return Ok((bytes.into(), share)) };
            let frame = frame.map_err(|error| Refusal::Malformed(format!("the body cannot be read: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            let total = bytes.len() + data.len();
            if total > MOST_BYTES {
                return Err(too_large());
            } else if self.0.get() + data.len() > BUDGET_BYTES[usize::from(total.max(declared) > LARGE_BYTES)] {
                return Err(Refusal::Busy("the gateway holds too many request bodies".into()));
            }
            self.0.update(|used| used + data.len());
            share.bytes = total;
            bytes.extend_from_slice(&data);
        }
    }
}

impl Drop for BodyShare {
    fn drop(&mut self) {
        self.used.update(|used| used - self.bytes);
    }
}
