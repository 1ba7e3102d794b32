//! What a caller's words ask for. Beside the commands that draw, there are only those that clients send by themselves.

use crate::service::Count;
use crate::service::problem::Problem;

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
    Ids(Count),
    /// Takes `count` consecutive values, and answers with the last.
    Sequence {
        key: String,
        count: Count,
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
    pub fn read(name: &[u8], arguments: &[impl AsRef<[u8]>]) -> Result<Self, Problem> {
        let arguments: Vec<&[u8]> = arguments.iter().map(AsRef::as_ref).collect();
        let is = |word: &[u8], known: &str| word.eq_ignore_ascii_case(known.as_bytes());
        let chat = match (&name.to_ascii_uppercase()[..], &arguments[..]) {
            (b"INCR", [key]) => return Self::increment(key, Count::ONE),
            (b"INCRBY", [key, count]) => return Self::increment(key, Count::parse(&quoted(count))?),
            (b"NEXTID", []) => return Ok(Self::Id(IdForm::Text)),
            (b"NEXTID", [count]) => return Ok(Self::Ids(Count::parse(&quoted(count))?)),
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
                return Err(unknown(format!("unknown subcommand '{}' of '{}'", quoted(what), quoted(name))));
            }
            (b"INCR" | b"INCRBY" | b"NEXTID" | b"MULTI" | b"EXEC" | b"DISCARD", _)
            | (b"PING" | b"ECHO" | b"AUTH" | b"SELECT" | b"CLIENT" | b"CONFIG", _) => {
                let cause = format!("wrong number of arguments for '{}' command", quoted(name).to_lowercase());
                return Err(Problem::bad_request(
                    "bad-arguments",
                    cause,
                    "draw with INCR KEY, INCRBY KEY N or NEXTID [N]",
                ));
            }
            // Clients look for Redis's own first words, to tell a missing feature from a failure.
            _ => return Err(unknown(format!("unknown command '{}'", quoted(name)))),
        };
        Ok(Self::Chat(chat))
    }

    fn increment(key: &[u8], count: Count) -> Result<Self, Problem> {
        let key = key.trim_ascii();
        if !key.eq_ignore_ascii_case(SNOWFLAKE.as_bytes()) {
            Ok(Self::Sequence { key: String::from_utf8_lossy(key).into_owned(), count })
        } else if count == Count::ONE {
            // redis-py spells every INCR as INCRBY KEY 1.
            Ok(Self::Id(IdForm::Integer))
        } else {
            let cause = "snowflake IDs are not consecutive, so the numbers below the reply would not be yours";
            Err(Problem::bad_request("not-consecutive", cause, "use NEXTID N for several IDs"))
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

fn unknown(cause: String) -> Problem {
    Problem::bad_request("unknown-command", cause, "this is snowlease, which serves INCR, INCRBY and NEXTID")
}
