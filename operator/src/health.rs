//! Notices a task that has stopped working although it has not ended.
//!
//! Each loop and each watch has a [`Pulse`]. One that keeps trying without success is *stalled*: another replica may do
//! better, but a restart would not, and would take the webhook down. One that no longer even tries is *hung*, which
//! only a restart mends. Every API call has a deadline, so an outage of the API server stalls tasks and hangs none.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::clock;

/// Room for one lost request and its retry, and short enough for another replica to lead within a minute.
pub const STALLED_AFTER: Duration = Duration::from_secs(45);
const HUNG_AFTER: Duration = Duration::from_secs(180);
const REPORT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunsOn {
    Leader,
    EveryReplica,
}

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    tasks: BTreeMap<&'static str, RunsOn>,
    pulses: BTreeMap<u64, Beats>,
    pulses_started: u64,
}

struct Beats {
    task: &'static str,
    what: String,
    tried: Instant,
    worked: Instant,
}

impl Beats {
    fn is_stalled(&self, now: Instant) -> bool {
        now.duration_since(self.worked) >= STALLED_AFTER
    }
}

impl Health {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `name` becomes a metric's label.
    pub fn task(&self, name: &'static str, runs_on: RunsOn) -> Pulses {
        self.state().tasks.insert(name, runs_on);
        Pulses { health: self.clone(), task: name }
    }

    /// Names a stalled part of the work that only a leader does.
    pub fn stalled_leadership(&self, now: Instant) -> Option<String> {
        let state = self.state();
        let is_leaders = |beats: &Beats| state.tasks.get(beats.task) == Some(&RunsOn::Leader);
        state.pulses.values().find(|beats| is_leaders(beats) && beats.is_stalled(now)).map(|beats| beats.what.clone())
    }

    /// Names a part that is hung.
    pub fn hung(&self, now: Instant) -> Option<String> {
        let state = self.state();
        let found = state.pulses.values().find(|beats| now.duration_since(beats.tried) >= HUNG_AFTER);
        found.map(|beats| beats.what.clone())
    }

    /// Each task, with a part of it that is stalled.
    fn stalls(&self, now: Instant) -> Vec<(&'static str, Option<String>)> {
        let state = self.state();
        let stalled_part = |task| state.pulses.values().find(|beats| beats.task == task && beats.is_stalled(now));
        state.tasks.keys().map(|&task| (task, stalled_part(task).map(|beats| beats.what.clone()))).collect()
    }

    /// Shows stalls in a metric while they last, and in the log when they begin and end.
    pub fn report(&self, registry: &mut Registry) -> impl Future<Output = anyhow::Result<()>> + use<> {
        let (health, gauges) = (self.clone(), Family::<[(&str, &str); 1], Gauge>::default());
        registry.register("snowlease_operator_stalled", "Whether a task has stopped making progress", gauges.clone());
        async move {
            loop {
                for (task, stalled) in health.stalls(clock::monotonic()) {
                    let was_stalled = gauges.get_or_create(&[("task", task)]).set(stalled.is_some().into()) == 1;
                    match stalled {
                        Some(what) if !was_stalled => tracing::warn!(task, what, "a task has stopped making progress"),
                        None if was_stalled => tracing::info!(task, "a task is no longer stalled"),
                        _ => {}
                    }
                }
                tokio::time::sleep(REPORT_EVERY).await;
            }
        }
    }
}

/// Where one task gets its pulses.
#[derive(Clone)]
pub struct Pulses {
    health: Health,
    task: &'static str,
}

impl Pulses {
    /// `what` names the loop or the watch in the log.
    pub fn start(&self, what: impl Into<String>) -> Pulse {
        let (mut state, now) = (self.health.state(), clock::monotonic());
        state.pulses_started += 1;
        let number = state.pulses_started;
        state.pulses.insert(number, Beats { task: self.task, what: what.into(), tried: now, worked: now });
        Pulse { health: self.health.clone(), number }
    }
}

/// It must beat more often than [`STALLED_AFTER`], until it is dropped.
pub struct Pulse {
    health: Health,
    number: u64,
}

impl Pulse {
    pub fn beat(&self) {
        self.note(true, clock::monotonic());
    }

    /// For an attempt that came to an end without progress.
    pub fn miss(&self) {
        self.note(false, clock::monotonic());
    }

    fn note(&self, has_worked: bool, now: Instant) {
        if let Some(beats) = self.health.state().pulses.get_mut(&self.number) {
            beats.tried = now;
            if has_worked {
                beats.worked = now;
            }
        }
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        self.health.state().pulses.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pulse_that_keeps_missing_is_stalled_and_never_hung() {
        let health = Health::default();
        let pulse = health.task("leasing", RunsOn::Leader).start("pods");
        let later = clock::monotonic() + HUNG_AFTER * 10;
        pulse.note(false, later);
        assert_eq!((health.stalled_leadership(later).as_deref(), health.hung(later)), (Some("pods"), None));
        pulse.note(true, later);
        assert_eq!(health.stalls(later), [("leasing", None)]);
    }

    #[test]
    fn a_silent_pulse_is_first_stalled_and_then_hung_until_it_is_dropped() {
        let health = Health::default();
        let pulse = health.task("leasing", RunsOn::Leader).start("rounds");
        let start = clock::monotonic();
        assert_eq!(health.stalled_leadership(start), None);
        assert!(health.stalled_leadership(start + STALLED_AFTER).is_some());
        assert_eq!(health.hung(start + STALLED_AFTER), None);
        assert_eq!(health.hung(start + HUNG_AFTER).as_deref(), Some("rounds"));
        drop(pulse);
        assert_eq!((health.stalled_leadership(start + HUNG_AFTER), health.hung(start + HUNG_AFTER)), (None, None));
    }

    #[test]
    fn a_stall_in_what_every_replica_does_shows_but_costs_no_leadership() {
        let health = Health::default();
        let _pulse = health.task("webhook", RunsOn::EveryReplica).start("pools");
        let later = clock::monotonic() + STALLED_AFTER;
        assert_eq!(health.stalls(later), [("webhook", Some("pools".into()))]);
        assert_eq!(health.stalled_leadership(later), None);
    }
}
