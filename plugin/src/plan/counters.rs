//! An old counter, as the user describes it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use snowlease_core::time::UnixMs;

use super::source::Source;
use super::{bare, dates};
use crate::cli::object_name;

const MOST_NAMESPACES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Redis,
    LeafSegment,
    IdAllocation,
    Tinyid,
    CosIdSegment,
    AutoIncrement,
}

impl Kind {
    pub const NAMES: [&str; 6] =
        ["redis", "leaf-segment", "tinyid", "cosid-segment", "id-allocation", "auto-increment"];

    pub fn named(name: &str) -> Option<Self> {
        Some(match bare(name).as_str() {
            "redis" | "redisincr" | "incr" => Self::Redis,
            "leafsegment" | "leafsegments" => Self::LeafSegment,
            "idallocation" => Self::IdAllocation,
            "tinyid" => Self::Tinyid,
            "cosidsegment" | "cosidsegments" => Self::CosIdSegment,
            "autoincrement" => Self::AutoIncrement,
            _ => return None,
        })
    }
}

/// Where the old generator counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// Nothing else can count there, so the sequence counts in its cluster.
    Column,
    Redis {
        database: u32,
        has_java_keys: bool,
    },
    Table {
        store: &'static str,
        name: String,
        convention: &'static str,
        has_usual_name: bool,
    },
}

impl Home {
    fn read(kind: Kind, source: &mut Source) -> Result<Self> {
        let (usual_name, convention) = match kind {
            Kind::AutoIncrement => return Ok(Self::Column),
            Kind::Redis => {
                let has_java_keys = match source.take("key-encoding").as_deref().map(bare).as_deref() {
                    None | Some("text" | "string") => false,
                    Some("java" | "jdk" | "spring") => true,
                    Some(_) => {
                        bail!("--key-encoding takes text, or java for the keys of Spring's default RedisTemplate")
                    }
                };
                return Ok(Self::Redis { database: source.take_number("database")?.unwrap_or(0), has_java_keys });
            }
            Kind::LeafSegment => ("leaf_alloc", "Leaf"),
            Kind::IdAllocation => ("id_allocation", "IdAllocation"),
            Kind::Tinyid => ("tiny_id_info", "Tinyid"),
            Kind::CosIdSegment => ("cosid", "CosId"),
        };
        let store = match source.take("store").as_deref().map(bare).as_deref() {
            None | Some("mysql" | "mariadb") => "MySQL",
            Some("postgresql" | "postgres" | "pg") => "PostgreSQL",
            Some(_) => bail!("--store is where its table is now: mysql, mariadb or postgresql. A plan moves no count"),
        };
        let name = source.take("table").unwrap_or(usual_name.into());
        Ok(Self::Table { store, has_usual_name: name == usual_name, name, convention })
    }

