//! The record of a namespace's opened keys, and of the counter that each was opened with.
//!
//! It is spread over pages by a hash of the key, so that one more key rewrites only a small object, and so that all that
//! is said of one key is under one compare-and-swap.

use std::sync::Arc;

use crate::sequence::counter::Counter;
use crate::sequence::stored::CounterSpec;

/// Stored keys were placed by this, so it never changes.
const PAGES: usize = 32;
/// The part of a counter's UID that is noted. It need only tell a counter from the few that had its name before.
const NOTED_CHARACTERS: usize = 8;

#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pages: [Option<Arc<Counter>>; PAGES],
}

/// Each key on a page, with the note of its counter.
pub fn entries_of(page: &CounterSpec) -> impl Iterator<Item = (&str, &str)> {
    page.opened.iter().filter_map(|entry| entry.split_once(' '))
}

pub(super) fn note_of(uid: &str) -> &str {
    uid.get(..NOTED_CHARACTERS).unwrap_or(uid)
}

impl Record {
    pub fn set_page(&mut self, number: usize, page: Option<Arc<Counter>>) {
        if let Some(place) = self.pages.get_mut(number) {
            *place = page;
        }
    }

    /// Changes when a page is made anew. `None` while one is missing.
    pub fn name(&self) -> Option<String> {
        let mut hasher = crc32fast::Hasher::new();
        for page in &self.pages {
            hasher.update(page.as_ref()?.uid.as_bytes());
            hasher.update(b" ");
        }
        Some(format!("{:08x}", hasher.finalize()))
    }

    pub fn is_absent(&self) -> bool {
        self.pages.iter().all(Option::is_none)
    }

    pub fn key_of_missing_page(&self) -> Option<String> {
        self.pages.iter().position(Option::is_none).map(|number| format!("record {number}"))
    }

    pub fn key_count(&self) -> usize {
        self.pages.iter().flatten().map(|page| page.spec.opened.len()).sum()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.pages.iter().flatten().flat_map(|page| entries_of(&page.spec)).map(|(key, _)| key)
    }

    fn page_of(&self, key: &str) -> Option<&Arc<Counter>> {
        self.pages[crc32fast::hash(key.as_bytes()) as usize % PAGES].as_ref()
    }

    pub fn note_for(&self, key: &str) -> Option<&str> {
        self.page_of(key)?.spec.opened.iter().find_map(|entry| entry.strip_prefix(key)?.strip_prefix(' '))
    }

    /// The key's page, and its spec once it names this counter for the key, or none.
    pub fn amended(&self, key: &str, uid: Option<&str>) -> Option<(Arc<Counter>, CounterSpec)> {
        let page = self.page_of(key)?;
        let mut spec = page.spec.clone();
        spec.opened.retain(|entry| entry.split(' ').next() != Some(key));
        spec.opened.extend(uid.map(|uid| format!("{key} {}", note_of(uid))));
        Some((page.clone(), spec))
    }
}
