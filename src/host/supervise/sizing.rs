//! Starts a server only to hear how large its buffers would be.

use anyhow::{Context, Result, bail};

use super::child::Child;
use super::log::Log;
use super::prepare::prepare;
use crate::base::files;
use crate::deploy::{Layout, Pins, ProbeQuery, ServerPins};
use crate::llama::{Breakdown, Key, Sizing, log};

pub fn ask_sizes(query: &ProbeQuery, pins: Pins) -> Result<Breakdown> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(ask(query, pins))
}

async fn ask(ProbeQuery { launch, sizing, .. }: &ProbeQuery, pins: Pins) -> Result<Breakdown> {
    // A folder of its own, since a server of this name may be running.
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let layout = Layout::new(folder.path().display().to_string());
    let pins = serde_json::to_vec(&ServerPins { host: pins, kept: None })?;
    files::write(&layout.pins(&launch.name), &pins, files::PRIVATE)?;
    let prepared = prepare(launch, &layout, folder.path())?;
    let mut child = Child::start(launch, &prepared, folder.path(), &Log::nowhere()).await?;
    let output = child.output.clone();
    let is_in_time = tokio::select! {
        () = output.until_sized(), if *sizing == Sizing::FittingPass => true,
        () = output.until_loaded() => true,
        _ = child.wait() => true,
        () = tokio::time::sleep(launch.start_timeout) => false,
    };
    // After its pass it reads the vocabulary again, and then it would allocate.
    child.kill().await;
    let said = match sizing {
        Sizing::FittingPass => output.memory().of_pass(prepared.settings.has(Key::DraftModel)),
        Sizing::DryRun => output.memory().of_dry_run(),
    };
    match (said.filter(|_| is_in_time), log::diagnose(&output.tail())) {
        (Some(said), None) => Ok(said),
        // A draft that cannot be sized alone logs an error, and the pass goes on.
        (Some(said), Some(_)) if *sizing == Sizing::FittingPass => Ok(said),
        (_, Some((_, line))) => bail!("its build failed: {line}"),
        (None, None) => bail!("its build did not say how large its buffers are"),
    }
}
