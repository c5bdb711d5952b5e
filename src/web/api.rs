//! The page's questions, each an operation's report as JSON. Only the page reads them, so they may change.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use tokio::sync::Mutex;

use crate::ops::explore::{FitQuestion, Scratch, ScratchFleets};
use crate::ops::load::FleetCache;
use crate::ops::overview::overview;
use crate::ops::status::StatusWatcher;
use crate::ops::{Event, EventSink, Scope, Selection, plan};

pub struct PageApi {
    fleet: Arc<FleetCache>,
    scratch: Arc<ScratchFleets>,
    /// By host, so that one that does not answer holds up no other. Each is for one version of the files.
    watchers: RefCell<HashMap<String, (String, SharedWatcher)>>,
}

type SharedWatcher = Rc<Mutex<StatusWatcher>>;

/// A report, with what its operation said on the way.
#[derive(Serialize)]
struct Reply<T> {
    #[serde(flatten)]
    report: T,
    messages: Vec<String>,
}

#[derive(Default)]
struct Messages(RefCell<Vec<String>>);

impl EventSink for Messages {
    fn emit(&self, event: Event) {
        if let Event::Warning(text) | Event::Error(text) = event {
            self.0.borrow_mut().push(text);
        }
    }

    fn confirm(&self, _: &str) -> Result<bool> {
        bail!("the page changes nothing")
    }
}

impl Messages {
    fn with(self, report: impl Serialize) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(&Reply { report, messages: self.0.into_inner() })?)
    }
}

struct Query(Vec<(String, String)>);

impl Query {
    fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.clone()).collect()
    }

    fn one(&self, name: &str) -> Result<String> {
        self.all(name).pop().with_context(|| format!("the question has no `{name}`"))
    }
}

impl PageApi {
    pub fn new(scope: &Scope) -> Result<PageApi> {
        Ok(PageApi { fleet: FleetCache::new(scope)?.into(), scratch: Arc::default(), watchers: RefCell::default() })
    }

    /// `None` for a path that is no question.
    pub async fn answer(&self, path: &str, query: &str) -> Option<Result<Vec<u8>>> {
        let query = Query(form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        Some(match path.strip_prefix("api/")? {
            "version" => serde_json::to_vec(&self.fleet.version()).map_err(Into::into),
            "overview" => {
                self.offline(|fleet, _| Messages::default().with(overview(&*fleet.get()?, &Selection::default()))).await
            }
            "fit" => self.offline(move |fleet, scratch| explore(fleet, scratch, &query)).await,
            "status" => self.status(&query).await,
            "story" => self.story(&query).await,
            "plan" => self.plan().await,
            _ => return None,
        })
    }

    /// On a thread of its own, so that a slider waits for no map, and no host for either.
    async fn offline(
        &self,
        work: impl FnOnce(&FleetCache, &ScratchFleets) -> Result<Vec<u8>> + Send + 'static,
    ) -> Result<Vec<u8>> {
        let (fleet, scratch) = (self.fleet.clone(), self.scratch.clone());
        tokio::task::spawn_blocking(move || work(&fleet, &scratch)).await?
    }

    fn scope(&self, hosts: Vec<String>) -> Scope {
        Scope { folder: Some(self.fleet.folder.clone()), selection: Selection { hosts, ..Selection::default() } }
    }

    fn watcher(&self, host: String) -> Result<SharedWatcher> {
        let (version, mut watchers) = (self.fleet.version(), self.watchers.borrow_mut());
        watchers.retain(|_, (made_at, _)| *made_at == version);
        if !watchers.contains_key(&host) {
            let watcher = StatusWatcher::new(&self.scope(vec![host.clone()]), &Messages::default())?;
            watchers.insert(host.clone(), (version, Rc::new(watcher.into())));
        }
        Ok(watchers[&host].1.clone())
    }

    async fn status(&self, query: &Query) -> Result<Vec<u8>> {
        let watcher = self.watcher(query.one("host")?)?;
        Messages::default().with(watcher.lock().await.report_explaining(&query.all("name")).await)
    }

    async fn story(&self, query: &Query) -> Result<Vec<u8>> {
        let (watcher, seconds) = (self.watcher(query.one("host")?)?, query.one("seconds")?.parse()?);
        Messages::default().with(watcher.lock().await.story(&query.one("name")?, seconds).await?)
    }

    async fn plan(&self) -> Result<Vec<u8>> {
        let messages = Messages::default();
        let summary = plan::preview(&self.scope(Vec::new()), &messages).await?;
        messages.with(summary)
    }
}

/// With `across` and `down`, it is a map.
fn explore(fleet: &FleetCache, scratch: &ScratchFleets, query: &Query) -> Result<Vec<u8>> {
    let (messages, profile, mut loaded) = (Messages::default(), query.one("profile").ok(), fleet.get()?);
    if profile.is_none() {
        let asked = Scratch { model: query.one("model")?, cards: query.all("card"), ram: query.one("ram").ok() };
        loaded = scratch.load(&asked, &loaded, &messages)?.into();
    }
    let question = FitQuestion { loaded: &loaded, profile: profile.as_deref(), set: &query.all("set") };
    match query.one("across").ok().zip(query.one("down").ok()) {
        Some((across, down)) => messages.with(question.map(&across, &down)?),
        None => messages.with(question.explore()?),
    }
}
