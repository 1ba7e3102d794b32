//! The apps that ask for IDs, and the checks on what they get.
//!
//! Every ID goes to the [`crate::checker`]. With short ticks two pods seldom ask in the same one, so windows are also
//! checked as they are taken: nothing that a sidecar could still issue may have been issued, or be another's to issue.

use std::ops::Range;

use snowlease_core::id::generator::{Refusal, Request, Run};
use snowlease_core::id::layout::Layout;
use snowlease_core::id::shard::{Gene, ShardKey};
use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::issuer::Issuer;
use snowlease_core::time::UnixMs;

use super::World;
use super::liveness::Stage;
use super::pod::{Event, Life, Pod};
use crate::START_MS;
use crate::report::{Branch, Broken, trace};

/// The timestamps of one answer's first and last ID.
pub struct Span {
    pod: usize,
    layout: Layout,
    worker: WorkerId,
    times: [UnixMs; 2],
}

/// The whole ticks that an issuer may yet use.
fn unused(issuer: &Issuer) -> Option<(Layout, WorkerId, Range<UnixMs>)> {
    let window = issuer.window().filter(|_| !issuer.is_stopping())?;
    let layout = window.terms.layout;
    let times = issuer.point()..layout.start_of(layout.tick_at(window.end)).min(layout.end());
    (!times.is_empty()).then_some((layout, window.worker, times))
}

/// The time at which `ours` makes the tick that `theirs` makes at `time`, if the two differ only in their leads.
fn in_our_time(time: UnixMs, theirs: &Layout, ours: &Layout) -> Option<UnixMs> {
    ours.has_fields_of(theirs).then(|| time + (ours.epoch() - theirs.epoch()))
}

