//! Makes IDs inside one window.
//!
//! The whole state is a cursor over (tick, sequence number) that only moves forward. Each request is checked against the
//! window as it is made, never by a timer. [`Generator::plan`] changes nothing, so neither does a refusal.
//!
//! The cursor follows the clock up to the window's reserve. Beyond the clock it moves only as the sequence fills, and such
//! borrowed ticks are paid for with elapsed monotonic time, so nobody waits for a wall clock that stepped back.

use serde::{Deserialize, Serialize};

use crate::block::Segment;
use crate::clock::Now;
use crate::id::layout::{Layout, Tick};
use crate::id::shard::Gene;
use crate::id::terms::{OnClockRollback, OnExpiry, Terms};
use crate::id::workers::WorkerId;
use crate::time::{Mono, UnixMs};

const BORROW_LIMIT_MS: i64 = 1_000;
/// Batches stop short of the limit, so that a caller who wants one ID never queues behind them.
const BATCH_BORROW_LIMIT_MS: i64 = 900;
/// A batch that cannot be had whole is taken in pieces at least this long.
const SHORTEST_PIECE_MS: i64 = 100;
/// The longest that the layout's rate may make one batch take.
pub const LONGEST_BATCH_MS: i64 = 30_000;

/// The right to use one worker ID for the timestamps in `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub worker: WorkerId,
    pub start: UnixMs,
    pub end: UnixMs,
    pub terms: Terms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// At least 1.
    pub count: u32,
    pub gene: Gene,
}

impl Request {
    pub fn plain(count: u32) -> Self {
        Self { count, gene: Gene::ANY }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Not an error: ask again after this long.
    Wait {
        ms: i64,
    },
    NoWindow,
    /// The window has too few IDs left, or has ended under `onExpiry: Refuse`.
    WindowSpent,
    LayoutRunOut {
        at: UnixMs,
    },
    ClockRolledBack {
        ms: i64,
    },
    /// At the layout's rate the batch would take longer than [`LONGEST_BATCH_MS`].
    BatchTooSlow {
        most: i64,
    },
    /// The checkpoint could not be written.
    Unrecorded,
    Stopping,
}

/// IDs that have been issued, in order. It is small however many they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    layout: Layout,
    worker: WorkerId,
    gene: Gene,
    cursor: i64,
    count: u32,
}

/// The part of a run that lies before some tick.
struct Fit {
    count: u32,
    /// The cursor just past its last ID.
    after: i64,
}

impl Run {
    fn id_at(&self, cursor: i64) -> i64 {
        self.layout.compose(Tick(cursor >> self.layout.sequence_bits()), self.worker, cursor)
    }

    /// The first cursor from `cursor` on whose ID carries the gene. Every whole tick has one.
    fn seek(&self, mut cursor: i64) -> i64 {
        if self.gene == Gene::ANY {
            return cursor;
        }
        loop {
            // Within a tick the ID rises with the cursor, so the distance to the shard is the distance to skip.
            let next_tick = (cursor | (self.layout.sequence_size() - 1)) + 1;
            let skip = (self.gene.shard - self.id_at(cursor) % self.gene.shards).rem_euclid(self.gene.shards);
            if cursor + skip < next_tick {
                return cursor + skip;
            }
            cursor = next_tick;
        }
    }

    fn fit_before(&self, end: Tick) -> Fit {
        let limit = end.0 << self.layout.sequence_bits();
        if self.gene == Gene::ANY {
            let count = (limit - self.cursor).clamp(0, self.count.into());
            return Fit { count: count as u32, after: self.cursor + count };
        }
        // Within a tick the IDs of one shard lie `shards` apart, but each tick has its own first.
        let mut count = 0;
        let mut cursor = self.cursor;
        while count < self.count {
            let first = self.seek(cursor);
            if first >= limit {
                break;
            }
            let in_tick = ((first | (self.layout.sequence_size() - 1)) - first) / self.gene.shards + 1;
            let taken = in_tick.min((self.count - count).into());
            count += taken as u32;
            cursor = first + (taken - 1) * self.gene.shards + 1;
        }
        Fit { count, after: cursor }
    }

