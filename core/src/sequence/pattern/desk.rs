//! What a pod makes of a key that has no counter. Nothing here bears on uniqueness: only the operator opens a key.

use super::syntax::KeyPattern;
use crate::sequence::error::SequenceError;
use crate::sequence::stored::Offer;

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
