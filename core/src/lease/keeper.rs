//! Decides what a sidecar asks of the API server: to read its leases, or to open, renew, give up or release one.
//!
//! One call is outstanding at a time. A window comes only from the success reply to this keeper's own write that changed
//! the token or raised the mark. A read never grants one, because an earlier release may still land; after any failure the
//! keeper reads and writes again.

use serde::{Deserialize, Serialize};

use crate::clock::{Now, ServerDate};
use crate::id::generator::Window;
use crate::id::terms::Terms;
use crate::id::workers::WorkerId;
use crate::lease::model::{Failure, Lease, OPENABLE_AHEAD_MS, Phase, Status, Version};
use crate::time::{Mono, UnixMs};

const RENEWALS_PER_WINDOW: i64 = 5;
/// A cursor this little ahead of the clock is ordinary borrowing, and does not move the mark.
const USUAL_LEAD_MS: i64 = 2_000;
/// Left below the highest allowed mark, so that a write whose reply was lost can be followed by one that raises it.
const HEADROOM_MS: i64 = 200;
/// An older `Date` is heard again before it is allowed to cut a window short.
const FRESH_DATE_MS: i64 = 1_000;
const FIRST_BACKOFF_MS: i64 = 250;
const LONGEST_BACKOFF_MS: i64 = 30_000;
/// A sidecar cannot tell when a restore has been dealt with, so it reports one for a day.
const SUSPICION_MS: i64 = 24 * 3_600_000;

/// A compare-and-swap on a lease's status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub purpose: Purpose,
    pub worker: WorkerId,
    pub version: Version,
    pub status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Open,
    Renew,
    GiveUp,
    Release,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the keeper waits for the outcome of a read or a write"]
pub enum Step {
    /// List the leases that name this pod.
    Read,
    Write(Write),
    /// Nothing to do before this time, unless a lease changes.
    Rest(Mono),
    /// The sidecar is stopping and has released what it can.
    Done,
}

/// How the keeper stands with the API server, for people to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// No usable lease names this pod.
    Unassigned,
    Leased,
    /// The last call failed.
    Unreachable,
    /// The lease's mark is beyond any that the rules write.
    WildMark {
        worker: WorkerId,
        mark: UnixMs,
    },
}

/// This pod's own token was read with a mark below the window that it was granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SuspectedRestore {
    pub mark: UnixMs,
    /// The end of the granted window.
    pub granted: UnixMs,
    noticed: Mono,
}

/// The tokens that are this pod's own. They outlast a restart in the checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    /// The token of the current window.
    granted: Option<String>,
    /// Sent in an open that has had no success reply. Forgetting it would leave a worker ID cooling for nothing.
    opening: Option<String>,
}

/// What the keeper needs to know of the generator.
#[derive(Clone, Copy, Debug)]
pub struct Position<'a> {
    pub window: Option<&'a Window>,
    /// No ID from this time on has been issued.
    pub point: UnixMs,
}

/// A renewal is due when [`renewal_base`] or the monotonic clock gets here. The base alone would not do: it stands still
/// while the cursor is ahead of the clock and the window is spent.
#[derive(Clone, Copy, Debug)]
struct Due {
    base: UnixMs,
    mono: Mono,
}

#[derive(Clone, Debug)]
pub struct Keeper {
    pod_uid: String,
    tokens: Tokens,
    /// The leases that named this pod, and the reply that last said so. `None` when they must be read.
    view: Option<(Vec<Lease>, ServerDate)>,
    awaited: Option<Write>,
    renewal: Due,
    failures: u32,
    not_before: Mono,
    standing: Standing,
    restore: Option<SuspectedRestore>,
    watched: Option<WorkerId>,
}

impl Keeper {
    pub fn new(pod_uid: String, tokens: Tokens) -> Self {
        Self {
            pod_uid,
            tokens,
            view: None,
            awaited: None,
            renewal: Due { base: UnixMs(i64::MIN), mono: Mono(i64::MIN) },
            failures: 0,
            not_before: Mono(i64::MIN),
            standing: Standing::Unassigned,
            restore: None,
            watched: None,
        }
    }

