//! Finds the runtime that an imported server ran on, or adds it to the fleet.

use anyhow::Result;

use super::destination::Destination;
use crate::base::machine::{LIBRARY_PATH, expand_home};
use crate::config::{Entry, Host, TODO, Yaml, is_host_path, name_from};
use crate::import::layout::unused_name;
use crate::import::{Assumed, ImportNote, ImportedServer, Review, Todo, layout};
use crate::llama::Backend;

const NO_BINARY: &str = "write the path of llama-server on the host";

/// The runtime's name, or else what the user must do to have one.
pub type RuntimeChoice = Result<String, String>;

pub fn choose(
    server: &ImportedServer,
    destination: &mut Destination,
    may_add: bool,
    notes: &mut Vec<ImportNote>,
) -> Result<RuntimeChoice> {
    let (host, controller) = (destination.host()?, destination.controller);
    let is_here = destination.is_this_machine(&host);
    let mut note = |kind, message: String| notes.push(ImportNote::new(kind, &server.origin.place, message));
    let bin = match &server.program {
        Some(name) if !is_host_path(name) => controller.which(name).filter(|_| is_here),
        path => path.clone(),
    };
    let whole = |path: &str| if is_here { expand_home(path, &controller.home()) } else { path.into() };
    let runtimes = || host.runtimes.values().flatten();

    if let Some(same) =
        runtimes().find(|runtime| bin.is_some() && bin.as_deref().map(whole) == runtime.bin().map(whole))
    {
        return Ok(Ok(same.name.clone()));
    }
    let default = destination.inherited(None).map(|profile| profile.runtime);
    let suits = |backend| server.backend.is_none_or(|wanted| wanted == backend);
    let suitable = default.iter().chain(runtimes()).find(|runtime| suits(runtime.backend));
    if let Some(runtime) = suitable.filter(|_| bin.is_none()) {
        match runtime.bin().unwrap_or("which fleet gets") {
            TODO => note(Todo, format!("`runtimes.{}.bin` in fleet.yaml: {NO_BINARY}", runtime.name)),
            bin => note(Assumed, format!("the runtime `{}`, {bin}, as the original has no path to one", runtime.name)),
        }
        return Ok(Ok(runtime.name.clone()));
    }

    let known = server.backend.or_else(|| destination.usual_backend(&host));
    let backend = known.unwrap_or(if server.asks_for_cards() { Backend::Cuda } else { Backend::Cpu });
    let name = runtime_name(&host, backend, bin.as_deref());
    let mut keys = vec![
        bin.as_ref().map_or(Entry::new("bin", Yaml::Todo).remark(NO_BINARY), |bin| Entry::new("bin", Yaml::text(bin))),
        layout::backend(backend),
    ];
    // The runtime needs it to answer `--help`, so it is not left to each profile.
    let libraries = server.env.get(LIBRARY_PATH).and_then(|stated| stated.value.clone().ok());
    keys.extend(libraries.map(|path| Entry::new(LIBRARY_PATH, path).under(&["env"])));
    if !may_add || !destination.add_runtime(Entry::new(&name, Yaml::Map(keys))) {
        let bin = bin.unwrap_or("llama-server".into());
        return Ok(Err(format!("add a runtime for {bin} to fleet.yaml, and name it here")));
    }
    if bin.is_none() {
        note(Todo, format!("`runtimes.{name}.bin` in fleet.yaml: {NO_BINARY}"));
    }
    if known.is_none() {
        // A wrong `cuda` stops the server, but a wrong `cpu` only makes it slow.
        let kind = if backend == Backend::Cpu { Review } else { Assumed };
        let guess = backend.name();
        note(kind, format!("`backend: {guess}` in fleet.yaml is a guess: nothing says what the binary was built for"));
    }
    Ok(Ok(name))
}

/// After its back end or, if another has that name, after the folder that it was built in.
fn runtime_name(host: &Host, backend: Backend, bin: Option<&str>) -> String {
    let is_taken = |name: &str| host.runtimes.contains_key(name);
    let folders = bin.unwrap_or_default().rsplit('/').skip(1);
    let own = folders.filter(|folder| !["", ".", "..", "bin", "build", "~"].contains(folder)).map(name_from).next();
    unused_name(&own.filter(|_| is_taken(backend.name())).unwrap_or(backend.name().into()), is_taken)
}
