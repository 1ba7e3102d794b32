//! What one seed's sequence is, and which kinds of fault it meets.

use snowlease_core::sequence::stored::{Mode, SequenceSpec, SerialSpec, StoreKind, StoreSpec};

use crate::dice::Dice;
use crate::network::Network;

/// Each is within the promise. Some together are not, such as a database that forgets while its counter is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// The store loses nothing, so its other writers' values must stay apart from ours too.
    OtherWriters,
    /// It restarts from a backup or loses its key.
    Forgetting,
    /// That, and for a while two servers take writes.
    Forking,
    /// A dump is loaded into the running server. The API server is well, as the promise requires for this.
    Dumps,
    /// The counter is deleted, or restored from a backup or with etcd.
    LostCounter,
    /// The count moves between stores, which also forget.
    Moving,
}

#[derive(Debug)]
pub struct Scenario {
    pub hazard: Hazard,
    pub storm_ms: i64,
    pub requests: usize,
    /// The most that a fetch may take with no caller to want it, under any edit so far.
    pub largest_step: i64,
    pub to_cluster: Network,
    pub to_store: Network,
    /// Whether the API server was reachable throughout.
    pub has_sound_cluster: bool,
    /// Whether every value must be above all that any pod answered with before it was asked for.
    pub orders_across_pods: bool,
}

impl Scenario {
    pub fn choose(dice: &mut Dice) -> (Self, SequenceSpec) {
        use Hazard::{Dumps, Forgetting, Forking, LostCounter, Moving, OtherWriters};
        let hazard = dice.of([OtherWriters, Forgetting, Forking, Dumps, LostCounter, Moving]);
        let kind = match hazard {
            Dumps => StoreKind::PostgreSQL,
            Forgetting | Forking => dice.of([StoreKind::PostgreSQL, StoreKind::Redis]),
            _ => dice.of([StoreKind::Cluster, StoreKind::Cluster, StoreKind::PostgreSQL, StoreKind::Redis]),
        };
        let mut store = store_spec(kind, 0, dice);
        if kind != StoreKind::Cluster && matches!(hazard, OtherWriters | Dumps) {
            store.trust_restarts = dice.of([None, Some(true)]);
        }

        let (stride, step) = (dice.of([1, 1, 3]), dice.of([1, 3, 10]));
        let serial = SerialSpec {
            prefix: dice.of([None, Some("SO")]).map(Into::into),
            pattern: Some("yyyyMMddHHmm".into()),
            zone: None,
            digits: Some(dice.of([2, 4])),
        };
        let spec = SequenceSpec {
            start: Some(dice.of([1, 7])),
            max: dice.of([Some(60), None, None]),
            offset: Some(dice.between(0, stride - 1)),
            stride: Some(stride),
            step: Some(step),
            max_step: Some(step * dice.of([1, 8])),
            mode: Some(dice.of([Mode::Strict, Mode::Segments, Mode::Segments])),
            serial: dice.one_in(4).then_some(serial),
            store: Some(store),
            ..SequenceSpec::default()
        };

        let network = |trouble_odds| Network { trouble_odds, timeout_ms: 3_000, longest_delay_ms: 2_000 };
        let cluster_odds = if hazard == Dumps { 0 } else { dice.of([0, 4, 12]) };
        let scenario = Self {
            hazard,
            storm_ms: if hazard == Dumps { 110_000 } else { dice.of([300, 3_000, 15_000, 110_000]) },
            requests: dice.of([12, 30]),
            largest_step: spec.max_step.unwrap_or(step),
            to_cluster: network(cluster_odds),
            to_store: network(dice.of([0, 4, 12])),
            has_sound_cluster: cluster_odds == 0,
            orders_across_pods: spec.mode == Some(Mode::Strict) && matches!(hazard, OtherWriters | Forgetting),
        };
        (scenario, spec)
    }
}

/// A store whose Secret has this number.
pub fn store_spec(kind: StoreKind, secret: usize, dice: &mut Dice) -> StoreSpec {
    let secret = (kind != StoreKind::Cluster).then(|| secret.to_string());
    // Its floors come at any time, and lie anywhere.
    let joins = secret.is_some().then_some(false);
    StoreSpec { kind: Some(kind), secret, joins, headroom: dice.of([None, Some(10)]), ..StoreSpec::default() }
}
