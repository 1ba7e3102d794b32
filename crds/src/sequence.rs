//! `IdSequence`: what a namespace asks for. The count itself is in an [`IdCounter`](crate::IdCounter).

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::Rule;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use snowlease_core::sequence::life::Sequence;
use snowlease_core::sequence::stored::SequenceSpec;
use snowlease_core::sequence::{InvalidSequence, Rules};

/// On a sequence: the UID of the counter that holds its count. Backups keep annotations.
pub const COUNTER_ANNOTATION: &str = "snowlease.dev/counter";

fn key_is_fixed() -> Rule {
    Rule::new(
        "has(self.spec.key) \
         ? (has(oldSelf.spec.key) ? self.spec.key == oldSelf.spec.key : self.spec.key == self.metadata.name) \
         : (!has(oldSelf.spec.key) || oldSelf.spec.key == self.metadata.name)",
    )
    .message("spec.key cannot change: another key is another count, which would start again")
}

/// CEL for a field of the spec, which may be absent, in `self` or `oldSelf`.
fn optional(object: &str, field: &str) -> String {
    format!("{object}.?spec.?{}", field.replace('.', ".?"))
}

fn unchanged(field: &str) -> String {
    let [old, new] = ["oldSelf", "self"].map(|object| optional(object, field) + ".hasValue()");
    format!("{old} == {new} && (!{old} || self.spec.{field} == oldSelf.spec.{field})")
}

/// Refuses an edit at once. A sequence that is deleted and made again is caught by its counter.
fn once_pinned(condition: &str, message: &str) -> Rule {
    Rule::new(format!("!oldSelf.?status.?pinned.orValue(false) || {condition}")).message(message)
}

fn pinned(field: &str) -> Rule {
    once_pinned(
        &unchanged(field),
        &format!("spec.{field} cannot change once values were issued, because they could repeat"),
    )
}

fn serial_only_widens() -> Rule {
    let [old, new] = ["oldSelf", "self"].map(|object| optional(object, "serial"));
    let rest = ["serial.prefix", "serial.pattern", "serial.zone"].map(unchanged).join(" && ");
    once_pinned(
        &format!(
            "{old}.hasValue() == {new}.hasValue() && {rest} && {new}.?digits.orValue(6) >= {old}.?digits.orValue(6)"
        ),
        "spec.serial cannot change once values were issued, because they could repeat; only its digits may grow",
    )
}

/// A padded count, in the spellings that the core reads.
const PADDED_COUNT: &str = "(?i)[{] *seq *: *0?[1-9][0-9]?d? *[}]";

fn format_only_widens() -> Rule {
    // By their plain paths, as the API server knows the longest text only of those, and estimates the cost from it.
    let [old, new] = ["oldSelf.spec.format", "self.spec.format"];
    let count = |format| format!("{format}.find('{PADDED_COUNT}')");
    let is_padded = |format| format!("has({format}) && {format}.matches('{PADDED_COUNT}')");
    let rest = |format| format!("{format}.replace({}, '{{}}')", count(format));
    let width = |format| format!("int({}.find('[1-9][0-9]?'))", count(format));
    let widens = [
        is_padded(old),
        is_padded(new),
        format!("{} == {}", rest(new), rest(old)),
        format!("{} >= {}", width(new), width(old)),
    ];
    once_pinned(
        &format!("{} || !has(oldSelf.spec.scramble) && {}", unchanged("format"), widens.join(" && ")),
        "spec.format cannot change once values were issued, because they could repeat; only the width in {seq:N} may \
         grow, if there is no scramble",
    )
}

fn scrambled_serial_keeps_its_digits() -> Rule {
    let [old, new] = ["oldSelf", "self"].map(|object| optional(object, "serial.digits") + ".orValue(6)");
    once_pinned(
        &format!("!has(oldSelf.spec.scramble) || {old} == {new}"),
        "spec.serial.digits cannot change once scrambled values were issued",
    )
}

fn moves_only_with_a_floor(field: &str) -> Rule {
    let [old, new] = ["oldSelf", "self"].map(|object| optional(object, "floor") + ".orValue(0)");
    once_pinned(
        &format!("{} || {new} > {old}", unchanged(field)),
        &format!(
            "spec.{field} cannot change once values were issued, unless the same edit raises spec.floor above all that \
             other generators have issued"
        ),
    )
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
    validation = Rule::new(unchanged("keyPattern"))
        .message("spec.keyPattern cannot change; delete this sequence and create another, and the keys keep their counts"),
    validation = pinned("offset"),
    validation = pinned("stride"),
    validation = serial_only_widens(),
    validation = format_only_widens(),
    validation = pinned("zone"),
    validation = pinned("scramble.key"),
    validation = scrambled_serial_keeps_its_digits(),
    validation = moves_only_with_a_floor("store.type"),
    validation = moves_only_with_a_floor("store.table"),
    validation = moves_only_with_a_floor("store.convention"),
    validation = moves_only_with_a_floor("store.keyEncoding")
)]
#[schemars(extend("default" = {}))]
pub struct IdSequenceSpec {
    #[serde(flatten)]
    pub settings: SequenceSpec,
}

/// What the operator last saw of the count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IdSequenceStatus {
    /// Ready says whether pods can draw values, and if not, why. RunningOut warns that few are left.
    pub conditions: Vec<Condition>,
    /// The name that callers use.
    pub key: String,
    /// Where the count is kept.
    pub store: String,
    /// The first value that no sidecar has taken. For a database or Redis, a lower bound of its count.
    pub next: String,
    /// For a pattern, how many keys it serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<i64>,
    /// The count behind `next`. A floor for a lost count may not be lower.
    pub count: i64,
    /// The name of the IdCounter.
    pub counter: String,
    /// The UID of the IdCounter, by which a replaced one is noticed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter_uid: Option<String>,
    /// Whether values were issued, after which edits that could repeat them are refused.
    pub pinned: bool,
}

impl IdSequenceStatus {
    pub const READY: &str = "Ready";
    pub const RUNNING_OUT: &str = "RunningOut";

    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == Self::READY)
    }

    /// The `Ready` condition, unless it is true.
    pub fn unready(&self) -> Option<&Condition> {
        self.ready().filter(|ready| ready.status != "True")
    }

    /// The `RunningOut` condition, if it is true.
    pub fn running_out(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == Self::RUNNING_OUT && condition.status == "True")
    }
}

impl IdSequence {
    /// The name that callers use, or the pattern of such names.
    pub fn key(&self) -> String {
        let spec = &self.spec.settings;
        spec.key_pattern.as_deref().map_or_else(|| self.counter_key(), |pattern| pattern.trim().into())
    }

    pub fn counter_key(&self) -> String {
        self.spec.settings.counter_key(&self.name_any())
    }

    pub fn resolve(&self) -> Result<Rules, InvalidSequence> {
        self.spec.settings.resolve_named(&self.name_any())
    }
}

impl From<&IdSequence> for Sequence {
    fn from(object: &IdSequence) -> Self {
        Self {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
            spec: object.spec.settings.clone(),
            noted_counter: object.annotations().get(COUNTER_ANNOTATION).cloned(),
            shown_counter: object.status.as_ref().and_then(|status| status.counter_uid.clone()),
            shown_count: object.status.as_ref().map_or(0, |status| status.count),
            ..Self::default()
        }
    }
}
