//! Operators that beat on one stored heartbeat, which a restore takes back.

use proptest::prelude::*;
use snowlease_core::lease::fence::Bounds;
use snowlease_core::lease::restore::{Heartbeat, Lookout, MOST_REPLICAS, Progress, Restore, Sighting};
use snowlease_core::time::UnixMs;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

#[derive(Clone)]
struct Cluster {
    stored: Sighting,
    pools: Bounds,
}

impl Cluster {
    fn new() -> Self {
        let stored = Sighting { uid: "first".into(), heartbeat: Heartbeat::default(), now: UnixMs(1_800_000_000_000) };
        Self { stored, pools: Bounds { floor: UnixMs(0), max_window_ms: HOUR } }
    }

    fn beat_with_lost_reply(&mut self, replica: &Lookout) {
        self.stored.now = self.stored.now + 1_000;
        self.stored.heartbeat = replica.next_beat(&self.stored, self.pools);
    }

    fn beat(&mut self, replica: &mut Lookout) -> Option<Restore> {
        self.beat_with_lost_reply(replica);
        replica.handle_written(self.stored.clone(), self.pools);
        self.stored.heartbeat.open_restore()
    }

    fn restore(&mut self, snapshot: &Self) {
        let now = self.stored.now + MINUTE;
        *self = snapshot.clone();
        self.stored.now = now;
    }

    fn fence(&mut self, floor: UnixMs) {
        self.pools.floor = floor;
        let progress = Progress { began: self.stored.now, common_floor: Some(floor), has_stopped_sequences: true };
        self.stored.heartbeat.note_fence(progress);
    }

    fn fence_by_hand(&mut self) {
        self.fence(self.pools.end(self.stored.now));
    }
}

fn replica(name: impl ToString) -> Lookout {
    Lookout::new(name.to_string())
}

/// A cluster with two replicas, and a snapshot since which both have beaten.
fn running() -> (Cluster, Cluster, [Lookout; 2]) {
    let (mut cluster, mut replicas) = (Cluster::new(), ["a", "b"].map(replica));
    replicas.iter_mut().for_each(|replica| _ = cluster.beat(replica));
    let snapshot = cluster.clone();
    replicas.iter_mut().for_each(|replica| _ = cluster.beat(replica));
    (cluster, snapshot, replicas)
}

#[test]
fn two_survivors_fence_once() {
    let (mut cluster, snapshot, [mut a, mut b]) = running();
    cluster.restore(&snapshot);
    let restore = cluster.beat(&mut a).unwrap();
    assert!(restore.owes_floors && restore.owes_stops && restore.last_contact < restore.noticed - MINUTE);
    assert_eq!(restore.floor, cluster.stored.now + HOUR + MINUTE);

    cluster.fence(restore.floor);
    for replica in [&mut b, &mut a] {
        let later = cluster.beat(replica).unwrap();
        assert!(later.is_fenced() && later.floor == restore.floor, "{later:?}");
    }
}

#[test]
fn a_replica_that_started_afterwards_neither_notices_a_restore_nor_hides_it() {
    let (mut cluster, snapshot, [mut survivor, _]) = running();
    cluster.restore(&snapshot);
    let mut restarted = replica("b");
    assert!((0..100).all(|_| cluster.beat(&mut restarted).is_none()));
    assert!(cluster.beat(&mut survivor).is_some());
}

#[test]
fn a_replica_that_the_snapshot_does_not_list_notices_too() {
    let (mut cluster, snapshot, _) = running();
    let mut newcomer = replica("c");
    cluster.beat(&mut newcomer);
    cluster.restore(&snapshot);
    assert!(cluster.beat(&mut newcomer).is_some());
}

#[test]
fn the_fence_passes_a_lost_floor_that_only_the_second_survivor_remembers() {
    let (mut cluster, snapshot, [mut a, mut b]) = running();
    cluster.fence_by_hand();
    let lost = cluster.pools.floor;
    cluster.beat(&mut b);
    cluster.restore(&snapshot);
    let first = cluster.beat(&mut a).unwrap();
    cluster.fence(first.floor);
    cluster.stored.heartbeat.acknowledge();

    let second = cluster.beat(&mut b).unwrap();
    assert_eq!((second.floor, second.owes_floors, second.owes_stops), (lost + HOUR + MINUTE, true, false));
    // The first fence ends only now, and does not pay for the higher floor.
    cluster.fence(first.floor);
    assert!(cluster.beat(&mut a).unwrap().owes_floors);
}

