//! Passes on what the watches see of patterns, and finds the keys that it concerns.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::pattern::{Patterns, Role, entries_of};
use snowlease_core::time::UnixMs;
use snowlease_crds::{IdCounter, IdSequence};

use super::Index;
use crate::sequences::key::Key;
use crate::sequences::patterns::namespace_of;

impl Index {
    pub(super) fn follow_sequence(&mut self, namespace: &str, name: &str, sequence: Option<&IdSequence>) -> Vec<Key> {
        let spec = sequence.map(|sequence| {
            let created = sequence.creation_timestamp().map_or(0, |time| time.0.as_millisecond());
            (&sequence.spec.settings, UnixMs(created))
        });
        let (old, new) = self.namespaces.update(namespace, |patterns| patterns.declare(name, spec));
        self.all_keys_if_changed(namespace, &old, &new)
    }

    pub(super) fn follow_counter(&mut self, old: Option<&IdCounter>, new: Option<&IdCounter>) -> Vec<Key> {
        let Some(spec) = new.or(old).map(|counter| &counter.spec.settings) else { return Vec::new() };
        if Role::of(&spec.key) == Role::Count {
            return Vec::new();
        }
        let counter = new.map(|counter| Arc::new(Counter::from(counter)));
        let (before, after) = self.namespaces.update(&spec.namespace, |patterns| patterns.see(&spec.key, counter));

        let mut changed = Vec::new();
        let (old_mentions, new_mentions) = (mentions(old), mentions(new));
        for (text, _) in old_mentions.symmetric_difference(&new_mentions) {
            let mut key = self.key(&IdCounter::name_for(&spec.namespace, text));
            key.mentioned = (after.is_wanted(text) || after.has_opened(text)).then(|| (*text).into());
            changed.extend(self.save(key));
        }
        changed.extend(self.all_keys_if_changed(&spec.namespace, &before, &after));
        changed
    }

    fn all_keys_if_changed(&self, namespace: &str, old: &Patterns, new: &Patterns) -> Vec<Key> {
        if new.has_terms_of(old) {
            return Vec::new();
        }
        let is_there = |key: &Arc<Key>| namespace_of(&key.name_any()) == namespace;
        self.keys().state().into_iter().filter(is_there).map(Arc::unwrap_or_clone).collect()
    }
}

/// The keys that a page notes or that pods ask for, each with what is said of it.
fn mentions(counter: Option<&IdCounter>) -> BTreeSet<(&str, &str)> {
    let Some(counter) = counter else { return BTreeSet::new() };
    let status = counter.status.as_ref().filter(|_| Role::of(&counter.spec.settings.key) == Role::Desk);
    let wanted = status.into_iter().flat_map(|status| status.wanted.keys()).map(|key| (key.as_str(), ""));
    entries_of(&counter.spec.settings).chain(wanted).collect()
}
