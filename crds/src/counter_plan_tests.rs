use kube::ResourceExt;
use serde_json::{Value, json};

use snowlease_core::sequence::life::{Edit, next_edit};

use super::*;
use crate::{COUNTER_ANNOTATION, IdCounterSpec};

const NOW: UnixMs = UnixMs(1_798_156_800_000); // 2026-12-25T00:00:00Z

/// The two objects of one key, with the writes applied as the API server would.
#[derive(Clone, Default)]
struct Objects {
    sequence: Option<IdSequence>,
    counter: Option<IdCounter>,
    uids: u32,
}

impl Objects {
    /// A sequence from which the values below 5000 have been taken.
    fn used(spec: Value) -> Self {
        let mut objects = Self::default();
        objects.create(spec);
        objects.take_up_to(5000);
        objects
    }

    fn uid(&mut self) -> Option<String> {
        self.uids += 1;
        Some(format!("uid-{}", self.uids))
    }

    fn create(&mut self, spec: Value) {
        let mut sequence = IdSequence::new("orders", serde_json::from_value(spec).unwrap());
        sequence.metadata.uid = self.uid();
        self.sequence = Some(sequence);
        self.settle();
    }

    fn take_up_to(&mut self, next: i64) {
        let count = self.counter.as_mut().unwrap().status.as_mut().unwrap();
        (count.next, count.used) = (next, true);
        self.settle();
    }

    fn set_floor(&mut self, floor: i64) {
        self.sequence.as_mut().unwrap().spec.settings.floor = Some(floor);
        self.settle();
    }

    fn restore_sequence(&mut self) {
        let uid = self.uid();
        let sequence = self.sequence.as_mut().unwrap();
        (sequence.metadata.uid, sequence.status) = (uid, None);
    }

    fn restore_counter(&mut self, with_status: bool) {
        let uid = self.uid();
        let counter = self.counter.as_mut().unwrap();
        (counter.metadata.uid, counter.status) = (uid, counter.status.take().filter(|_| with_status));
    }

    fn settle(&mut self) {
        for _ in 0..10 {
            let (sequence, counter) = (self.sequence.as_ref().map(Into::into), self.counter.as_ref().map(Into::into));
            match next_edit(sequence.as_ref(), counter.as_ref(), NOW) {
                Some(Edit::CreateCounter(spec)) => {
                    let mut counter = IdCounter::new("shop.orders", IdCounterSpec { settings: spec });
                    counter.metadata.uid = self.uid();
                    self.counter = Some(counter);
                }
                Some(Edit::WriteSpec(spec)) => self.counter.as_mut().unwrap().spec.settings = spec,
                Some(Edit::WriteCount(count)) => self.counter.as_mut().unwrap().status = Some(count),
                Some(Edit::Remember(uid)) => {
                    self.sequence.as_mut().unwrap().annotations_mut().insert(COUNTER_ANNOTATION.into(), uid);
                }
                None => {
                    if let Some(sequence) = &mut self.sequence {
                        sequence.status = Some(status_of(sequence, sequence, self.counter.as_ref().unwrap(), NOW));
                    }
                    return;
                }
            }
        }
        panic!("the steps never end");
    }

    /// The next value, or the reason that there is none.
    fn shows(&mut self) -> String {
        self.settle();
        let status = self.sequence.clone().unwrap().status.unwrap();
        if status.next.is_empty() { status.conditions[0].reason.clone() } else { status.next }
    }
}

#[test]
fn a_new_sequence_counts_from_its_start() {
    let mut objects = Objects::default();
    objects.create(json!({"start": 100}));
    assert_eq!(objects.shows(), "100");
}

#[test]
fn a_recreated_or_restored_sequence_continues_its_count() {
    let mut objects = Objects::used(json!({}));
    objects.restore_sequence();
    assert_eq!(objects.shows(), "5000");
    objects.sequence = None;
    objects.settle();
    assert_eq!(objects.counter.as_ref().unwrap().spec.settings.sequence, None);
    objects.create(json!({}));
    assert_eq!(objects.shows(), "5000");
}

