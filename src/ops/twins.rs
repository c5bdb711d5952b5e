//! Two names for one site. What is done to either is done to the servers of both.

use anyhow::{Result, bail};

use super::hosts::{Hosts, Visit};
use super::link::{self, Presence, Session, SiteIdentity, Target};
use super::{EventSink, Selection};

fn are_twins(one: &Session, other: &Session) -> bool {
    let identities = one.identity.as_ref().zip(other.identity.as_ref());
    one.target.name != other.target.name && identities.is_some_and(|(one, other)| one.overlaps(other))
}

/// Leaves out, with an error, each host that is also another. Returns how many that were.
pub fn refuse<T>(hosts: &mut Vec<T>, session: impl Fn(&T) -> &Session, events: &dyn EventSink) -> usize {
    let mut refused = Vec::new();
    for one in hosts.iter().map(&session) {
        let Some(other) = hosts.iter().map(&session).find(|other| are_twins(one, other)) else { continue };
        let (name, twin) = (&one.target.name, &other.target.name);
        if !refused.contains(twin) {
            events.error(format!(
                "{name} and {twin} are one machine with one state folder or one set of units, so each would remove the other's servers; keep one of the two in fleet.yaml, with the profiles of both"
            ));
        }
        refused.push(name.clone());
    }
    hosts.retain(|host| !refused.contains(&session(host).target.name));
    refused.len()
}

/// Keeps `down` from a deleted host that lives on under another name, unless that name is taken down as well.
pub async fn spare_renamed(hosts: &Hosts, visits: &mut Vec<Visit>) -> Result<()> {
    let is_deleted = |visit: &Visit| hosts.fleet.host(visit.host()).is_none();
    let mut repeated = Vec::new();
    for visit in visits.iter().filter(|visit| is_deleted(visit) && visit.session.has_agent) {
        let old = visit.host();
        if visits.iter().any(|other| !is_deleted(other) && are_twins(&visit.session, &other.session)) {
            repeated.push(old.to_owned());
        } else if let Some(new) = new_name(hosts, &visit.session).await? {
            bail!("{old} is now called {new}, so nothing was removed; run `fleet lock --forget {old}`");
        }
    }
    visits.retain(|visit| !repeated.iter().any(|name| name == visit.host()));
    Ok(())
}

/// A host that cannot be asked is judged by the lock.
async fn new_name(hosts: &Hosts, deleted: &Session) -> Result<Option<String>> {
    let (old, Some(identity)) = (&deleted.target.name, &deleted.identity) else { return Ok(None) };
    let enabled = hosts.targets(&Selection::default())?;
    let answers = link::for_each(&enabled, identity_of).await;
    for host in &hosts.fleet.hosts {
        let answer =
            enabled.iter().position(|target| target.name == host.name).and_then(|index| answers[index].clone());
        let is_same = match (answer, hosts.lock.hosts.get(&host.name)) {
            (Some(answer), _) => answer.overlaps(identity),
            (None, Some(locked)) => locked.identity == Some(identity.for_lock()),
            (None, None) if host.enabled => bail!(
                "{0} does not answer and is not in the lock, so it may be {old} under another name; nothing was removed. Run `fleet lock`, or give {0} `enabled: false`",
                host.name
            ),
            (None, None) => false,
        };
        if is_same {
            return Ok(Some(host.name.clone()));
        }
    }
    Ok(None)
}

/// The deleted host that a host which is new to the lock turns out to be.
pub async fn old_name(hosts: &Hosts, new: &Session) -> Option<String> {
    let identity = new.identity.as_ref()?;
    let target = |name: &String| hosts.target(name, hosts.lock.hosts[name].access.clone());
    let is_same = async |name: &String| match identity_of(&target(name)).await {
        Some(answer) => answer.overlaps(identity) && answer.for_lock() == identity.for_lock(),
        None => hosts.lock.hosts[name].identity == Some(identity.for_lock()),
    };
    let answers = link::for_each(hosts.deleted(), is_same).await;
    hosts.deleted().zip(answers).find(|(_, is_same)| *is_same).map(|(name, _)| name.clone())
}

async fn identity_of(target: &Target) -> Option<SiteIdentity> {
    Session::open(target, Presence::IfDeployed).await.ok()?.identity.clone()
}
