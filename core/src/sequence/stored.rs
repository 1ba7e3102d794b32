//! The types that are stored in an `IdSequence` and an `IdCounter`. Their fields' names are part of the API, and their
//! doc comments are what `kubectl explain` shows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::UnixMs;

/// A counter that the pods of this namespace draw from, at /v1/sequences/KEY/next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {}))]
pub struct SequenceSpec {
    /// The name for callers and for the store, such as order:id. Defaults to the object's name. Cannot change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
    /// In place of key: many keys, each with a count of its own that is made at its first use. * stands for any text, as
    /// in invoice:*, and a date in braces for a date in zone, as in order:{yyyy:MM:dd}. Cannot change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub key_pattern: Option<String>,
    /// For a keyPattern with a date: how long after its period a key is closed for good. Defaults to 35d.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub retention: Option<String>,
    /// The lowest value; for a dated serial, the first count of each period. Defaults to 1. Lowering it repeats nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub start: Option<i64>,
    /// The highest value, or count of a period. Past it callers get an error. Defaults to 9e18.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max: Option<i64>,
    /// With stride, picks this cluster's share: offset 1 and stride 3 count 1, 4, 7. Pinned by the first value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub offset: Option<i64>,
    /// The distance between values. Defaults to 1; any other needs an offset. Pinned by the first value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub stride: Option<i64>,
    /// How many values a sidecar takes at first. Defaults to 1000, or at most a ten-thousandth of a serial's period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub step: Option<i64>,
    /// How far demand may grow the step. Defaults to 10,000 steps, or at most a thousandth of a serial's period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_step: Option<i64>,
    /// Segments (the default) serves from memory. Strict asks the store each time, so values increase across pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Makes dated serials such as SO20261225000042, whose count restarts each period. Pinned by the first value,
    /// except that digits may grow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<SerialSpec>,
    /// How values are printed, such as INV-{yyyy}/{seq:5}. {seq:5} is the count with 5 digits, and {seq} without padding.
    /// With a date, from yyyy or yy, MM, dd, HH, mm or the ISO week ww, the count restarts each period. Pinned by the
    /// first value, except that the width may grow if there is no scramble.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100))]
    pub format: Option<String>,
    /// Prints each count as another of the same width, so that values do not show how many were issued. Needs a format
    /// or serial with at least 6 digits. Pinned by the first value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scramble: Option<ScrambleSpec>,
    /// The IANA time zone of the date in format or keyPattern, such as Asia/Shanghai. Defaults to UTC. Pinned by the
    /// first value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub zone: Option<String>,
    /// Where the count is kept. Defaults to the cluster. After the first value, another type, table, convention
    /// or keyEncoding needs a new floor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<StoreSpec>,
    /// Raises the count to at least this, and restarts a count that was lost or fenced. It must be above every value
    /// ever issued. For a dated serial, give the date's digits and the count, as in 20261225004300.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub floor: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    Segments,
    Strict,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ScrambleSpec {
    /// Any text that outsiders cannot guess. Whoever may read this object or its IdCounter can see it.
    #[schemars(length(min = 1, max = 128))]
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SerialSpec {
    /// Text before the date, such as SO.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub prefix: Option<String>,
    /// The date, from yyyy or yy, MM, dd, HH, mm and separators. Its finest field is the period. Defaults to yyyyMMdd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub pattern: Option<String>,
    /// The IANA time zone of the date, such as Asia/Shanghai. Defaults to UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub zone: Option<String>,
    /// The count is padded with zeros to this width, and never exceeds it. Defaults to 6. It may grow, but not shrink.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 14))]
    pub digits: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoreSpec {
    /// Cluster (the default), PostgreSQL, MySQL (also for MariaDB) or Redis (also for Valkey).
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<StoreKind>,
    /// A Secret of this namespace with the key url, and optionally username, password and ca.crt. Pods must list it
    /// in their annotation snowlease.dev/store-secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub secret: Option<String>,
    /// For PostgreSQL and MySQL: NAME or SCHEMA.NAME, as a statement would have it, so on PostgreSQL capitals count
    /// only in double quotes. Defaults to the convention's usual table, or leaf_alloc.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 300))]
    pub table: Option<String>,
    /// Whose columns the table has: Leaf, IdAllocation, Tinyid or CosId. Not needed for the tables leaf_alloc,
    /// id_allocation, tiny_id_info and cosid, with or without t_ before them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub convention: Option<Convention>,
    /// For a keyPattern on PostgreSQL or MySQL: insert the row of a key that has none. Otherwise the row must exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub insert_rows: Option<bool>,
    /// For Redis: Text (the default), or Java for the serialized keys that Spring's RedisTemplate writes by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_encoding: Option<KeyEncoding>,
    /// True: the count is in the store already, so before the first value an absent key is refused; for a keyPattern,
    /// only while no key there matches. A Redis sequence with a floor joins by default. False also allows a first
    /// floor that is far above the store's count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub joins: Option<bool>,
    /// How many values the cluster's ceiling stays ahead of the store. A store that restarts or forgets skips up to
    /// this many, or 20 fetches if that is more. Defaults to 100,000 or a hundredth of all values if less; in Strict
    /// mode, to ten minutes of use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub headroom: Option<i64>,
    /// Skip no values when the store's server restarts or another answers. Only for a store that never loses a commit,
    /// or that has several writable servers for one database; with any other, values can repeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trust_restarts: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum StoreKind {
    #[default]
    Cluster,
    PostgreSQL,
    MySQL,
    Redis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Convention {
    Leaf,
    IdAllocation,
    Tinyid,
    CosId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum KeyEncoding {
    #[default]
    Text,
    Java,
}

/// The count of an IdSequence. Made by the operator and advanced by sidecars. Do not delete it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CounterSpec {
    /// The namespace whose pods may draw from this count.
    #[schemars(length(max = 63))]
    pub namespace: String,
    /// The name that callers use.
    #[schemars(length(max = 253))]
    pub key: String,
    /// The IdSequence with this key. Absent while there is none, and then nothing is served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<String>,
    /// The UID of the sequence, if that had never had a count. Only then may this counter start from the beginning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_for: Option<String>,
    /// The settings in force, copied from the sequence.
    pub terms: SequenceSpec,
    /// Whether the mode became Strict after values were taken in segments, which pods may still hold.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_segments: bool,
    /// Why the sequence's settings cannot be used. Sidecars pass it on to their callers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The least protocol that a program must know to act on these settings. Absent means 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<i32>,
    /// For a pattern: names the record of opened keys that it relies on, so that a lost one is noticed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
    /// For a pattern with a date: keys of earlier periods are closed for good. Local time, as 202612250000. Only rises.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_before: Option<i64>,
    /// For a page of the record: each opened key, with the start of its counter's UID.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub opened: Vec<String>,
    /// For a namespace's key requests: its patterns, as pods need to know them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offers: Vec<Offer>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    /// Its keyPattern.
    pub pattern: String,
    /// Its sequence is gone. It is listed for the keys that it has closed.
    #[serde(default)]
    pub retired: bool,
    /// Keys of earlier periods are closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_before: Option<i64>,
    /// Why its settings cannot be used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Why it waits for a floor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<StopReason>,
    /// The lowest floor that would restart it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_floor: Option<i64>,
    /// The limit on keys, once it is reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_at: Option<i64>,
}

/// The count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Count {
    /// The UID of the object that this count belongs to. In a restored copy it differs, and the count is not believed.
    pub uid: String,
    /// No value at or above this has been issued. For a database or Redis, this is the ceiling.
    pub next: i64,
    /// For a database or Redis: where its count stood a few seconds ago. If it stands lower, it has gone back.
    #[serde(default)]
    pub seen: i64,
    /// The highest floor that was applied.
    #[serde(default)]
    pub floor: i64,
    /// Whether values may have been issued. From then on offset, stride, serial and store are pinned.
    #[serde(default)]
    pub used: bool,
    /// No pod holds a value below this. It is written with the first value, and by SET on the Redis socket.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_from: Option<i64>,
    /// The UID of the lost counter that this one has taken over from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succeeds: Option<String>,
    /// Present while the count waits for a floor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// For a database or Redis: the run of its server that may issue the values from seen up to next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// How often the identity has changed lately. Each change skips values, so too many stop the sequence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity_changes: Option<IdentityChanges>,
    /// Why a pod's calls fail. That pod repeats it each minute, and removes it when they work again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trouble: Option<Trouble>,
    /// For a namespace's key requests: the keys that wait to be opened.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 2048))]
    pub wanted: BTreeMap<String, bool>,
}

/// Names one run of one server, and the place of the count in it. Only ever compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Identity(#[schemars(length(max = 1024))] pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IdentityChanges {
    /// How many are remembered. One is forgotten each hour.
    pub count: i64,
    /// When the hour for the next to be forgotten began, in Unix milliseconds.
    #[serde(rename = "sinceMs")]
    pub since: UnixMs,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trouble {
    /// The pod that reports it.
    #[schemars(length(max = 253))]
    pub pod: String,
    /// The cause and the remedy, as that pod's callers hear them.
    #[schemars(length(max = 800))]
    pub message: String,
    /// When it was last reported, in Unix milliseconds.
    #[serde(rename = "atMs")]
    pub at: UnixMs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    /// CountLost or Fenced.
    pub reason: StopReason,
    /// The sequence's floor at the time. It dates from before the loss, so only a higher one restarts the count.
    pub stale_floor: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StopReason {
    CountLost,
    Fenced,
}
