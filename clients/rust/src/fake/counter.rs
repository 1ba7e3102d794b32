//! One of the fake's sequences.

use crate::arguments::Count;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Shape, Value, parse_number};

/// A sequence's default `max`.
const MAX: i64 = 9_000_000_000_000_000_000;

pub struct Counter {
    next: i64,
    prefix: String,
    digits: usize,
}

impl Default for Counter {
    fn default() -> Self {
        Self { next: 1, prefix: String::new(), digits: 0 }
    }
}

impl Counter {
    pub fn set_start(&mut self, start: i64) -> Result<()> {
        if !(0..=MAX).contains(&start) {
            return Err(Error::setting(format!("the start {start} is not from 0 to {MAX}"), "pass one in that range"));
        }
        self.next = start;
        Ok(())
    }

    pub fn set_serial(&mut self, prefix: &str, digits: u8) {
        self.prefix = prefix.to_owned();
        self.digits = digits.into();
    }

    pub fn check_room(&self, count: Count) -> Result<()> {
        let last = if (1..=18).contains(&self.digits) { 10_i64.pow(self.digits as u32) - 1 } else { MAX };
        if last - self.next + 1 >= count.get() as i64 {
            return Ok(());
        }
        let detail = format!("the sequence has too few values left: its last is {last}");
        Err(Error::new(ErrorKind::Refused, "sequence-exhausted", Some(409), detail, "ask for fewer, or start lower"))
    }

    pub fn draw(&mut self, shape: Shape) -> Result<Value> {
        if shape == Shape::Number && !self.prefix.is_empty() {
            return Err(Error::not_a_number());
        }
        self.check_room(Count::ONE)?;
        let text = format!("{}{:02$}", self.prefix, self.next, self.digits);
        if shape == Shape::Number && parse_number(&text).is_none() {
            return Err(Error::not_a_number());
        }
        self.next += 1;
        Ok(Value::Text(text))
    }
}
