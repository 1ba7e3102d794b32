//! What a call draws, and in which form.

use crate::arguments::SequenceKey;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub enum Scheme {
    Snowflake,
    Uuid7,
    Uuid4,
    Sequence(SequenceKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Number,
    Text,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Number(i64),
    Text(String),
}

/// A type in which callers get values.
pub trait Form: Sized + Send + 'static {
    const SHAPE: Shape;

    fn of(value: Value) -> Result<Self>;

    fn of_all(values: Vec<Value>) -> Result<Vec<Self>> {
        values.into_iter().map(Self::of).collect()
    }
}

impl Form for i64 {
    const SHAPE: Shape = Shape::Number;

    #[inline]
    fn of(value: Value) -> Result<Self> {
        match value {
            Value::Number(number) => Ok(number),
            Value::Text(text) => parse_number(&text).ok_or_else(Error::not_a_number),
        }
    }
}

impl Form for String {
    const SHAPE: Shape = Shape::Text;

    fn of(value: Value) -> Result<Self> {
        Ok(match value {
            Value::Number(number) => number.to_string(),
            Value::Text(text) => text,
        })
    }
}

pub fn is_decimal(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Unlike `str::parse`, it takes no sign, which would be a serial's prefix, and no padding, which a number would lose.
pub fn parse_number(text: &str) -> Option<i64> {
    text.parse().ok().filter(|_| is_decimal(text) && (text == "0" || !text.starts_with('0')))
}
