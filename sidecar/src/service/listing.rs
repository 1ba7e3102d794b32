//! Values that have been issued but not yet written out.
//!
//! They are turned into text only as the caller reads, so a caller that never reads holds no large buffer.

use std::io::Write;

use snowlease_core::id::generator::Run;
use snowlease_core::id::shard::{SUFFIX_DIGITS, Suffix};

type WriteNext = Box<dyn FnMut(&mut Vec<u8>) + Send>;

pub struct Listing {
    left: usize,
    text_len: usize,
    write_next: WriteNext,
}

impl Listing {
    /// `write_next` appends one value each time, `text_len` bytes in all. No value holds a line end or needs escaping in JSON.
    pub fn new(count: usize, text_len: usize, write_next: impl FnMut(&mut Vec<u8>) + Send + 'static) -> Self {
        Self { left: count, text_len, write_next: Box::new(write_next) }
    }

    pub fn of_ids(runs: Vec<Run>, suffix: Option<Suffix>) -> Self {
        let count: usize = runs.iter().map(Run::len).sum();
        let text_len = runs.iter().map(digits_in).sum::<usize>() + suffix.map_or(0, |_| count * SUFFIX_DIGITS);
        let mut ids = runs.into_iter().flatten();
        Self::new(count, text_len, move |out| {
            out.extend_from_slice(itoa::Buffer::new().format(ids.next().unwrap_or_default()).as_bytes());
            if let Some(suffix) = suffix {
                let _infallible = write!(out, "{suffix}");
            }
        })
    }

    /// How many values are still to be written.
    pub fn left(&self) -> usize {
        self.left
    }

    /// The length of all the values together, without anything between them.
    pub fn text_len(&self) -> usize {
        self.text_len
    }

    /// Appends the next value, if there is one.
    #[inline]
    pub fn write_next(&mut self, out: &mut Vec<u8>) {
        if let Some(left) = self.left.checked_sub(1) {
            self.left = left;
            (self.write_next)(out);
        }
    }
}

fn digits_in(run: &Run) -> usize {
    let digits = |id: i64| id.checked_ilog10().map_or(1, |log| log as usize + 1);
    match run.bounds() {
        (least, most) if digits(least) == digits(most) => digits(least) * run.len(),
        _ => run.map(digits).sum(),
    }
}
