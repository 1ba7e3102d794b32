//! Values that have been issued but not yet written out.
//!
//! They are turned into text only as the caller reads, so a caller that never reads holds no large buffer.

use std::io::Write;

use snowlease_core::id::generator::Run;
use snowlease_core::id::shard::{SUFFIX_DIGITS, Suffix};
use snowlease_core::sequence::Values;

type WriteNext = Box<dyn FnMut(&mut Vec<u8>) + Send>;

pub struct Listing {
    left: usize,
    /// What every value of a format begins and ends with. It is the only text that a user chooses.
    before: String,
    after: String,
    /// The length of all that `write_next` writes.
    unlabelled_len: usize,
    write_next: WriteNext,
}

impl Listing {
    /// `write_next` appends one value each time, `text_len` bytes in all, with no line end and nothing that JSON escapes.
    pub fn new(count: usize, text_len: usize, write_next: impl FnMut(&mut Vec<u8>) + Send + 'static) -> Self {
        let (before, after) = Default::default();
        Self { left: count, before, after, unlabelled_len: text_len, write_next: Box::new(write_next) }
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

    pub fn of_values(mut values: Values) -> Self {
        let count = values.len();
        let Some(label) = values.label().cloned() else {
            return Self::new(count, length_of(&values, digits), move |out| {
                out.extend_from_slice(itoa::Buffer::new().format(values.next().unwrap_or_default()).as_bytes());
            });
        };
        let text_len = length_of(&values, |value| digits(label.count_of(value)).max(label.width as usize));
        let (before, after) = (label.text.clone(), label.after.clone());
        let counts = Self::new(count, text_len, move |out| label.write_count(values.next().unwrap_or_default(), out));
        Self { before, after, ..counts }
    }

    /// Makes each value fit to stand between the quotes of a JSON string.
    pub fn escape_for_json(&mut self) {
        for text in [&mut self.before, &mut self.after].into_iter().filter(|text| !text.is_empty()) {
            let quoted = serde_json::Value::from(text.as_str()).to_string();
            *text = quoted[1..quoted.len() - 1].to_owned();
        }
    }

    /// How many values are still to be written.
    pub fn left(&self) -> usize {
        self.left
    }

    /// The length of all the values together, without anything between them. Ask before any is written.
    pub fn text_len(&self) -> usize {
        self.left * (self.before.len() + self.after.len()) + self.unlabelled_len
    }

    /// Appends the next value, if there is one.
    #[inline]
    pub fn write_next(&mut self, out: &mut Vec<u8>) {
        if let Some(left) = self.left.checked_sub(1) {
            self.left = left;
            out.extend_from_slice(self.before.as_bytes());
            (self.write_next)(out);
            out.extend_from_slice(self.after.as_bytes());
        }
    }
}

fn length_of(values: &Values, length: impl Fn(i64) -> usize) -> usize {
    // Values ascend, so if the first is as long as the last, all are.
    match (values.clone().next().map(&length), values.clone().last().map(&length)) {
        (Some(first), Some(last)) if first == last => first * values.len(),
        _ => values.clone().map(length).sum(),
    }
}

fn digits(number: i64) -> usize {
    number.checked_ilog10().map_or(1, |log| log as usize + 1)
}

fn digits_in(run: &Run) -> usize {
    match run.bounds() {
        (least, most) if digits(least) == digits(most) => digits(least) * run.len(),
        _ => run.map(digits).sum(),
    }
}
