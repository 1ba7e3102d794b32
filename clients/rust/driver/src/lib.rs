//! What the blocking and the async driver share: the commands, and the lines that answer them.

use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use snowlease_client::{Decoded, Error, ErrorKind, Fake, Snowlease, TextFormat};

pub type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

static TICKETS: AtomicU64 = AtomicU64::new(1);

#[derive(Clone)]
pub enum Call {
    Id,
    Ids(usize),
    Text(TextFormat),
    Texts(usize, TextFormat),
    Encode(TextFormat, i64),
    Read(TextFormat, String),
    Note(String),
    Gene(String, u32),
    Genes(usize, String, u32),
    Suffix(String),
    Suffixes(usize, String),
    Value(String),
    Values(usize, String),
    Number(String),
    Uuid7,
    Uuid4,
    Uuids7(usize),
    Uuids4(usize),
    Decode(String),
}

impl Call {
    fn parse(word: &str) -> Fallible<Self> {
        let (name, rest) = word.split_once(':').unwrap_or((word, ""));
        let (first, others) = rest.split_once(':').unwrap_or((rest, ""));
        Ok(match (name, others) {
            ("id", _) => Self::Id,
            ("ids", _) => Self::Ids(unsigned(rest)?),
            ("text", _) => Self::Text(format(rest)?),
            ("texts", _) => Self::Texts(unsigned(first)?, format(others)?),
            ("encode", id) => Self::Encode(format(first)?, id.parse()?),
            ("read", text) => Self::Read(format(first)?, text.to_owned()),
            ("note", _) => Self::Note(rest.to_owned()),
            ("gene", _) => Self::Gene(first.to_owned(), unsigned(others)?),
            ("genes", _) => {
                let (key, shards) = others.split_once(':').ok_or("genes needs a key and shards")?;
                Self::Genes(unsigned(first)?, key.to_owned(), unsigned(shards)?)
            }
            ("suffix", _) => Self::Suffix(rest.to_owned()),
            ("suffixes", key) => Self::Suffixes(unsigned(first)?, key.to_owned()),
            ("value", _) => Self::Value(rest.to_owned()),
            ("values", key) => Self::Values(unsigned(first)?, key.to_owned()),
            ("number", _) => Self::Number(rest.to_owned()),
            ("uuid", _) if rest == "7" => Self::Uuid7,
            ("uuid", _) if rest == "4" => Self::Uuid4,
            ("uuids", "7") => Self::Uuids7(unsigned(first)?),
            ("uuids", "4") => Self::Uuids4(unsigned(first)?),
            ("decode", _) => Self::Decode(rest.to_owned()),
            _ => return Err(format!("there is no call {word:?}").into()),
        })
    }
}

fn format(name: &str) -> Fallible<TextFormat> {
    let formats = [TextFormat::Base62, TextFormat::Base32];
    Ok(formats.into_iter().find(|format| format.to_string() == name).ok_or("there is no such format")?)
}

/// The library's types cannot hold a number below 0, so the nearest one stands for it.
fn unsigned<T: TryFrom<i64>>(text: &str) -> Fallible<T> {
    Ok(T::try_from(text.parse::<i64>()?.max(0)).map_err(|_| format!("{text} is too large"))?)
}

/// What one thread or task does.
#[derive(Clone)]
pub struct Work {
    count: usize,
    calls: Vec<Call>,
    pub pause: Option<Duration>,
}

impl Work {
    fn parse(count: &str, pause_ms: &str, calls: &[&str]) -> Fallible<Self> {
        let calls = calls.iter().map(|word| Call::parse(word)).collect::<Fallible<_>>()?;
        let pause = Some(Duration::from_millis(pause_ms.parse()?)).filter(|pause| !pause.is_zero());
        Ok(Self { count: count.parse()?, calls, pause })
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> + Send {
        self.calls.iter().cycle().take(self.count)
    }
}

pub enum Command {
    Draw { threads: usize, work: Work },
    Fork(Work),
    Close,
}

/// Makes the client that the arguments ask for.
pub fn client() -> Fallible<Result<Snowlease, Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [timeout_ms] => Ok(Snowlease::builder().timeout(Duration::from_millis(timeout_ms.parse()?)).build()),
        [_, fake] if fake == "fake" => Ok(Ok(Fake::new().client())),
        _ => Err("usage: driver TIMEOUT_MS [fake]".into()),
    }
}

/// Runs each command of the standard input, and prints its records.
pub fn serve(mut run: impl FnMut(Command) -> Fallible<Vec<Record>>) -> Fallible<()> {
    for line in io::stdin().lines() {
        let line = line?;
        let command = match &line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            ["draw", threads, count, pause_ms, calls @ ..] => {
                Command::Draw { threads: threads.parse()?, work: Work::parse(count, pause_ms, calls)? }
            }
            ["fork", count, calls @ ..] => Command::Fork(Work::parse(count, "0", calls)?),
            ["close"] => Command::Close,
            _ => return Err(format!("there is no command {line:?}").into()),
        };
        print(&run(command)?)?;
        writeln!(io::stdout(), "done")?;
    }
    Ok(())
}

pub fn ticket() -> u64 {
    TICKETS.fetch_add(1, Ordering::SeqCst)
}

pub struct Record {
    pub began: u64,
    pub ended: u64,
    pub outcome: Result<String, Error>,
}

pub fn print(records: &[Record]) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for Record { began, ended, outcome } in records {
        match outcome {
            Ok(values) => writeln!(out, "{began} {ended} {values}")?,
            Err(error) => writeln!(out, "{began} {ended} !{} {} {error}", kind_word(error.kind()), error.code())?,
        }
    }
    out.flush()
}

fn kind_word(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Refused => "refused",
        ErrorKind::Unavailable => "unavailable",
        ErrorKind::Setting => "setting",
        _ => "unknown",
    }
}

pub fn joined(ids: Vec<i64>) -> String {
    ids.iter().map(i64::to_string).collect::<Vec<_>>().join(" ")
}

/// What a call that decodes prints.
pub fn described(call: &Call, decoded: Decoded) -> String {
    match (call, decoded) {
        (Call::Read(..), Decoded::Snowflake(parts)) => parts.id.to_string(),
        (Call::Note(_), Decoded::Snowflake(parts)) => parts.note.is_some().to_string(),
        (_, Decoded::Snowflake(parts)) => format!("{} {} {}", parts.timestamp_ms, parts.worker_id, parts.sequence),
        (_, other) => format!("{other:?}"),
    }
}
