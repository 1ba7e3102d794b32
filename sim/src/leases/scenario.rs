//! What one seed is about: the pool, the number of pods, and which faults it has.
//!
//! Each seed leaves most faults out, so that the rest come often enough to meet. Many pools are tiny and many ticks
//! long, because there a second use of a timestamp soon becomes a second use of an ID.

use snowlease_core::lease::pool::{Pool, PoolError, Settings};
use snowlease_core::time::UnixMs;

use super::faults::{ClusterFault, PodFault};
use crate::START_MS;
use crate::dice::Dice;
use crate::network::Network;

pub const MOST_LEAD_IN_HALF_WINDOWS: i64 = 4;

#[derive(Debug)]
pub struct Scenario {
    pub settings: Settings,
    pub pods: i64,
    /// The first window's length. Every other span is measured against it.
    pub scale_ms: i64,
    pub storm_ms: i64,
    pub fault_every_ms: i64,
    pub draw_every_ms: i64,
    pub pod_faults: Vec<PodFault>,
    pub cluster_faults: Vec<ClusterFault>,
    /// One step in this many is followed at once by a fault.
    pub hazard_odds: u32,
    /// One save in this many fails or crashes.
    pub disk_odds: u32,
    pub network: Network,
    /// How far a second API server's clock is ahead of the first's.
    pub skew_ms: i64,
    /// Whether the CEL rules and the admission policy apply.
    pub has_rules: bool,
    pub company: Company,
}

/// What other pools an administrator makes, and how the first may come back after its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Company {
    None,
    /// They differ in their ranges and windows.
    SameLayout,
    /// And in their leads.
    OtherLeads,
    /// And in their fields.
    OtherLayouts,
}

impl Scenario {
    pub fn choose(dice: &mut Dice) -> Self {
        let (tick_ms, window_ms) = match dice.between(0, 39) {
            0 => (dice.of([1, 10, 600]), 3_000),
            1..=9 => (1, dice.of([20_000, 60_000, 600_000])),
            10..=14 => (10, dice.of([15_000, 120_000])),
            15..=17 => (250, 12_000),
            18..=28 => (1_000, dice.of([5_000, 12_000, 20_000, 30_000])),
            29..=38 => (dice.of([4_000, 10_000]), dice.of([50_000, 90_000])),
            _ => (60_000, 300_000),
        };
        let fields = if tick_ms <= 10 && dice.one_in(2) {
            dice.of(["t41 d5 w5 s12", "t39 s8 w16", "t41 w14 s8"])
        } else {
            dice.of(["t24 w4 s1", "t24 w4 s1", "t24 w4 s2", "t24 d2 w2 s3", "t24 s1 w4", "w4 t24 s2"])
        };
        let storm_ms = dice.between(window_ms, 3 * window_ms);
        let runs_out = fields.contains("t24") && dice.one_in(50);
        let age_ms = if runs_out { (tick_ms << 24) - storm_ms / 2 } else { dice.between(0, 1_000_000) };
        let (first_worker, capacity) = (dice.between(0, 3), dice.of([1, 1, 2, 2, 3, 4, 6, 12]));
        let mut settings = Settings {
            fields: Some(fields.to_owned()),
            tick: in_ms(tick_ms),
            epoch: Some((START_MS - age_ms).to_string()),
            min_worker: Some(first_worker),
            max_worker: Some(first_worker + capacity - 1),
            max_window: in_ms(window_ms * dice.of([1, 1, 2, 6])),
            max_per_namespace: dice.one_in(8).then(|| dice.of([1, 2])),
            ..Settings::default()
        };
        choose_policies(&mut settings, window_ms, dice);
        Self {
            settings,
            pods: if capacity > 6 && dice.one_in(3) { 12 } else { dice.between(2, (capacity + 1).min(4)) },
            scale_ms: window_ms,
            storm_ms,
            fault_every_ms: window_ms / dice.of([2, 4, 8]),
            draw_every_ms: window_ms / dice.of([2, 4, 8]),
            pod_faults: PodFault::ALL.into_iter().filter(|_| dice.one_in(2)).collect(),
            cluster_faults: ClusterFault::ALL.into_iter().filter(|_| dice.one_in(3)).collect(),
            hazard_odds: dice.of([0, 5, 12, 30]),
            disk_odds: dice.of([0, 0, 10, 50]),
            network: Network {
                trouble_odds: dice.of([0, 3, 6, 20]),
                timeout_ms: dice.of([1_000, 5_000]),
                longest_delay_ms: window_ms,
            },
            skew_ms: dice.of([0, 0, 0, 0, 0, 2_000, 10_000, 50_000]),
            has_rules: dice.one_in(2),
            company: if dice.one_in(3) {
                dice.of([Company::SameLayout, Company::OtherLeads, Company::OtherLeads, Company::OtherLayouts])
            } else {
                Company::None
            },
        }
    }

    pub fn pool(&self) -> Result<Pool, PoolError> {
        self.settings.check(UnixMs(START_MS))
    }

    /// For a pool that is created during the storm.
    pub fn other_settings(&self, dice: &mut Dice) -> Settings {
        let mut settings = self.settings.clone();
        choose_range(&mut settings, dice);
        choose_policies(&mut settings, self.scale_ms, dice);
        settings.max_window = in_ms(self.scale_ms * dice.of([1, 2]));
        if self.company >= Company::OtherLeads {
            settings.lead = in_ms(dice.of([0, 0, 1, 2, MOST_LEAD_IN_HALF_WINDOWS]) * self.scale_ms / 2);
        }
        if self.company == Company::OtherLayouts && dice.one_in(2) {
            settings.fields = Some(dice.of(["t24 w4 s1", "t24 w3 s2", "t24 s1 w4"]).into());
        }
        settings
    }

    /// An administrator's edit of what may be edited.
    pub fn edit_pool(&mut self, dice: &mut Dice) {
        if dice.one_in(2) {
            choose_policies(&mut self.settings, self.scale_ms * dice.of([1, 1, 2]), dice);
        } else {
            choose_range(&mut self.settings, dice);
        }
    }
}

pub fn choose_range(settings: &mut Settings, dice: &mut Dice) {
    let first_worker = dice.between(0, 3);
    settings.min_worker = Some(first_worker);
    settings.max_worker = Some(first_worker + dice.of([0, 0, 1, 2, 4]));
}

fn choose_policies(settings: &mut Settings, window_ms: i64, dice: &mut Dice) {
    settings.window = in_ms(window_ms);
    settings.reserve = dice.of([None, None, Some(0), Some(window_ms / 2), Some(window_ms * 4 / 5)]).and_then(in_ms);
    settings.on_expiry = dice.one_in(4).then(|| "Refuse".to_owned());
    settings.on_clock_rollback = dice.one_in(4).then(|| "Refuse".to_owned());
}

fn in_ms(ms: i64) -> Option<String> {
    Some(format!("{ms}ms"))
}