    pub fn tokens(&self) -> &Tokens {
        &self.tokens
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    pub fn suspected_restore(&self, now: Mono) -> Option<SuspectedRestore> {
        self.restore.filter(|restore| now - restore.noticed < SUSPICION_MS)
    }

    /// The one lease to watch, by name; with `None`, every lease that names this pod. The API server charges each write
    /// for every watch that it could concern, and can rule a watch out only by name.
    pub fn watched(&self) -> Option<WorkerId> {
        self.watched
    }

    /// Whether it is time to open or renew. A call that fails before then has delayed nothing.
    pub fn is_renewal_due(&self, now: Mono) -> bool {
        now >= self.renewal.mono
    }

    /// What to ask of the API server next, while the sidecar serves.
    pub fn poll_step(&mut self, position: Position<'_>, now: Now, rng: &mut fastrand::Rng) -> Step {
        if now.mono < self.not_before {
            return Step::Rest(self.not_before);
        }
        let Some((leases, heard)) = self.view.clone() else { return Step::Read };
        let (given_up, named): (Vec<_>, Vec<_>) =
            self.usable(&leases).into_iter().partition(|named| named.lease.is_given_up());
        self.look_for_restore(&named, position, now.mono);
        self.watched = match named.as_slice() {
            [only] if leases.len() == 1 && self.is_granted(only, position) => Some(only.lease.worker),
            _ => None,
        };
        // Several leases can name one pod, as when two operators each gave it one. It stays with the one that it has opened.
        let chosen = self.own(&named, position).or_else(|| named.iter().find(|named| named.is_openable(now.time)));
        // A lease that it gave up still names it if no operator is running. That is better than none, once it can be opened.
        let chosen = chosen.or_else(|| given_up.iter().find(|named| named.is_openable(now.time)));
        self.standing = match chosen.or(named.first()) {
            Some(wild) if wild.is_wild(now.time) => {
                Standing::WildMark { worker: wild.lease.worker, mark: wild.status.mark }
            }
            _ if chosen.is_some() => Standing::Leased,
            _ => Standing::Unassigned,
        };

        let mut step = match chosen {
            Some(chosen) => self.extend(chosen, position, heard, now, rng),
            // The watch ends this rest as soon as the operator assigns a lease.
            None => {
                let waits_ms = given_up.iter().map(|named| named.status.mark - OPENABLE_AHEAD_MS - now.time);
                Step::Rest(now.mono + waits_ms.fold(LONGEST_BACKOFF_MS, i64::min).max(FIRST_BACKOFF_MS))
            }
        };
        // With nothing more urgent to do, it hands the other leases back. The operator would not take a wild one.
        let chosen_worker = chosen.map(|chosen| chosen.lease.worker);
        if let Step::Rest(_) = step
            && let Some(spare) =
                named.iter().find(|named| Some(named.lease.worker) != chosen_worker && !named.is_wild(now.time))
        {
            let status = Status { given_up_by: Some(self.pod_uid.clone()), ..spare.status.clone() };
            step = Step::Write(spare.write(Purpose::GiveUp, status));
        }
        if let Step::Write(write) = &step {
            self.awaited = Some(write.clone());
        }
        step
    }

    /// Only a release lowers a mark, and the window is cut first. So a lower mark means that the API server has forgotten a
    /// write. It is noted and no more: a pod can lower its own mark, and must not be able to fence everyone by that.
    fn look_for_restore(&mut self, named: &[Named<'_>], position: Position<'_>, now: Mono) {
        let own = named.iter().find(|named| self.is_granted(named, position));
        if let Some((own, window)) = own.zip(position.window)
            && own.status.mark < window.end
        {
            self.restore = Some(SuspectedRestore { mark: own.status.mark, granted: window.end, noticed: now });
        }
    }

    /// Opens or renews, if that is due and possible.
    fn extend(
        &mut self,
        named: &Named<'_>,
        position: Position<'_>,
        heard: ServerDate,
        now: Now,
        rng: &mut fastrand::Rng,
    ) -> Step {
        let Named { status, terms, .. } = *named;
        let base = renewal_base(now.time, named.fence(), position.point);
        // New terms or a new fence reach the generator only with a write's reply, so they make a renewal due at once.
        let is_current = self.is_granted(named, position)
            && position.window.is_some_and(|window| window.terms == *terms && window.start >= named.fence());
        let due = self.renewal;
        if is_current && base < due.base && now.mono < due.mono {
            return Step::Rest(due.mono.min(now.mono + (due.base - base).max(FIRST_BACKOFF_MS)));
        }

        // No mark may pass `highest`: replacing a lost mark and fencing both count on that. It comes from a date that the
        // server really sent, because a clock that runs fast must not stretch it.
        let highest = heard.date.max(named.fence()) + terms.max_window_ms;
        let wanted = base + terms.window_ms;
        let date_age_ms = now.mono - heard.received;
        // A fresher date would allow a longer window, unless a fence ahead of the clock is what sets the limit.
        if wanted > highest && now.time >= named.fence() && date_age_ms > FRESH_DATE_MS {
            return Step::Read;
        }

        // Only this pod's own window may grow. Any other may be in use up to its mark, so the new one starts there.
        let is_own = self.is_granted(named, position) || self.is_opening(named);
        let start = if is_own { status.start } else { status.mark.max(heard.date).max(named.fence()) };
        // A write that changes nothing keeps the resourceVersion, and so would not void a release that is under way.
        let mark = wanted.min(highest - HEADROOM_MS).max(status.mark.max(start) + 1);
        if mark > highest {
            // Even the least mark is too high. Only the server's clock can make room, so wait for it and hear it again.
            let wait_ms = (mark - highest).clamp(FRESH_DATE_MS, LONGEST_BACKOFF_MS);
            return if date_age_ms >= wait_ms { Step::Read } else { Step::Rest(heard.received + wait_ms) };
        }

        let purpose = if is_own { Purpose::Renew } else { Purpose::Open };
        let token = if is_own { status.token.clone() } else { self.opening_token(rng) };
        Step::Write(named.write(purpose, Status { start, mark, token, phase: Some(Phase::Held), given_up_by: None }))
    }

    /// The same for every try until one succeeds, so that an open whose reply was lost is still known as this pod's.
    fn opening_token(&mut self, rng: &mut fastrand::Rng) -> String {
        self.tokens.opening.get_or_insert_with(|| format!("{:016x}", rng.u64(..))).clone()
    }

    /// Forgets the outstanding call, whose reply could otherwise grow a window that is about to be cut.
    pub fn stop(&mut self) {
        self.view = None;
        self.awaited = None;
        self.not_before = Mono(i64::MIN);
    }

    /// The next step of a sidecar that is stopping. Before sending a write, the caller must record that its window ends at
    /// `position.point`.
    pub fn poll_release(&mut self, position: Position<'_>, now: Now) -> Step {
        if now.mono < self.not_before {
            return Step::Rest(self.not_before);
        }
        let Some((leases, _)) = &self.view else { return Step::Read };
        let mut named = self.usable(leases);
        named.retain(|named| !named.lease.is_given_up());
        let Some(own) = self.own(&named, position) else { return Step::Done };
        // The mark comes down to what was used, so that the next holder need not wait for the rest of the window.
        let mark = position.point.max(own.status.start);
        if mark >= own.status.mark {
            return Step::Done;
        }
        let write = own.write(Purpose::Release, Status { mark, ..own.status.clone() });
        self.awaited = Some(write.clone());
        Step::Write(write)
    }

    pub fn handle_read(&mut self, leases: Vec<Lease>, heard: ServerDate) {
        self.view = Some((leases, heard));
    }

    /// Takes the success reply to the outstanding write, and returns the window that it grants, if any.
    #[must_use]
    pub fn handle_written(
        &mut self,
        lease: Lease,
        heard: ServerDate,
        point: UnixMs,
        now: Now,
        rng: &mut fastrand::Rng,
    ) -> Option<Window> {
        let write = self.awaited.take()?;
        let as_sent = |status: &Status| (&status.token, status.mark) == (&write.status.token, write.status.mark);
        // Something on the way, such as a mutating webhook, may have stored other than what was sent.
        let is_as_sent = lease.status.as_ref().is_some_and(as_sent);
        let Some(terms) = lease.spec.terms.filter(|_| is_as_sent) else {
            self.handle_failure(Failure::Unknown, None, now.mono, rng);
            return None;
        };
        let fence = lease.spec.fence;
        self.failures = 0;
        // The reply has the version for the next write, which saves a read.
        if let Some((leases, last_heard)) = &mut self.view {
            leases.retain(|known| known.worker != lease.worker);
            leases.push(lease);
            *last_heard = heard;
        }
        if let Purpose::GiveUp | Purpose::Release = write.purpose {
            return None;
        }
        self.tokens = Tokens { granted: Some(write.status.token), opening: None };
        // The renewal comes before the reserve, however large that is. It goes by the mark, which can be well short of a
        // whole window: this reply may be the first to show that the clock was behind, as after a pause.
        let before_reserve_ms = write.status.mark - terms.reserve_ms - now.time.max(fence);
        let interval_ms = (terms.window_ms / RENEWALS_PER_WINDOW).min(before_reserve_ms / 2).max(FIRST_BACKOFF_MS);
        // Pods that started together must not renew together.
        let jittered_ms = rng.i64(interval_ms - interval_ms / 5..=interval_ms + interval_ms / 5);
        let base = renewal_base(now.time, fence, point.max(write.status.start));
        self.renewal = Due { base: base + jittered_ms, mono: now.mono + jittered_ms };
        Some(Window { worker: write.worker, start: write.status.start.max(fence), end: write.status.mark, terms })
    }

    /// Takes the failure of a read, a write or the watch.
    pub fn handle_failure(&mut self, failure: Failure, window: Option<&Window>, now: Mono, rng: &mut fastrand::Rng) {
        // A write that failed may still land, so nothing that was known of the leases holds.
        self.view = None;
        self.awaited = None;
        self.failures = self.failures.saturating_add(1);
        if failure == Failure::Unknown {
            self.standing = Standing::Unreachable;
        } else if self.failures <= 2 {
            // A conflict shows that the API server is up, and most are with one write by the operator.
            return;
        }
        // Each wait is random, so that sidecars that lost the API server together do not return together.
        let longest_ms = window.map_or(0, |window| window.terms.window_ms / 10).clamp(2_000, LONGEST_BACKOFF_MS);
        let backoff_ms = (FIRST_BACKOFF_MS << self.failures.min(8)).min(longest_ms);
        self.not_before = now + rng.i64(backoff_ms / 4..=backoff_ms);
    }

    /// Takes a hint from the watch. It can only cause a read; `version` is `None` for a lease that no longer names this pod.
    pub fn handle_change(&mut self, worker: WorkerId, version: Option<Version>) {
        // A watch by name reports no other lease, and nothing may come to depend on one that does.
        if self.watched.is_some_and(|watched| watched != worker) {
            return;
        }
        let Some((leases, _)) = &self.view else { return };
        let known = leases.iter().find(|lease| lease.worker == worker).map(|lease| lease.version);
        // The watch also reports this keeper's own writes, and may lag behind them.
        if known != version && version.is_none_or(|version| known < Some(version)) {
            self.view = None;
        }
    }

    /// Asks for a read, to hear the API server's clock again.
    pub fn refresh(&mut self) {
        self.view = None;
    }

    fn usable<'a>(&self, leases: &'a [Lease]) -> Vec<Named<'a>> {
        let held = leases.iter().filter(|lease| lease.is_held_by(&self.pod_uid));
        // A lease with no status may have lost its mark, and only the operator can tell.
        held.filter_map(|lease| {
            Some(Named { lease, status: lease.status.as_ref()?, terms: lease.spec.terms.as_ref()? })
        })
        .collect()
    }

