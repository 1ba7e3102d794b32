//! Prometheus metrics. They are worked out when scraped, so they need no timer.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::status::{State, Status};
use crate::sequence::SequenceStatus;

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone)]
pub struct Metrics {
    renewals: Labelled,
    refusals: Labelled,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self { renewals: Family::default(), refusals: Family::default() };
        // A series that starts at 1 hides its first increase from Prometheus.
        for outcome in ["success", "conflict", "failure"] {
            drop(metrics.renewals.get_or_create(&[("outcome", outcome)]));
        }
        metrics
    }
}

impl Metrics {
    pub fn count_renewal(&self, outcome: &'static str) {
        self.renewals.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn count_refusal(&self, code: &'static str) {
        self.refusals.get_or_create(&[("code", code)]).inc();
    }

    pub fn scrape(&self, status: &Status) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("snowlease");
        let about = [("version", status.version.to_owned()), ("pool", status.pool.clone().unwrap_or_default())];
        registry.register("sidecar", "The sidecar's release and pool", Info::new(about));
        let issued = Counter::<u64>::default();
        issued.inc_by(status.ids_issued);
        registry.register("ids_issued", "Snowflake IDs issued", issued);
        registry.register("renewals", "Attempts to open or renew the window", self.renewals.clone());
        registry.register("refusals", "Requests that got a problem instead of an answer", self.refusals.clone());

        let steps = Labelled::default();
        steps.get_or_create(&[("direction", "back")]).inc_by(status.clock.steps_back);
        steps.get_or_create(&[("direction", "forward")]).inc_by(status.clock.steps_forward);
        registry.register("clock_steps", "Jumps of the node's wall clock", steps);

        register_sequences(&mut registry, &status.sequences);

        let seconds = |ms: i64| ms as f64 / 1_000.0;
        let window = status.window;
        let gauges = [
            ("ready", "Whether IDs flow", Some(f64::from(status.ready))),
            (
                "on_reserve",
                "Whether timestamps have stopped following the clock",
                Some((status.state == State::Reserve).into()),
            ),
            (
                "restore_suspected",
                "Whether the lease's mark was found to have gone back within the last day",
                Some(status.restore_suspected.is_some().into()),
            ),
            ("worker_id", "The worker ID in use", status.worker_id.map(|worker| worker.0.into())),
            (
                "window_left_seconds",
                "Time until the clock reaches the mark",
                window.map(|window| seconds(window.left_ms)),
            ),
            (
                "reserve_left_seconds",
                "Timestamps left in the reserve",
                window.map(|window| seconds(window.reserve_left_ms)),
            ),
            ("reserve_ids_left", "IDs left in the reserve", window.map(|window| window.reserve_ids_left as f64)),
            (
                "clock_skew_seconds",
                "How far the node's clock is ahead of the API server's",
                Some(seconds(status.clock.skew_ms)),
            ),
            ("layout_years_left", "Years until the layout's time field runs out", status.layout_years_left),
        ];
        for (name, help, value) in gauges {
            if let Some(value) = value {
                let gauge = Gauge::<f64, AtomicU64>::default();
                gauge.set(value);
                registry.register(name, help, gauge);
            }
        }

        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

fn register_sequences(registry: &mut Registry, sequences: &BTreeMap<String, SequenceStatus>) {
    let (issued, held) = (Family::<_, Counter>::default(), Family::<_, Gauge>::default());
    let failing = Family::<_, Gauge>::default();
    let fetches = Family::<_, Counter>::default();
    // A caller can make up any name, and each would be a new series.
    for (key, sequence) in sequences.iter().filter(|(_, sequence)| sequence.is_found) {
        failing.get_or_create(&[("key", key.clone())]).set(sequence.failing.into());
        issued.get_or_create(&[("key", key.clone())]).inc_by(sequence.issued);
        held.get_or_create(&[("key", key.clone())]).set(sequence.held);
        for (outcome, count) in
            [("ok", sequence.fetches), ("conflict", sequence.conflicts), ("error", sequence.failed_fetches)]
        {
            fetches.get_or_create(&[("key", key.clone()), ("outcome", outcome.into())]).inc_by(count);
        }
    }
    registry.register("sequence_values_issued", "Sequence values issued", issued);
    registry.register("sequence_values_held", "Sequence values in hand", held);
    registry.register("sequence_failing", "Whether a sequence's fetches fail for good, or have for 10 s", failing);
    registry.register("sequence_fetches", "Attempts to take a segment from a store", fetches);
}
