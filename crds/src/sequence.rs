//! `IdSequence`: what a namespace asks for. The count itself is in an [`IdCounter`](crate::IdCounter).

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::Rule;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use snowlease_core::sequence::store::Store;
pub use snowlease_core::sequence::stored::{StoreKind, Table};
use snowlease_core::sequence::{Rules, Serial, SerialError};

/// The longest name of an object, so that every name can be a key.
const MAX_KEY_BYTES: usize = 253;

fn key_is_fixed() -> Rule {
    Rule::new(
        "has(self.spec.key) \
         ? (has(oldSelf.spec.key) ? self.spec.key == oldSelf.spec.key : self.spec.key == self.metadata.name) \
         : (!has(oldSelf.spec.key) || oldSelf.spec.key == self.metadata.name)",
    )
    .message("spec.key cannot change: another key is another count, which would start again")
}

/// Refuses an edit at once. A sequence that is deleted and made again is caught by its counter.
fn pinned(field: &str) -> Rule {
    let [old, new] =
        ["oldSelf", "self"].map(|object| format!("{object}.?spec.?{}.hasValue()", field.replace('.', ".?")));
    let unchanged = format!("{old} == {new} && (!{old} || self.spec.{field} == oldSelf.spec.{field})");
    Rule::new(format!("!oldSelf.?status.?pinned.orValue(false) || {unchanged}"))
        .message(format!("spec.{field} cannot change once values were issued, because they could repeat").as_str())
}

/// A counter that the pods of this namespace draw from, at /v1/sequences/KEY/next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "snowlease.dev",
    version = "v1alpha1",
    kind = "IdSequence",
    namespaced,
    status = "IdSequenceStatus",
    shortname = "idseq",
    category = "snowlease",
    derive = "PartialEq",
    doc = "A counter that the pods of this namespace draw from. Its count outlives it, in an IdCounter.",
    printcolumn = r#"{"name":"Key","type":"string","jsonPath":".status.key"}"#,
    printcolumn = r#"{"name":"Store","type":"string","jsonPath":".status.store"}"#,
    printcolumn = r#"{"name":"Next","type":"string","jsonPath":".status.next"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    validation = key_is_fixed(),
    validation = pinned("offset"),
    validation = pinned("stride"),
    validation = pinned("serial"),
    validation = pinned("store.type"),
    validation = pinned("store.secret"),
    validation = pinned("store.table")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {}))]
pub struct IdSequenceSpec {
    /// The name for callers and for the store, such as order:id. Defaults to the object's name. Cannot change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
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
    /// Makes dated serials such as SO20261225000042, whose count restarts each period. Pinned by the first value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<SerialSpec>,
    /// Where the count is kept. Defaults to the cluster. Pinned by the first value, except for headroom.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// The count is padded with zeros to this width, and never exceeds it. Defaults to 6.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 14))]
    pub digits: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoreSpec {
    /// Cluster (the default), PostgreSQL, MySQL (also for MariaDB) or Redis.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<StoreKind>,
    /// A Secret of this namespace with the key url, and optionally username, password and ca.crt. Pods must list it
    /// in their annotation snowlease.dev/store-secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub secret: Option<String>,
    /// For PostgreSQL and MySQL: leaf_alloc (the default) or id_allocation. The row for the key must exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
    /// How many values the cluster's ceiling stays ahead of the store. A store that forgets skips up to this many.
    /// Defaults to 100,000, or at most a hundredth of a serial's period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub headroom: Option<i64>,
}

/// What the operator last saw of the count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IdSequenceStatus {
    /// Ready says whether pods can draw values, and if not, why. It does not cover a database's health.
    pub conditions: Vec<Condition>,
    /// The name that callers use.
    pub key: String,
    /// Where the count is kept.
    pub store: String,
    /// The first value that no sidecar has taken. For a database or Redis, a lower bound.
    pub next: String,
    /// The count behind `next`. A floor for a lost count may not be lower.
    pub count: i64,
    /// The name of the IdCounter.
    pub counter: String,
    /// The UID of the IdCounter, by which a replaced one is noticed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter_uid: Option<String>,
    /// Whether values were issued, after which offset, stride, serial and store cannot change.
    pub pinned: bool,
}

