//! The commands that counter code sends around its `INCR`: to read a key, to seed it, and to make it expire.
//!
//! A count never expires, as it would then start again. So the commands on expiry change nothing, and answer as Redis
//! would for a key that has no time to live.

use snowlease_core::sequence::client::{Finding, Presence, Question};

use super::error::RedisError;
use super::reply::Replies;
use super::words::{Key, integer, is, quoted};
use crate::service::Service;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    /// The sum over the keys of `yes` for each that exists or was seeded, and `no` for any other.
    Integer { yes: i64, no: i64 },
    /// A number as a string, `OK`, or null.
    Text,
}

const ONE_OR_ZERO: Form = Form::Integer { yes: 1, no: 0 };
const ZERO: Form = Form::Integer { yes: 0, no: 0 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inquiry {
    /// Only `EXISTS` has more than one.
    keys: Vec<Key>,
    question: Question,
    form: Form,
}

impl Inquiry {
    /// `None` for any other command. `name` is in upper case.
    pub fn read(name: &[u8], arguments: &[&[u8]]) -> Result<Option<Self>, RedisError> {
        let seed = |value, only_if| integer(value).map(|last| Question::Seed { last, only_if });
        let (question, form) = match (name, arguments) {
            (b"EXISTS", [_, ..]) => (Question::Exists, ONE_OR_ZERO),
            (b"GET", [_]) => (Question::Last, Form::Text),
            (b"SET", [_, value, options @ ..]) => (seed(value, set_condition(options)?)?, Form::Text),
            (b"SETNX", [_, value]) => (seed(value, Some(Presence::Absent))?, ONE_OR_ZERO),
            (b"SETEX" | b"PSETEX", [_, time, value]) => (integer(time).and(seed(value, None))?, Form::Text),
            (b"TTL" | b"PTTL" | b"EXPIRETIME" | b"PEXPIRETIME", [_]) => {
                (Question::Exists, Form::Integer { yes: -1, no: -2 })
            }
            (b"EXPIRE" | b"PEXPIRE" | b"EXPIREAT" | b"PEXPIREAT", [_, time, options @ ..]) => {
                (Question::Exists, integer(time).and(expiry_form(options))?)
            }
            (b"PERSIST", [_]) => (Question::Exists, ZERO),
            (b"EXISTS" | b"GET" | b"SET" | b"SETNX" | b"SETEX" | b"PSETEX" | b"PERSIST", _)
            | (b"TTL" | b"PTTL" | b"EXPIRETIME" | b"PEXPIRETIME", _)
            | (b"EXPIRE" | b"PEXPIRE" | b"EXPIREAT" | b"PEXPIREAT", _) => {
                return Err(RedisError::BadArguments(quoted(name).to_lowercase()));
            }
            _ => return Ok(None),
        };
        let keys = arguments.iter().take(if name == b"EXISTS" { usize::MAX } else { 1 });
        Ok(Some(Self { keys: keys.map(|key| Key::read(key)).collect::<Result<_, _>>()?, question, form }))
    }

    pub async fn answer(&self, service: &Service, replies: &mut Replies) -> Result<(), RedisError> {
        let mut sum = 0;
        for key in &self.keys {
            let finding = match (key, self.question) {
                (Key::Sequence(key), question) => service.ask(key, question).await?,
                // Spring's `RedisAtomicLong` sends `SETNX` when it is made.
                (Key::Snowflake, Question::Exists | Question::Seed { only_if: Some(Presence::Absent), .. }) => {
                    Finding::Key(Presence::Present)
                }
                (Key::Snowflake, _) => return Err(RedisError::NoCount),
            };
            match (self.form, finding) {
                (Form::Integer { yes, .. }, Finding::Seeded) => sum += yes,
                (Form::Integer { yes, .. }, Finding::Key(Presence::Present)) if self.question == Question::Exists => {
                    sum += yes;
                }
                (Form::Integer { no, .. }, _) => sum += no,
                (Form::Text, Finding::Seeded) => replies.status("OK"),
                (Form::Text, Finding::Last(last)) => replies.text(itoa::Buffer::new().format(last)),
                (Form::Text, Finding::Key(_)) => replies.null(),
            }
        }
        if self.form != Form::Text {
            replies.integer(sum);
        }
        Ok(())
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.keys.iter().map(Key::weight).sum::<usize>()
    }
}

fn set_condition(mut options: &[&[u8]]) -> Result<Option<Presence>, RedisError> {
    let (mut condition, mut has_expiry) = (None, false);
    while let Some(option) = options.split_off_first() {
        match (&option.to_ascii_uppercase()[..], options.first()) {
            (b"NX", _) if condition != Some(Presence::Present) => condition = Some(Presence::Absent),
            (b"XX", _) if condition != Some(Presence::Absent) => condition = Some(Presence::Present),
            (b"KEEPTTL", _) if !has_expiry => has_expiry = true,
            (b"EX" | b"PX" | b"EXAT" | b"PXAT", Some(time)) if !has_expiry => {
                integer(time)?;
                options = &options[1..];
                has_expiry = true;
            }
            (b"GET", _) => return Err(RedisError::WouldLower("SET with GET".into())),
            _ => return Err(RedisError::BadOption { command: "set", word: quoted(option) }),
        }
    }
    Ok(condition)
}

/// `XX` and `GT` apply only to a key that has a time to live.
fn expiry_form(options: &[&[u8]]) -> Result<Form, RedisError> {
    let has = |name| options.iter().any(|option| is(option, name));
    let is_fit = |option: &[u8]| match &option.to_ascii_uppercase()[..] {
        b"NX" => true,
        b"XX" | b"GT" => !has("NX"),
        b"LT" => !has("NX") && !has("GT"),
        _ => false,
    };
    match options.iter().find(|option| !is_fit(option)) {
        Some(option) => Err(RedisError::BadOption { command: "expire", word: quoted(option) }),
        None => Ok(if has("XX") || has("GT") { ZERO } else { ONE_OR_ZERO }),
    }
}
