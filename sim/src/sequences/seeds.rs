//! Callers who read and seed the count, as apps do on the Redis socket, and what must hold of the answers.

use std::collections::BTreeMap;

use snowlease_core::sequence::client::{Finding, Presence, Question};
use snowlease_core::sequence::stored::Mode;
use snowlease_core::sequence::{BadSeed, SequenceError, Shape, Values, Want};

use super::scenario::Hazard;
use super::{KEY, World};
use crate::report::{Branch, Broken, trace};

#[derive(Clone, Copy)]
struct Asked {
    question: Question,
    /// The highest value that any pod had answered with by then.
    highest_before: i64,
    was_seeded_before: bool,
}

/// That no value will be `last` or less.
struct Promise {
    last: i64,
    /// The number of the first request that came after it.
    from_request: usize,
}

#[derive(Default)]
pub struct Seeds {
    /// One request in this many is a question. Never, if 0.
    odds: u32,
    /// How many of the first requests are questions in any case, as when pods start together.
    opening: i64,
    /// By the judge's number for the request.
    asked: BTreeMap<usize, Asked>,
    promises: Vec<Promise>,
    /// The lowest value of each block that a client library got, and until when it may hand that out.
    lent: Vec<(i64, i64)>,
    /// Whether anyone has done something that may make the key exist.
    pub may_exist: bool,
}

impl Seeds {
    pub fn choose(dice: &mut crate::dice::Dice) -> Self {
        let odds = dice.of([0, 0, 0, 2, 4]);
        Self { odds, opening: if odds > 0 { dice.of([0, 3, 8]) } else { 0 }, ..Self::default() }
    }

    pub fn were_asked_for(&self) -> bool {
        self.asked.values().any(|asked| matches!(asked.question, Question::Seed { .. }))
    }
}

impl World<'_> {
    /// Says whether this request was a question.
    pub(super) fn perhaps_ask(&mut self, pod: usize) -> bool {
        self.seeds.opening -= 1;
        if self.seeds.opening < 0 && !self.dice.one_in(self.seeds.odds) {
            return false;
        }
        let same = self.seeds.promises.last().map_or(20, |promise| promise.last);
        let (near, far) = (self.judge.highest + self.dice.between(-3, 12), self.judge.highest + self.dice.span(200));
        let only_if = self.dice.of([None, None, None, Some(Presence::Absent), Some(Presence::Present)]);
        let seed = Question::Seed { last: self.dice.of([same, near, far]), only_if };
        let question = self.dice.of([Question::Exists, Question::Last, seed, seed]);
        trace!(self, "pod {pod} is asked {question:?}");

        let request = self.judge.note_request(Want { count: 0, shape: Shape::Text }, false, self.queue.now());
        let was_seeded_before = !self.seeds.promises.is_empty();
        self.seeds.asked.insert(request, Asked { question, highest_before: self.judge.highest, was_seeded_before });
        self.seeds.may_exist |= question == seed;
        match self.pods[pod].client.recall(KEY, question) {
            Some(finding) => self.judge_finding(pod, request, finding),
            None => self.pass_question(pod, request, question),
        }
        true
    }

    pub(super) fn judge_finding(&mut self, pod: usize, request: usize, finding: Finding) {
        let Some(Asked { question, highest_before, was_seeded_before }) = self.seeds.asked.get(&request).copied()
        else {
            return self.report.violate(Broken::Shape, format!("pod {pod} gave {finding:?} to a caller who draws"));
        };
        trace!(self, "pod {pod} answers {question:?} with {finding:?}");
        let is_true = match (question, finding) {
            (Question::Seed { last, .. }, Finding::Seeded) => {
                self.report.reach_if(Branch::SeededAfterValues, highest_before > 0 && last > highest_before);
                self.report.reach_if(Branch::SeededAgain, self.seeds.promises.iter().any(|it| it.last == last));
                self.seeds.promises.push(Promise { last, from_request: self.judge.requests_so_far() });
                let now = self.now();
                self.seeds.lent.iter().all(|&(value, until)| value > last || until <= now)
            }
            (Question::Last, Finding::Last(last)) => last >= highest_before || self.judge.is_forgiven(highest_before),
            (_, Finding::Key(Presence::Absent)) => highest_before == 0 && !was_seeded_before,
            (_, Finding::Key(Presence::Present)) => self.seeds.may_exist,
            _ => false,
        };
        if !is_true && self.scenario.hazard != Hazard::LostCounter {
            self.report.violate(Broken::Seed, format!("pod {pod} answered {question:?} with {finding:?}"));
        }
    }

    pub(super) fn note_refused_seed(&mut self, error: &SequenceError) {
        let is_held = matches!(error, SequenceError::BadSeed(BadSeed::HeldByPod(_)));
        self.report.reach_if(Branch::SeedRefused, is_held);
    }

    /// Some callers are client libraries, which hold what they get.
    pub(super) fn judge_by_seeds(&mut self, pod: usize, request: usize, values: &Values) {
        let Some(lowest) = values.clone().next().filter(|_| self.seeds.odds > 0) else { return };
        if self.dice.one_in(6) {
            let now = self.pods[pod].machine.read(self.now());
            let life_ms = self.pods[pod].client.block_life_ms(KEY, values, now);
            self.seeds.lent.push((lowest, self.now() + life_ms));
        }

        // A strict value that is on its way goes to a caller who came before the seed, as it would in Redis. And strict
        // values are out of order, with seeds too, while pods count on two servers.
        let is_strict = self.cluster.sequence.spec.mode == Some(Mode::Strict);
        let is_promised =
            if is_strict { self.scenario.orders_across_pods } else { self.scenario.hazard != Hazard::LostCounter };
        let binds = |promise: &&Promise| is_promised && (!is_strict || request >= promise.from_request);
        let broken = self.seeds.promises.iter().filter(binds).find(|promise| lowest <= promise.last);
        if let Some(Promise { last, .. }) = broken.filter(|_| !self.judge.is_forgiven(lowest)) {
            self.report.violate(Broken::Seed, format!("pod {pod} issued {lowest} after the seed {last}"));
        }
    }
}
