//! The sequences that carry on the old counters, while those still run.
//!
//! A sequence on the old generator's own store takes its values from the same count. But each namespace of each cluster
//! has its own ceiling, so after the store has lost data two could be given the same range. Only offsets keep them apart.
//!
//! An auto-increment column cannot be shared, and in MySQL it jumps past any value inserted into it, so no gap keeps the
//! two apart either. The column takes a share of its own, and the sequence starts from a floor.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use snowlease_core::sequence::pattern::KeyPattern;
use snowlease_crds::IdSequence;

use super::counters::{Counter, Home, Keys};
use super::request::Request;

const SECRET: &str = "id-store";

pub(super) struct Sequences {
    pub by_cluster: Vec<Vec<IdSequence>>,
    pub notes: Vec<String>,
}

pub(super) fn plan(request: &Request) -> Result<Sequences> {
    let counters = &request.counters;
    let mut notes = check_keys_apart(counters)?;
    let mut by_cluster = vec![Vec::new(); request.clusters as usize];
    for ((counter, name), secret) in counters.iter().zip(names(counters)?).zip(secrets(counters)?) {
        let shares = Shares::of(counter, request);
        for (cluster, sequences) in (0..).zip(&mut by_cluster) {
            for (offset, namespace) in shares.offsets(cluster).zip(&counter.namespaces) {
                let spec = spec(counter, &secret, shares.stride(), offset);
                let unusable = || format!("no sequence can carry on {:?}", counter.keys.text());
                let mut sequence = IdSequence::new(&name, serde_json::from_value(spec).with_context(unusable)?);
                sequence.metadata.namespace = namespace.clone();
                sequence.resolve().with_context(unusable)?;
                sequences.push(sequence);
            }
        }
        notes.extend(counter.notes.iter().cloned());
        notes.push(format!("{}\n{}", home_note(counter, &name, &secret, shares.stride()), shares.note(request)));
    }
    if counters.iter().any(|counter| counter.home != Home::Column) {
        notes.push(
            "If a shared store loses data, STOP its old generator until the count is above every value in use again.\n\
             A sequence notices a loss only in a key that it has drawn from in its own cluster. So after a loss, give\n\
             each pattern a floor above the values of all its keys."
                .into(),
        );
    }
    if !counters.is_empty() {
        notes.push(
            "The pool's snowflake IDs are above each counter's largest ID, but need 64-bit columns, and strings in JavaScript."
                .into(),
        );
    }
    Ok(Sequences { by_cluster, notes })
}

/// How one counter's values are dealt out: a share for each namespace of each cluster, spare ones included.
struct Shares<'a> {
    counter: &'a Counter,
    /// The shares that the old generator keeps.
    kept: i64,
    spare_clusters: u32,
    count: i64,
}

impl<'a> Shares<'a> {
    fn of(counter: &'a Counter, request: &Request) -> Self {
        let (kept, namespaces) = (i64::from(counter.home == Home::Column), counter.namespaces.len() as i64);
        // A stride costs INCRBY and leaves gaps, so a lone sequence gets none unasked.
        let is_alone = kept + i64::from(request.clusters) * namespaces == 1;
        let spare_clusters = request.spare_clusters.unwrap_or((!is_alone).into());
        Self { counter, kept, spare_clusters, count: kept + i64::from(request.clusters + spare_clusters) * namespaces }
    }

    fn stride(&self) -> i64 {
        self.count * self.counter.delta
    }

    /// For the namespaces of a cluster, which is counted from 0. They run from 1 to the stride.
    fn offsets(&self, cluster: u32) -> impl Iterator<Item = i64> {
        let Counter { delta, remainder, .. } = *self.counter;
        let namespaces = self.counter.namespaces.len() as i64;
        let (first, lowest) =
            (self.kept + i64::from(cluster) * namespaces, if remainder == 0 { delta } else { remainder });
        (first..first + namespaces).map(move |share| lowest + share * delta)
    }

