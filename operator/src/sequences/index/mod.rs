//! Files what the two watches see under each counter's name, so that an event touches only its own key.

mod patterns;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::reflector::{ObjectRef, Store, store};
use kube::runtime::watcher::Event;
use serde::de::DeserializeOwned;
use snowlease_core::sequence::pattern::{Role, root_key};
use snowlease_crds::IdCounter;

use super::key::{Decoded, Key, Undecodable};
use super::patterns::Namespaces;
use super::quota::Quota;
use super::report::Metrics;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Sequence,
    Counter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ObjectName {
    kind: Kind,
    namespace: String,
    name: String,
}

pub struct Index {
    store: store::Writer<Key>,
    /// The name of the key under which each object is filed.
    filed: HashMap<ObjectName, String>,
    /// While a kind is being listed again: its objects that the list has not had so far.
    unlisted: HashSet<ObjectName>,
    listed_kinds: HashSet<Kind>,
    quota: Arc<Quota>,
    namespaces: Arc<Namespaces>,
    metrics: Metrics,
}

impl Index {
    pub fn new(quota: Arc<Quota>, namespaces: Arc<Namespaces>, metrics: Metrics) -> Self {
        let (filed, unlisted, listed_kinds) = Default::default();
        Self { store: store::Writer::default(), filed, unlisted, listed_kinds, quota, namespaces, metrics }
    }

    /// It is ready once both kinds were listed. Before that, a counter would seem to have lost its sequence.
    pub fn keys(&self) -> Store<Key> {
        self.store.as_reader()
    }

    /// Returns the keys that need a look.
    #[must_use]
    pub fn apply(&mut self, kind: Kind, event: Event<DynamicObject>) -> Vec<Key> {
        let name_of = |object: &DynamicObject| ObjectName {
            kind,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
        };
        match event {
            Event::Apply(object) | Event::InitApply(object) => self.file(name_of(&object), object),
            Event::Delete(object) => self.remove(&name_of(&object)),
            Event::Init => {
                if kind == Kind::Counter {
                    self.namespaces.set_listing(true);
                }
                self.unlisted.extend(self.filed.keys().filter(|object| object.kind == kind).cloned());
                Vec::new()
            }
            Event::InitDone => {
                // These were deleted while the watch was broken.
                let gone: Vec<_> = self.unlisted.extract_if(|object| object.kind == kind).collect();
                let changed = gone.iter().flat_map(|object| self.remove(object)).collect();
                if kind == Kind::Counter {
                    self.namespaces.set_listing(false);
                }
                if self.listed_kinds.insert(kind) && self.listed_kinds.len() == 2 {
                    self.declare_ready();
                }
                changed
            }
        }
    }

    fn file(&mut self, name: ObjectName, object: DynamicObject) -> Vec<Key> {
        self.unlisted.remove(&name);
        let key_name = match name.kind {
            Kind::Counter => name.name.clone(),
            Kind::Sequence => {
                let [key, pattern] = ["key", "keyPattern"].map(|field| object.data["spec"][field].as_str());
                let key = pattern.map_or_else(|| key.unwrap_or(&name.name).into(), root_key);
                IdCounter::name_for(&name.namespace, &key)
            }
        };
        // While the watch was broken, a sequence may have been made again with another key.
        let has_moved = self.filed.get(&name).is_some_and(|old| *old != key_name);
        let mut changed = if has_moved { self.remove(&name) } else { Vec::new() };

        let mut key = self.key(&key_name);
        match name.kind {
            Kind::Sequence => {
                let old = key.sequences.remove(&name.name);
                let new = decode(object, old.as_ref());
                self.metrics.replace(old.and_then(Result::ok).as_deref(), new.as_deref().ok());
                key.sequences.insert(name.name.clone(), new.clone());
                changed.extend(self.save(key));
                changed.extend(self.follow_sequence(&name.namespace, &name.name, new.as_deref().ok()));
            }
            Kind::Counter => {
                let new = decode::<IdCounter>(object, key.counter.as_ref());
                let old = key.counter.replace(new.clone()).and_then(Result::ok);
                changed.extend(self.save(key));
                if new.as_deref().is_ok_and(is_under_the_limit_on_keys) {
                    changed.extend(self.quota.remove(&key_name).iter().map(|waiting| self.key(waiting)));
                } else {
                    self.quota.add(&key_name);
                }
                if let Ok(new) = &new {
                    changed.extend(self.follow_counter(old.as_deref(), Some(new)));
                }
            }
        }
        self.filed.insert(name, key_name);
        changed
    }

    fn remove(&mut self, name: &ObjectName) -> Vec<Key> {
        let Some(key_name) = self.filed.remove(name) else { return Vec::new() };
        let mut key = self.key(&key_name);
        let (mut changed, mut counter) = (Vec::new(), None);
        match name.kind {
            Kind::Sequence => {
                self.metrics.replace(key.sequences.remove(&name.name).and_then(Result::ok).as_deref(), None);
            }
            Kind::Counter => {
                counter = key.counter.take().and_then(Result::ok);
                self.namespaces.set_report(&key_name, None);
                changed.extend(self.quota.remove(&key_name).iter().map(|waiting| self.key(waiting)));
            }
        }
        if key.sequences.is_empty() {
            self.quota.stop_waiting(&key_name);
        }
        changed.extend(self.save(key));
        changed.extend(match name.kind {
            Kind::Sequence => self.follow_sequence(&name.namespace, &name.name, None),
            Kind::Counter => self.follow_counter(counter.as_deref(), None),
        });
        changed
    }

    fn key(&self, name: &str) -> Key {
        self.keys().get(&ObjectRef::new(name)).map_or_else(|| Key::named(name), Arc::unwrap_or_clone)
    }

