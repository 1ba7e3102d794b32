//! Limits each namespace's counters. They are cluster-scoped and outlive their sequences, so without a limit the
//! editor of one namespace could fill etcd, whatever its ResourceQuota.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use super::patterns::namespace_of;

/// Every method takes a counter's name.
pub struct Quota {
    pub limit: usize,
    namespaces: Mutex<HashMap<String, Usage>>,
}

#[derive(Default)]
struct Usage {
    stored: HashSet<String>,
    /// Being created, and not yet seen by the watch.
    reserved: HashSet<String>,
    waiting: HashSet<String>,
}

impl Quota {
    pub fn new(limit: usize) -> Self {
        Self { limit, namespaces: Mutex::default() }
    }

    /// Whether the counter may be created. If not, it waits for [`Self::remove`].
    #[must_use]
    pub fn reserve(&self, name: &str) -> bool {
        self.update(name, |usage| {
            if usage.stored.contains(name) || usage.reserved.contains(name) {
                return true;
            }
            let has_room = usage.stored.len() + usage.reserved.len() < self.limit;
            if has_room { &mut usage.reserved } else { &mut usage.waiting }.insert(name.into());
            has_room
        })
    }

    /// Its creation failed. If it was stored all the same, the watch will add it.
    pub fn release(&self, name: &str) {
        self.update(name, |usage| usage.reserved.remove(name));
    }

    pub fn stop_waiting(&self, name: &str) {
        self.update(name, |usage| usage.waiting.remove(name));
    }

    pub fn add(&self, name: &str) {
        self.update(name, |usage| {
            usage.reserved.remove(name);
            usage.waiting.remove(name);
            usage.stored.insert(name.into());
        });
    }

    /// Returns the names that should try again.
    #[must_use]
    pub fn remove(&self, name: &str) -> HashSet<String> {
        self.update(
            name,
            |usage| {
                if usage.stored.remove(name) { std::mem::take(&mut usage.waiting) } else { HashSet::new() }
            },
        )
    }

    fn update<T>(&self, name: &str, change: impl FnOnce(&mut Usage) -> T) -> T {
        let namespace = namespace_of(name);
        let mut namespaces = self.namespaces.lock().unwrap_or_else(PoisonError::into_inner);
        let usage = namespaces.entry(namespace.into()).or_default();
        let outcome = change(usage);
        if usage.stored.is_empty() && usage.reserved.is_empty() && usage.waiting.is_empty() {
            namespaces.remove(namespace);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_that_are_created_at_once_cannot_pass_the_limit() {
        let quota = Quota::new(2);
        quota.add("shop.a");
        assert!(quota.reserve("shop.b") && !quota.reserve("shop.c") && quota.reserve("shop-2.c"));
        quota.release("shop.b");
        assert!(quota.reserve("shop.c"));
        quota.add("shop.c");
        quota.release("shop.c");
        assert!(!quota.reserve("shop.b"));
    }
}