/// A spec that has been checked, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    pub rules: Rules,
    pub store: Store,
    pub headroom: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSequence {
    #[error("a key must have 1 to {MAX_KEY_BYTES} bytes, and no spaces or control characters")]
    Key,
    #[error("the key snowflake is reserved, because INCR snowflake returns an ID; choose another")]
    ReservedKey,
    #[error("{field} is {value}, but must be from {least} to {most}")]
    Range { field: &'static str, value: i64, least: i64, most: i64 },
    #[error("stride is above 1, so offset must say which share is this sequence's: 1 for 1, 4, 7 or 2 for 2, 5, 8")]
    NoOffset,
    #[error("floor is {0}, but a dated serial's floor is a date's digits and a count, as in 20261225004300")]
    UndatedFloor(i64),
    #[error("store.secret must be the name of the Secret that holds the url of {0:?}")]
    Secret(StoreKind),
    #[error("store.{0} does not apply to the store type {1:?}; remove it or set store.type")]
    Inapplicable(&'static str, StoreKind),
    #[error(transparent)]
    Serial(#[from] SerialError),
}

pub fn check_key(key: &str) -> Result<(), InvalidSequence> {
    if key.is_empty() || key.len() > MAX_KEY_BYTES || key.chars().any(|c| c.is_whitespace() || c.is_control()) {
        return Err(InvalidSequence::Key);
    }
    if key.eq_ignore_ascii_case("snowflake") { Err(InvalidSequence::ReservedKey) } else { Ok(()) }
}

impl IdSequence {
    pub fn key(&self) -> String {
        self.spec.key.clone().unwrap_or_else(|| self.name_any())
    }

    pub fn resolve(&self) -> Result<Terms, InvalidSequence> {
        check_key(&self.key())?;
        self.spec.resolve()
    }
}

impl IdSequenceSpec {
    pub fn store_kind(&self) -> StoreKind {
        self.store.as_ref().and_then(|store| store.kind).unwrap_or_default()
    }

    pub fn resolve(&self) -> Result<Terms, InvalidSequence> {
        let serial = self.serial.as_ref().map(SerialSpec::resolve).transpose()?;
        let capacity = serial.as_ref().map_or(Rules::MAX_VALUE + 1, Serial::capacity);
        let within = |field, value: Option<i64>, default: i64, least, most| match value.unwrap_or(default) {
            value if (least..=most).contains(&value) => Ok(value),
            value => Err(InvalidSequence::Range { field, value, least, most }),
        };

        let max = within("max", self.max, capacity - 1, 1, capacity - 1)?;
        let start = within("start", self.start, 1, 1, max)?;
        let stride = within("stride", self.stride, 1, 1, Rules::MAX_STRIDE)?;
        if stride > 1 && self.offset.is_none() {
            return Err(InvalidSequence::NoOffset);
        }
        let offset = within("offset", self.offset, 0, 0, stride)? % stride;

        // A segment that a pod takes with it is lost, so the defaults stay small beside all that there is.
        let share = |parts: i64| ((max + 1) / stride / parts).max(1);
        let first_step = share(10_000).min(1000).min(self.max_step.unwrap_or(i64::MAX));
        let step = within("step", self.step, first_step, 1, Rules::MAX_STEP)?;
        let grown = (step * 10_000).min(share(1000)).clamp(step, Rules::MAX_STEP);
        let max_step = within("maxStep", self.max_step, grown, step, Rules::MAX_STEP)?;

        let floor = within("floor", self.floor, 1, 1, Rules::MAX_VALUE)?;
        if self.floor.is_some() && serial.as_ref().is_some_and(|serial| serial.label(floor / capacity).is_none()) {
            return Err(InvalidSequence::UndatedFloor(floor));
        }

        let store = self.store.clone().unwrap_or_default();
        let headroom = within("store.headroom", store.headroom, share(100).min(100_000), 1, Rules::MAX_STEP)?;
        let strict = self.mode == Some(Mode::Strict);
        let rules = Rules { start, max, offset, stride, step, max_step, strict, serial };
        Ok(Terms { rules, store: store.resolve()?, headroom })
    }
}

impl SerialSpec {
    fn resolve(&self) -> Result<Serial, SerialError> {
        Serial::new(
            self.prefix.as_deref().unwrap_or(""),
            self.pattern.as_deref().unwrap_or("yyyyMMdd"),
            self.zone.as_deref().unwrap_or("UTC"),
            self.digits.unwrap_or(6),
        )
    }
}

impl StoreSpec {
    fn resolve(self) -> Result<Store, InvalidSequence> {
        let kind = self.kind.unwrap_or_default();
        if self.table.is_some() && !kind.is_sql() {
            return Err(InvalidSequence::Inapplicable("table", kind));
        }
        let secret = self.secret.as_deref().unwrap_or("").trim();
        // The name becomes a folder's, so it must not be able to leave its parent.
        let is_name = secret.starts_with(|c: char| c.is_ascii_alphanumeric())
            && secret.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
        match kind {
            StoreKind::Cluster if self.secret.is_some() => Err(InvalidSequence::Inapplicable("secret", kind)),
            StoreKind::Cluster => Ok(Store::default()),
            _ if is_name => {
                Ok(Store { kind, secret: secret.into(), table: self.table.unwrap_or_default(), trusts_restarts: false })
            }
            _ => Err(InvalidSequence::Secret(kind)),
        }
    }
}

impl Terms {
    /// The first setting in which `self` could repeat a value that was issued under `pinned`.
    pub fn departs_from(&self, pinned: &Terms) -> Option<&'static str> {
        [
            ("stride", self.rules.stride != pinned.rules.stride),
            ("offset", self.rules.offset != pinned.rules.offset),
            ("serial", self.rules.serial != pinned.rules.serial),
            ("store", self.store != pinned.store),
        ]
        .into_iter()
        .find_map(|(field, differs)| differs.then_some(field))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resolve(spec: Value) -> Result<Terms, InvalidSequence> {
        serde_json::from_value::<IdSequenceSpec>(spec).unwrap().resolve()
    }

    #[test]
    fn no_field_is_required() {
        assert_eq!(resolve(json!({})).unwrap().rules, Rules::default());
    }

    #[test]
    fn a_serials_default_steps_are_small_beside_its_period() {
        let terms = resolve(json!({"serial": {}})).unwrap();
        assert_eq!((terms.rules.step, terms.rules.max_step, terms.headroom), (100, 1000, 10_000));
    }

    #[test]
    fn an_impossible_spec_is_refused_with_its_cause() {
        for (spec, cause) in [
            (json!({"stride": 3}), "offset must say"),
            (json!({"stride": 3, "offset": 4}), "offset is 4, but must be from 0 to 3"),
            (json!({"step": 100, "maxStep": 10}), "maxStep is 10"),
            (json!({"start": 1000, "serial": {"digits": 3}}), "start is 1000, but must be from 1 to 999"),
            (json!({"floor": 43, "serial": {}}), "a date's digits and a count"),
            (json!({"store": {"type": "Redis"}}), "store.secret must be"),
            (json!({"store": {"type": "Redis", "secret": "../token"}}), "store.secret must be"),
            (json!({"store": {"secret": "db"}}), "set store.type"),
        ] {
            let error = resolve(spec).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