    /// The same IDs, as one segment for each tick.
    pub fn segments(mut self) -> impl Iterator<Item = Segment> {
        let stride = self.layout.compose(Tick(0), WorkerId(0), 1) * self.gene.shards;
        std::iter::from_fn(move || {
            let first = (self.count > 0).then(|| self.seek(self.cursor))?;
            let fit = self.fit_before(Tick((first >> self.layout.sequence_bits()) + 1));
            self.cursor = fit.after;
            self.count -= fit.count;
            Some(Segment { first: self.id_at(first), count: fit.count.into(), stride: stride.max(1) })
        })
    }

    /// The smallest and largest ID that the run can hold.
    pub fn bounds(&self) -> (i64, i64) {
        let bits = self.layout.sequence_bits();
        let last_tick = Tick((self.fit_before(self.layout.end_tick()).after - 1) >> bits);
        (
            self.layout.compose(Tick(self.cursor >> bits), self.worker, 0),
            self.layout.compose(last_tick, self.worker, -1),
        )
    }
}

impl Iterator for Run {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        self.count = self.count.checked_sub(1)?;
        let cursor = self.seek(self.cursor);
        self.cursor = cursor + 1;
        Some(self.id_at(cursor))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count as usize, Some(self.count as usize))
    }
}

impl ExactSizeIterator for Run {}

/// IDs that may be issued once the checkpoint has reached `point`.
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is issued until the plan is committed"]
pub struct Plan {
    run: Run,
    cursor: i64,
    paid_until: Mono,
    /// The end of the last tick used.
    pub point: UnixMs,
}

#[derive(Clone, Debug)]
pub struct Generator {
    window: Window,
    /// The first tick that does not lie wholly in the window.
    end_tick: Tick,
    /// The cursor follows the clock no further than this.
    reserve_tick: Tick,
    /// The next unused ID, as `tick << sequence bits | sequence number`.
    cursor: i64,
    /// When every borrowed tick will have been paid for.
    paid_until: Mono,
}

impl Generator {
    /// Starts in `window`, using no tick that begins before `point`.
    pub fn new(window: Window, point: UnixMs) -> Self {
        let layout = window.terms.layout;
        let end_tick = layout.tick_at(window.end);
        let reserve_ticks = match window.terms.on_expiry {
            OnExpiry::Reserve => window.terms.reserve_ms.saturating_add(layout.tick_ms() - 1) / layout.tick_ms(),
            OnExpiry::Refuse => 0,
        };
        let first_tick = layout.tick_from(point.max(window.start)).clamp(Tick(0), layout.end_tick());
        Self {
            window,
            end_tick: end_tick.clamp(Tick(0), layout.end_tick()),
            reserve_tick: Tick(end_tick.0.saturating_sub(reserve_ticks)),
            cursor: first_tick.0 << layout.sequence_bits(),
            paid_until: Mono(i64::MIN),
        }
    }

