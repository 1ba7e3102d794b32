//! Prometheus metrics. They are worked out when scraped, so they need no timer.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use crate::service::Service;
use crate::service::problem::Problem;
use crate::service::status::State;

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

    pub fn count_refusal(&self, problem: &Problem) {
        self.refusals.get_or_create(&[("code", problem.code)]).inc();
    }
}

pub fn scrape(service: &Service) -> Result<String, std::fmt::Error> {
    let (status, Metrics { renewals, refusals }) = (service.status(), service.metrics.clone());
    let mut registry = Registry::with_prefix("snowlease");
    let about = [("version", status.version.to_owned()), ("pool", status.pool.unwrap_or_default())];
    registry.register("sidecar", "The sidecar's release and pool", Info::new(about));
    registry.register("ids_issued", "Snowflake IDs issued", service.ids.issued.clone());
    registry.register("renewals", "Attempts to open or renew the window", renewals);
    registry.register("refusals", "Requests that got a problem instead of an answer", refusals);

    let steps = Labelled::default();
    steps.get_or_create(&[("direction", "back")]).inc_by(status.clock.steps_back);
    steps.get_or_create(&[("direction", "forward")]).inc_by(status.clock.steps_forward);
    registry.register("clock_steps", "Jumps of the node's wall clock", steps);

    crate::sequence::register_metrics(&mut registry, &status.sequences);

    let seconds = |ms: i64| ms as f64 / 1_000.0;
    let window = status.window;
    let gauges = [
        ("ready", "Whether IDs flow", Some(f64::from(status.ready))),
        (
            "on_reserve",
            "Whether timestamps have stopped following the clock",
            Some((status.state == State::Reserve).into()),
        ),
        ("worker_id", "The worker ID in use", status.worker_id.map(|worker| worker.0.into())),
        ("window_left_seconds", "Time until the clock reaches the mark", window.map(|window| seconds(window.left_ms))),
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