#[test]
fn the_windows_of_a_deleted_pool_count_until_they_have_ended() {
    for (hours_later, hours_ahead) in [(2, 8), (20, 1)] {
        let (mut cluster, snapshot, [mut a, _]) = running();
        for max_window_ms in [10 * HOUR, HOUR] {
            cluster.pools.max_window_ms = max_window_ms;
            cluster.beat(&mut a);
        }
        cluster.stored.now = cluster.stored.now + hours_later * HOUR - 2 * MINUTE;
        cluster.restore(&snapshot);
        let restore = cluster.beat(&mut a).unwrap();
        assert_eq!((restore.floor - restore.noticed) / HOUR, hours_ahead);
    }
}

#[test]
fn sequences_are_spared_only_by_a_fence_since_the_restore() {
    let (mut cluster, _, [mut a, _]) = running();
    cluster.fence_by_hand();
    let snapshot = cluster.clone();
    cluster.beat(&mut a);
    for is_fenced_by_hand in [false, true, false] {
        cluster.restore(&snapshot);
        if is_fenced_by_hand {
            cluster.fence_by_hand();
        }
        assert_eq!(cluster.beat(&mut a).unwrap().owes_stops, !is_fenced_by_hand);
    }
}

#[test]
fn a_restore_is_acknowledged_only_once_it_is_fenced_and_the_next_one_opens_again() {
    let (mut cluster, snapshot, [mut a, _]) = running();
    cluster.restore(&snapshot);
    let restore = cluster.beat(&mut a).unwrap();
    let earlier =
        Progress { began: restore.noticed - 1, common_floor: Some(restore.floor), has_stopped_sequences: true };
    cluster.stored.heartbeat.note_fence(earlier);
    assert!(cluster.stored.heartbeat.acknowledge().unwrap().owes_stops);
    assert!(cluster.beat(&mut a).is_some());

    cluster.fence(restore.floor);
    cluster.stored.heartbeat.acknowledge();
    let snapshot = cluster.clone();
    assert_eq!(cluster.beat(&mut a), None);
    cluster.restore(&snapshot);
    let next = cluster.beat(&mut a).unwrap();
    assert!(next.owes_stops && next.floor > restore.floor + HOUR);
}

#[test]
fn the_stored_form_is_read_back_and_an_emptied_one_is_not_taken_for_a_restore() {
    let stored = r#"{"beats":{"a":7},"dropped":2,"sequencesStoppedMs":5,"restore":{"lastContactMs":1,"noticedMs":4,"floorMs":9,"owesFloors":false,"owesStops":true,"acknowledged":false}}"#;
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Heartbeat>(stored).unwrap()).unwrap(), stored);
    assert!(serde_json::from_str::<Heartbeat>("{}").is_err());
}

proptest! {
    #[test]
    fn nothing_else_looks_like_a_restore(steps in prop::collection::vec((0..40, 0..2 * MOST_REPLICAS), 0..400)) {
        let mut cluster = Cluster::new();
        // Some share a name.
        let name = |index| index % (2 * MOST_REPLICAS - 2);
        let mut replicas: Vec<_> = (0..2 * MOST_REPLICAS).map(name).map(replica).collect();
        for (number, (step, index)) in steps.into_iter().enumerate() {
            match step {
                0 => cluster.stored = Sighting { uid: number.to_string(), ..Cluster::new().stored },
                1 => cluster.fence_by_hand(),
                2..6 => replicas[index] = replica(name(index)),
                6..12 => cluster.beat_with_lost_reply(&replicas[index]),
                _ => prop_assert_eq!(cluster.beat(&mut replicas[index]), None),
            }
            let listed = serde_json::to_value(&cluster.stored.heartbeat).unwrap()["beats"].as_object().unwrap().len();
            prop_assert!(listed <= MOST_REPLICAS);
        }
    }
}