    /// The lease that bears one of this pod's tokens.
    fn own<'n, 'a>(&self, named: &'n [Named<'a>], position: Position<'_>) -> Option<&'n Named<'a>> {
        let granted = named.iter().find(|named| self.is_granted(named, position));
        granted.or_else(|| named.iter().find(|named| self.is_opening(named)))
    }

    fn is_granted(&self, named: &Named<'_>, position: Position<'_>) -> bool {
        self.tokens.granted.as_ref() == Some(&named.status.token)
            && position.window.is_some_and(|window| window.worker == named.lease.worker)
    }

    fn is_opening(&self, named: &Named<'_>) -> bool {
        self.tokens.opening.as_ref() == Some(&named.status.token)
    }
}

/// The time from which a window is measured: the clock, unless a fence has put the cursor ahead of it.
fn renewal_base(time: UnixMs, fence: UnixMs, point: UnixMs) -> UnixMs {
    time.max(fence).max(point - USUAL_LEAD_MS)
}

/// A lease that names this pod and has all that a sidecar needs.
#[derive(Clone, Copy)]
struct Named<'a> {
    lease: &'a Lease,
    status: &'a Status,
    terms: &'a Terms,
}

impl Named<'_> {
    fn fence(&self) -> UnixMs {
        self.lease.spec.fence
    }

    /// Whether a new window could begin about now. After a fence, pods serve from it and do not wait for the clock.
    fn is_openable(&self, time: UnixMs) -> bool {
        self.status.mark <= time.max(self.fence()) + OPENABLE_AHEAD_MS
    }

    fn is_wild(&self, time: UnixMs) -> bool {
        self.lease.has_wild_mark(time, self.fence(), self.terms.max_window_ms)
    }

    fn write(&self, purpose: Purpose, status: Status) -> Write {
        Write { purpose, worker: self.lease.worker, version: self.lease.version, status }
    }
}
