//! What the simulator does not judge of the keeper: its exact steps, and what it does while no operator helps.

use snowlease_core::clock::{Now, ServerDate};
use snowlease_core::id::generator::Window;
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::keeper::{Keeper, Position, Purpose, Step, Tokens, Write};
use snowlease_core::lease::model::{Holder, Lease, Spec, Status, Version};
use snowlease_core::lease::pool::Settings;
use snowlease_core::time::{Mono, UnixMs};

use crate::START;

const MINUTE_MS: i64 = 60_000;

fn at(time: UnixMs, ms: i64) -> Now {
    Now { mono: Mono(ms), time: time + ms, rolled_back_ms: 0, step_ms: 0 }
}

fn heard(date: UnixMs) -> ServerDate {
    ServerDate { date, sent: Mono(0), received: Mono(0) }
}

fn never_used(settings: Settings) -> Lease {
    let holder = Some(Holder { uid: "pod".into(), ..Holder::default() });
    let spec = Spec { holder, terms: Some(settings.check(START).unwrap().terms), ..Spec::default() };
    let status = Some(Status { start: START, mark: START, token: String::new(), phase: None, given_up_by: None });
    Lease { worker: WorkerId(0), version: Version(1), spec, status }
}

/// Opens a ten-minute window at `START`. The reply shows the date `replied`, and finds the cursor at `point`.
/// Returns the steps that follow at each of these monotonic times.
fn steps_after_open<const N: usize>(replied: UnixMs, point: UnixMs, times_ms: [i64; N]) -> [Step; N] {
    let lease = never_used(Settings::default());
    let (mut keeper, rng) = (Keeper::new("pod".into(), Tokens::default()), &mut fastrand::Rng::with_seed(1));
    keeper.handle_read(vec![lease.clone()], heard(START));
    let step = keeper.poll_step(Position { window: None, point: START }, at(START, 0), rng);
    let Step::Write(write) = step else { panic!("{step:?}") };
    let opened = Lease { status: Some(write.status), ..lease };
    let window = keeper.handle_written(opened, heard(replied), point, at(replied, 0), rng);
    times_ms.map(|ms| keeper.poll_step(Position { window: window.as_ref(), point }, at(replied, ms), rng))
}

#[test]
fn a_date_heard_below_a_fence_is_heard_again_once_the_clock_has_passed_it() {
    let settings = Settings { max_window: Some("10m".into()), ..Settings::default() };
    let mut lease = never_used(settings);
    lease.spec.fence = START + MINUTE_MS;
    let mut keeper = Keeper::new("pod".into(), Tokens::default());
    keeper.handle_read(vec![lease], heard(START));
    let position = Position { window: None, point: START };
    assert_eq!(keeper.poll_step(position, at(START, 2 * MINUTE_MS), &mut fastrand::Rng::with_seed(1)), Step::Read);
}

#[test]
fn a_window_that_the_reply_shows_to_be_over_is_renewed_at_once() {
    let [step] = steps_after_open(START + 30 * MINUTE_MS, START, [1_000]);
    assert!(matches!(step, Step::Write(Write { purpose: Purpose::Renew, .. })), "{step:?}");
}

#[test]
fn renewals_keep_their_pace_when_the_window_is_spent_ahead_of_the_clock() {
    let steps = steps_after_open(START, START + 10 * MINUTE_MS, [MINUTE_MS, 3 * MINUTE_MS]);
    assert!(matches!(steps, [Step::Rest(_), Step::Write(Write { purpose: Purpose::Renew, .. })]), "{steps:?}");
}

/// A keeper, and an API server that has its leases and no operator.
struct Alone {
    keeper: Keeper,
    leases: Vec<Lease>,
    window: Option<Window>,
    elapsed_ms: i64,
    rng: fastrand::Rng,
}

impl Alone {
    fn with(leases: Vec<Lease>) -> Self {
        let keeper = Keeper::new("pod".into(), Tokens::default());
        Self { keeper, leases, window: None, elapsed_ms: 0, rng: fastrand::Rng::with_seed(1) }
    }

