//! Turns what a server holds into a measurement, and a measurement back into a better estimate.

use std::collections::BTreeMap;

use super::Server;
use super::subject::{configuration, models};
use crate::base::MIB;
use crate::config::{Instance, MeasuredCard, Measurement};
use crate::estimate::{Confidence, DeviceUse, Estimate, Note};

impl Server<'_> {
    /// `used_mib` is by card index. `None` unless it has a figure for each card that the server uses.
    pub fn measurement(&self, used_mib: &BTreeMap<usize, u64>, ram_mib: u64) -> Option<Measurement> {
        let estimate = super::probed::prefer(self.with_workload(crate::estimate::estimate).ok()?.ok()?, self);
        let (indices, cards) = (self.gpus.as_ref().ok()?, self.cards().ok()?);
        let on_card = |device: &DeviceUse| {
            let (index, card) = (*indices.get(device.gpu)?, cards.get(device.gpu)?.card.name.clone());
            let used_mib = *used_mib.get(&index)?;
            let overhead_mib = implied_overhead(device, used_mib * MIB).div_ceil(MIB);
            Some((index, MeasuredCard { card, used_mib, overhead_mib }))
        };
        Some(Measurement {
            configuration: configuration(self),
            runtime: self.profile.runtime.key.clone(),
            models: models(self),
            gpus: estimate.devices.iter().map(on_card).collect::<Option<_>>()?,
            ram_mib,
        })
    }
}

/// Pools and cuBLAS come only with real load, so a measurement bounds the rest of the overhead without fixing it.
fn implied_overhead(device: &DeviceUse, used: u64) -> u64 {
    let overhead = device.overhead;
    let at_most = used.saturating_sub(device.buffers.total() + overhead.further_contexts);
    overhead.process.clamp(at_most.saturating_sub(overhead.blas + overhead.scratch), at_most)
}

/// Puts the measured figures in the estimate, if exactly this configuration was measured on these cards.
pub fn prefer(mut estimate: Estimate, instance: &Instance) -> Estimate {
    let known = instance.facts.host(&instance.profile.host);
    let same = known.measurements.get(instance.name()).filter(|found| found.configuration == configuration(instance));
    let Some(measurement) = same else { return estimate };
    let used = |device: &DeviceUse| {
        let index = *instance.gpus.as_ref().ok()?.get(device.gpu)?;
        let card = &known.gpus.as_ref().ok()?.get(index)?.card;
        let measured = measurement.gpus.get(&index).filter(|measured| measured.card == card.name)?;
        Some(measured.used_mib.saturating_mul(MIB))
    };
    let Some(figures) = estimate.devices.iter().map(used).collect::<Option<Vec<u64>>>() else { return estimate };
    estimate.devices.iter_mut().zip(figures).for_each(|(device, used)| settle_at(device, used));

    // Buffers that were not yet touched are not resident, so a lower figure proves nothing. A higher one may be the prompt cache.
    let more = measurement.ram_mib.saturating_mul(MIB).saturating_sub(estimate.ram.required());
    (estimate.ram.resident, estimate.ram.growth) =
        (estimate.ram.resident + more, estimate.ram.growth.saturating_sub(more));
    estimate.confidence = Confidence::Measured;
    estimate.notes.retain(|note| !note.is_doubt());
    estimate.notes.push(Note::Measured);
    estimate
}

/// Makes the peak what was measured. What the server may still grow by moves into the margin.
fn settle_at(device: &mut DeviceUse, used: u64) {
    device.overhead.process += used.saturating_sub(device.peak());
    let mut excess = device.peak() - used;
    device.margin += excess.min(device.overhead.scratch + device.overhead.blas);
    let (overhead, buffers) = (&mut device.overhead, &mut device.buffers);
    for part in [&mut overhead.scratch, &mut overhead.blas, &mut overhead.process, &mut buffers.compute] {
        let taken = excess.min(*part);
        (*part, excess) = (*part - taken, excess - taken);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimate::{Buffers, Overhead};

    /// 1000 of buffers, 300 for the process, and 200 that comes with load.
    fn device() -> DeviceUse {
        let overhead = Overhead { process: 300, blas: 50, further_contexts: 0, scratch: 150 };
        let buffers = Buffers { weights: 900, compute: 100, ..Buffers::default() };
        DeviceUse {
            gpu: 0,
            layers: 0..1,
            buffers,
            draft: Buffers::default(),
            projector: Buffers::default(),
            overhead,
            margin: 10,
            waste: 0,
        }
    }

    #[test]
    fn the_overhead_is_corrected_only_as_far_as_the_measurement_proves() {
        assert_eq!(
            [1200, 1300, 1400, 1500, 1700].map(|used| implied_overhead(&device(), used)),
            [200, 300, 300, 300, 500]
        );
    }

    #[test]
    fn the_peak_becomes_the_measurement_and_the_budget_keeps_room_to_grow() {
        let settled = |used| {
            let mut device = device();
            settle_at(&mut device, used);
            (device.peak(), device.budget())
        };
        assert_eq!([1700, 1400, 1200].map(settled), [(1700, 1710), (1400, 1510), (1200, 1410)]);
    }
}
