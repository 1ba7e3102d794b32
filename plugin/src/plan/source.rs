//! One old generator as the user describes it, on the command line or in a file: a name, and options as text.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use clap_complete::{ArgValueCandidates, CompletionCandidate};

use super::bare;
use super::counters::Kind;
use crate::layouts;

const HEADING: &str = "Old generators (each option belongs to the --from before it)";

/// Each option's flag, the name of its value, and its help.
const OPTIONS: [(&str, &str, &str); 17] = [
    ("largest-id", "ID", "The largest ID that it has issued, across all tables, looked up just now"),
    ("epoch", "TIME", "For snowflakes: the epoch, if it was changed"),
    ("tick", "DURATION", "For snowflakes: the unit of time, if it was changed"),
    ("highest-worker", "N", "For leaf and uid-generator: the highest worker ID that has been given out"),
    ("key", "KEY", "For counters: the Redis key or the row's name. Also many: order:{yyyyMMdd}, invoice:* or *"),
    ("exact-key", "KEY", "In place of --key: one key, even if it looks like a date or a pattern"),
    ("zone", "ZONE", "For a key with a date: the old app's time zone, such as Asia/Shanghai [default: UTC]"),
    ("floor", "N", "For one key: the sequence's floor [default: above --largest-id, unless that begins with a date]"),
    ("name", "NAME", "For counters: the sequence's name [default: made from the key]"),
    ("namespaces", "A,B", "For counters: every namespace whose pods draw from it [default: that of -n]"),
    ("secret", "NAME", "For a shared store: the Secret with its url [default: id-store]"),
    ("database", "N", "For redis: the number of the old app's database [default: 0]"),
    ("key-encoding", "ENCODING", "For redis: java for the binary keys of Spring's RedisTemplate [default: text]"),
    ("store", "TYPE", "For a table: mysql, mariadb or postgresql [default: mysql]"),
    ("table", "NAME", "For a table: its name, if it was changed"),
    ("delta", "N", "For tinyid: the row's delta [default: 1]"),
    ("remainder", "N", "For tinyid: the row's remainder"),
];

/// Whoever reads an option takes it, so those that are left did not apply.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub from: String,
    options: BTreeMap<&'static str, String>,
}

impl Source {
    fn new(from: &str) -> Self {
        Self { from: from.replace(is_line_break, " ").trim().into(), options: BTreeMap::new() }
    }

    /// From an entry of a file, whose fields are the flags' names in any spelling.
    pub fn of_fields(fields: BTreeMap<String, String>) -> Result<Self> {
        let (names, options): (Vec<_>, Vec<_>) = fields.into_iter().partition(|(field, _)| bare(field) == "from");
        let [(_, from)] = names.as_slice() else { bail!("it needs one field from, with the generator's name") };
        let mut source = Self::new(from);
        for (field, value) in options {
            let known = OPTIONS.iter().find(|(flag, ..)| bare(flag) == bare(&field));
            let all = || OPTIONS.map(|(flag, ..)| flag).join(", ");
            let (flag, ..) = known.with_context(|| format!("it has the unknown field {field:?}; use {}", all()))?;
            source.set(flag, &value)?;
        }
        Ok(source)
    }

    fn set(&mut self, flag: &'static str, value: &str) -> Result<()> {
        // It is quoted in the comments of a values file, which a line break would end.
        ensure!(!value.trim().contains(is_line_break), "--{flag} has a line break or a control character");
        let is_new = self.options.insert(flag, value.trim().into()).is_none();
        ensure!(
            is_new,
            "--{flag} is given twice for {:?}; give each generator a --from, and its options after it",
            self.from
        );
        Ok(())
    }

    pub fn take(&mut self, flag: &str) -> Option<String> {
        self.options.remove(flag)
    }

    pub fn take_number<N: FromStr>(&mut self, flag: &str) -> Result<Option<N>> {
        let read = |text: String| {
            let number = text.parse().ok().filter(|_| !text.starts_with('-'));
            number.with_context(|| format!("--{flag} is {text:?}, but must be a whole number, from 0 up, that fits it"))
        };
        self.take(flag).map(read).transpose()
    }

    /// Refuses the options that nobody took.
    pub fn finish(&self) -> Result<()> {
        match self.options.keys().next() {
            Some(flag) => bail!("--{flag} does not apply to it; leave it out"),
            None => Ok(()),
        }
    }
}

/// Every `--from` with its options. clap's derive cannot group flags by their order.
#[derive(Clone, Debug)]
pub(super) struct Sources(pub Vec<Source>);

impl Sources {
    fn group(matches: &ArgMatches) -> Result<Self> {
        let placed = |flag| {
            let values = matches.get_many::<String>(flag).into_iter().flatten();
            matches.indices_of(flag).into_iter().flatten().zip(values)
        };
        let mut sources: Vec<_> = placed("from").map(|(place, from)| (place, Source::new(from))).collect();
        // With one generator the order of the flags says nothing.
        let is_alone = sources.len() == 1;
        for (flag, ..) in OPTIONS {
            for (place, value) in placed(flag) {
                let owner = sources.iter_mut().rfind(|(start, _)| is_alone || *start < place);
                let misplaced = || format!("--{flag} must follow the --from that it belongs to");
                owner.with_context(misplaced)?.1.set(flag, value)?;
            }
        }
        Ok(Self(sources.into_iter().map(|(_, source)| source).collect()))
    }
}

impl clap::FromArgMatches for Sources {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Self::group(matches).map_err(|error| clap::Error::raw(ErrorKind::ArgumentConflict, error))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|sources| *self = sources)
    }
}

impl clap::Args for Sources {
    fn augment_args(command: Command) -> Command {
        let flag = |name: &'static str, value: &'static str| {
            Arg::new(name).long(name).value_name(value).action(ArgAction::Append).help_heading(HEADING)
        };
        let help = format!(
            "An old generator: mybatis-plus, hutool, leaf, another preset, fields such as \"t41 w10 s12\", {} or none. \
             Repeat it for each",
            Kind::NAMES.join(", ")
        );
        let from = flag("from", "GENERATOR").help(help).add(ArgValueCandidates::new(generators));
        command.arg(from).args(OPTIONS.map(|(name, value, help)| flag(name, value).help(help)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn generators() -> Vec<CompletionCandidate> {
    let others = Kind::NAMES.into_iter().chain(["none"]);
    layouts::presets().into_iter().chain(others.map(CompletionCandidate::new)).collect()
}

fn is_line_break(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')
}