    /// What its Secret's url leads to, in words that fit into a name.
    pub fn server(&self) -> Option<String> {
        match self {
            Self::Column => None,
            Self::Redis { database: 0, .. } => Some("redis".into()),
            Self::Redis { database, .. } => Some(format!("redis-{database}")),
            Self::Table { store, .. } => Some(store.to_lowercase()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Keys {
    One(String),
    /// It has a zone if it has a date.
    Pattern {
        pattern: String,
        zone: Option<String>,
    },
}

impl Keys {
    fn read(home: &Home, source: &mut Source, now: UnixMs, notes: &mut Vec<String>) -> Result<Self> {
        let key = match (source.take("key"), source.take("exact-key")) {
            (Some(_), Some(_)) => bail!("--key and --exact-key exclude each other; give one"),
            (None, Some(key)) => return Ok(Self::One(key)),
            (Some(key), None) => key,
            (None, None) if *home == Home::Column => "ids".into(),
            (None, None) => bail!("give --key, the Redis key or the row's name, so that old and new share one count"),
        };
        if *home == Home::Column {
            ensure!(!key.contains('*'), "each column needs a --from of its own, with its largest ID, and no pattern");
            return Ok(Self::One(key));
        }
        // Rows are made by hand, so a date in a row's name does not mean that there is a new one each day.
        let may_hold_date = matches!(home, Home::Redis { .. }) && !dates::has_date_field(&key);
        ensure!(
            !(may_hold_date && dates::has_unclear_date(&key, now)),
            "the key {key} seems to hold a date; write that in braces, as in order:{{dd-MM-yyyy}}, with two digits for the \
             day and the month. If it is no date, use --exact-key"
        );
        if may_hold_date && key.contains('{') && !key.contains('*') {
            notes.push(format!("CHECK that the braces in {key} are part of the key. For a part that varies, write *."));
        }
        let found = dates::pattern_of(&key, now).filter(|_| may_hold_date);
        if let Some(pattern) = &found {
            notes.push(format!(
                "The key {key} holds a date, so the sequence serves {pattern}. If it is no date, use --exact-key."
            ));
        }
        let pattern = found.unwrap_or(key);
        if dates::has_date_field(&pattern) {
            let zone = source.take("zone").unwrap_or_else(|| {
                notes.push(format!(
                    "CHECK that the date in {pattern} is UTC's. If not, give --zone: it cannot change later."
                ));
                "UTC".into()
            });
            Ok(Self::Pattern { pattern, zone: Some(zone) })
        } else if pattern.contains('*') {
            Ok(Self::Pattern { pattern, zone: None })
        } else {
            Ok(Self::One(pattern))
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::One(text) | Self::Pattern { pattern: text, .. } => text,
        }
    }
}

pub(super) struct Counter {
    pub home: Home,
    pub keys: Keys,
    /// The pool's IDs stay above it.
    pub largest: Option<i64>,
    pub floor: Option<i64>,
    /// Whether apps print the count inside a longer number, where a leap would show, or not fit.
    pub is_printed: bool,
    /// The old generator's own stride and offset, of which the sequences may only take a part.
    pub delta: i64,
    pub remainder: i64,
    pub name: Option<String>,
    pub secret: Option<String>,
    /// Never empty. `None` leaves the namespace to `kubectl apply`.
    pub namespaces: Vec<Option<String>>,
    pub notes: Vec<String>,
}

impl Counter {
    pub fn read(kind: Kind, source: &mut Source, namespace: Option<&str>, now: UnixMs) -> Result<Self> {
        let mut notes = Vec::new();
        let home = Home::read(kind, source)?;
        let keys = Keys::read(&home, source, now, &mut notes)?;
        let (delta, remainder) = if kind == Kind::Tinyid { tinyids_share(source, &mut notes)? } else { (1, 0) };
        let mut counter = Self {
            largest: None,
            floor: None,
            is_printed: matches!((&home, &keys), (Home::Redis { .. }, Keys::Pattern { .. })),
            delta,
            remainder,
            name: take_name(source, "name")?,
            secret: if home == Home::Column { None } else { take_name(source, "secret")? },
            namespaces: namespaces(source, namespace)?,
            home,
            keys,
            notes,
        };
        counter.read_floor(source, now)?;
        Ok(counter)
    }

    /// A floor raises the store's own count, which the old generator then goes on from. So it must be a count of that key.
    fn read_floor(&mut self, source: &mut Source, now: UnixMs) -> Result<()> {
        let (text, key) = (source.take("largest-id"), self.keys.text());
        self.largest = text.as_deref().and_then(|text| text.parse().ok()).filter(|largest| *largest >= 0);
        let is_dated =
            self.home != Home::Column && text.as_deref().is_some_and(|text| dates::is_date_and_count(text, now));
        ensure!(text.is_none() || self.largest.is_some() || is_dated, "--largest-id is not a number from 0 to 2^63");

        let given: Option<i64> = source.take_number("floor")?;
        if let Keys::Pattern { .. } = self.keys {
            ensure!(given.is_none(), "--floor would raise every key of {key} to one count; leave it out");
            if text.is_some() {
                self.notes
                    .push(format!("Each key of {key} goes on from its own count, so --largest-id gives it no floor."));
            }
            return Ok(());
        }
        let text = text.context("give --largest-id, the largest ID that the old generator has issued")?;
        self.is_printed = is_dated && given.is_none();
        if is_dated {
            self.floor = given;
            if given.is_none() {
                self.notes.push(format!(
                    "The largest ID {text} looks like a date and a count. As a floor it would raise {key} to all those\n\
                     digits, so the sequence has none, and goes on from the store's count. CHECK that this is not behind,\n\
                     or give the lowest unused count as --floor. If there is a key for each day, give today's as --key."
                ));
            }
        } else {
            ensure!(given.is_none() || given > self.largest, "--floor must be above --largest-id");
            self.floor = given.or(self.largest.map(|largest| largest.saturating_add(1)));
        }
        self.largest = self.largest.max(given);
        Ok(())
    }
}

/// With several databases, each of tinyid's rows issues only the values that leave its `remainder`.
fn tinyids_share(source: &mut Source, notes: &mut Vec<String>) -> Result<(i64, i64)> {
    let (delta, remainder) = (source.take_number::<u16>("delta")?, source.take_number::<u16>("remainder")?);
    if delta.is_none() {
        notes.push("CHECK that tinyid's rows have a delta of 1. If not, give --delta and --remainder.".into());
    }
    let delta = delta.unwrap_or(1);
    let remainder = remainder.or((delta == 1).then_some(0));
    let remainder = remainder.context("give --remainder, that of the row in the database that the Secret leads to")?;
    ensure!(remainder < delta, "--remainder must be below --delta, which must be 1 or more");
    Ok((delta.into(), remainder.into()))
}

fn take_name(source: &mut Source, flag: &str) -> Result<Option<String>> {
    source.take(flag).map(|name| object_name(&name).map_err(|cause| anyhow!("--{flag}: {cause}"))).transpose()
}

fn namespaces(source: &mut Source, usual: Option<&str>) -> Result<Vec<Option<String>>> {
    let Some(list) = source.take("namespaces") else { return Ok(vec![usual.map(Into::into)]) };
    let mut names = Vec::new();
    for name in list.split([',', ' ']).filter(|name| !name.is_empty()) {
        let name = Some(object_name(name).map_err(|cause| anyhow!("--namespaces: {cause}"))?);
        ensure!(!names.contains(&name), "--namespaces has a name twice");
        names.push(name);
    }
    ensure!((1..=MOST_NAMESPACES).contains(&names.len()), "--namespaces takes 1 to {MOST_NAMESPACES} names");
    Ok(names)
}
