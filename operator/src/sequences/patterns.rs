//! What the index knows of each namespace's patterns, for the writer to plan with.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use snowlease_core::sequence::pattern::{KeyReport, Patterns};

pub struct Namespaces {
    key_limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// While counters are being listed again, those that are known do not come from one moment.
    is_listing: bool,
    patterns: HashMap<String, Arc<Patterns>>,
    /// By namespace, and by the counter's name.
    reports: HashMap<String, HashMap<String, KeyReport>>,
}

impl Namespaces {
    pub fn new(key_limit: usize) -> Self {
        Self { key_limit, state: Mutex::default() }
    }

    pub fn set_listing(&self, is_listing: bool) {
        self.lock().is_listing = is_listing;
    }

    /// `None` if nothing can be planned in this namespace just now.
    pub fn patterns(&self, namespace: &str) -> Option<Arc<Patterns>> {
        let state = self.lock();
        match state.patterns.get(namespace) {
            Some(_) if state.is_listing => None,
            known => Some(known.cloned().unwrap_or_else(|| Patterns::new(namespace, self.key_limit).into())),
        }
    }

    /// Returns the patterns before and after.
    pub fn update(&self, namespace: &str, change: impl FnOnce(&mut Patterns)) -> (Arc<Patterns>, Arc<Patterns>) {
        let mut state = self.lock();
        let old = state.patterns.remove(namespace).unwrap_or_else(|| Patterns::new(namespace, self.key_limit).into());
        let mut new = old.clone();
        change(Arc::make_mut(&mut new));
        if !new.is_empty() {
            state.patterns.insert(namespace.into(), new.clone());
        }
        (old, new)
    }

    pub fn set_report(&self, counter: &str, report: Option<KeyReport>) {
        let mut state = self.lock();
        let reports = state.reports.entry(namespace_of(counter).into()).or_default();
        match report {
            Some(report) => reports.insert(counter.into(), report),
            None => reports.remove(counter),
        };
        if reports.is_empty() {
            state.reports.remove(namespace_of(counter));
        }
    }

    pub fn with_reports<T>(&self, namespace: &str, read: impl FnOnce(&mut dyn Iterator<Item = &KeyReport>) -> T) -> T {
        read(&mut self.lock().reports.get(namespace).into_iter().flat_map(HashMap::values))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A counter's name begins with its namespace, which has no dot.
pub fn namespace_of(counter: &str) -> &str {
    counter.split('.').next().unwrap_or(counter)
}
