//! The state folder's records: the committed state, its generations, and the change in progress.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::base::files;
use crate::base::files::PRIVATE;
use crate::base::machine::unix_time;
use crate::config::Site;
use crate::deploy::{Generation, History, Layout, Outcome, Retired, Run, STATE_FORMAT, State, Trial, VERSION};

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
}

pub struct Store {
    layout: Layout,
}

impl Store {
    pub fn new(layout: Layout) -> Store {
        Store { layout }
    }

    /// `None` where this fleet has committed nothing.
    pub fn state(&self, site: &Site) -> Result<Option<State>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = self.layout.state();
        let Some(Versioned { format }) = files::read_json(&path)? else { return Ok(None) };
        if format > STATE_FORMAT {
            bail!(
                "{} has format {format}, and fleet {VERSION} reads up to {STATE_FORMAT}; upgrade fleet",
                path.display()
            );
        }
        let state: Option<State> = files::read_json(&path)?;
        match state {
            Some(State { fleet, .. }) if fleet != site.fleet => {
                bail!(
                    "{} belongs to the fleet `{fleet}`; give this one another `state_dir`",
                    self.layout.root().display()
                )
            }
            state => Ok(state),
        }
    }

    /// Generation 0 is the empty host.
    pub fn generation(&self, number: u64) -> Result<Option<Generation>> {
        let path = self.layout.generation(number);
        (number > 0)
            .then(|| files::read_json(&path)?.with_context(|| format!("{} is missing", path.display())))
            .transpose()
    }

    pub fn history(&self, state: &State) -> Result<History> {
        let numbers = state.generation.saturating_sub(GENERATIONS_KEPT)..=state.generation;
        let kept = numbers.filter_map(|number| files::read_json(&self.layout.generation(number)).transpose());
        let (generations, last) = (kept.collect::<Result<_>>()?, files::read_json(&self.layout.last_outcome())?);
        Ok(History { generations, last, trials: self.trials() })
    }

    /// Any that cannot be read are simply measured again.
    fn trials(&self) -> BTreeMap<String, Trial> {
        let mut trials: BTreeMap<String, Trial> =
            files::read_json(&self.layout.trials()).ok().flatten().unwrap_or_default();
        trials.retain(|_, trial| unix_time().saturating_sub(trial.time) < TRIAL_SECONDS_KEPT);
        trials
    }

    pub fn save_trial(&self, id: &str, trial: Trial) -> Result<()> {
        let mut trials = self.trials();
        trials.insert(id.into(), trial);
        save(&self.layout.trials(), &trials)
    }

    /// The change that began at this state and has neither committed nor been undone.
    pub fn pending(&self, state: &State) -> Result<Option<Pending>> {
        Ok(files::read_json::<Pending>(&self.layout.pending())?.filter(|pending| pending.base == state.serial))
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

    pub fn commit(&self, state: &State) -> Result<()> {
        save(&self.layout.state(), state)
    }

    pub fn save_outcome(&self, run: &Run, outcome: &Outcome) -> Result<()> {
        files::write(&self.layout.last_outcome(), &serde_json::to_vec(&(run, outcome))?, PRIVATE)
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
        [layout.state(), layout.data(), layout.binary_id(), layout.binary()]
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

fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    files::write_durably(path, &serde_json::to_vec_pretty(value)?, PRIVATE)
}
