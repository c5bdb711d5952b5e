//! Holds a new server to the speed of the one that it replaces.

use anyhow::anyhow;

use super::{Work, starts};
use crate::check::tune::{FEWEST_SAMPLES, slowdown};
use crate::deploy::{Progress, Run, Sample, ServerSpec, ServerState, Status};
use crate::host::agent::start::StartFailure;
use crate::host::agent::verify::pace;

impl Work<'_> {
    /// For a server that is about to stop. Behind a gateway it has no clients by now.
    pub(super) fn note_old_speed(&mut self, name: &str) {
        if self.allowed_slowdown(name).is_some() && !self.old_speeds.contains_key(name) {
            self.old_speeds.insert(name.into(), self.old_speed(name));
        }
    }

    /// Only an apply is held to it. A rollback returns to what was slower, if need be.
    fn allowed_slowdown(&self, name: &str) -> Option<f64> {
        let is_applied = self.transaction.run.command == Run::APPLY && starts(&self.transaction.steps, name);
        self.server(name).ok()?.expect.max_slowdown.filter(|_| is_applied)
    }

    /// Timed now, as the machine is now. Otherwise it is as it was when the server was verified.
    fn old_speed(&self, name: &str) -> Vec<Sample> {
        let Some((generation, old)) = self.host.generation.as_ref().and_then(|it| Some((it, it.servers.get(name)?)))
        else {
            return Vec::new();
        };
        // Our requests would take the place of the conversations that it is about to save.
        let live =
            self.host.live_status(name).filter(|it| it.state == ServerState::Ready && old.launch.keep_cache.is_none());
        let timed = live.map(|status| {
            (self.events)(Progress::Waiting(format!("the old {name} to be timed")));
            pace::samples(old, &status)
        });
        timed
            .filter(|samples| samples.len() >= FEWEST_SAMPLES)
            .or(generation.speeds.get(name).cloned())
            .unwrap_or_default()
    }

    pub(super) fn verify_speed(
        &mut self,
        name: &str,
        server: &ServerSpec,
        status: &Status,
    ) -> Result<(), StartFailure> {
        let Some(allowed) = self.allowed_slowdown(name) else { return Ok(()) };
        (self.events)(Progress::Waiting(format!("{name} to be timed")));
        let (old, new) = (self.old_speeds.remove(name).unwrap_or_default(), pace::samples(server, status));
        let is_new = self.host.servers().all(|(deployed, _)| deployed != name);
        if new.len() >= FEWEST_SAMPLES && old.len() >= FEWEST_SAMPLES {
            slowdown(&old, &new, allowed).map_or(Ok(()), |cause| Err(anyhow!("{name}: {cause}")))?;
        } else if !is_new {
            let which = if new.len() < FEWEST_SAMPLES { "it" } else { "the old server" };
            let text = format!("its speed was not compared, since {which} could not be timed with no client about");
            (self.events)(Progress::Warning { server: name.into(), text });
        }
        if let Some(target) = self.target.as_mut().filter(|_| new.len() >= FEWEST_SAMPLES) {
            target.speeds.insert(name.into(), new);
        }
        Ok(())
    }
}