    fn holding() -> Self {
        let mut alone = Self::with(vec![never_used(Settings::default())]);
        assert_eq!(alone.run_until(0), [Purpose::Open]);
        alone
    }

    fn now(&self) -> Now {
        at(START, self.elapsed_ms)
    }

    fn poll(&mut self) -> Step {
        self.keeper.poll_step(Position { window: self.window.as_ref(), point: START }, self.now(), &mut self.rng)
    }

    /// Answers every call, and returns what the writes were for.
    fn run_until(&mut self, end_ms: i64) -> Vec<Purpose> {
        let mut writes = Vec::new();
        loop {
            let now = self.now();
            let heard = ServerDate { date: now.time, sent: now.mono, received: now.mono };
            match self.poll() {
                Step::Read => self.keeper.handle_read(self.leases.clone(), heard),
                Step::Write(write) => {
                    let lease = self.leases.iter_mut().find(|lease| lease.worker == write.worker).unwrap();
                    lease.status = Some(write.status);
                    lease.version.0 += 1;
                    let granted = self.keeper.handle_written(lease.clone(), heard, START, now, &mut self.rng);
                    self.window = granted.or(self.window);
                    writes.push(write.purpose);
                }
                Step::Rest(until) if until.0 <= end_ms => self.elapsed_ms = until.0,
                Step::Rest(_) | Step::Done => return writes,
            }
        }
    }
}

#[test]
fn a_lease_that_was_given_up_is_taken_back_once_its_mark_has_passed() {
    let mut rebooted = Alone::with(Alone::holding().leases);
    assert_eq!(rebooted.run_until(9 * MINUTE_MS), [Purpose::GiveUp]);
    assert_eq!(rebooted.run_until(10 * MINUTE_MS), [Purpose::Open]);
    assert_eq!(rebooted.window.unwrap().start, START + 10 * MINUTE_MS);
    assert!(!rebooted.leases[0].is_given_up());
}

#[test]
fn its_own_token_with_a_mark_below_its_window_shows_a_restore_and_it_renews_as_ever() {
    let mut alone = Alone::holding();
    let snapshot = alone.leases.clone();
    assert_eq!(alone.run_until(3 * MINUTE_MS), [Purpose::Renew]);
    alone.keeper.refresh();
    assert_eq!(alone.run_until(3 * MINUTE_MS), []);
    assert_eq!(alone.keeper.suspected_restore(alone.now().mono), None);

    let granted = alone.window.unwrap().end;
    alone.leases = snapshot;
    alone.keeper.refresh();
    assert_eq!(alone.run_until(5 * MINUTE_MS), [Purpose::Renew]);
    let found = alone.keeper.suspected_restore(alone.now().mono).unwrap();
    assert_eq!((found.mark, found.granted), (START + 10 * MINUTE_MS, granted));
    assert_eq!(alone.keeper.suspected_restore(Mono(25 * 60 * MINUTE_MS)), None);
}

#[test]
fn it_watches_by_name_only_while_it_has_one_lease_and_has_opened_it() {
    let mut alone = Alone::holding();
    assert_eq!(alone.keeper.watched(), Some(WorkerId(0)));

    alone.leases.clear();
    alone.keeper.handle_change(WorkerId(0), None);
    assert_eq!(alone.run_until(0), []);
    assert_eq!(alone.keeper.watched(), None);

    alone.leases.push(Lease { worker: WorkerId(1), ..never_used(Settings::default()) });
    alone.keeper.handle_change(WorkerId(1), Some(Version(1)));
    assert_eq!(alone.run_until(0), [Purpose::Open]);
    assert_eq!(alone.keeper.watched(), Some(WorkerId(1)));
}

#[test]
fn no_renewal_is_due_soon_after_one() {
    let keeper = Alone::holding().keeper;
    assert_eq!([MINUTE_MS, 3 * MINUTE_MS].map(|ms| keeper.is_renewal_due(Mono(ms))), [false, true]);
}
