//! Puts what a build said of its own buffers in the place of the replay's figures.

use super::{Buffers, Confidence, DeviceUse, Estimate, Note, driver};
use crate::base::MIB;
use crate::llama::{Breakdown, Sizes};

impl Estimate {
    /// The replay's figures for what a build would be asked about.
    pub fn breakdown(&self, counts_draft: bool) -> Breakdown {
        let gpus = self.devices.iter().map(|device| (device.gpu, device.sizes(counts_draft))).collect();
        Breakdown { gpus, ram_context_mib: self.ram.kv / MIB, counts_draft }
    }

    /// For the very configuration that the build was asked about.
    pub fn adopt(&mut self, said: &Breakdown) {
        self.resize(said);
        self.notes.retain(|note| !note.is_settled_by_probe());
        self.notes.push(Note::Probed);
        if self.confidence == Confidence::Guessed && !self.notes.iter().any(Note::is_doubt) {
            // The driver's share is still ours to estimate.
            self.confidence = Confidence::Modelled;
            for device in &mut self.devices {
                device.margin = driver::margin(Confidence::Modelled, &device.buffers, &device.overhead, 0);
            }
        }
    }

    /// For another one, where the build `said` one thing and we had `replayed` another. The margin stays.
    pub fn correct(&mut self, said: &Breakdown, replayed: &Breakdown) {
        let mut now = self.breakdown(said.counts_draft);
        for (gpu, sizes) in &mut now.gpus {
            let [said, replayed] = [said, replayed].map(|whole| whole.gpus.get(gpu).copied().unwrap_or_default());
            *sizes = Sizes {
                weights_mib: corrected(sizes.weights_mib, said.weights_mib, replayed.weights_mib),
                context_mib: corrected(sizes.context_mib, said.context_mib, replayed.context_mib),
                compute_mib: corrected(sizes.compute_mib, said.compute_mib, replayed.compute_mib),
            };
        }
        now.ram_context_mib = corrected(now.ram_context_mib, said.ram_context_mib, replayed.ram_context_mib);
        self.resize(&now);
        self.notes.push(Note::Corrected);
    }

    fn resize(&mut self, to: &Breakdown) {
        for device in &mut self.devices {
            device.resize(to.gpus.get(&device.gpu).copied().unwrap_or_default(), to.counts_draft);
        }
        self.ram.kv = moved(self.ram.kv, self.ram.kv / MIB, to.ram_context_mib);
    }
}

impl DeviceUse {
    fn sizes(&self, counts_draft: bool) -> Sizes {
        let asked = |part: fn(&Buffers) -> u64| {
            (part(&self.buffers) - part(&self.projector) - if counts_draft { 0 } else { part(&self.draft) }) / MIB
        };
        Sizes {
            weights_mib: asked(|buffers| buffers.weights),
            context_mib: asked(|buffers| buffers.kv + buffers.state),
            compute_mib: asked(|buffers| buffers.compute),
        }
    }

    fn resize(&mut self, to: Sizes, counts_draft: bool) {
        let (from, buffers) = (self.sizes(counts_draft), &mut self.buffers);
        let context = moved(buffers.kv + buffers.state, from.context_mib, to.context_mib);
        buffers.weights = moved(buffers.weights, from.weights_mib, to.weights_mib);
        buffers.compute = moved(buffers.compute, from.compute_mib, to.compute_mib);
        buffers.state = buffers.state.min(context);
        buffers.kv = context - buffers.state;
        self.waste = self.waste.min(buffers.compute);
        // A draft is part of the whole, which may have shrunk.
        let (draft, projector) = (&mut self.draft, &self.projector);
        draft.weights = draft.weights.min(buffers.weights - projector.weights);
        draft.compute = draft.compute.min(buffers.compute - projector.compute);
        (draft.kv, draft.state) = (draft.kv.min(buffers.kv), draft.state.min(buffers.state));
    }
}

/// A lock may hold any figure, and none takes a buffer past 16 TiB.
fn moved(bytes: u64, from_mib: u64, to_mib: u64) -> u64 {
    bytes - from_mib * MIB + to_mib.min(1 << 24) * MIB
}

/// One answer cannot tell a fixed error from one that grows with the buffer, so the costlier reading is taken.
fn corrected(now: u64, said: u64, replayed: u64) -> u64 {
    let scaled = now.saturating_mul(said).checked_div(replayed).unwrap_or(0);
    scaled.max(now.saturating_add(said).saturating_sub(replayed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_correction_errs_on_the_high_side() {
        assert_eq!([50, 100, 200].map(|now| corrected(now, 300, 100)), [250, 300, 600]);
        assert_eq!([50, 100, 200].map(|now| corrected(now, 40, 100)), [20, 40, 140]);
        assert_eq!(corrected(0, 30, 0), 30);
    }
}
