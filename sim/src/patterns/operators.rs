//! Operators: a leader whose writes take time, and a former one that goes on from what it saw a while ago.

use std::collections::BTreeSet;

use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::life::{Edit, Sequence};
use snowlease_core::sequence::pattern::{DESK_KEY, Role, Step};

use super::api::Api;
use super::{Event, World};
use crate::report::{Branch, trace};

/// An edit, or with none a deletion, and the version of its object that it was computed from.
pub struct Write {
    key: String,
    edit: Option<Edit>,
    version: Option<String>,
}

impl World<'_> {
    pub(super) fn operate_soon(&mut self) {
        if !std::mem::replace(&mut self.is_operating_soon, true) {
            let time = self.queue.now().max(self.operators_down_until) + self.dice.span(40);
            self.queue.at(time, Event::Operate(None));
        }
    }

    /// The next write for each key.
    pub(super) fn plan(&self, view: &Api) -> Vec<Write> {
        let (patterns, now) = (view.patterns(self.key_limit), self.now());
        let desk = view.counters.get(DESK_KEY).and_then(|desk| desk.status.as_ref());
        let stored =
            view.counters.keys().chain(view.sequences.keys()).chain(desk.iter().flat_map(|it| it.wanted.keys()));
        let keys: BTreeSet<_> = stored.map(String::as_str).chain(patterns.keys()).collect();
        let steps = keys.into_iter().filter_map(|key| {
            let sequence = view.sequences.get(key).map(|(sequence, _)| &**sequence);
            let counter = view.counters.get(key).map(|counter| &**counter);
            Some((key, patterns.next_step(key, sequence, counter, patterns.is_wanted(key), now)?))
        });
        let write = |(own, step): (&str, Step)| {
            let (key, edit) = match step {
                Step::Shared(Some(counter), edit) => (counter.spec.key.clone(), Some(edit)),
                Step::Shared(None, Edit::CreateCounter(spec)) => (spec.key.clone(), Some(Edit::CreateCounter(spec))),
                Step::Shared(None, edit) | Step::Own(edit) => (own.into(), Some(edit)),
                Step::Drop => (own.into(), None),
            };
            Write { version: version_in(view, &key, edit.as_ref()), key, edit }
        };
        steps.chain(patterns.desk_step().map(|step| (DESK_KEY, step))).map(write).collect()
    }

    pub(super) fn operate(&mut self, stale: Option<Box<Api>>) {
        let writes = self.plan(stale.as_deref().unwrap_or(&self.api));
        if stale.is_none() {
            self.is_operating_soon = false;
            if writes.is_empty() {
                self.tend_desk();
            } else if self.dice.one_in(6) {
                self.queue.after(self.dice.span(6_000), Event::Operate(Some(self.api.clone().into())));
            }
        }
        for write in writes {
            // Keys are worked on side by side, so any may be ahead of the others.
            let ms = if self.dice.one_in(12) && self.queue.now() > crate::START_MS + 2_000 { 1_500 } else { 10 };
            self.queue.after(self.dice.span(ms), Event::Write(write.into()));
        }
    }

    fn tend_desk(&mut self) {
        let patterns = self.api.patterns(self.key_limit);
        let ahead: Vec<_> = self.api.counters.values().flat_map(|it| patterns.keys_ahead(it, self.now())).collect();
        self.store_count(DESK_KEY, |desk| {
            let mut status = desk.status.clone()?;
            status.wanted = ahead.iter().map(|key| (key.clone(), true)).collect();
            Some(status)
        });
        self.report.reach_if(Branch::KeyOpenedAhead, !ahead.is_empty());
        if !ahead.is_empty() && !self.plan(&self.api).is_empty() {
            self.operate_soon();
        }
    }

    pub(super) fn apply(&mut self, Write { key, edit, version }: Write) {
        self.operate_soon();
        if version != version_in(&self.api, &key, edit.as_ref()) {
            return self.report.reach(Branch::StalePatternWriteRefused);
        }
        let role = Role::of(&key);
        if !matches!((role, &edit), (Role::Page(_), Some(Edit::CreateCounter(_)))) {
            trace!(self, "an operator writes {key}: {edit:?}");
        }
        match (edit, self.api.counters.get(&key).map(|counter| (**counter).clone())) {
            (None, _) => {
                self.report.reach(Branch::KeyDropped);
                self.api.counters.remove(&key);
            }
            (Some(Edit::CreateCounter(spec)), _) => {
                let uid = self.name();
                self.store_counter(Counter { name: key, uid, spec, ..Counter::default() });
            }
            (Some(Edit::WriteSpec(spec)), Some(old)) => self.store_counter(Counter { spec, ..old }),
            (Some(Edit::WriteCount(count)), Some(old)) => {
                let branch = match (role, count.stopped) {
                    (Role::Count, None) => Some(Branch::KeyOpened),
                    (Role::Count, Some(_)) => Some(Branch::KeyLost),
                    (_, stopped) => stopped.map(|_| Branch::PatternStopped),
                };
                branch.into_iter().for_each(|branch| self.report.reach(branch));
                self.store_counter(Counter { status: Some(count), ..old });
            }
            (Some(Edit::Remember(uid)), _) => {
                let Some((sequence, _)) = self.api.sequences.get(&key) else { return };
                self.store_sequence(Sequence { noted_counter: Some(uid), ..(**sequence).clone() });
            }
            (Some(_), None) => {}
        }
    }
}

fn version_in(api: &Api, key: &str, edit: Option<&Edit>) -> Option<String> {
    match edit {
        Some(Edit::Remember(_)) => api.sequences.get(key).map(|(_, version)| version.clone()),
        _ => api.counters.get(key).map(|counter| counter.version.clone()),
    }
}
