//! What a caller's words ask for. Beside the commands that draw, there are only those that clients send by themselves.

use super::error::RedisError;
use crate::service::batch_size::BatchSize;

/// The key that gives snowflake IDs. Every other key names a sequence.
const SNOWFLAKE: &str = "snowflake";
/// A longer word is cut when an error quotes it.
const QUOTED_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdForm {
    Integer,
    /// For JavaScript, which rounds integers above 2^53.
    Text,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Id(IdForm),
    Ids(BatchSize),
    /// Takes `count` consecutive values, and answers with the last.
    Sequence {
        key: String,
        count: BatchSize,
    },
    Chat(Chat),
    Multi,
    Exec,
    Discard,
    Quit,
}

/// A command that draws nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chat {
    Ping,
    Echo(Vec<u8>),
    /// Switches to this version of the protocol, if one is named.
    Hello(Option<u32>),
    Info,
    /// A setting that means nothing here, such as a password, a database or a client's name.
    Ignored,
    CommandList,
    Setting(Option<(&'static str, &'static str)>),
}

impl Command {
    pub fn read(name: &[u8], arguments: &[impl AsRef<[u8]>]) -> Result<Self, RedisError> {
        let arguments: Vec<&[u8]> = arguments.iter().map(AsRef::as_ref).collect();
        let is = |word: &[u8], known: &str| word.eq_ignore_ascii_case(known.as_bytes());
        let chat = match (&name.to_ascii_uppercase()[..], &arguments[..]) {
            (b"INCR", [key]) => return Self::increment(key, BatchSize::ONE),
            (b"INCRBY", [key, count]) => return Self::increment(key, BatchSize::parse(&quoted(count))?),
            (b"NEXTID", []) => return Ok(Self::Id(IdForm::Text)),
            (b"NEXTID", [count]) => return Ok(Self::Ids(BatchSize::parse(&quoted(count))?)),
            (b"MULTI", []) => return Ok(Self::Multi),
            (b"EXEC", []) => return Ok(Self::Exec),
            (b"DISCARD", []) => return Ok(Self::Discard),
            (b"QUIT", _) => return Ok(Self::Quit),
            (b"PING", []) => Chat::Ping,
            (b"PING" | b"ECHO", [text]) => Chat::Echo(text.to_vec()),
            (b"HELLO", _) => Chat::Hello(arguments.first().map(|version| quoted(version).parse().unwrap_or(0))),
            (b"INFO", _) => Chat::Info,
            (b"COMMAND", []) => Chat::CommandList,
            (b"COMMAND", [what, ..]) if is(what, "DOCS") => Chat::Setting(None),
            (b"AUTH", [_] | [_, _]) | (b"SELECT", [_]) => Chat::Ignored,
            (b"CLIENT", [what, _, ..]) if is(what, "SETNAME") || is(what, "SETINFO") => Chat::Ignored,
            // redis-benchmark warns unless it learns these two.
            (b"CONFIG", [what, setting, ..]) if is(what, "GET") => {
                Chat::Setting([("save", ""), ("appendonly", "no")].into_iter().find(|(known, _)| is(setting, known)))
            }
            (b"CLIENT" | b"COMMAND" | b"CONFIG", [what, ..]) => {
                return Err(RedisError::UnknownSubcommand { command: quoted(name), subcommand: quoted(what) });
            }
            (b"INCR" | b"INCRBY" | b"NEXTID" | b"MULTI" | b"EXEC" | b"DISCARD", _)
            | (b"PING" | b"ECHO" | b"AUTH" | b"SELECT" | b"CLIENT" | b"CONFIG", _) => {
                return Err(RedisError::BadArguments(quoted(name).to_lowercase()));
            }
            _ => return Err(RedisError::UnknownCommand(quoted(name))),
        };
        Ok(Self::Chat(chat))
    }

    fn increment(key: &[u8], count: BatchSize) -> Result<Self, RedisError> {
        let key = key.trim_ascii();
        if !key.eq_ignore_ascii_case(SNOWFLAKE.as_bytes()) {
            Ok(Self::Sequence { key: String::from_utf8_lossy(key).into_owned(), count })
        } else if count == BatchSize::ONE {
            // redis-py spells every INCR as INCRBY KEY 1.
            Ok(Self::Id(IdForm::Integer))
        } else {
            Err(RedisError::NotConsecutive)
        }
    }

    /// About how much memory it holds while it waits in a transaction.
    pub fn weight(&self) -> usize {
        let held = match self {
            Self::Sequence { key, .. } => key.len(),
            Self::Chat(Chat::Echo(text)) => text.len(),
            _ => 0,
        };
        2 * size_of::<Self>() + held
    }
}

fn quoted(word: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(&word[..word.len().min(QUOTED_BYTES)]).into_owned();
    if word.len() > QUOTED_BYTES {
        text.push('…');
    }
    text
}
