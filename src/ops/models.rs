//! Reads a model that a request names, from disk or from the Hub.

use anyhow::{Result, bail};

use super::{Event, EventSink};
use crate::base::own_home;
use crate::host::hub::{Account, Found, Hub};
use crate::host::probe;
use crate::llama::{Digest, Remote, gguf, is_remote};

/// For what the controller itself asks of the Hub.
pub fn with_hub<T>(events: &dyn EventSink, work: impl FnOnce(&Hub) -> Result<T>) -> Result<T> {
    let watch = |transfer| {
        events.emit(Event::Transfer { host: "", transfer });
        Ok(())
    };
    let done = work(&Hub::new(Account::from_environment(&own_home())?, &watch));
    events.emit(Event::TransfersEnded { host: "" });
    done
}

/// A model's header, wherever the model is.
pub fn read_header(hub: &Hub, name: &str, events: &dyn EventSink) -> Result<Digest> {
    if is_remote(name) { read_found(hub, hub.find(name)?, events) } else { read_local(name) }
}

/// Says which file a name has led to.
pub fn read_found(hub: &Hub, mut files: Vec<Found>, events: &dyn EventSink) -> Result<Digest> {
    let digest = hub.digest(&mut files)?;
    events.emit(Event::HeaderRead { source: files.first().map_or("", Found::label), bytes: digest.identity.bytes });
    Ok(digest)
}

pub fn read_local(path: &str) -> Result<Digest> {
    let on_hub = format!("hf:{path}");
    match probe::read_gguf(path.as_ref()) {
        Err(gguf::GgufError { problem: gguf::HeaderProblem::NotFound, .. })
            if !path.ends_with(".gguf") && Remote::parse(&on_hub).is_ok() =>
        {
            bail!("there is no file {path}; for a repository on the Hub, write {on_hub}")
        }
        read => Ok(read?),
    }
}