    /// Moves to another window. On another worker ID it starts a fresh tick, so that IDs keep increasing.
    pub fn move_to(&mut self, window: Window) {
        let same_ids = (window.worker, window.terms.layout) == (self.window.worker, self.window.terms.layout);
        let mut next = Self::new(window, if same_ids { window.start } else { self.point() });
        if same_ids {
            next.cursor = next.cursor.max(self.cursor);
        }
        *self = Self { paid_until: self.paid_until, ..next };
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    /// The start of the first tick that is wholly unused.
    pub fn point(&self) -> UnixMs {
        self.point_at(self.cursor)
    }

    fn point_at(&self, cursor: i64) -> UnixMs {
        let layout = &self.window.terms.layout;
        layout.start_of(Tick(((cursor - 1) >> layout.sequence_bits()) + 1))
    }

    /// Whether timestamps have stopped following the clock.
    pub fn is_on_reserve(&self, time: UnixMs) -> bool {
        self.window.terms.layout.tick_at(time) >= self.reserve_tick
    }

    /// How many plain IDs the window still holds at `time`.
    pub fn ids_left(&self, time: UnixMs) -> i64 {
        let bits = self.window.terms.layout.sequence_bits();
        ((self.end_tick.0 << bits) - self.cursor.max(self.clock_tick(time).0 << bits)).max(0)
    }

    /// How many of those lie in the reserve.
    pub fn reserve_ids_left(&self) -> i64 {
        self.ids_left(self.window.end)
    }

    pub fn reserve_left_ms(&self) -> i64 {
        let layout = &self.window.terms.layout;
        (self.reserve_ids_left() >> layout.sequence_bits()).saturating_mul(layout.tick_ms())
    }

    fn clock_tick(&self, time: UnixMs) -> Tick {
        let layout = &self.window.terms.layout;
        layout.tick_at(time).min(self.reserve_tick).clamp(Tick(0), layout.end_tick())
    }

    /// Plans as much of `request` as the layout's rate allows now, provided that all of it fits the window.
    #[inline]
    pub fn plan(&self, request: Request, now: Now, rng: &mut fastrand::Rng) -> Result<Plan, Refusal> {
        let terms = &self.window.terms;
        let layout = terms.layout;
        let bits = layout.sequence_bits();
        // The cursor never goes back, so a rollback cannot repeat an ID. This refusal is for pools that want true timestamps.
        if terms.on_clock_rollback == OnClockRollback::Refuse && now.rolled_back_ms > 0 {
            let ms = now.rolled_back_ms;
            return Err(if ms <= terms.max_clock_wait_ms {
                Refusal::Wait { ms }
            } else {
                Refusal::ClockRolledBack { ms }
            });
        }
        // A batch that would outlast its caller's wait is refused before it uses anything up.
        if request.count > 1 {
            let per_tick = layout.sequence_size() / request.gene.shards;
            let most = per_tick.saturating_mul((LONGEST_BATCH_MS / layout.tick_ms()).max(1));
            if i64::from(request.count) > most {
                return Err(Refusal::BatchTooSlow { most });
            }
        }

        // The cursor catches up with the clock, or stays where it is if it is ahead.
        let clock_tick = self.clock_tick(now.time);
        let mut cursor = self.cursor.max(clock_tick.0 << bits);
        // At low traffic every ID is the first of its tick, and a fixed first number would send them all to few shards.
        // The window's last tick has no next one to run over into.
        if cursor > self.cursor && clock_tick < self.reserve_tick && clock_tick.0 + 1 < self.end_tick.0 {
            cursor += rng.i64(0..layout.sequence_size());
        }

        // All of the request must fit the window, or the caller could be left with part of a batch.
        let mut run = Run { layout, worker: self.window.worker, gene: request.gene, cursor, count: request.count };
        let Fit { count: fitting, mut after } = run.fit_before(self.end_tick);
        if fitting < request.count {
            let run_out = self.end_tick == layout.end_tick() || now.time >= layout.end();
            return Err(if run_out { Refusal::LayoutRunOut { at: layout.end() } } else { Refusal::WindowSpent });
        }

        // Ticks up to the clock cost nothing, and neither does the rest of one that is begun. Any later tick is borrowed
        // from the future, and the run is cut to those that can be afforded.
        let last_free_tick = clock_tick.0.max((self.cursor - 1) >> bits);
        let borrowed_by = |after: i64| ((after - 1) >> bits) - last_free_tick;
        let mut paid_until = self.paid_until;
        if borrowed_by(after) > 0 {
            let affordable = self.affordable_ticks(borrowed_by(after), request, now.mono)?;
            let fit = run.fit_before(Tick(last_free_tick + affordable + 1));
            run.count = fit.count;
            after = fit.after;
            paid_until = paid_until.max(now.mono) + borrowed_by(after) * layout.tick_ms();
        }
        Ok(Plan { run, cursor: after, paid_until, point: self.point_at(after) })
    }

    /// How many of the `wanted` ticks may be borrowed now: at least one.
    fn affordable_ticks(&self, wanted: i64, request: Request, now: Mono) -> Result<i64, Refusal> {
        let tick_ms = self.window.terms.layout.tick_ms();
        let limit_ms = if request.count == 1 { BORROW_LIMIT_MS } else { BATCH_BORROW_LIMIT_MS };
        // What is still owed comes off the limit. One tick is always within it, however long a tick is.
        let credit_ms = limit_ms.max(tick_ms) - (self.paid_until - now).max(0);
        let needed_ms = wanted.min((SHORTEST_PIECE_MS / tick_ms).max(1)) * tick_ms;
        if credit_ms < needed_ms {
            return Err(Refusal::Wait { ms: needed_ms - credit_ms });
        }
        Ok(wanted.min(credit_ms / tick_ms))
    }

    /// Issues what [`Self::plan`] has just planned.
    #[inline]
    pub fn commit(&mut self, plan: Plan) -> Run {
        self.cursor = plan.cursor;
        self.paid_until = plan.paid_until;
        plan.run
    }
}