    /// Returns the key, unless nothing is left of it.
    fn save(&mut self, key: Key) -> Option<Key> {
        if key.is_empty() {
            self.store.apply_watcher_event(&Event::Delete(key));
            return None;
        }
        self.store.apply_watcher_event(&Event::Apply(key.clone()));
        Some(key)
    }

    /// A store becomes ready only by a whole list, so it is given its own content as one.
    fn declare_ready(&mut self) {
        let keys = self.keys().state().into_iter().map(|key| Event::InitApply(Arc::unwrap_or_clone(key)));
        for event in [Event::Init].into_iter().chain(keys).chain([Event::InitDone]) {
            self.store.apply_watcher_event(&event);
        }
    }
}

/// Patterns have a limit of their own, so that their keys do not crowd out sequences.
fn is_under_the_limit_on_keys(counter: &IdCounter) -> bool {
    let spec = &counter.spec.settings;
    match Role::of(&spec.key) {
        Role::Count => spec.terms.key_pattern.is_some(),
        Role::Page(_) | Role::Desk => true,
        Role::Root(_) => false,
    }
}

fn decode<K: DeserializeOwned>(mut object: DynamicObject, old: Option<&Decoded<K>>) -> Decoded<K> {
    // They are most of a counter's size, and a pattern can have tens of thousands of those.
    object.metadata.managed_fields = None;
    let (namespace, name) = (object.namespace(), object.name_any());
    serde_json::to_value(object).and_then(serde_json::from_value).map(Arc::new).map_err(|error| {
        if !matches!(old, Some(Err(Undecodable))) {
            tracing::warn!(namespace, name, %error, "cannot read a sequence or counter, and leaves its key as it is");
        }
        Undecodable
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::{Value, json};

    use super::*;

    fn index() -> Index {
        Index::new(Arc::new(Quota::new(1)), Arc::new(Namespaces::new(1)), Metrics::default())
    }

    fn sequence(name: &str, spec: Value) -> DynamicObject {
        serde_json::from_value(json!({"metadata": {"namespace": "shop", "name": name}, "spec": spec})).unwrap()
    }

    fn counter(key: &str) -> DynamicObject {
        let spec = json!({"namespace": "shop", "key": key, "terms": {}});
        serde_json::from_value(json!({"metadata": {"name": format!("shop.{key}")}, "spec": spec})).unwrap()
    }

    fn touched(index: &mut Index, kind: Kind, events: impl IntoIterator<Item = Event<DynamicObject>>) -> Vec<String> {
        events.into_iter().flat_map(|event| index.apply(kind, event)).map(|key| key.name_any()).collect()
    }

    fn list(index: &mut Index, kind: Kind, objects: Vec<DynamicObject>) -> Vec<String> {
        let objects = objects.into_iter().map(Event::InitApply);
        touched(index, kind, [Event::Init].into_iter().chain(objects).chain([Event::InitDone]))
    }

    #[test]
    fn no_key_is_worked_on_before_both_kinds_are_listed() {
        let mut index = index();
        for _ in 0..2 {
            list(&mut index, Kind::Counter, vec![counter("a")]);
            assert!(index.keys().wait_until_ready().now_or_never().is_none());
        }
        list(&mut index, Kind::Sequence, vec![sequence("a", json!({}))]);
        assert!(index.keys().wait_until_ready().now_or_never().is_some());
        let (sequences, counter) = index.key("shop.a").objects().unwrap();
        assert!(sequences.len() == 1 && counter.is_some());
    }

    #[test]
    fn an_event_touches_only_its_own_key() {
        let mut index = index();
        list(&mut index, Kind::Sequence, vec![sequence("a", json!({})), sequence("b", json!({}))]);
        assert_eq!(touched(&mut index, Kind::Counter, [Event::Apply(counter("b"))]), ["shop.b"]);
        assert_eq!(touched(&mut index, Kind::Sequence, [Event::Apply(sequence("c", json!({"key": "a"})))]), ["shop.a"]);
    }

    #[test]
    fn a_new_list_makes_up_for_the_deletions_that_a_watch_missed() {
        let mut index = index();
        list(&mut index, Kind::Counter, vec![counter("a"), counter("b")]);
        list(&mut index, Kind::Sequence, ["a", "b", "c"].map(|name| sequence(name, json!({}))).into());
        let changed = list(&mut index, Kind::Sequence, vec![sequence("a", json!({"key": "d"}))]);
        assert_eq!(changed, ["shop.a", "shop.d", "shop.b"]);
        assert!(index.key("shop.a").sequences.is_empty() && index.key("shop.b").sequences.is_empty());
        assert_eq!(index.keys().len(), 3);
    }

    #[test]
    fn an_undecodable_sequence_holds_up_its_own_key_and_no_other() {
        let mut index = index();
        let newer = sequence("new", json!({"key": "a", "store": {"type": "Abacus"}}));
        list(&mut index, Kind::Counter, vec![counter("a")]);
        list(&mut index, Kind::Sequence, vec![newer, sequence("b", json!({}))]);
        assert!(index.key("shop.a").objects().is_err() && index.key("shop.b").objects().is_ok());
    }

    #[test]
    fn a_deleted_counter_wakes_the_keys_that_wait_for_room() {
        let mut index = index();
        list(&mut index, Kind::Counter, vec![counter("a")]);
        list(&mut index, Kind::Sequence, vec![sequence("b", json!({}))]);
        assert!(!index.quota.reserve("shop.b"));
        assert_eq!(touched(&mut index, Kind::Counter, [Event::Delete(counter("a"))]), ["shop.b"]);
        assert!(index.quota.reserve("shop.b"));
    }
}
