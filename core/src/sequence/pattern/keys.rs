//! The next write for one key that a pattern matches, or once did.

use super::plan::{Declared, Patterns, Step};
use super::record::note_of;
use super::roots::{Root, Trust};
use crate::sequence::counter::Counter;
use crate::sequence::life::{self, Edit, Sequence};
use crate::sequence::settings::check_key;
use crate::sequence::stored::{Count, StopReason, StoreKind};
use crate::time::UnixMs;

/// Stands for a counter that a key may have had, though none is noted.
const UNKNOWN_COUNTER: &str = "unknown";

impl Patterns {
    fn roots_of(&self, key: &str) -> impl Iterator<Item = &Root> {
        self.roots.values().filter(move |root| root.pattern.matches(key).is_some())
    }

    fn declared_for(&self, key: &str) -> impl Iterator<Item = (&String, &Declared)> {
        self.declared.iter().filter(move |(_, declared)| declared.pattern.matches(key).is_some())
    }

    /// Whether a pattern that matches the key has yet to get its root, or to get it back.
    fn awaits_root(&self, key: &str) -> bool {
        self.declared_for(key).any(|(name, it)| !self.roots.contains_key(&it.text) && self.rivalry(name).is_none())
    }

    /// A floor that is on its way to a root was chosen before this loss, and so must not restart the count.
    fn with_stale_floors(&self, key: &str, edit: Edit) -> Edit {
        let Edit::WriteCount(mut count) = edit else { return edit };
        let floors = self.declared_for(key).filter_map(|(_, declared)| declared.floor);
        if let Some(stop) = &mut count.stopped {
            stop.stale_floor = floors.fold(stop.stale_floor, i64::max);
        }
        Edit::WriteCount(count)
    }

    pub fn is_closed(&self, key: &str) -> bool {
        self.roots.values().any(|root| root.has_closed(key))
    }

    /// Where the key starts if it is new.
    fn floor_for(&self, key: &str) -> i64 {
        self.roots_of(key).map(Root::floor).max().unwrap_or(0)
    }

    /// The UID of the counter that the record has for the key, as far as it can be told.
    fn noted_counter(&self, key: &str, counter: Option<&Counter>) -> Option<String> {
        let note = self.record.note_for(key)?;
        Some(counter.map(|it| it.uid.as_str()).filter(|uid| note_of(uid) == note).unwrap_or(note).into())
    }

    fn note(&self, key: &str, uid: Option<&str>) -> Option<Step> {
        self.record.amended(key, uid).map(|(page, spec)| Step::Shared(Some(page), Edit::WriteSpec(spec)))
    }

    /// For a key with a sequence of its own. That wins over any pattern, but takes over what patterns know of the key.
    pub(super) fn plain_step(&self, sequence: &Sequence, counter: Option<&Counter>, now: UnixMs) -> Option<Step> {
        let (key, mut sequence) = (sequence.key(), sequence.clone());
        let mut known = self.noted_counter(&key, counter);
        let count = counter.and_then(Counter::count);
        if count.is_none_or(|count| !count.used) {
            sequence.inherited_floor = self.floor_for(&key);
        }
        if count.is_none() {
            let is_doubted = match self.trust_of(self.roots_of(&key), sequence.inherited_floor) {
                _ if self.awaits_root(&key) => return None,
                Trust::Undecided => return None,
                Trust::Stopped { .. } => true,
                Trust::Sound => self.is_closed(&key),
            };
            known = known.or(is_doubted.then(|| UNKNOWN_COUNTER.into()));
        }
        sequence.shown_counter = sequence.shown_counter.or(known);
        if let Some(edit) = life::next_edit(Some(&sequence), counter, now) {
            return Some(Step::Own(edit));
        }
        // So that its count is missed if it is lost once a pattern serves the key.
        let counter = counter.filter(|counter| counter.spec.key == key && self.roots_of(&key).next().is_some())?;
        self.note(&key, Some(&counter.uid)).filter(|_| self.record.note_for(&key) != Some(note_of(&counter.uid)))
    }

    /// The sequence that a serving pattern amounts to for this key.
    pub fn member(&self, key: &str, counter: Option<&Counter>) -> Option<Sequence> {
        let root = self.roots_of(key).find(|root| root.is_serving()).filter(|_| check_key(key).is_ok())?;
        let mut spec = root.counter.spec.terms.clone();
        // Once one key has issued a value, the store is known to be the right one.
        let has_joined =
            spec.store_kind() != StoreKind::Cluster && root.counter.count().is_some_and(|count| count.used);
        spec.store.iter_mut().filter(|_| has_joined).for_each(|store| store.joins = Some(false));
        Some(Sequence {
            namespace: self.namespace.clone(),
            name: root.counter.spec.sequence.clone()?,
            uid: root.counter.uid.clone(),
            spec,
            member: Some(key.into()),
            inherited_floor: self.floor_for(key),
            noted_counter: self.noted_counter(key, counter),
            ..Sequence::default()
        })
    }

    /// For a key with no sequence of its own.
    pub(super) fn member_step(
        &self,
        key: &str,
        counter: Option<&Counter>,
        is_wanted: bool,
        now: UnixMs,
    ) -> Option<Step> {
        // Another key whose counter has the same name.
        if counter.is_some_and(|counter| counter.spec.key != key) {
            return None;
        }
        // The root is closed already, so the count may go, and only then the note of it.
        if self.is_closed(key) {
            return if counter.is_some() {
                Some(Step::Drop)
            } else {
                self.note(key, None).filter(|_| self.has_opened(key))
            };
        }
        let Some(sequence) = self.member(key, counter) else {
            return life::next_edit(None, counter, now).filter(|_| !self.awaits_root(key)).map(Step::Own);
        };
        let root = self.roots_of(key).find(|root| root.is_serving())?;
        let trust = self.trust_of(self.roots_of(key), root.floor());
        let is_new = counter.is_none() && sequence.noted_counter.is_none();
        if trust == Trust::Undecided || (is_new && !(is_wanted && trust == Trust::Sound && !self.is_full())) {
            return None;
        }
        // The fence stops each counter itself, but misses one that is opened or given an old floor meanwhile.
        if let Some(stop) = root.counter.count().and_then(|it| it.stopped).filter(|it| it.reason == StopReason::Fenced)
            && let Some(counter) = counter.filter(|it| it.count().is_some_and(|count| count.stopped.is_none()))
        {
            return Some(Step::Own(Edit::WriteCount(counter.stopped(stop.reason, Some(stop.stale_floor)))));
        }

        match life::next_edit(Some(&sequence), counter, now) {
            Some(Edit::Remember(uid)) => self.note(key, Some(&uid)),
            // While the pattern waits for a floor, counts may stop, but none may start.
            Some(Edit::WriteCount(count)) if trust != Trust::Sound && count.stopped.is_none() => None,
            Some(edit) => Some(Step::Own(self.with_stale_floors(key, edit))),
            None => pin(root, counter?),
        }
    }
}

/// A key's first value pins the pattern's settings too.
fn pin(root: &Root, counter: &Counter) -> Option<Step> {
    let count = root.counter.count().filter(|count| !count.used)?;
    let has_issued = counter.count()?.used && counter.spec.objection().is_none();
    let edit = Edit::WriteCount(Count { used: true, ..count.clone() });
    has_issued.then(|| Step::Shared(Some(root.counter.clone()), edit))
}
