//! Finds the runtime that an imported server ran on, or adds it to the fleet.

use anyhow::Result;

use super::destination::Destination;
use crate::base::machine::{LIBRARY_PATH, expand_home};
use crate::config::{Entry, Host, Recipe, Runtime, TODO, Yaml, is_host_path, name_from};
use crate::import::layout::unused_name;
use crate::import::{Assumed, ImportNote, ImportedServer, Todo, layout, path};
use crate::llama::{Backend, argv};

const NO_BINARY: &str = "write the path of llama-server on the host";
const NO_BACKEND: &str = "nothing says what it was built for; write cuda, rocm, vulkan or cpu";

/// The runtime's name, or else what the user must do to have one.
pub type RuntimeChoice = Result<String, String>;

pub fn choose(
    server: &ImportedServer,
    destination: &mut Destination,
    may_add: bool,
    notes: &mut Vec<ImportNote>,
) -> Result<RuntimeChoice> {
    let host = destination.host()?;
    let mut note = |kind, message: String| notes.push(ImportNote::new(kind, &server.origin.place, message));
    let image = match &server.image {
        Some(Err(cause)) => {
            return Ok(Err(format!("add a runtime for its image to fleet.yaml, and name it here: {cause}")));
        }
        image => image.as_ref().and_then(|name| name.as_deref().ok()),
    };
    let here = located_here(server, destination, &host);
    let default = destination.inherited(None).map(|profile| profile.runtime);
    let mut runtimes = default.iter().chain(host.runtimes.values().flatten());
    let is_same = |runtime: &Runtime| match (runtime.recipe(), runtime.bin()) {
        (Some(Recipe::Image { name, .. }), _) => image == Some(name),
        (_, Some(bin)) => {
            server.program.as_deref() == Some(bin) || here == Some(expand_home(bin, &destination.controller.home()))
        }
        _ => false,
    };
    if let Some(same) = runtimes.clone().find(|runtime| is_same(runtime)) {
        return Ok(Ok(same.name.clone()));
    }
    let will_do = |runtime: &Runtime| {
        let is_namesake = |name: &String| here.is_none() && runtime.bin().map(path::file_name) == Some(name);
        image.is_none()
            && server.backend.is_none_or(|wanted| wanted == runtime.backend)
            && server.program.as_ref().is_none_or(is_namesake)
    };
    if let Some(runtime) = runtimes.find(|runtime| will_do(runtime)) {
        match runtime.bin().unwrap_or("which fleet gets") {
            TODO => note(Todo, format!("`runtimes.{}.bin` in fleet.yaml: {NO_BINARY}", runtime.name)),
            bin => note(Assumed, format!("the runtime `{}`, {bin}, as the original has no path to one", runtime.name)),
        }
        return Ok(Ok(runtime.name.clone()));
    }

    let known = server.backend.or_else(|| destination.backend_of(here.as_deref()?, &host));
    let backend = known.or(destination.has_cuda_cards(&host).then_some(Backend::Cuda));
    let names_none = server.origin.words.first().is_none_or(|program| program.is_empty());
    let bin = server.program.as_deref().or(names_none.then_some(argv::PROGRAMS[0]));
    let name = runtime_name(&host, backend, image.or(bin));
    if !may_add || !destination.add_runtime(Entry::new(&name, Yaml::Map(keys(server, image, bin, backend)))) {
        let wanted = image.or(bin).unwrap_or(argv::PROGRAMS[0]);
        return Ok(Err(format!("add a runtime for {wanted} to fleet.yaml, and name it here")));
    }
    match image.or(bin) {
        None => note(Todo, format!("`runtimes.{name}.bin` in fleet.yaml: {NO_BINARY}")),
        Some(bin) if names_none && image.is_none() => note(Assumed, format!("`bin: {bin}`, on the host's `PATH`")),
        Some(_) => {}
    }
    match (known, backend) {
        (_, None) => note(Todo, format!("`runtimes.{name}.backend` in fleet.yaml: {NO_BACKEND}")),
        (None, _) => note(Assumed, "`backend: cuda` in fleet.yaml, as the host's cards are NVIDIA's".into()),
        _ => {}
    }
    Ok(Ok(name))
}

/// The whole path of its binary, if its host is this machine.
fn located_here(server: &ImportedServer, destination: &Destination, host: &Host) -> Option<String> {
    let (program, controller) = (server.program.as_deref()?, destination.controller);
    let path =
        if is_host_path(program) { Some(expand_home(program, &controller.home())) } else { controller.which(program) };
    path.filter(|_| destination.is_this_machine(host))
}

fn keys(server: &ImportedServer, image: Option<&str>, bin: Option<&str>, backend: Option<Backend>) -> Vec<Entry> {
    let mut keys = vec![match (image, bin) {
        (Some(image), _) => Entry::new("image", Yaml::text(image)),
        (_, Some(bin)) => Entry::new("bin", Yaml::text(bin)),
        _ => Entry::new("bin", Yaml::Todo).remark(NO_BINARY),
    }];
    let engine = image.and(server.origin.container.as_ref()).and_then(|container| container.engine);
    keys.extend(engine.map(|engine| Entry::new("engine", Yaml::text(engine.name()))));
    keys.push(backend.map_or(Entry::new("backend", Yaml::Todo).remark(NO_BACKEND), layout::backend));
    // The runtime needs it to answer `--help`, so it is not left to each profile.
    let libraries = server.env.get(LIBRARY_PATH).and_then(|stated| stated.value.clone().ok());
    keys.extend(libraries.map(|path| Entry::new(LIBRARY_PATH, path).under(&["env"])));
    keys
}

/// After its back end or, if another has that name, after the folder that it was built in.
fn runtime_name(host: &Host, backend: Option<Backend>, source: Option<&str>) -> String {
    let (is_taken, usual) = (|name: &str| host.runtimes.contains_key(name), backend.map_or("llama", Backend::name));
    let folders = source.unwrap_or_default().rsplit('/').skip(1);
    let own = folders.filter(|folder| !["", ".", "..", "bin", "build", "~"].contains(folder)).map(name_from).next();
    unused_name(&own.filter(|_| is_taken(usual)).unwrap_or(usual.into()), is_taken)
}