    fn note(&self, request: &Request) -> String {
        let stride = self.stride();
        if self.count == 1 {
            return "No other cluster or namespace may be given this sequence: after a loss in the store they would repeat each\n\
                    other. To leave room, plan with --spare-clusters or --namespaces now; a stride cannot be set later."
                .into();
        }
        let spare =
            (request.clusters..request.clusters + self.spare_clusters).flat_map(|cluster| self.offsets(cluster));
        let spare: Vec<_> = spare.map(|offset| offset.to_string()).collect();
        let spare = if spare.is_empty() { "none".into() } else { spare.join(", ") };
        format!(
            "Each cluster and namespace has its own offset in a stride of {stride}. Spare offsets, for another: {spare}.\n\
             So the count grows {stride} times as fast as values are drawn, and the sidecar refuses INCRBY: use INCR."
        )
    }
}

fn spec(counter: &Counter, secret: &str, stride: i64, offset: i64) -> Value {
    let mut spec = match &counter.keys {
        Keys::One(key) => json!({"key": key, "floor": counter.floor}),
        Keys::Pattern { pattern, zone } => json!({"keyPattern": pattern, "zone": zone}),
    };
    if stride > 1 {
        (spec["stride"], spec["offset"]) = (stride.into(), offset.into());
    }
    if counter.is_printed {
        // Segments would move the shared count by thousands, and use up the digits that the old app has for it.
        spec["mode"] = "Strict".into();
    }
    match &counter.home {
        Home::Column => spec["start"] = counter.floor.into(),
        Home::Redis { has_java_keys, .. } => {
            let encoding = has_java_keys.then_some("Java");
            spec["store"] = json!({"type": "Redis", "secret": secret, "joins": true, "keyEncoding": encoding});
        }
        Home::Table { store, name, convention, has_usual_name } => {
            let convention = (!has_usual_name).then_some(convention);
            spec["store"] =
                json!({"type": store, "secret": secret, "table": name, "convention": convention, "joins": true});
        }
    }
    spec
}

fn home_note(counter: &Counter, name: &str, secret: &str, stride: i64) -> String {
    let shared = |store: String| {
        format!(
            "The sequence {name} shares the count of {}, so both may run. In every cluster, the Secret\n\
             {secret} must hold the url of that SAME {store}.\n\
             Pods need the annotation snowlease.dev/store-secrets: {secret}.",
            counter.keys.text()
        )
    };
    match &counter.home {
        Home::Column => format!(
            "To keep counting, use the sequence {name}. FIRST make the database count 1, {}, {} and so on (MySQL:\n\
             auto_increment_increment={stride} and auto_increment_offset=1 on every connection; PostgreSQL: INCREMENT BY {stride},\n\
             restarted at such a number), and take --largest-id after that. To switch to the pool's snowflake IDs\n\
             instead, STOP the old writers first: MySQL would count on from each snowflake, into the next ones.",
            1 + stride,
            1 + 2 * stride
        ),
        Home::Redis { database, .. } => {
            shared(format!("Redis, ending in the database's number: /{database}"))
                + "\nIt refuses until it finds the old count there. If it does, check --database and --key-encoding."
        }
        Home::Table { name, .. } => shared(format!("database, with the table {name}")),
    }
}

fn may_share_a_namespace(one: &Counter, other: &Counter) -> bool {
    // One that is left to kubectl could be any.
    let meets =
        |ours: &Option<String>| ours.is_none() || other.namespaces.contains(ours) || other.namespaces.contains(&None);
    one.namespaces.iter().any(meets)
}

