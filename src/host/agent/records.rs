//! The state folder's records: the committed state, its generations, and the change in progress.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::files;
use crate::base::files::PRIVATE;
use crate::base::machine::unix_time;
use crate::config::Site;
use crate::deploy::{
    FIRST_STATE_FORMAT, Generation, History, Layout, Outcome, Retired, Run, STATE_FORMAT, State, Trial, VERSION,
};

const GENERATIONS_KEPT: u64 = 30;
/// After a day, the driver or the neighbours may not be what a trial was measured with.
const TRIAL_SECONDS_KEPT: u64 = 24 * 3600;

/// What a change has touched so far. Each entry is on disk before its step begins, so any later run can undo it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pending {
    pub run: Run,
    /// The serial before the change. A higher one in the state means that it was committed.
    pub base: u64,
    /// Servers whose files were written.
    pub installed: BTreeSet<String>,
    /// Servers that were stopped or started, and whether each was up before.
    pub cycled: BTreeMap<String, bool>,
    pub retired: BTreeMap<String, Retired>,
    #[serde(default)]
    pub reinstated: BTreeSet<String>,
    /// Servers whose process changed hands, each with the name that its process had before.
    #[serde(default)]
    pub renamed: BTreeMap<String, String>,
    /// Servers that were started beside themselves, with the names of both processes.
    #[serde(default)]
    pub doubled: BTreeMap<String, [String; 2]>,
    #[serde(default)]
    pub secrets: BTreeSet<String>,
    /// The on-demand servers that were loaded before it.
    #[serde(default)]
    pub loaded: BTreeSet<String>,
}

/// What is committed. Without a generation, nothing is deployed, or else it was lost.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub state: State,
    pub generation: Option<Generation>,
}

pub struct Records {
    layout: Layout,
}

impl Records {
    pub fn new(layout: Layout) -> Records {
        Records { layout }
    }

    /// It is read from the spare where it must be. The second value is the files that had to be done without.
    pub fn record(&self, site: &Site) -> Result<(Record, Vec<PathBuf>)> {
        let (path, mut damaged) = (self.layout.state(), Vec::new());
        let spare = || read_if_whole::<Record>(&self.layout.spare_record());
        let state = match self.state()? {
            Some(state) => state,
            None => {
                let rescued = spare().map(|spare| spare.state);
                // Only a commit makes the file, so the newest generation is the best guess at what it said.
                let generation = if path.exists() { self.generation_numbers().last().copied().unwrap_or(0) } else { 0 };
                damaged.extend((rescued.is_some() || path.exists()).then_some(path));
                rescued.unwrap_or_else(|| State { generation, ..State::empty(site) })
            }
        };
        ensure!(
            state.fleet == site.fleet,
            "{} belongs to the fleet `{}`; give this one another `state_dir`",
            self.layout.root().display(),
            state.fleet
        );
        let path = self.layout.generation(state.generation);
        let mut generation = read_if_whole(&path);
        if generation.is_none() && state.generation > 0 {
            generation = spare().and_then(|spare| spare.generation).filter(|spare| spare.number == state.generation);
            damaged.push(path);
        }
        Ok((Record { state: self.with_heirs(state), generation }, damaged))
    }

    /// `None` if it is missing or damaged.
    fn state(&self) -> Result<Option<State>> {
        let path = self.layout.state();
        let bytes = files::read_optional(&path)?.unwrap_or_default();
        let state: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if let Some(format) = state["format"].as_u64().filter(|format| *format > STATE_FORMAT.into()) {
            bail!(
                "{} has format {format}, and fleet {VERSION} reads up to {STATE_FORMAT}; upgrade fleet",
                path.display()
            );
        }
        Ok(serde_json::from_value(state).ok())
    }

    /// Release 0.1 did not record which servers took over from a unit, and the history shows it.
    fn with_heirs(&self, mut state: State) -> State {
        for (unit, retired) in state.retired.iter_mut().filter(|(_, retired)| retired.heirs.is_empty()) {
            let newest_first = self.generations(state.generation).into_iter().rev();
            let names_it = |generation: &Generation| !generation.heirs_of(unit).is_empty();
            if let Some(first) = newest_first.skip_while(|one| !names_it(one)).take_while(names_it).last() {
                (retired.generation, retired.heirs) = (first.number, first.heirs_of(unit));
            }
        }
        state
    }

    /// The other records that cannot be read. Nothing that runs depends on them.
    pub fn damaged_papers(&self) -> Vec<PathBuf> {
        fn is_damaged<T: DeserializeOwned>(path: &Path) -> bool {
            path.exists() && read_if_whole::<T>(path).is_none()
        }
        let generations = self.generation_numbers().into_iter().map(|number| self.layout.generation(number));
        let mut damaged: Vec<PathBuf> = generations.filter(|path| is_damaged::<Generation>(path)).collect();
        damaged.extend(Some(self.layout.spare_record()).filter(|path| is_damaged::<Record>(path)));
        damaged.extend(Some(self.layout.pending()).filter(|path| is_damaged::<Pending>(path)));
        damaged.extend(Some(self.layout.last_outcome()).filter(|path| is_damaged::<(Run, Outcome)>(path)));
        damaged
    }

