//! Whether two patterns can match one key. A date counts as any digits, so the answer errs towards yes.

use super::syntax::{KeyPattern, Piece};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Byte(u8),
    Digit,
    Star,
}

impl KeyPattern {
    pub fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.slots(), other.slots());
        // `reached[i][j]`: some text takes this pattern to its slot i, and the other to its slot j.
        let mut reached = vec![vec![false; theirs.len() + 1]; ours.len() + 1];
        reached[0][0] = true;
        for i in 0..=ours.len() {
            for j in 0..=theirs.len() {
                if !reached[i][j] {
                    continue;
                }
                let (our, their) = (ours.get(i).copied(), theirs.get(j).copied());
                // A star may end, or take in what the other pattern has next.
                if our == Some(Slot::Star) || their == Some(Slot::Star) {
                    reached[i + usize::from(our.is_some())][j] = true;
                    reached[i][j + usize::from(their.is_some())] = true;
                } else if our.zip(their).is_some_and(|(our, their)| can_be_equal(our, their)) {
                    reached[i + 1][j + 1] = true;
                }
            }
        }
        reached[ours.len()][theirs.len()]
    }

    fn slots(&self) -> Vec<Slot> {
        let slots_of = |piece: &Piece| match *piece {
            Piece::Byte(byte) => std::iter::repeat_n(Slot::Byte(byte), 1),
            Piece::Date { digits, .. } => std::iter::repeat_n(Slot::Digit, digits),
        };
        let stretches: Vec<Vec<Slot>> =
            self.stretches.iter().map(|it| it.iter().flat_map(slots_of).collect()).collect();
        stretches.join(&Slot::Star)
    }
}

fn can_be_equal(one: Slot, other: Slot) -> bool {
    match (one, other) {
        (Slot::Byte(byte), Slot::Digit) | (Slot::Digit, Slot::Byte(byte)) => byte.is_ascii_digit(),
        _ => one == other,
    }
}
