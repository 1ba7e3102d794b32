//! What must hold for a sequence. It is told from outside: by requests, answers, and what each write took.

use std::ops::Range;

use snowlease_core::sequence::ceiling::Advance;
use snowlease_core::sequence::store::StoreFault;
use snowlease_core::sequence::stored::{Count, Mode};
use snowlease_core::sequence::{ErrorKind, Label, SequenceError, Shape, Values, Want};
use snowlease_core::time::UnixMs;

use super::scenario::Hazard;
use super::{Event, Process, World};
use crate::checker::Checker;
use crate::report::{Branch, Broken, trace};

/// The seconds before a dump is loaded whose values may come again, with room for a clock that runs slow.
const LAST_SECONDS_MS: i64 = 20_000;
/// The same for how long a pod may go on taking values under an old floor.
const OLD_FLOOR_MS: i64 = 11_000;
/// And for a caller's wait.
const LONGEST_WAIT_MS: i64 = 44_000;
const TROUBLE_SHOWS_MS: i64 = 9_000;
const MOST_IDENTITY_CHANGES: u32 = 12;
/// The checker's number for another generator.
const ANOTHER: usize = 9;

struct Request {
    want: Want,
    at: i64,
    /// The highest value that any pod had answered with by then.
    highest_before: i64,
    is_last: bool,
    /// Whether it was told that the sequence cannot meet it.
    was_refused: bool,
}

/// The numbers that one write took from the count.
struct Take {
    by: Process,
    at: i64,
    range: Range<i64>,
    /// The requests that waited for it.
    callers: Vec<usize>,
    /// Under the settings of the time.
    values: i64,
    step: i64,
    was_delivered: bool,
    /// Whether its process was killed before it could be expected to have recorded it.
    was_orphaned: bool,
}

#[derive(Default)]
pub struct Judge {
    pub highest: i64,
    requests: Vec<Request>,
    takes: Vec<Take>,
    /// Each value with its process.
    issued: Vec<(Process, i64)>,
    others: Vec<Range<i64>>,
    /// What the promise allows to come again after a dump.
    forgiven: Vec<Range<i64>>,
    /// The floor in force, and since when.
    floor: (i64, i64),
    identity_changes: u32,
}

impl Judge {
    pub fn note_request(&mut self, want: Want, is_last: bool, at: i64) -> usize {
        self.requests.push(Request { want, at, highest_before: self.highest, is_last, was_refused: false });
        self.requests.len() - 1
    }

    pub fn requests_so_far(&self) -> usize {
        self.requests.len()
    }

    pub fn is_forgiven(&self, value: i64) -> bool {
        self.forgiven.iter().any(|range| range.contains(&value))
    }

    pub fn note_delivery(&mut self, take: usize) {
        self.takes[take].was_delivered = true;
    }

    pub fn note_others_values(&mut self, range: Range<i64>) {
        self.others.push(range);
    }

    pub fn note_kill(&mut self, process: Process, now: i64) {
        for take in self.takes.iter_mut().filter(|take| take.by == process) {
            take.was_orphaned = now - take.at < LAST_SECONDS_MS;
        }
    }

    pub fn note_dump(&mut self, now: i64) {
        let unrecorded = self.takes.iter().filter(|take| take.was_orphaned || now - take.at < LAST_SECONDS_MS);
        self.forgiven.extend(unrecorded.map(|take| take.range.clone()));
    }

    pub fn note_floor(&mut self, floor: i64, now: i64) {
        if floor != self.floor.0 {
            self.forget_floor();
            self.floor = (floor, now);
        }
    }

    pub fn forget_floor(&mut self) {
        self.floor = (0, 0);
        self.identity_changes = 0;
    }
}

