//! Collects every ID and every failed call, and checks them without help from the product's own code.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::socket::{Connection, Socket};
use crate::wait::FailedCall;
use crate::{clock, eventually};

pub fn parse_numbers(lines: &str) -> Result<Vec<u64>> {
    lines.lines().map(|line| line.parse().with_context(|| format!("not a number: {line:?}"))).collect()
}

/// The worker ID, datacenter included, of an ID in the default layout.
pub fn worker_of(id: u64) -> i64 {
    (id >> 12 & 0x3ff) as i64
}

/// The time in Unix milliseconds of an ID in the default layout.
pub fn time_of(id: u64) -> i64 {
    (id >> 22) as i64 + 1_288_834_974_657
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub source: String,
    pub at_ms: i64,
    /// As in [`FailedCall`]. A reply that made no sense has none.
    pub code: Option<String>,
    pub reason: String,
}

/// What each source, usually a pod, gave out, in order. By default these are IDs whose fields lie as in the default layout.
#[derive(Default)]
pub struct Draws {
    pub ids: BTreeMap<String, Vec<u64>>,
    pub failures: Vec<Failure>,
    are_values: bool,
}

/// From a source's first ID with one worker ID, to its last before it moved to another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Span<'a> {
    worker: i64,
    first_ms: i64,
    last_ms: i64,
    source: &'a str,
}

impl Draws {
    /// For a sequence's values, which have no worker ID and no time.
    pub fn of_values() -> Self {
        Self { are_values: true, ..Self::default() }
    }

    pub fn record(&mut self, source: &str, ids: impl IntoIterator<Item = u64>) {
        self.ids.entry(source.into()).or_default().extend(ids);
    }

    pub fn of(&self, source: &str) -> &[u64] {
        self.ids.get(source).map_or(&[], Vec::as_slice)
    }

    /// No ID came twice, each source's IDs increase, and no two sources used a worker ID over the same time.
    pub fn check(&self) -> Result<()> {
        self.check_no_repeat()?;
        for (source, ids) in &self.ids {
            if let Some(pair) = ids.windows(2).find(|pair| pair[0] >= pair[1]) {
                bail!("{source} gave {} after {}", pair[1], pair[0]);
            }
        }
        if self.are_values { Ok(()) } else { self.check_disjoint_spans() }
    }

    /// Two pods on one worker ID seldom draw the very same ID, since each tick starts at a random sequence number.
    fn check_disjoint_spans(&self) -> Result<()> {
        let mut spans = Vec::new();
        for (source, ids) in &self.ids {
            for run in ids.chunk_by(|a, b| worker_of(*a) == worker_of(*b)) {
                let (first, last) = (run[0], run[run.len() - 1]);
                spans.push(Span { worker: worker_of(first), first_ms: time_of(first), last_ms: time_of(last), source });
            }
        }
        // In this order, if any two spans overlap then two neighbours do.
        spans.sort();
        for [earlier, later] in spans.array_windows() {
            ensure!(
                earlier.worker != later.worker || earlier.last_ms < later.first_ms,
                "{} began to use worker ID {} at {}, and {} used it from {} to {}",
                later.source,
                later.worker,
                later.first_ms,
                earlier.source,
                earlier.first_ms,
                earlier.last_ms
            );
        }
        Ok(())
    }

    pub fn check_no_repeat(&self) -> Result<()> {
        ensure!(!self.ids.is_empty(), "nothing was drawn");
        let mut sources = HashMap::new();
        for (source, ids) in &self.ids {
            ensure!(!ids.is_empty(), "nothing was drawn from {source}");
            for id in ids {
                if let Some(first) = sources.insert(id, source) {
                    bail!("{id} came twice: from {first} and from {source}");
                }
            }
        }
        Ok(())
    }

    /// No call failed, other than those to the sources in `except`.
    pub fn check_no_failure(&self, except: &[&str]) -> Result<()> {
        let failures: Vec<_> = self.failures.iter().filter(|failure| !except.contains(&&*failure.source)).collect();
        ensure!(failures.is_empty(), "{} calls failed, first {:?}", failures.len(), failures.first());
        Ok(())
    }
}

/// Draws from many sockets without pause, one caller each, while a test does its worst.
pub struct Drawer {
    route: String,
    draws: Arc<Mutex<Draws>>,
    callers: JoinSet<()>,
    drawing: BTreeMap<String, watch::Sender<()>>,
}

impl Default for Drawer {
    fn default() -> Self {
        Self::of_route("/v1/ids?count=20")
    }
}

impl Drawer {
    /// The route answers with IDs or a sequence's values, one a line.
    pub fn of_route(route: &str) -> Self {
        let draws = if route.starts_with("/v1/sequences/") { Draws::of_values() } else { Draws::default() };
        Self { route: route.into(), draws: Arc::new(draws.into()), callers: JoinSet::new(), drawing: BTreeMap::new() }
    }

