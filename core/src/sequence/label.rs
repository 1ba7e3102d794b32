//! Turns the numbers of one period into text.

use std::io::Write;

use super::scramble::Scramble;
use super::template::{Field, MAX_DIGITS, Part, Template};

/// The digits of the highest count that a sequence can have.
const MOST_COUNT_DIGITS: u32 = 19;

/// A format with its date filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// What stands before the count.
    pub text: String,
    /// What stands after it.
    pub after: String,
    /// How many of a value's last digits are its count.
    pub digits: u32,
    /// The count is padded with zeros to this width, which is `digits` or 1.
    pub width: u32,
    /// The period's number, if there is a date.
    pub period: Option<i64>,
    scramble: Option<Scramble>,
    prints_integers: bool,
}

impl Label {
    /// Of a format that has no date.
    pub(super) fn undated(template: &Template) -> Self {
        Self::new(template, None, |_| 0)
    }

    /// `date` gives the value of each field.
    pub(super) fn new(template: &Template, period: Option<i64>, date: impl Fn(Field) -> i64) -> Self {
        let print = |part: &Part| match *part {
            Part::Text(text) => text.to_string(),
            Part::ShortYear => format!("{:02}", date(Field::Year) % 100),
            Part::Date(field) => format!("{:01$}", date(field), part.length()),
        };
        let [text, after] =
            [&template.before, &template.after].map(|parts| parts.iter().map(print).collect::<String>());
        let digits = template.width.unwrap_or(period.map_or(MOST_COUNT_DIGITS, |_| template.most_digits()));

        // A month or a day may begin with a zero later, and INCR must not work only from October to December.
        let keeps_first_digit = match template.before.first() {
            Some(Part::Date(field)) => *field == Field::Year,
            Some(Part::Text(_) | Part::ShortYear) => !text.starts_with('0'),
            None => template.width.is_none(),
        };
        let prints_integers = keeps_first_digit
            && text.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_digit())
            && text.len() + after.len() + digits as usize <= MAX_DIGITS as usize;
        let width = template.width.unwrap_or(1);
        Self { text, after, digits, width, period, scramble: template.scramble, prints_integers }
    }

    pub fn count_of(&self, value: i64) -> i64 {
        10_i64.checked_pow(self.digits).map_or(value, |capacity| value % capacity)
    }

    /// Whether a value's text is the same for all but its count, which comes last and is printed as it is.
    fn is_prefix(&self) -> bool {
        self.after.is_empty() && self.scramble.is_none()
    }

    /// Whether every text is a 64-bit integer with no zero in front.
    pub fn prints_integers(&self) -> bool {
        self.prints_integers
    }

    /// Whether the texts are integers that lie as far apart as their counts.
    pub fn prints_runs(&self) -> bool {
        self.prints_integers && self.is_prefix() && self.width == self.digits
    }

    /// Whether each text is the value itself in decimal, as the store has it.
    pub fn prints_values(&self) -> bool {
        self.prints_runs() && self.period.is_some_and(|period| self.text == period.to_string())
    }

    /// Whether a block must spell out each value: runs, with or without a prefix, cannot stand for them.
    pub fn needs_list(&self) -> bool {
        if self.prints_integers { !self.prints_runs() } else { !self.is_prefix() }
    }

    /// Appends the part of the text that stands for the count.
    #[inline]
    pub fn write_count(&self, value: i64, out: &mut Vec<u8>) {
        let count = self.count_of(value);
        let shown = self.scramble.map_or(Some(count), |by| by.apply(count, self.digits, self.period.unwrap_or(0)));
        // A scramble fails only for a width that no format is accepted with.
        if let Some(shown) = shown {
            let _infallible = write!(out, "{shown:00$}", self.width as usize);
        }
    }

    pub fn print(&self, value: i64) -> String {
        let mut count = Vec::new();
        self.write_count(value, &mut count);
        [&self.text, &*String::from_utf8_lossy(&count), &self.after].concat()
    }

    /// The text of `value` as a number, for a label that [prints integers](Self::prints_integers).
    pub fn integer(&self, value: i64) -> i64 {
        if self.prints_runs() {
            return read_digits(&self.text) * 10_i64.pow(self.digits) + self.count_of(value);
        }
        read_digits(&self.print(value))
    }

    /// The count in a text of this label. A count that is not scrambled may be narrower, from before its width grew.
    pub(super) fn read_count(&self, text: &str) -> Option<i64> {
        let shown = text.strip_prefix(&self.text)?.strip_suffix(&self.after)?;
        if shown.len() > self.digits as usize || !shown.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        match self.scramble {
            None => shown.parse().ok(),
            Some(_) if shown.len() < self.digits as usize => None,
            Some(scramble) => scramble.undo(shown.parse().ok()?, self.digits, self.period.unwrap_or(0)),
        }
    }

    /// Names the period in a message.
    pub(super) fn outline(&self) -> String {
        if self.after.is_empty() { self.text.clone() } else { format!("{}{{seq}}{}", self.text, self.after) }
    }
}

fn read_digits(text: &str) -> i64 {
    text.parse().unwrap_or_default()
}
