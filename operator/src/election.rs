//! Leader election on a coordination Lease.
//!
//! Two leaders at once are harmless, so the election only saves work. A leader therefore leads until it sees another
//! holder, also while the API server is down. A follower takes over when the Lease is released, or when it has seen
//! it unchanged for [`TERM`] on its own monotonic clock: clocks of different nodes are never compared.
//!
//! A leader whose controllers have stalled steps down, unless the API server is down: then no other would do better.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, ObjectMeta, PostParams};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use snowlease_crds::api::ApiError;
use tokio::sync::watch;

use crate::client::bounded;
use crate::clock;
use crate::health::{Health, STALLED_AFTER};

const LEASE_NAME: &str = "snowlease-operator";
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Less than [`TERM`], so that a replica which has stepped down has no old controller left when it stands again.
const LONGEST_PARTING: Duration = Duration::from_secs(8);

struct Candidate {
    identity: String,
    /// The Lease's last version, and when that version was first seen.
    seen: Option<(Option<String>, Instant)>,
}

impl Candidate {
    fn may_claim(&mut self, lease: &Lease, now: Instant) -> bool {
        let version = &lease.metadata.resource_version;
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self.seen.get_or_insert_with(|| (version.clone(), now));
        holder(lease).is_none_or(|holder| holder == self.identity) || now.duration_since(*since) >= TERM
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// How long the API server has been answering this replica, but for gaps shorter than a term.
#[derive(Default)]
struct Contact {
    first_and_last: Option<(Instant, Instant)>,
}

impl Contact {
    fn note_answer(&mut self, now: Instant) -> Duration {
        let unbroken = self.first_and_last.filter(|&(_, last)| now.duration_since(last) < TERM);
        let first = unbroken.map_or(now, |(first, _)| first);
        self.first_and_last = Some((first, now));
        now.duration_since(first)
    }
}

pub struct Election {
    api: Api<Lease>,
    candidate: Candidate,
    contact: Contact,
    health: Health,
    step_downs: Counter,
}

impl Election {
    pub fn new(api: Api<Lease>, identity: &str, health: Health, registry: &mut Registry) -> Self {
        let step_downs = Counter::default();
        let help = "Times that this replica gave up the leadership because a controller had stalled";
        registry.register("snowlease_operator_step_downs", help, step_downs.clone());
        let candidate = Candidate { identity: identity.into(), seen: None };
        Self { api, candidate, contact: Contact::default(), health, step_downs }
    }

    /// Keeps `leading` current until `stopping` turns true, then hands the Lease over.
    pub async fn run(mut self, leading: &watch::Sender<bool>, mut stopping: watch::Receiver<bool>) {
        let mut failing = false;
        loop {
            let mut stall = None;
            match contend(&self.api, &mut self.candidate).await {
                Ok(leads) => {
                    failing = false;
                    stall = self.own_stall(clock::monotonic()).filter(|_| leads);
                    if leading.send_if_modified(|leading| std::mem::replace(leading, leads) != leads) {
                        tracing::info!(leading = leads, "leadership changed");
                    }
                }
                Err(error) if error.is_lost_race() || failing => {}
                Err(error) => {
                    failing = true;
                    tracing::warn!(%error, "cannot take part in the leader election");
                }
            }
            let pause = match stall {
                Some(what) => {
                    tracing::error!(what, "stepping down, because a controller has stopped making progress");
                    self.step_downs.inc();
                    self.resign(leading).await;
                    // Any other replica goes first. If there is none, this one starts its controllers afresh.
                    TERM
                }
                None if *leading.borrow() => RENEW_EVERY,
                None => LOOK_EVERY,
            };
            if tokio::time::timeout(pause, stopping.wait_for(|stopping| *stopping)).await.is_ok() {
                break;
            }
        }
        self.resign(leading).await;
    }

    /// Call it when the API server has answered. Names a stall that no outage explains.
    fn own_stall(&mut self, now: Instant) -> Option<String> {
        let in_contact_for = self.contact.note_answer(now);
        self.health.stalled_leadership(now).filter(|_| in_contact_for >= STALLED_AFTER)
    }

    async fn resign(&self, leading: &watch::Sender<bool>) {
        leading.send_replace(false);
        if let Err(error) = release(&self.api, &self.candidate.identity).await {
            tracing::warn!(%error, "cannot hand over leadership; the next leader waits for the term to end");
        }
    }
}

/// Ends when a controller has had its time to finish, after the leadership has ended. One that hangs would not notice.
pub async fn parting_overdue(mut leading: watch::Receiver<bool>) {
    drop(leading.wait_for(|leading| !leading).await);
    tokio::time::sleep(LONGEST_PARTING).await;
}

/// Returns whether this candidate now leads.
async fn contend(api: &Api<Lease>, candidate: &mut Candidate) -> Result<bool, ApiError> {
    let spec = Some(LeaseSpec {
        holder_identity: Some(candidate.identity.clone()),
        lease_duration_seconds: Some(TERM.as_secs() as i32),
        renew_time: Some(MicroTime(clock::wall())),
        ..Default::default()
    });
    match bounded(api.get_opt(LEASE_NAME)).await? {
        None => {
            let metadata = ObjectMeta { name: Some(LEASE_NAME.into()), ..Default::default() };
            bounded(api.create(&PostParams::default(), &Lease { metadata, spec })).await?
        }
        Some(lease) if candidate.may_claim(&lease, clock::monotonic()) => {
            bounded(api.replace(LEASE_NAME, &PostParams::default(), &Lease { spec, ..lease })).await?
        }
        Some(_) => return Ok(false),
    };
    Ok(true)
}

async fn release(api: &Api<Lease>, identity: &str) -> Result<(), ApiError> {
    if let Some(lease) = bounded(api.get_opt(LEASE_NAME)).await?.filter(|lease| holder(lease) == Some(identity)) {
        let released = Lease { spec: Some(LeaseSpec::default()), ..lease };
        bounded(api.replace(LEASE_NAME, &PostParams::default(), &released)).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(holder: Option<&str>, version: &str) -> Lease {
        Lease {
            metadata: ObjectMeta { resource_version: Some(version.into()), ..Default::default() },
            spec: Some(LeaseSpec { holder_identity: holder.map(Into::into), ..Default::default() }),
        }
    }

    #[test]
    fn a_released_lease_and_ones_own_are_claimed_at_once() {
        let mut candidate = Candidate { identity: "a".into(), seen: None };
        assert!(candidate.may_claim(&lease(None, "1"), clock::monotonic()));
        assert!(candidate.may_claim(&lease(Some("a"), "2"), clock::monotonic()));
    }

    #[test]
    fn an_outage_ends_the_contact_and_a_lost_call_does_not() {
        let (mut contact, start) = (Contact::default(), clock::monotonic());
        assert_eq!(contact.note_answer(start), Duration::ZERO);
        assert_eq!(contact.note_answer(start + RENEW_EVERY * 3), RENEW_EVERY * 3);
        assert_eq!(contact.note_answer(start + RENEW_EVERY * 3 + TERM), Duration::ZERO);
    }

    #[test]
    fn anothers_lease_is_claimed_only_after_a_term_without_renewal() {
        let mut candidate = Candidate { identity: "a".into(), seen: None };
        let start = clock::monotonic();
        assert!(!candidate.may_claim(&lease(Some("b"), "1"), start));
        assert!(!candidate.may_claim(&lease(Some("b"), "2"), start + TERM));
        assert!(!candidate.may_claim(&lease(Some("b"), "2"), start + TERM + TERM / 2));
        assert!(candidate.may_claim(&lease(Some("b"), "2"), start + TERM * 2));
    }
}
