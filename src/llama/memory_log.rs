//! What a build says of its own buffers: the tables of its fitting pass, and the lines of a load.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::log::{card_of, used_device};
use super::{Build, Key, Settings, SplitMode};

/// Far more than any server logs, so that one which reloads for months does not grow.
const MAX_LINES: usize = 1024;

/// How a build is made to size its buffers without reading weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sizing {
    /// It allocates nothing but the driver's context.
    FittingPass,
    /// ik_llama.cpp's. It allocates all that a server does.
    DryRun,
}

impl Sizing {
    /// Or why this server cannot be sized.
    pub fn of(build: &Build, settings: &Settings, cards: usize) -> Result<Sizing, String> {
        let mode = settings.split_mode();
        if mode == SplitMode::Tensor || (cards > 1 && !matches!(mode, SplitMode::Layer | SplitMode::None)) {
            Err(format!("no build says what each card takes under `split_mode: {}`", mode.name()))
        } else if build.dialect().is_some() && build.has("--dry-run") {
            Ok(Sizing::DryRun)
        } else if build.dialect().is_none() && build.supports(Key::Fit) {
            Ok(Sizing::FittingPass)
        } else {
            Err("its build has no fitting pass".into())
        }
    }

    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Sizing::FittingPass => &["--fit", "on", "--fit-target", "0", "--log-verbosity", "4"],
            Sizing::DryRun => &["--dry-run"],
        }
    }
}

/// Buffers on one device. Part of the lock, so a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::AddAssign, Serialize, Deserialize)]
pub struct Sizes {
    pub weights_mib: u64,
    /// KV cache and recurrent state.
    pub context_mib: u64,
    pub compute_mib: u64,
}

impl Sizes {
    pub fn total_mib(&self) -> u64 {
        self.weights_mib.saturating_add(self.context_mib).saturating_add(self.compute_mib)
    }
}

/// A server's buffers, without a projector's. Part of the lock too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    /// By each card's position among the server's own.
    pub gpus: BTreeMap<usize, Sizes>,
    pub ram_context_mib: u64,
    /// Some drafts cannot be sized apart from their target, and are then left out.
    pub counts_draft: bool,
}

/// Sizes by a card's position, or by none for RAM.
type Table = BTreeMap<Option<usize>, Sizes>;

#[derive(Clone, Debug, Default)]
pub struct MemoryLog {
    tables: Vec<Table>,
    /// Which table is the target's. Some builds size a draft before it, and some after.
    target: Option<usize>,
    has_pass_ended: bool,
    lines: Vec<(Option<usize>, Sizes)>,
    /// The PCI address of each card that it says it uses.
    pub addresses: BTreeMap<usize, String>,
}

impl MemoryLog {
    pub fn note(&mut self, line: &str) {
        if self.lines.len() + self.tables.len() >= MAX_LINES {
            return;
        }
        self.lines.extend(buffer_line(line));
        self.addresses.extend(used_device(line).and_then(|(position, address)| Some((position, address?))));
        if self.has_pass_ended {
        } else if line.contains("for initial parameters") {
            self.target = Some(self.tables.len());
        } else if line.contains("| memory breakdown [MiB]") {
            self.tables.push(Table::new());
        } else if let Some(((device, sizes), table)) = table_row(line).zip(self.tables.last_mut()) {
            *table.entry(device).or_default() += sizes;
        } else {
            // What follows the first is the pass trying other settings, and what follows the second is a real load.
            self.has_pass_ended =
                [": projected ", "fitting params to free memory took"].iter().any(|it| line.contains(it));
        }
    }

    pub fn has_pass_ended(&self) -> bool {
        self.has_pass_ended
    }

    /// A draft with no file of its own shares the target's weights, which its table shows again.
    pub fn of_pass(&self, has_draft_file: bool) -> Option<Breakdown> {
        let target = self.target.filter(|target| self.tables.get(*target).is_some_and(|table| !table.is_empty()))?;
        let rows = self.tables.iter().enumerate().flat_map(|(index, table)| {
            let has_weights = u64::from(index == target || has_draft_file);
            table.iter().map(move |(device, it)| (*device, Sizes { weights_mib: it.weights_mib * has_weights, ..*it }))
        });
        Some(breakdown(rows, self.tables.len() > 1))
    }

    pub fn of_dry_run(&self) -> Option<Breakdown> {
        self.lines.iter().any(|(_, it)| it.compute_mib > 0).then(|| breakdown(self.lines.iter().copied(), true))
    }

    /// The least that a load has taken of each card. A compute buffer may be logged again, so only the largest counts.
    pub fn loaded_mib(&self) -> BTreeMap<usize, u64> {
        let mut cards = BTreeMap::<usize, Sizes>::new();
        for (gpu, sizes) in self.lines.iter().filter_map(|(device, sizes)| Some(((*device)?, *sizes))) {
            let card = cards.entry(gpu).or_default();
            *card += Sizes { compute_mib: sizes.compute_mib.saturating_sub(card.compute_mib), ..sizes };
        }
        cards.into_iter().map(|(gpu, sizes)| (gpu, sizes.total_mib())).collect()
    }
}

