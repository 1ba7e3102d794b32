//! The lease controller's metrics. Only the leader shows those of pools.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use snowlease_core::lease::steward::Planned;
use snowlease_core::time::UnixMs;

type Gauges<const LABELS: usize> = Family<[(&'static str, String); LABELS], Gauge<f64, AtomicU64>>;
/// The labels of a pod that has left leases cooling.
pub(super) type Leaver = [(&'static str, String); 3];

#[derive(Clone)]
pub struct Metrics {
    worker_ids: Gauges<2>,
    ready: Gauges<1>,
    waiting_pods: Gauges<1>,
    wild_marks: Gauges<1>,
    layout_years_left: Gauges<1>,
    lead_left_seconds: Gauges<1>,
    left_cooling: Gauges<3>,
    assign_seconds: Histogram,
    calls: Family<[(&'static str, &'static str); 2], Counter>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let mut per_pool = |name, help| {
            let gauges = Gauges::default();
            registry.register(name, help, gauges.clone());
            gauges
        };
        let metrics = Self {
            ready: per_pool("snowlease_pool_ready", "Whether the pool takes new holders"),
            waiting_pods: per_pool("snowlease_pool_waiting_pods", "Pods that can get no lease for now"),
            wild_marks: per_pool("snowlease_pool_wild_marks", "Leases whose mark is beyond any that a sidecar writes"),
            layout_years_left: per_pool("snowlease_pool_layout_years_left", "Years until the time field runs out"),
            lead_left_seconds: per_pool("snowlease_pool_lead_left_seconds", "Time until the lead ends; negative after"),
            worker_ids: Gauges::default(),
            left_cooling: Gauges::default(),
            assign_seconds: Histogram::new(exponential_buckets(0.01, 2.0, 17)),
            calls: Family::default(),
        };
        registry.register("snowlease_pool_worker_ids", "Worker IDs held, cooling and free", metrics.worker_ids.clone());
        let left_help = "Leases that a running pod has given up, and that still cool";
        registry.register("snowlease_operator_left_cooling", left_help, metrics.left_cooling.clone());
        let assign_help = "Time from seeing a pod on a node to naming it in a lease";
        registry.register("snowlease_assign_seconds", assign_help, metrics.assign_seconds.clone());
        registry.register("snowlease_operator_calls", "The lease controller's API calls", metrics.calls.clone());
        metrics
    }

    pub(super) fn clear_pools(&self) {
        self.worker_ids.clear();
        self.left_cooling.clear();
        for gauges in
            [&self.ready, &self.waiting_pods, &self.wild_marks, &self.layout_years_left, &self.lead_left_seconds]
        {
            gauges.clear();
        }
    }

    pub(super) fn show_pool(&self, planned: &Planned, now: UnixMs) {
        let (label, plan) = (("pool", planned.name.clone()), &planned.plan);
        let show = |gauges: &Gauges<1>, value: f64| gauges.get_or_create(std::array::from_ref(&label)).set(value);
        show(&self.ready, planned.readiness.is_ok().into());
        show(&self.waiting_pods, plan.waiting.len() as f64);
        let Some(pool) = planned.pool else { return };
        show(&self.wild_marks, plan.wild.len() as f64);
        show(&self.layout_years_left, pool.terms.layout.years_left(now));
        if let Some(end) = planned.lead_end {
            show(&self.lead_left_seconds, (end - now) as f64 / 1_000.0);
        }
        for (state, count) in [("held", plan.held), ("cooling", plan.cooling), ("free", plan.free)] {
            self.worker_ids.get_or_create(&[label.clone(), ("state", state.into())]).set(count as f64);
        }
    }

    /// Returns whom it shows, for the next call's `shown`.
    pub(super) fn show_leavers(&self, pools: &[Planned], shown: &HashSet<Leaver>) -> HashSet<Leaver> {
        let mut leavers = HashSet::new();
        for Planned { name, plan, .. } in pools {
            for (pod, count) in &plan.leavers {
                let labels = [("pool", name.clone()), ("namespace", pod.namespace.clone()), ("pod", pod.name.clone())];
                self.left_cooling.get_or_create(&labels).set(*count as f64);
                leavers.insert(labels);
            }
        }
        shown.difference(&leavers).for_each(|gone| _ = self.left_cooling.remove(gone));
        leavers
    }

    pub(super) fn count_assignment(&self, waited_ms: i64) {
        self.assign_seconds.observe(waited_ms as f64 / 1_000.0);
    }

    pub(super) fn count_call(&self, call: &'static str, outcome: &'static str) {
        self.calls.get_or_create(&[("call", call), ("outcome", outcome)]).inc();
    }
}
