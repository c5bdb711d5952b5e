//! Container images. The engine holds them, and the store has an entry and a tag for each.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::{About, Supplier};
use crate::config::Engine;
use crate::config::facts::{BuildContent, Image};
use crate::deploy::Transfer;
use crate::host::engine;
use crate::host::hub::Watcher;
use crate::llama::argv::PROGRAMS;

/// Where upstream's images have it, whichever program they start.
const USUAL_PROGRAM: &str = "/app/llama-server";
/// fleet's own flags overrule these.
const HARMLESS_VARIABLES: [&str; 2] = ["LLAMA_ARG_HOST", "LLAMA_ARG_PORT"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Inspected {
    id: String,
    size: u64,
    repo_tags: Option<Vec<String>>,
    repo_digests: Option<Vec<String>>,
    config: Config,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    entrypoint: Option<Vec<String>>,
    env: Option<Vec<String>>,
}

/// An error if the engine does not have it.
pub fn inspect(engine: Engine, name: &str) -> Result<Inspected> {
    let listed: Vec<Inspected> = serde_json::from_str(&engine::ask(engine, &["image", "inspect", name])?)?;
    listed.into_iter().next().context("there is no such image")
}

/// What a name stands for now. An image that was built on the host is never replaced by a registry's of that name.
pub fn reference_of(engine: Engine, name: &str, watch: Watcher) -> Result<String> {
    let is_built_here = |found: &Inspected| {
        let has_local_name = found.repo_tags.iter().flatten().any(|tag| tag.starts_with("localhost/"));
        has_local_name || !name.contains('/') || found.repo_digests.as_ref().is_none_or(Vec::is_empty)
    };
    if let Some((_, digest)) = name.split_once('@') {
        return Ok(format!("{}@{digest}", repository(name)));
    } else if let Some(found) = inspect(engine, name).ok().filter(is_built_here) {
        return Ok(format!("sha256:{}", found.id.trim_start_matches("sha256:")));
    }
    pull(engine, name, watch)?;
    let is_its = |digest: &String| repository(digest).ends_with(repository(name)) || name.contains(repository(digest));
    let digests = inspect(engine, name)?.repo_digests.into_iter().flatten();
    digests.filter(is_its).min().with_context(|| format!("{} gives no digest for {name}", engine.name()))
}

/// A name without its tag and digest.
fn repository(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or_default();
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository)
}

fn pull(engine: Engine, name: &str, watch: Watcher) -> Result<()> {
    watch(Transfer::Delayed(format!("pulling {name}")))?;
    let (reader, writer) = std::io::pipe()?;
    let mut command = Command::new(engine.name());
    let mut child =
        command.args(["pull", name]).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    let mut last = String::new();
    for line in BufReader::new(reader).lines() {
        last = line?;
        if last.starts_with("Copying blob") || last.ends_with("Pull complete") {
            watch(Transfer::Delayed(format!("{last:.40}")))?;
        }
    }
    ensure!(child.wait()?.success(), "cannot pull {name}: {last}");
    Ok(())
}

impl Supplier<'_> {
    pub(super) fn take_image(&self, name: &str, image: &Image) -> Result<About> {
        let (engine, reference) = (engine::choose(Some(image.engine), name)?, &image.reference);
        if inspect(engine, reference).is_err() {
            ensure!(
                reference.contains('@'),
                "{name} was built on the host, and is gone; build it, and run `fleet lock --update`"
            );
            pull(engine, reference, self.watch)
                .context("the pinned image cannot be had; `fleet lock --update` pins another")?;
        }
        let Inspected { size, config, .. } = inspect(engine, reference)?;
        let names = config.env.iter().flatten().filter_map(|entry| entry.split('=').next());
        let flags =
            names.filter(|name| name.starts_with("LLAMA_ARG_") && !HARMLESS_VARIABLES.contains(name)).join(", ");
        ensure!(flags.is_empty(), "{name} sets {flags}, which no check would see; move that into a profile");

        let content = BuildContent::Image(image.clone());
        let entrypoint = config.entrypoint.iter().flatten().next().map(String::as_str);
        let mut failures = Vec::new();
        for program in entrypoint.into_iter().chain([USUAL_PROGRAM]).chain(PROGRAMS).unique() {
            match self.program(&content, program).flags() {
                Ok(_) => {
                    let tag = format!("{}:fleet-{}", repository(name), content.id());
                    engine::ask(engine, &["tag", reference, &tag])?;
                    return Ok(About { program: program.into(), image: Some((engine, tag, size)), ..About::default() });
                }
                Err(error) => failures.push(error),
            }
        }
        bail!("{name} has no llama-server that runs: {:#}", failures[0])
    }
}