fn breakdown(rows: impl Iterator<Item = (Option<usize>, Sizes)>, counts_draft: bool) -> Breakdown {
    let mut whole = Breakdown { counts_draft, ..Breakdown::default() };
    for (device, sizes) in rows {
        match device {
            Some(gpu) => *whole.gpus.entry(gpu).or_default() += sizes,
            None => whole.ram_context_mib += sizes.context_mib,
        }
    }
    whole
}

/// `|   - CUDA0 (H200) | total = free + (self = model + context + compute) + unaccounted |`, or for RAM
/// `|   - Host | self = model + context + compute |`.
fn table_row(line: &str) -> Option<(Option<usize>, Sizes)> {
    let (name, figures) = line.split_once("|   - ")?.1.trim_end().strip_suffix('|')?.rsplit_once('|')?;
    let mut parts = figures.rsplit_once('=')?.1.split(['+', ')']).map(|part| part.trim().parse::<u32>().ok());
    let mut next = || parts.next().flatten().map(u64::from);
    let sizes = Sizes { weights_mib: next()?, context_mib: next()?, compute_mib: next()? };
    Some((card_of(name.split_whitespace().next()?), sizes))
}

/// `load_tensors: CUDA0 model buffer size = 2879.21 MiB`. ik_llama.cpp leaves out `model`.
fn buffer_line(line: &str) -> Option<(Option<usize>, Sizes)> {
    let (before, figure) = line.split_once(" buffer size =")?;
    let (function, subject) = before.rsplit_once(": ")?;
    let mib = u64::from(figure.trim().strip_suffix(" MiB")?.parse::<f32>().ok()?.ceil() as u32);
    let mut words = subject.split_whitespace();
    let device = card_of(words.next()?);
    match words.next() {
        None | Some("model") => Some((device, Sizes { weights_mib: mib, ..Sizes::default() })),
        // A projector's.
        Some("compute") if function.contains("compute_meta") => None,
        Some("compute") => Some((device, Sizes { compute_mib: mib, ..Sizes::default() })),
        Some("output" | "LoRA") => None,
        Some(_) => Some((device, Sizes { context_mib: mib, ..Sizes::default() })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "print: | memory breakdown [MiB] |  total     free    self   model   context   compute |";
    const TARGET: [&str; 4] = [
        "fit_impl: getting device memory data for initial parameters:",
        HEAD,
        "print: |   - CUDA1 (H200 (dev p0/v1)) | 286310 = 285258 + (7442 =  6402 +     932 +     108) +       -5338 |",
        "print: |   - Host               |                     871 =   795 +      40 +      36                |",
    ];
    const DRAFT: [&str; 2] = [HEAD, "print: |   - CUDA1 (H200) | 9 = 9 + (6510 =  6402 +      16 +      92) + -4406 |"];

    fn read(parts: &[&[&str]]) -> MemoryLog {
        let mut log = MemoryLog::default();
        parts.concat().iter().for_each(|line| log.note(line));
        log
    }

    #[test]
    fn a_draft_is_added_wherever_its_table_stands_and_later_attempts_are_not() {
        let end: &[&str] = &["fit_impl: projected to use 7550 MiB of device memory"];
        for log in [read(&[&TARGET, &DRAFT, end, &TARGET]), read(&[&DRAFT, &TARGET, end])] {
            let sizes = Sizes { weights_mib: 6402, context_mib: 948, compute_mib: 200 };
            let shared = Breakdown { gpus: [(1, sizes)].into(), ram_context_mib: 40, counts_draft: true };
            assert_eq!(log.of_pass(false), Some(shared));
            assert_eq!(log.of_pass(true).unwrap().gpus[&1].weights_mib, 12804);
            assert!(log.has_pass_ended());
        }
        assert!(!read(&[&TARGET]).of_pass(true).unwrap().counts_draft);
        assert_eq!(read(&[&DRAFT, &TARGET[..1]]).of_pass(true), None);
    }

    #[test]
    fn a_load_is_summed_by_card() {
        let log = read(&[&[
            "llm_load_tensors:      CUDA0 buffer size =   999.50 MiB",
            "0.01.000.000 I load_tensors:   CPU_Mapped model buffer size =   795.70 MiB",
            "llama_kv_cache:      CUDA0 KV buffer size =    64.00 MiB",
            "llama_memory_recurrent:  CUDA_Host RS buffer size =     6.00 MiB",
            "sched_reserve:      CUDA0 compute buffer size =   200.00 MiB",
            "sched_reserve:      CUDA0 compute buffer size =   100.00 MiB",
            "alloc_compute_meta:      CUDA0 compute buffer size =   900.00 MiB",
        ]]);
        assert_eq!(log.loaded_mib(), [(0, 1264)].into());
        let whole = log.of_dry_run().unwrap();
        assert_eq!((whole.gpus[&0].total_mib(), whole.ram_context_mib), (1364, 6));
    }
}