#[test]
fn every_way_of_losing_the_count_refuses_until_a_floor_is_given() {
    let losses: [fn(&mut Objects); 7] = [
        |o| o.counter = None,
        |o| o.restore_counter(false),
        |o| o.restore_counter(true),
        |o| {
            o.restore_sequence();
            o.counter = None;
        },
        |o| {
            o.restore_sequence();
            o.restore_counter(false);
        },
        |o| {
            o.restore_counter(false);
            o.create(json!({}));
        },
        |o| {
            o.sequence.as_mut().unwrap().annotations_mut().clear();
            o.counter = None;
        },
    ];
    for (index, lose) in losses.into_iter().enumerate() {
        let mut objects = Objects::used(json!({}));
        lose(&mut objects);
        assert_eq!(objects.shows(), "CountLost", "loss {index}");
        objects.set_floor(7000);
        assert_eq!(objects.shows(), "7000", "loss {index}");
    }
}

#[test]
fn a_sequence_restored_beside_another_clusters_counter_refuses() {
    let mut objects = Objects::used(json!({}));
    objects.sequence.as_mut().unwrap().annotations_mut().insert(COUNTER_ANNOTATION.into(), "elsewhere".into());
    assert_eq!(objects.shows(), "CountLost");
}

#[test]
fn a_floor_from_before_the_loss_or_below_the_last_known_count_does_not_restart_it() {
    let mut objects = Objects::used(json!({"floor": 100}));
    let mut restored = objects.clone();
    restored.restore_sequence();
    restored.counter = None;
    assert_eq!(restored.shows(), "CountLost");

    objects.counter = None;
    objects.settle();
    objects.set_floor(4999);
    assert_eq!(objects.shows(), "CountLost");
}

#[test]
fn lowering_the_floor_does_not_lower_the_count() {
    let mut objects = Objects::used(json!({}));
    objects.set_floor(9000);
    objects.set_floor(10);
    assert_eq!(objects.shows(), "9000");
}

#[test]
fn a_database_keeps_its_own_count_but_redis_needs_its_ceiling() {
    for (kind, shown) in [("MySQL", ">=5000"), ("Redis", "CountLost")] {
        let mut objects = Objects::used(json!({"store": {"type": kind, "secret": "db"}}));
        objects.counter = None;
        assert_eq!(objects.shows(), shown);
    }
}

#[test]
fn a_sequence_recreated_with_other_pinned_fields_is_refused_until_they_are_put_back() {
    for changed in [
        json!({"stride": 3, "offset": 2}),
        json!({"stride": 2, "offset": 1}),
        json!({"stride": 3, "offset": 1, "serial": {}}),
        json!({"stride": 3, "offset": 1, "store": {"type": "Redis", "secret": "cache"}}),
    ] {
        let mut objects = Objects::used(json!({"stride": 3, "offset": 1}));
        objects.create(changed);
        assert_eq!(objects.shows(), "PinnedFieldChanged");
        assert!(objects.counter.as_ref().unwrap().spec.settings.refusal.is_some());
        objects.create(json!({"stride": 3, "offset": 1}));
        assert_eq!(objects.shows(), "5002");
    }
}

#[test]
fn nothing_is_pinned_before_the_first_value() {
    let mut objects = Objects::default();
    objects.create(json!({"serial": {"zone": "Asia/Shangai"}}));
    assert_eq!(objects.shows(), "Invalid");
    objects.create(json!({"stride": 3, "offset": 2}));
    assert_eq!(objects.shows(), "2");
}

#[test]
fn an_invalid_edit_leaves_running_pods_their_settings() {
    let mut objects = Objects::used(json!({"step": 100}));
    objects.sequence.as_mut().unwrap().spec.settings.max_step = Some(1);
    assert_eq!(objects.shows(), "Invalid");
    let spec = &objects.counter.as_ref().unwrap().spec.settings;
    assert_eq!((&spec.refusal, spec.terms.max_step), (&None, None));
}

#[test]
fn a_floor_cannot_push_a_serial_into_the_future() {
    let mut objects = Objects::used(json!({"serial": {"prefix": "SO"}}));
    objects.set_floor(20261226000001);
    assert_eq!(objects.shows(), "Invalid");
    objects.set_floor(20261225004300);
    assert_eq!(objects.shows(), "SO20261225004300");
}

impl Objects {
    fn edit(&mut self, spec: Value) -> String {
        self.sequence.as_mut().unwrap().spec = serde_json::from_value(spec).unwrap();
        self.shows()
    }

    fn count(&mut self) -> &mut snowlease_core::sequence::stored::Count {
        self.counter.as_mut().unwrap().status.as_mut().unwrap()
    }
}

