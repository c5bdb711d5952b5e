//! Pins the models that profiles name on the Hub or by URL. A pin stays until `--update`.

use anyhow::Result;

use super::report::PinDifference;
use crate::base::units::show_size;
use crate::config::facts::{PinnedModel, remote_names};
use crate::host::hub::label;
use crate::ops::event::EventSink;
use crate::ops::hosts::Hosts;
use crate::ops::models::with_hub;
use crate::ops::selection::Selection;

/// Returns what changed about each model, and whether all could be pinned.
pub fn refresh(
    hosts: &mut Hosts,
    selection: &Selection,
    updates: bool,
    events: &dyn EventSink,
) -> Result<(Vec<PinDifference>, bool)> {
    let Hosts { fleet, lock, .. } = hosts;
    let named = remote_names(&fleet.profiles);
    let dropped = lock.pinned.extract_if(.., |name, _| !named.contains(name));
    let mut changes: Vec<_> =
        dropped.map(|(model, _)| PinDifference { model, change: "is no longer needed".into() }).collect();

    let mut due = remote_names(fleet.profiles.iter().filter(|profile| selection.has(profile)));
    due.retain(|name| updates || !lock.pinned.contains_key(name));
    if due.is_empty() {
        return Ok((changes, true));
    }
    let pins = with_hub(events, |hub| Ok(due.into_iter().map(|name| (hub.pin(&name), name)).collect::<Vec<_>>()))?;
    let mut is_complete = true;
    for (pin, name) in pins {
        match pin.map(|(files, digest)| PinnedModel { files, digest: digest.into() }) {
            Ok(new) => {
                changes.extend(
                    difference(lock.pinned.get(&name), &new)
                        .map(|change| PinDifference { model: name.clone(), change }),
                );
                lock.pin(name, new);
            }
            Err(error) => {
                events.error(format!("{error:#}"));
                is_complete = false;
            }
        }
    }
    Ok((changes, is_complete))
}

fn difference(old: Option<&PinnedModel>, new: &PinnedModel) -> Option<String> {
    let (source, size) = (label(&new.files.first()?.source), show_size(new.digest.identity.bytes));
    match old {
        None => Some(format!("is pinned to {source} ({size})")),
        Some(old) if old == new => None,
        Some(old) if old.has_same_content(new) => Some(format!("has the same content, at {source}")),
        Some(_) => Some(format!("has changed, to {source} ({size})")),
    }
}
