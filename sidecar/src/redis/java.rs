//! Keys and values as Java serializes them, which Spring's `RedisTemplate` does unless it is told otherwise.
//!
//! A `String`, a `Long` and an `Integer` each have one fixed form, so they are matched and nothing is deserialized.

use std::borrow::Cow;

const STRING: &[u8] = b"\xac\xed\x00\x05t";
const LONG: &[u8] = b"\xac\xed\x00\x05sr\x00\x0ejava.lang.Long\x3b\x8b\xe4\x90\xcc\x8f\x23\xdf\x02\x00\x01J";
const INTEGER: &[u8] = b"\xac\xed\x00\x05sr\x00\x11java.lang.Integer\x12\xe2\xa0\xa4\xf7\x81\x87\x38\x02\x00\x01I";
/// The name of their field, and their superclass.
const OF_NUMBER: &[u8] = b"\x00\x05valuexr\x00\x10java.lang.Number\x86\xac\x95\x1d\x0b\x94\xe0\x8b\x02\x00\x00xp";

pub fn string(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (len, text) = bytes.strip_prefix(STRING)?.split_first_chunk()?;
    cesu8::from_java_cesu8(text).ok().filter(|_| text.len() == usize::from(u16::from_be_bytes(*len)))
}

pub fn number(bytes: &[u8]) -> Option<i64> {
    let field = |class| bytes.strip_prefix(class)?.strip_prefix(OF_NUMBER);
    match field(LONG) {
        Some(long) => Some(i64::from_be_bytes(long.try_into().ok()?)),
        None => Some(i32::from_be_bytes(field(INTEGER)?.try_into().ok()?).into()),
    }
}
