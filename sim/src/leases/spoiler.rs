//! A pod that spoils each lease that it is given: it puts the mark far ahead, shows no window, and asks for another.

use snowlease_core::lease::allocator::MOST_LEFT_COOLING;
use snowlease_core::lease::model::{Lease, Phase, Status};
use snowlease_core::time::UnixMs;

use super::api::Writer;
use super::{Event, World};
use crate::report::{Broken, trace};

pub const TRIES: u32 = 24;

impl World<'_> {
    pub(super) fn spoil(&mut self, pod: usize, tries_left: u32) {
        if !self.is_storm() || tries_left == 0 {
            return;
        }
        self.queue.after(self.dice.span(self.scenario.scale_ms / 20), Event::Spoil(pod, tries_left - 1));
        let (pool, uid, now) = (self.pods[pod].pool, self.pods[pod].holder.uid.clone(), UnixMs(self.now()));
        let token = format!("spoilt by {uid}");
        let held = self.api.leases_of(pool).filter(|lease| lease.is_held_by(&uid) && !lease.is_given_up());
        for lease in held.cloned().collect::<Vec<_>>() {
            let (Some(old), Some(terms)) = (&lease.status, lease.spec.terms) else { continue };
            let mark = old.mark.max(now + terms.max_window_ms);
            let start = if old.token == token { old.start } else { mark };
            let status = Status { start, mark, token: token.clone(), phase: old.phase, given_up_by: Some(uid.clone()) };
            trace!(self, "pod {pod} spoils lease {}", lease.worker);
            _ = self.api.write_status((pool, lease.worker), lease.version, &status, Writer::Pod(&uid));
        }

        let is_spoilt = |lease: &Lease| {
            lease.phase_at(now, self.admin.fence) == Phase::Cooling
                && lease.status.as_ref().is_some_and(|it| it.token == token)
        };
        let spoilt = self.api.leases_of(pool).filter(|lease| is_spoilt(lease)).count();
        // Each operator may hand out one more before it sees what the other has done.
        if spoilt > MOST_LEFT_COOLING + self.operators.len() && !self.admin.has_meddled {
            self.report.violate(Broken::Drain, format!("pod {pod} has left {spoilt} leases cooling"));
        }
    }
}
