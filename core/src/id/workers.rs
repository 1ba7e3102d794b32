//! Worker IDs, and the record of those that a pool has ever opened.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A layout's datacenter and worker fields read as one number, with the datacenter on top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WorkerId(pub u32);

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of worker IDs, written `0-49,100`. They are opened in order, so it stays short.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WorkerSet {
    /// First to last of each run. Runs neither touch nor overlap.
    runs: BTreeMap<u32, u32>,
}

impl WorkerSet {
    /// Each run is its first and its last worker ID.
    pub fn of_runs(runs: impl IntoIterator<Item = (WorkerId, WorkerId)>) -> Self {
        let mut set = Self::default();
        runs.into_iter().for_each(|(first, last)| set.insert_run(first.0, last.0));
        set
    }

    pub fn runs(&self) -> impl Iterator<Item = (WorkerId, WorkerId)> {
        self.runs.iter().map(|(&first, &last)| (WorkerId(first), WorkerId(last)))
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn len(&self) -> usize {
        self.runs.iter().map(|(first, last)| (last - first) as usize + 1).sum()
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut runs = BTreeMap::new();
        for (&first, &last) in &self.runs {
            // The runs of `other` that cut into this one, from the top. `end` is the last of what is left below them.
            let mut end = Some(last);
            for (&from, &to) in other.runs.range(..=last).rev().take_while(|&(_, &to)| to >= first) {
                runs.extend(end.filter(|&end| to < end).map(|end| (to + 1, end)));
                end = from.checked_sub(1);
            }
            runs.extend(end.filter(|&end| first <= end).map(|end| (first, end)));
        }
        Self { runs }
    }

    pub fn shared_with(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    pub fn contains(&self, worker: WorkerId) -> bool {
        self.covers(worker.0, worker.0)
    }

    pub fn contains_all(&self, other: &Self) -> bool {
        other.runs.iter().all(|(&first, &last)| self.covers(first, last))
    }

    pub fn insert(&mut self, worker: WorkerId) {
        self.insert_run(worker.0, worker.0);
    }

    pub fn insert_all(&mut self, other: &Self) {
        for (&first, &last) in &other.runs {
            self.insert_run(first, last);
        }
    }

    fn covers(&self, first: u32, last: u32) -> bool {
        self.runs.range(..=first).next_back().is_some_and(|(_, &end)| last <= end)
    }

    fn insert_run(&mut self, mut first: u32, mut last: u32) {
        while let Some((&start, &end)) = self.runs.range(..=last.saturating_add(1)).next_back()
            && end.saturating_add(1) >= first
        {
            self.runs.remove(&start);
            first = first.min(start);
            last = last.max(end);
        }
        self.runs.insert(first, last);
    }

    pub fn iter(&self) -> impl Iterator<Item = WorkerId> {
        self.runs.iter().flat_map(|(&first, &last)| (first..=last).map(WorkerId))
    }
}

impl FromIterator<WorkerId> for WorkerSet {
    fn from_iter<I: IntoIterator<Item = WorkerId>>(workers: I) -> Self {
        let mut set = Self::default();
        workers.into_iter().for_each(|worker| set.insert(worker));
        set
    }
}

impl fmt::Display for WorkerSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run =
            |(first, last): (&u32, &u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
        f.write_str(&self.runs.iter().map(run).collect::<Vec<_>>().join(","))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a list of worker IDs such as 0-49,100")]
pub struct BadWorkerSet(String);

impl FromStr for WorkerSet {
    type Err = BadWorkerSet;

    fn from_str(text: &str) -> Result<Self, BadWorkerSet> {
        let mut set = Self::default();
        for run in text.split(',').filter(|run| !run.is_empty()) {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            match (first.parse(), last.parse()) {
                (Ok(first), Ok(last)) if first <= last => set.insert_run(first, last),
                _ => return Err(BadWorkerSet(text.to_owned())),
            }
        }
        Ok(set)
    }
}

impl TryFrom<String> for WorkerSet {
    type Error = BadWorkerSet;

    fn try_from(text: String) -> Result<Self, BadWorkerSet> {
        text.parse()
    }
}

impl From<WorkerSet> for String {
    fn from(set: WorkerSet) -> Self {
        set.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_set_holds_what_was_put_in_and_survives_its_text_form() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let workers: Vec<_> = (0..rng.usize(..60)).map(|_| WorkerId(rng.u32(..50))).collect();
            let set: WorkerSet = workers.iter().copied().collect();
            let expected: BTreeSet<_> = workers.into_iter().collect();
            assert!(set.iter().eq(expected.iter().copied()));
            assert!((0..60).map(WorkerId).all(|worker| set.contains(worker) == expected.contains(&worker)));
            let other: WorkerSet = (0..rng.usize(..60)).map(|_| WorkerId(rng.u32(..50))).collect();
            let (shared, rest): (Vec<_>, Vec<_>) = set.iter().partition(|&worker| other.contains(worker));
            assert_eq!(set.shared_with(&other), shared.into_iter().collect());
            assert_eq!(set.without(&other), rest.into_iter().collect());
            assert_eq!(set.len(), expected.len());
            assert_eq!(set.to_string().parse(), Ok(set));
        }
    }

    #[test]
    fn neighbours_merge_and_nonsense_is_refused() {
        assert_eq!("3,0-2,7,4-5".parse::<WorkerSet>().unwrap().to_string(), "0-5,7");
        assert!("5-2".parse::<WorkerSet>().is_err());
        assert!("a".parse::<WorkerSet>().is_err());
    }
}