impl World<'_> {
    pub(super) fn judge_take(&mut self, by: Process, range: Range<i64>, callers: Vec<usize>) -> usize {
        let (now, (floor, since)) = (self.now(), self.judge.floor);
        // A seed may pass over values below the floor, and nobody gets those.
        let keeps_to_floor = self.scenario.has_sound_cluster && !self.seeds.were_asked_for();
        if range.start < floor && now - since > OLD_FLOOR_MS && keeps_to_floor {
            self.report.violate(Broken::Floor, format!("pod {} took {range:?} long after the floor {floor}", by.pod));
        }
        let spec = &self.cluster.sequence.spec;
        let values = (range.end - range.start) / spec.stride.unwrap_or(1);
        let step = if spec.mode == Some(Mode::Strict) { 0 } else { self.scenario.largest_step };
        self.report.reach_if(Branch::StepDoubled, callers.is_empty() && Some(values) > spec.step);
        self.judge.takes.push(Take {
            by,
            at: now,
            range,
            callers,
            values,
            step,
            was_delivered: false,
            was_orphaned: false,
        });
        self.judge.takes.len() - 1
    }

    pub(super) fn judge_swap(&mut self, before: &Count, advance: &Advance) {
        self.report.reach_if(Branch::SeenRecorded, advance.seen > before.seen && advance.next == before.next);
        self.judge.identity_changes += u32::from(before.identity.is_some() && before.identity != advance.identity);
        if self.judge.identity_changes > MOST_IDENTITY_CHANGES {
            self.report.violate(Broken::Waste, "the count jumps again and again".into());
        }
    }

    /// A process that ends by itself must leave nothing that a dump could bring back unnoticed.
    pub(super) fn judge_stop(&mut self, pod: usize) {
        let seen = self.cluster.count().map_or(0, |count| count.seen);
        let is_unrecorded = |&(by, value): &(Process, i64)| by == self.pods[pod].process && value >= seen;
        if self.scenario.hazard == Hazard::Dumps && self.judge.issued.iter().any(is_unrecorded) {
            self.report.violate(Broken::Overlap, format!("pod {pod} stopped with values above seen, {seen}"));
        }
    }

    pub(super) fn judge_answer(&mut self, pod: usize, request: usize, answer: Result<Values, SequenceError>) {
        if self.now() - self.judge.requests[request].at > LONGEST_WAIT_MS {
            self.report.violate(Broken::Stall, format!("a caller of pod {pod} waited past its deadline"));
        }
        match answer {
            Ok(values) => self.judge_values(pod, request, values),
            Err(error) => self.judge_refusal(pod, request, &error),
        }
    }

    fn judge_refusal(&mut self, pod: usize, request: usize, error: &SequenceError) {
        trace!(self, "pod {pod} refuses {:?}: {error}", self.judge.requests[request].want);
        self.note_refused_seed(error);
        let is_exhausted = matches!(error.kind(), ErrorKind::Exhausted | ErrorKind::PeriodExhausted);
        let request = &mut self.judge.requests[request];
        let is_last = request.is_last;
        request.was_refused = is_exhausted || error.kind() == ErrorKind::WrongShape;
        self.report.reach_if(Branch::SequenceExhausted, is_exhausted && request.want.count == 1);
        self.report.reach_if(Branch::BatchDidNotFit, is_exhausted && request.want.count > 1);
        self.report.reach_if(Branch::RefusedShape, error.kind() == ErrorKind::WrongShape);
        self.report.reach_if(Branch::RefusedUnsteadyStore, *error == SequenceError::Unsteady);

        // A sequence may also wait for the period in which its floor fits, and a fork may end on the wrong side.
        let awaits_floor =
            matches!(error, SequenceError::Stopped { .. }) && self.cluster.sequence.spec.serial.is_some();
        if is_last && !(is_exhausted || awaits_floor || *error == SequenceError::Unsteady) {
            self.report.violate(Broken::Stall, format!("pod {pod} still refuses after the storm: {error}"));
        }
        if matches!(error, SequenceError::Store(_, error) if error.fault == StoreFault::Unfit) {
            self.queue.after(TROUBLE_SHOWS_MS, Event::ExpectTrouble(self.pods[pod].process));
        }
    }

    pub(super) fn expect_trouble(&mut self, process: Process) {
        let now = self.now();
        let goes_on =
            self.stores.fault.as_ref().is_some_and(|(_, span)| span.start < now - TROUBLE_SHOWS_MS && now < span.end);
        let is_undisturbed = self.pods.iter().all(|pod| pod.is_serving(Process { life: 0, ..pod.process }))
            && self.scenario.has_sound_cluster
            && !matches!(self.scenario.hazard, Hazard::LostCounter | Hazard::Moving);
        let is_shown = self.cluster.count().is_some_and(|count| count.trouble_at(UnixMs(now)).is_some());
        self.report.reach_if(Branch::TroubleShown, is_shown);
        let is_failing = self.pods[process.pod]
            .client
            .status(self.pods[process.pod].machine.read(now).mono)
            .any(|key| matches!(key.problem, Some(SequenceError::Store(..))));
        if goes_on && is_undisturbed && is_failing && !is_shown {
            self.report.violate(Broken::Silent, format!("pod {} fails, and the counter does not say so", process.pod));
        }
    }

    fn judge_values(&mut self, pod: usize, request: usize, values: Values) {
        self.judge_by_seeds(pod, request, &values);
        let label = values.label().cloned();
        let values: Vec<i64> = values.collect();
        trace!(self, "pod {pod} issues {values:?}");
        let Request { want, highest_before, at, .. } = self.judge.requests[request];
        let spec = &self.cluster.sequence.spec;
        let stride = spec.stride.unwrap_or(1);
        let is_unbroken = values.array_windows().all(|[value, next]| next - value == stride);
        self.report.reach_if(Branch::BatchSpannedSegments, !is_unbroken);

        let mut is_as_asked = values.len() as i64 == want.count;
        is_as_asked &=
            want.shape != Shape::Consecutive || values.array_windows().all(|[value, next]| next - value == 1);
        for &value in &values {
            self.judge.issued.push((self.pods[pod].process, value));
            self.judge.highest = self.judge.highest.max(value);
            let count = label.as_ref().map_or(value, |label| label.count_of(value));
            is_as_asked &= (1..=spec.max.unwrap_or(i64::MAX)).contains(&count) && Some(count % stride) == spec.offset;
            if self.scenario.orders_across_pods && value <= highest_before {
                self.report.violate(Broken::Order, format!("strict {value} came after {highest_before}"));
            }
        }
        if let Some(label) = &label {
            is_as_asked &= want.shape == Shape::Text || !label.text.starts_with("SO");
            is_as_asked &= self.has_true_date(label, &values, at);
        }
        if !is_as_asked {
            self.report.violate(Broken::Shape, format!("pod {pod} answered {want:?} with {values:?}"));
        }
    }

    /// The date must be that of the values, and never early. It may be late only by what a slow clock explains.
    fn has_true_date(&self, label: &Label, values: &[i64], asked_at: i64) -> bool {
        let minute = |time: i64| UnixMs(time).to_string()[..16].replace(['-', 'T', ':'], "");
        let printed = label.text.trim_start_matches("SO");
        let is_theirs = values.iter().all(|value| (value / 10_i64.pow(label.digits)).to_string() == printed);
        is_theirs && minute(asked_at - 27_000).as_str() <= printed && printed <= minute(self.now()).as_str()
    }

    pub(super) fn give_verdict(mut self) {
        if let Some(pod) = self.pods.iter().position(|pod| pod.has_waiters()) {
            self.report.violate(Broken::Stall, format!("a caller of pod {pod} is never answered"));
        }
        self.check_that_refusals_took_nothing();

        let Judge { issued, others, .. } = &self.judge;
        let mut checker = Checker::default();
        let mut lives = vec![0; self.pods.len()];
        for &(Process { pod, life }, value) in issued {
            // Within a dump's last seconds, a new process may start below the old.
            if std::mem::replace(&mut lives[pod], life) != life && self.scenario.hazard == Hazard::Dumps {
                checker.forget_order(pod);
            }
            if !self.judge.is_forgiven(value) {
                checker.record(pod, value, true, self.report);
            }
        }
        others.iter().cloned().flatten().for_each(|value| checker.record(ANOTHER, value, true, self.report));
        self.report.values += checker.finish(self.report);
    }

    /// A write may take a step, or what its callers want, leaving out those that were told that they cannot have it.
    fn check_that_refusals_took_nothing(&mut self) {
        // A floor or a lost counter makes a pod drop what it has just taken, and a seed takes what nobody gets.
        if self.judge.floor.0 > 0 || self.seeds.were_asked_for() || self.scenario.hazard == Hazard::LostCounter {
            return;
        }
        for take in self.judge.takes.iter().filter(|take| take.was_delivered) {
            let callers = take.callers.iter().map(|&request| &self.judge.requests[request]);
            let wanted: i64 = callers.filter(|request| !request.was_refused).map(|request| request.want.count).sum();
            if take.values > wanted.max(take.step) {
                let Take { by, range, .. } = take;
                self.report
                    .violate(Broken::Waste, format!("pod {} took {range:?} for a caller whom it refused", by.pod));
            }
        }
    }
}