/// Refuses two counters that claim one key, and warns where a plain key takes a pattern's callers to another count.
fn check_keys_apart(counters: &[Counter]) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for (index, one) in counters.iter().enumerate() {
        for other in counters[..index].iter().filter(|other| keys_meet(&one.keys, &other.keys)) {
            let (ours, theirs) = (one.keys.text(), other.keys.text());
            let is_one_count = one.home == other.home && one.home != Home::Column && one.secret == other.secret;
            let is_in_one_namespace = may_share_a_namespace(one, other);
            // Each would be dealt the same offsets.
            ensure!(
                !is_one_count || is_in_one_namespace,
                "{theirs:?} and {ours:?} can be one count; give it one --from, with all its --namespaces, or give \
                 each server its own --secret"
            );
            match (&one.keys, &other.keys) {
                _ if !is_in_one_namespace => {}
                (Keys::One(key), Keys::Pattern { pattern, .. }) | (Keys::Pattern { pattern, .. }, Keys::One(key)) => {
                    ensure!(!is_one_count, "{pattern:?} already covers {key:?}; leave that one out");
                    notes.push(format!(
                        "{pattern} also matches the key {key}, whose own sequence wins. CHECK that the store of {pattern}\n\
                         has no count of that name: its callers would be moved to the other, which may be lower."
                    ));
                }
                _ => bail!(
                    "{theirs:?} and {ours:?} can name the same key, and a namespace has one count for each; give them \
                     other --namespaces, or keys that cannot meet"
                ),
            }
        }
    }
    Ok(notes)
}

fn keys_meet(one: &Keys, other: &Keys) -> bool {
    // One that cannot be read is refused with its sequence.
    let parsed = |pattern| KeyPattern::parse(pattern).ok();
    match (one, other) {
        (Keys::One(one), Keys::One(other)) => one == other,
        (Keys::One(key), Keys::Pattern { pattern, .. }) | (Keys::Pattern { pattern, .. }, Keys::One(key)) => {
            parsed(pattern).is_some_and(|pattern| pattern.matches(key).is_some())
        }
        (Keys::Pattern { pattern: one, .. }, Keys::Pattern { pattern: other, .. }) => {
            parsed(one).zip(parsed(other)).is_some_and(|(one, other)| one.overlaps(&other))
        }
    }
}

/// Each counter's object name: the given one, or else its key in the letters that a name may have.
fn names(counters: &[Counter]) -> Result<Vec<String>> {
    let readable = |counter: &Counter| {
        let key = counter.keys.text();
        let name: String = key.chars().take(63).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let fallback = if key == "*" { "all-keys" } else { "ids" };
        Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or(fallback).to_ascii_lowercase()
    };
    let wanted: Vec<_> =
        counters.iter().map(|counter| counter.name.clone().unwrap_or_else(|| readable(counter))).collect();
    let mut names: Vec<String> = Vec::new();
    for (counter, name) in counters.iter().zip(&wanted) {
        let is_ambiguous = counter.name.is_none() && wanted.iter().filter(|other| *other == name).count() > 1;
        let name = match is_ambiguous {
            true => format!("{name:.54}-{:08x}", crc32fast::hash(counter.keys.text().as_bytes())),
            false => name.clone(),
        };
        let clashes = |(other, taken): (&Counter, &String)| *taken == name && may_share_a_namespace(counter, other);
        ensure!(
            !counters.iter().zip(&names).any(clashes),
            "two sequences would be named {name}; give each its own --name"
        );
        names.push(name);
    }
    Ok(names)
}

/// Each counter's Secret. One Secret has one url, so stores that are known to differ cannot share it.
fn secrets(counters: &[Counter]) -> Result<Vec<String>> {
    let all_servers: BTreeSet<_> = counters.iter().filter_map(|counter| counter.home.server()).collect();
    let (mut secrets, mut servers) = (Vec::new(), BTreeMap::new());
    for counter in counters {
        let Some(server) = counter.home.server() else {
            secrets.push(String::new());
            continue;
        };
        let usual = || if all_servers.len() > 1 { format!("{SECRET}-{server}") } else { SECRET.into() };
        let secret = counter.secret.clone().unwrap_or_else(usual);
        let first = servers.entry(secret.clone()).or_insert(server.clone());
        ensure!(
            *first == server,
            "the Secret {secret} cannot lead to both {first} and {server}; give each its own --secret"
        );
        secrets.push(secret);
    }
    Ok(secrets)
}