impl World<'_> {
    fn layout_of(&self, pod: usize) -> Layout {
        let window = self.pods[pod].sidecar.as_ref().and_then(|sidecar| sidecar.issuer.window());
        window.map_or(self.pool.terms.layout, |window| window.terms.layout)
    }

    pub(super) fn on_draw_due(&mut self, pod: usize) {
        if matches!(self.stage, Stage::Returning { .. }) {
            return;
        }
        // In the calm, demand stays within the layout's rate. The shortest window has no room for a borrowed second.
        let is_ahead = self.pods[pod].sidecar.as_ref().is_some_and(|it| it.issuer.point().0 > self.now() + 1_000);
        if self.is_storm() || self.pods[pod].life == Life::Zombie || !(is_ahead || self.scenario.scale_ms < 5_000) {
            self.draw(pod);
        }
        let Some(sidecar) = &mut self.pods[pod].sidecar else { return };
        let ms = if sidecar.greed > 0 {
            sidecar.greed -= 1;
            self.pool.terms.layout.tick_ms().max(self.dice.of([1, 500, 1_000]))
        } else {
            self.dice.between(1, 2 * self.scenario.draw_every_ms)
        };
        let process = sidecar.process;
        self.tell_pod(pod, ms, Event::Draw { process });
    }

    pub(super) fn draw(&mut self, pod: usize) {
        let layout = self.layout_of(pod);
        let tick_full = layout.sequence_size().min(16);
        let is_greedy = self.pods[pod].sidecar.as_ref().is_some_and(|sidecar| sidecar.greed > 0);
        let count = match self.dice.between(0, 9) {
            _ if is_greedy => tick_full * (1_000 / layout.tick_ms()).clamp(1, 4),
            0..=3 => 1,
            4..=8 => self.dice.between(2, tick_full),
            _ if self.dice.one_in(100) => 2_500,
            _ => self.dice.between(2, 4 * tick_full),
        };
        let mut request = Request::plain(count as u32);
        let mut route = None;
        if self.dice.one_in(8) {
            let (key, shards) = (self.dice.between(0, 999), self.dice.span(layout.sequence_size()));
            let gene = key.to_string().parse::<ShardKey>().and_then(|key| Gene::new(&key, shards, &layout));
            if let Ok(gene) = gene {
                (request.gene, route) = (gene, Some((shards, key % shards)));
            }
        }
        if let Some(Ok(mut run)) = self.take(pod, request)
            && let Some((shards, shard)) = route
        {
            self.report.reach(Branch::ServedGene);
            if let Some(id) = run.find(|id| id % shards != shard) {
                self.report.violate(Broken::Shape, format!("{id} does not route to shard {shard} of {shards}"));
            }
        }
    }

    /// `None` if the sidecar is not running, or crashed before it answered.
    pub(super) fn take(&mut self, pod: usize, request: Request) -> Option<Result<Run, Refusal>> {
        if self.now() < self.pods[pod].machine.paused_until {
            return None;
        }
        let (answer, has_stepped) = self.with_disk(pod, |issuer, reading, save| {
            (issuer.take(request, reading, save), issuer.poll_clock_steps().is_some())
        })?;
        match answer {
            Ok(run) => self.receive(pod, run, request),
            Err(refusal) => self.count_refusal(pod, refusal),
        }
        if has_stepped {
            self.wake(pod);
        }
        Some(answer)
    }

    fn count_refusal(&mut self, pod: usize, refusal: Refusal) {
        let branch = match refusal {
            Refusal::Wait { .. } => Branch::WaitedForRate,
            Refusal::WindowSpent => Branch::RefusedWindowSpent,
            Refusal::LayoutRunOut { .. } => Branch::RefusedLayoutRunOut,
            Refusal::ClockRolledBack { .. } => Branch::RefusedClockRolledBack,
            Refusal::BatchTooSlow { .. } => Branch::RefusedBatchTooSlow,
            Refusal::Unrecorded => Branch::RefusedUnrecorded,
            Refusal::NoWindow | Refusal::Stopping => return,
        };
        trace!(self, "pod {pod} refuses: {refusal:?}");
        self.report.reach(branch);
    }

    fn receive(&mut self, pod: usize, run: Run, request: Request) {
        let (layout, now) = (self.layout_of(pod), UnixMs(self.now()));
        // A pod can outlive its pool, and join one of the same name whose numbers are smaller.
        if self.spans.iter().rfind(|span| span.pod == pod).is_some_and(|span| span.layout != layout) {
            self.checker.forget_order(pod);
        }
        let (must_increase, mut ends) = (layout.has_time_on_top(), None::<[i64; 2]>);
        for id in run {
            self.checker.record(pod, id, must_increase, self.report);
            ends = Some([ends.map_or(id, |[first, _]| first), id]);
        }
        let Some([Some(first), Some(last)]) = ends.map(|ids| ids.map(|id| layout.decode(id))) else {
            return self.report.violate(Broken::Shape, format!("pod {pod} answered with {ends:?}"));
        };
        let (worker, times) = (first.worker_id, [first.time, last.time]);
        trace!(self, "pod {pod} issues {ends:?}: worker {worker}, times {:?}", times.map(|time| time.0 - START_MS));
        self.spans.push(Span { pod, layout, worker, times });

        let Pod { holder, sidecar: Some(sidecar), life, .. } = &self.pods[pod] else { return };
        let lease = self.api.objects.leases.get(&(self.pods[pod].pool, worker));
        let is_on_reserve = sidecar.issuer.generator().is_some_and(|generator| generator.is_on_reserve(now));
        let has_successor =
            |other: &snowlease_core::lease::model::Holder| other.uid != holder.uid && *life == Life::Zombie;
        for (branch, condition) in [
            (Branch::ServedPartOfBatch, run.len() < request.count as usize),
            (Branch::ServedBeforeFirstReply, !sidecar.has_heard),
            (Branch::ServedFromReserve, is_on_reserve),
            (Branch::ServedDespiteWrongClock, !sidecar.issuer.clock().believes_wall()),
            (Branch::ServedFromFence, lease.is_some_and(|lease| (now..=first.time).contains(&lease.spec.fence))),
            (Branch::ServedBesideSuccessor, lease.and_then(|it| it.spec.holder.as_ref()).is_some_and(has_successor)),
        ] {
            self.report.reach_if(branch, condition);
        }
    }

    pub(super) fn check_unused_window(&mut self, pod: usize) {
        let unused_of = |pod: &Pod| unused(&pod.sidecar.as_ref()?.issuer);
        let Some((layout, worker, ours)) = unused_of(&self.pods[pod]) else { return };
        trace!(self, "pod {pod} may use worker {worker} in {:?}", ours.start.0 - START_MS..ours.end.0 - START_MS);
        let meets = |theirs: &Layout, times: [UnixMs; 2]| match times.map(|time| in_our_time(time, theirs, &layout)) {
            [Some(first), Some(last)] => first < ours.end && ours.start <= last,
            _ => false,
        };
        let has_issued = |span: &&Span| span.worker == worker && meets(&span.layout, span.times);
        let may_issue = |&other: &usize| {
            let theirs = unused_of(&self.pods[other]).filter(|(_, its, _)| other != pod && *its == worker);
            theirs.is_some_and(|(its, _, times)| meets(&its, [times.start, its.start_of(its.tick_at(times.end - 1))]))
        };
        let rival = self.spans.iter().find(has_issued).map(|span| span.pod);
        if let Some(rival) = rival.or_else(|| (0..self.pods.len()).find(may_issue)) {
            self.report
                .violate(Broken::Overlap, format!("pod {pod} may use ticks of worker {worker} that are pod {rival}'s"));
        }
    }

    /// Asks the leases who made a sample of the IDs so far.
    pub(super) fn check_whois(&mut self) {
        // Leases are believed, so one that an app has written may say anything.
        if self.admin.has_seen_wild_mark {
            return;
        }
        for span in self.spans.iter().skip(self.dice.of([0, 1, 2])).step_by(3) {
            let lease = self.api.objects.leases.get(&(self.pods[span.pod].pool, span.worker));
            let Some(lease) = lease.filter(|it| it.spec.terms.is_some_and(|terms| terms.layout == span.layout)) else {
                continue;
            };
            let time = self.dice.of(span.times);
            match lease.tenure_at(time) {
                None => self.report.reach(Branch::WhoisDidNotKnow),
                Some(tenure) if tenure.holder.uid == self.pods[span.pod].holder.uid => {
                    self.report.reach_if(Branch::WhoisNamedPastHolder, !lease.is_held_by(&tenure.holder.uid));
                }
                Some(tenure) => {
                    let (worker, time, named) = (span.worker, time.0 - START_MS, tenure.holder.uid);
                    let detail =
                        format!("pod {} used worker {worker} at {time}, but its lease names {named}", span.pod);
                    self.report.violate(Broken::Whois, detail);
                }
            }
        }
    }
}
