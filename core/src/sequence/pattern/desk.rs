//! What pods are told of patterns, and what they make of a key that has no counter. Nothing here bears on uniqueness:
//! only the operator opens a key.

use super::plan::{Patterns, Step};
use super::roots::{Root, Trust};
use super::syntax::KeyPattern;
use crate::sequence::error::SequenceError;
use crate::sequence::life::Edit;
use crate::sequence::stored::{Count, CounterSpec, Offer};

pub const DESK_KEY: &str = "key requests";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub pattern: String,
    /// [`SequenceError::Unopened`] if the key is to be asked for.
    pub error: SequenceError,
}

/// `None` if no pattern stands for the key.
pub fn verdict_on(key: &str, offers: &[Offer]) -> Option<Verdict> {
    let matching: Vec<_> = offers
        .iter()
        .filter_map(|offer| Some((offer, KeyPattern::parse(&offer.pattern).ok()?.matches(key)?.period)))
        .collect();
    let (offer, _) = matching.iter().find(|(offer, _)| !offer.retired)?;
    let is_closed =
        matching.iter().any(|(offer, period)| period.is_some_and(|it| Some(it.number()) < offer.closed_before));
    let error = match (&offer.refusal, offer.stopped.zip(offer.least_floor), offer.full_at) {
        _ if is_closed => SequenceError::Closed,
        (Some(refusal), _, _) => SequenceError::Invalid(refusal.clone()),
        (_, Some((reason, least_floor)), _) => SequenceError::Stopped { reason, least_floor },
        (_, _, Some(limit)) => SequenceError::TooManyKeys(limit),
        _ => SequenceError::Unopened,
    };
    Some(Verdict { pattern: offer.pattern.clone(), error })
}

impl Patterns {
    /// What pods are to be told.
    pub fn offers(&self) -> Vec<Offer> {
        let offer = |(text, root): (&String, &Root)| {
            let spec = &root.counter.spec;
            let stopped = match self.trust_in(root) {
                Trust::Stopped { stop, least_floor } => Some((stop.reason, least_floor)),
                Trust::Undecided | Trust::Sound => None,
            };
            Offer {
                pattern: text.clone(),
                retired: spec.sequence.is_none(),
                closed_before: spec.closed_before,
                refusal: spec.objection().map(Into::into),
                stopped: stopped.map(|(reason, _)| reason),
                least_floor: stopped.map(|(_, floor)| floor),
                full_at: self.is_full().then_some(self.limit as i64),
            }
        };
        let matters = |root: &Root| root.counter.spec.sequence.is_some() || root.counter.spec.closed_before.is_some();
        self.roots.iter().filter(|(_, root)| matters(root)).map(offer).collect()
    }

    /// The next write that brings the desk up to date.
    #[must_use]
    pub fn desk_step(&self) -> Option<Step> {
        let offers = self.offers();
        let Some(desk) = &self.desk else { return (!offers.is_empty()).then(|| self.create(DESK_KEY.into())) };
        let edit = match &desk.status {
            // A pod can add its wish to a status, but not make one.
            None => Edit::WriteCount(Count { uid: desk.uid.clone(), next: 1, ..Count::default() }),
            Some(_) if desk.spec.offers != offers => Edit::WriteSpec(CounterSpec { offers, ..desk.spec.clone() }),
            Some(_) => return None,
        };
        Some(Step::Shared(Some(desk.clone()), edit))
    }

    pub fn is_wanted(&self, key: &str) -> bool {
        self.desk.as_ref().and_then(|desk| desk.status.as_ref()).is_some_and(|status| status.wanted.contains_key(key))
    }
}