    pub fn add(&mut self, source: &str, socket: Socket) {
        let (wanted, still_wanted) = watch::channel(());
        self.drawing.insert(source.into(), wanted);
        let (source, route, draws) = (source.to_owned(), self.route.clone(), self.draws.clone());
        self.callers.spawn(async move {
            let mut connection = None;
            while still_wanted.has_changed().is_ok() {
                match draw(&socket, &mut connection, &route).await {
                    Ok(ids) => lock(&draws).record(&source, ids),
                    Err(error) => {
                        let (source, reason) = (source.clone(), format!("{error:#}"));
                        let code = error.downcast_ref::<FailedCall>().map(|call| call.code.clone());
                        lock(&draws).failures.push(Failure { source, at_ms: clock::now_ms(), code, reason });
                    }
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
    }

    /// Stops drawing from a source, after the call under way, and keeps what it gave.
    pub fn remove(&mut self, source: &str) {
        self.drawing.remove(source);
    }

    /// The latest ID from a source.
    pub fn last(&self, source: &str) -> Result<u64> {
        lock(&self.draws).of(source).last().copied().with_context(|| format!("nothing was drawn from {source}"))
    }

    /// How many IDs a source has given.
    pub fn count(&self, source: &str) -> usize {
        lock(&self.draws).of(source).len()
    }

    /// Fails, with the source's last failure, unless it has given this many IDs.
    pub fn check_has_drawn(&self, source: &str, count: usize) -> Result<()> {
        let draws = lock(&self.draws);
        let failure = draws.failures.iter().rfind(|failure| failure.source == source);
        ensure!(draws.of(source).len() >= count, "its last failure: {failure:?}");
        Ok(())
    }

    /// Waits until every source has answered a call that began after this one.
    pub async fn progress(&self) -> Result<()> {
        // The first answer may be to a call that was already under way.
        for _ in 0..2 {
            let before: Vec<_> = self.drawing.keys().map(|source| (source, self.count(source))).collect();
            for (source, count) in before {
                eventually(&format!("more IDs from {source}"), async || self.check_has_drawn(source, count + 1))
                    .await?;
            }
        }
        Ok(())
    }

    /// Waits until every source has given an ID, in the default layout, with a timestamp from now on.
    pub async fn catch_up(&self) -> Result<()> {
        let now_ms = clock::now_ms();
        for source in self.drawing.keys() {
            eventually(&format!("a current ID from {source}"), async || {
                let behind_ms = now_ms - time_of(self.last(source)?);
                ensure!(behind_ms <= 0, "its latest is {behind_ms} ms older");
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    pub async fn stop(mut self) -> Draws {
        self.drawing.clear();
        self.callers.join_all().await;
        std::mem::take(&mut lock(&self.draws))
    }
}

async fn draw(socket: &Socket, kept: &mut Option<Connection>, route: &str) -> Result<Vec<u64>> {
    let mut connection = match kept.take() {
        Some(connection) => connection,
        None => socket.connect().await?,
    };
    let ids = connection.get(route).await?.numbers()?;
    *kept = Some(connection);
    Ok(ids)
}

fn lock(draws: &Mutex<Draws>) -> MutexGuard<'_, Draws> {
    draws.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(mut draws: Draws, first: &[u64], second: &[u64]) -> String {
        draws.record("a", first.iter().copied());
        draws.record("b", second.iter().copied());
        draws.check().map_or_else(|error| error.to_string(), |()| "fine".into())
    }

    #[test]
    fn the_checker_reports_repeats_disorder_and_silence() {
        let verdict = |first, second| verdict(Draws::of_values(), first, second);
        assert_eq!(verdict(&[1, 3], &[2, 4]), "fine");
        assert_eq!(verdict(&[1, 3], &[2, 3]), "3 came twice: from a and from b");
        assert_eq!(verdict(&[1, 3], &[4, 2]), "b gave 2 after 4");
        assert_eq!(verdict(&[1, 3], &[]), "nothing was drawn from b");
    }

    #[test]
    fn the_checker_reports_two_sources_on_one_worker_id_although_no_id_came_twice() {
        let id = |tick: u64, worker: u64, sequence: u64| tick << 22 | worker << 12 | sequence;
        let is_fine = |first: &[u64], second: &[u64]| match verdict(Draws::default(), first, second).as_str() {
            "fine" => true,
            complaint if complaint.contains("began to use worker ID 7") => false,
            complaint => unreachable!("{complaint}"),
        };
        let first = [id(10, 7, 0), id(60, 7, 0)];
        assert!(!is_fine(&first, &[id(35, 7, 0), id(85, 7, 0)]), "they take turns");
        assert!(!is_fine(&first, &[id(35, 7, 0)]), "one lies inside the other");
        assert!(!is_fine(&first, &[id(60, 7, 1)]), "they share a tick");
        assert!(is_fine(&first, &[id(61, 7, 0)]), "one succeeds the other");
        assert!(is_fine(&first, &[id(35, 8, 0)]), "each has its own worker ID");
        assert!(is_fine(&[id(10, 7, 0), id(20, 8, 0), id(60, 7, 0)], &[id(35, 7, 0)]), "one leaves and comes back");
    }

    #[test]
    fn the_checker_reads_a_real_tweet_id() {
        assert_eq!(time_of(1_050_118_621_198_921_728), 1_539_202_764_211);
        assert_eq!(worker_of(1_050_118_621_198_921_728), 10 * 32 + 27);
    }
}
