//! Makes samples from what supervisors, the kernel and the driver say. It asks no server anything, so it wakes none.

use std::collections::BTreeMap;

use crate::base::MIB;
use crate::deploy::{ServerSample, Status, WorkDone};
use crate::host::agent::observe::used_by;
use crate::host::agent::this_host::ThisHost;
use crate::host::probe::gpus::Driver;
use crate::host::probe::process::Process;

#[derive(Default)]
pub struct Sampler {
    /// By server, for those that were loaded at some time in this period.
    periods: BTreeMap<String, Period>,
    /// By the pid of each loaded server.
    totals: BTreeMap<u32, Totals>,
    /// It keeps the cards open, so it is held only while a server is on one.
    driver: Option<Driver>,
}

#[derive(Default)]
struct Period {
    sample: ServerSample,
    pid: u32,
    cards: Vec<usize>,
}

struct Totals {
    work: WorkDone,
    major_faults: u64,
    bytes_from_disk: u64,
}

impl Totals {
    fn of(family: &[Process], work: WorkDone) -> Totals {
        let bytes_from_disk = family.iter().map(Process::bytes_from_disk).sum();
        Totals { work, major_faults: family.iter().map(|process| process.major_faults).sum(), bytes_from_disk }
    }
}

impl Sampler {
    /// Work that was done before the first look at a process belongs to no period.
    pub fn look_at(&mut self, name: &str, status: &Status) {
        let Some(pid) = status.pid.filter(|_| status.ready_since.is_some()) else { return };
        let totals = self.totals.entry(pid).or_insert_with(|| Totals::of(&Process::family(pid), status.work));
        let Period { sample, pid: latest, cards } = self.periods.entry(name.into()).or_default();
        sample.queued = sample.queued.max(status.queued.unwrap_or(0));
        sample.busy = sample.busy.max(status.busy_slots.unwrap_or(0));
        sample.context = sample.context.max(status.context_tokens);
        sample.work = sample.work + status.work.since(&totals.work);
        (totals.work, *latest) = (status.work, pid);
        cards.clone_from(&status.launch.gpus);
    }

    /// Ends the period.
    pub fn take(&mut self, host: &ThisHost, time: u64) -> Vec<(String, ServerSample)> {
        let periods = std::mem::take(&mut self.periods);
        self.totals.retain(|pid, _| periods.values().any(|period| period.pid == *pid));
        let has_cards = periods.values().any(|period| !period.cards.is_empty());
        self.driver = has_cards.then(|| self.driver.take().unwrap_or_else(|| host.driver()));
        let gpus = self.driver.as_ref().map(Driver::read).unwrap_or_default();

        let finish = |(name, Period { mut sample, pid, cards }): (String, Period)| {
            let family = Process::family(pid);
            let own = || cards.iter().filter_map(|&card| Some((card, gpus.get(card)?)));
            sample.time = time;
            sample.ram_mib = family.iter().map(|process| process.resident_bytes).sum::<u64>() / MIB;
            sample.vram_mib = own().filter_map(|(_, gpu)| used_by(gpu, pid)).reduce(u64::saturating_add);
            sample.throttled = own().find_map(|(card, gpu)| Some((card, gpu.throttle?)));
            if let Some(before) = self.totals.get_mut(&pid) {
                let now = Totals::of(&family, before.work);
                // Saved slots are read from the disk too, but not through faults.
                if now.major_faults > before.major_faults {
                    sample.paged_mib = now.bytes_from_disk.saturating_sub(before.bytes_from_disk) / MIB;
                }
                *before = now;
            }
            (name, sample)
        };
        periods.into_iter().map(finish).collect()
    }
}