    pub fn generation_numbers(&self) -> BTreeSet<u64> {
        let entries = std::fs::read_dir(self.layout.generations()).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok()).collect()
    }

    /// Generation 0 is the empty host.
    pub fn generation(&self, number: u64) -> Result<Option<Generation>> {
        let path = self.layout.generation(number);
        (number > 0)
            .then(|| files::read_json(&path)?.with_context(|| format!("{} is missing", path.display())))
            .transpose()
    }

    /// Those that are kept and whole, oldest first.
    fn generations(&self, newest: u64) -> Vec<Generation> {
        let numbers = newest.saturating_sub(GENERATIONS_KEPT)..=newest;
        numbers.filter_map(|number| read_if_whole(&self.layout.generation(number))).collect()
    }

    pub fn history(&self, current: Option<&Generation>) -> History {
        let earlier = current.iter().flat_map(|current| self.generations(current.number - 1));
        let generations = earlier.chain(current.cloned()).collect();
        History { generations, last: read_if_whole(&self.layout.last_outcome()), trials: self.trials() }
    }

    /// Any that cannot be read are simply measured again.
    fn trials(&self) -> BTreeMap<String, Trial> {
        let mut trials: BTreeMap<String, Trial> = read_if_whole(&self.layout.trials()).unwrap_or_default();
        trials.retain(|_, trial| unix_time().saturating_sub(trial.time) < TRIAL_SECONDS_KEPT);
        trials
    }

    pub fn save_trial(&self, id: &str, trial: Trial) -> Result<()> {
        let mut trials = self.trials();
        trials.insert(id.into(), trial);
        save(&self.layout.trials(), &trials)
    }

    /// The change that began at this state and has neither committed nor been undone.
    pub fn pending(&self, state: &State) -> Option<Pending> {
        read_if_whole::<Pending>(&self.layout.pending()).filter(|pending| pending.base == state.serial)
    }

    pub fn save_pending(&self, pending: &Pending) -> Result<()> {
        save(&self.layout.pending(), pending)
    }

    pub fn clear_pending(&self) -> Result<()> {
        files::remove(&self.layout.pending())
    }

    /// It is not in force, and not part of the history, until a state names it.
    pub fn save_generation(&self, generation: &Generation) -> Result<()> {
        save(&self.layout.generation(generation.number), generation)
    }

    pub fn commit(&self, state: &State, generation: Option<&Generation>) -> Result<()> {
        let is_later = generation.is_some_and(Generation::needs_later_format);
        let state = &State { format: if is_later { STATE_FORMAT } else { FIRST_STATE_FORMAT }, ..state.clone() };
        save(&self.layout.state(), state)?;
        // The change stands now. No spare is better than an old one.
        let (path, spare) =
            (self.layout.spare_record(), Record { state: state.clone(), generation: generation.cloned() });
        let _ = save(&path, &spare).or_else(|_| files::remove(&path));
        Ok(())
    }

    pub fn save_outcome(&self, run: &Run, outcome: &Outcome) -> Result<()> {
        save(&self.layout.last_outcome(), &(run, outcome))
    }

    /// Deletes old generations, and shipped files that the one in force does not use.
    pub fn tidy(&self, current: Option<&Generation>) -> Result<()> {
        let number = current.map_or(0, |generation| generation.number);
        files::remove(&self.layout.generation(number + 1))?;
        files::remove(&self.layout.generation(number.saturating_sub(GENERATIONS_KEPT)))?;
        let shipped =
            current.iter().flat_map(|generation| generation.servers.values()).flat_map(|server| server.files.keys());
        let used: Vec<_> = shipped.map(|name| self.layout.shipped().join(name)).collect();
        let folders =
            std::fs::read_dir(self.layout.shipped()).into_iter().flatten().flatten().map(|entry| entry.path());
        folders
            .filter(|folder| !used.iter().any(|file| file.starts_with(folder)))
            .try_for_each(|folder| files::remove(&folder))
    }

    /// Removes all that is ours, and the folders that this leaves empty.
    pub fn erase(&self) -> Result<()> {
        let layout = &self.layout;
        [layout.spare_record(), layout.state(), layout.data(), layout.binary_id(), layout.binary()]
            .iter()
            .try_for_each(|path| files::remove(path))?;
        let shared = layout.root().parent().filter(|parent| parent.ends_with("llama-fleet"));
        for folder in [layout.binary().parent(), Some(layout.root()), shared].into_iter().flatten() {
            // This fails, rightly, on a folder that holds anything else.
            let _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}

fn read_if_whole<T: DeserializeOwned>(path: &Path) -> Option<T> {
    files::read_json(path).ok().flatten()
}

fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    files::write_durably(path, &serde_json::to_vec_pretty(value)?, PRIVATE)
}