#[test]
fn an_offset_with_no_stride_is_refused_unless_it_was_stored_before() {
    let mut objects = Objects::default();
    objects.create(json!({"offset": 1}));
    assert_eq!(objects.shows(), "Invalid");
    let counter = &mut objects.counter.as_mut().unwrap().spec.settings;
    assert!(counter.refusal.take().unwrap().contains("without stride"));
    // With no refusal, the counter is as an earlier release left it.
    assert_eq!(objects.shows(), "1");
    objects.take_up_to(5000);
    objects.restore_sequence();
    objects.counter = None;
    objects.settle();
    assert_eq!(objects.edit(json!({"offset": 1, "floor": 6000})), "6000");

    assert_eq!(Objects::used(json!({})).edit(json!({"offset": 1})), "Invalid");
}

#[test]
fn a_serial_that_runs_out_warns_first_and_counts_on_with_more_digits() {
    let mut objects = Objects::used(json!({"serial": {"digits": 3}}));
    for (next, warns) in [(20261225800, "False"), (20261225801, "True")] {
        objects.take_up_to(next);
        let warning = objects.sequence.clone().unwrap().status.unwrap().conditions.remove(1);
        assert_eq!((warning.type_.as_str(), warning.status.as_str()), ("RunningOut", warns));
    }
    objects.take_up_to(20261226000);
    assert_eq!(objects.shows(), "Exhausted");
    assert_eq!(objects.edit(json!({"serial": {"digits": 5}})), "2026122501000");
    assert_eq!(objects.edit(json!({"serial": {"digits": 4}})), "PinnedFieldChanged");
}

#[test]
fn a_count_moves_to_another_store_only_with_a_new_floor_and_starts_there_at_the_ceiling() {
    let (old, new) = (json!({"type": "MySQL", "secret": "leaf"}), json!({"type": "Redis", "secret": "cache"}));
    let mut objects = Objects::used(json!({"store": old, "floor": 100}));
    assert_eq!(objects.edit(json!({"store": new, "floor": 100})), "PinnedFieldChanged");
    assert_eq!(objects.edit(json!({"store": new, "floor": 200})), ">=5000");
    assert_eq!(objects.edit(json!({"floor": 9000})), "9000");
}

#[test]
fn a_counter_that_comes_back_from_before_its_count_left_a_database_needs_a_floor() {
    let mut objects = Objects::used(json!({"store": {"type": "PostgreSQL", "secret": "leaf"}}));
    let backup = objects.counter.clone();
    assert_eq!(objects.edit(json!({"floor": 9000})), "9000");
    objects.take_up_to(20_000);
    objects.counter = backup;
    objects.restore_counter(true);
    objects.restore_sequence();
    assert_eq!(objects.shows(), "CountLost");
}

#[test]
fn a_secret_can_be_renamed_and_the_count_then_skips_to_the_ceiling() {
    let mut objects = Objects::used(json!({"store": {"type": "MySQL", "secret": "old"}}));
    assert_eq!(objects.edit(json!({"store": {"type": "MySQL", "secret": "new"}})), ">=5000");
}

#[test]
fn a_pods_trouble_shows_until_nobody_repeats_it() {
    let mut objects = Objects::used(json!({}));
    for (age_ms, shown) in [(0, "CallsFailing"), (179_000, "CallsFailing"), (180_000, "5000"), (-900_000, "5000")] {
        let trouble = json!({"pod": "web-1", "message": "no row", "atMs": NOW.0 - age_ms});
        objects.count().trouble = serde_json::from_value(trouble).unwrap();
        assert_eq!(objects.shows(), shown);
    }
}

#[test]
fn a_status_expires_at_the_end_of_a_period_or_of_a_pods_trouble() {
    let expires = |spec: Value, trouble_ago_ms: Option<i64>| {
        let Objects { sequence, mut counter, .. } = Objects::used(spec);
        let trouble = trouble_ago_ms.map(|ago| json!({"pod": "a", "message": "", "atMs": NOW - ago}));
        counter.as_mut().unwrap().status.as_mut().unwrap().trouble = serde_json::from_value(json!(trouble)).unwrap();
        status_expires(&sequence.unwrap(), &counter.unwrap(), NOW).map(|time| (time - NOW) / 1000)
    };
    assert_eq!(expires(json!({}), None), None);
    assert_eq!(expires(json!({}), Some(180_000)), None);
    assert_eq!(expires(json!({"serial": {"zone": "Asia/Shanghai"}}), None), Some(16 * 3600));
    assert_eq!(expires(json!({"serial": {}}), Some(60_000)), Some(120));
}
