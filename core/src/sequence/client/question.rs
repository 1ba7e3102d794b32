//! What a caller may want of a count besides values: to know it, or to seed it, as apps do with a key in Redis.

use crate::sequence::stored::Count;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Exists,
    /// A number at or above every value issued.
    Last,
    /// Raises the count above `last`. A seed is a promise that no pod will issue `last` or less from then on.
    Seed {
        last: i64,
        only_if: Option<Presence>,
    },
}

/// A key exists once it has a count: it was drawn from or seeded, or another generator has counted in its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    Present,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The answer to [`Question::Exists`], and to any other that it settles. Nothing was changed.
    Key(Presence),
    Last(i64),
    Seeded,
}

impl Question {
    /// The answer, if it follows from whether the key exists.
    pub(super) fn settled_by(self, presence: Presence) -> Option<Finding> {
        let is_settled = match self {
            Self::Exists => true,
            Self::Last => presence == Presence::Absent,
            Self::Seed { only_if, .. } => only_if.is_some_and(|wanted| wanted != presence),
        };
        is_settled.then_some(Finding::Key(presence))
    }

    /// The answer, if it follows from what stays true of a count for good, so that `count` may be of any age.
    pub(super) fn settled_for_good(self, count: &Count) -> Option<Finding> {
        let is_kept_already = matches!(self, Self::Seed { last, .. } if last < count.lowest_held());
        let finding = self.settled_by(Presence::Present).or(is_kept_already.then_some(Finding::Seeded));
        finding.filter(|_| count.used)
    }
}
