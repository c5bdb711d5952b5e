//! Has a host get a build.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::event::{Event, EventSink};
use super::hosts::Hosts;
use super::link::{Session, Target};
use crate::config::facts::{BuildPin, Hold, RuntimeFacts, patch_hash};
use crate::config::{Recipe, Runtime};
use crate::deploy::{BuildQuery, BuildSpec, ServerSpec, plain_variables};
use crate::host::hub::Account;
use crate::host::probe::read_shipped;
use crate::llama::Backend;

fn query(target: &Target, store: &str, recipe: &Recipe, backend: Backend) -> Result<BuildQuery> {
    let read = |path: &String| read_shipped(&target.folder, path).with_context(|| format!("cannot read {path}"));
    let Account { endpoint, token, .. } = Account::of_github()?;
    Ok(BuildQuery {
        site: target.site.clone(),
        store: store.into(),
        recipe: recipe.clone(),
        backend,
        hold: Hold::Nothing,
        patches: recipe.patches().iter().map(read).collect::<Result<_>>()?,
        env: BTreeMap::new(),
        architectures: Vec::new(),
        github: (endpoint, token.filter(|_| matches!(recipe, Recipe::Release(_)))),
    })
}

/// For a runtime as it is declared, held to nothing. `None` for a `bin`.
pub fn query_for(hosts: &Hosts, target: &Target, runtime: &Runtime) -> Option<Result<BuildQuery>> {
    let store = hosts.fleet.host_path(&hosts.fleet.host(&target.name)?.download_dir);
    let query = query(target, &store, runtime.recipe()?, runtime.backend);
    Some(query.map(|query| BuildQuery { env: plain_variables(&runtime.env()), ..query }))
}

/// The lock's pin, if it is still of what the query asks for.
pub fn current_pin<'a>(
    hosts: &'a Hosts,
    target: &Target,
    runtime: &Runtime,
    query: &BuildQuery,
) -> Option<&'a BuildPin> {
    let pin = hosts.locked(target)?.runtimes.get(&runtime.key)?.pin.as_ref();
    pin.filter(|pin| pin.is_of(runtime, query.patches.iter().map(String::as_str)))
}

pub async fn get(session: &mut Session, query: BuildQuery, events: &dyn EventSink) -> Result<RuntimeFacts> {
    let host = &session.target.name.clone();
    let got = session.build(query, &|transfer| events.emit(Event::Transfer { host, transfer })).await;
    events.emit(Event::TransfersEnded { host });
    got
}

/// Exactly the build that some of these servers are to run, for a host that lacks it.
pub async fn get_again(
    session: &mut Session,
    build: &BuildSpec,
    servers: &BTreeMap<String, ServerSpec>,
    events: &dyn EventSink,
) -> Result<()> {
    let Some(pin) = &build.pin else { return Ok(()) };
    let get = async {
        let mut query = query(&session.target, &build.store, &pin.recipe, pin.backend)?;
        let has_its_patches =
            query.patches.iter().map(|text| patch_hash(text)).eq(pin.content.patches().iter().cloned());
        ensure!(has_its_patches, "its patches have been edited since; apply the commit that had them");
        query.hold = Hold::Exactly(pin.content.clone());
        query.env.extend(
            servers.values().find(|server| server.pin() == Some(pin)).into_iter().flat_map(|it| it.launch.env.clone()),
        );
        get(session, query, events).await
    };
    get.await.map(drop).with_context(|| format!("cannot get {}", build.label))
}
