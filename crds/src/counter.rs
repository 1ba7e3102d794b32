//! `IdCounter`: the count of one key in one namespace.
//!
//! It is cluster-scoped and has no owner, so it outlives its sequence and its namespace. Its name follows from the
//! namespace and the key, so the API server itself refuses a second.

use kube::{CustomResource, KubeSchema, ResourceExt};
use serde::{Deserialize, Serialize};
use snowlease_core::sequence::counter::Counter;
use snowlease_core::sequence::stored::{Count, CounterSpec};

/// The count of an IdSequence. Made by the operator and advanced by sidecars. Do not delete it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "snowlease.dev",
    version = "v1alpha1",
    kind = "IdCounter",
    status = "Count",
    category = "snowlease",
    derive = "PartialEq",
    doc = "The count of an IdSequence, kept so that it outlives the sequence and its namespace.",
    printcolumn = r#"{"name":"Namespace","type":"string","jsonPath":".spec.namespace"}"#,
    printcolumn = r#"{"name":"Key","type":"string","jsonPath":".spec.key"}"#,
    printcolumn = r#"{"name":"Sequence","type":"string","jsonPath":".spec.sequence"}"#,
    printcolumn = r#"{"name":"Count","type":"integer","jsonPath":".status.next"}"#,
    printcolumn = r#"{"name":"Stopped","type":"string","jsonPath":".status.stopped.reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    validation = Rule::new("self.spec.__namespace__ == oldSelf.spec.__namespace__ && self.spec.key == oldSelf.spec.key")
        .message("a counter's namespace and key cannot change"),
    // Before the first value, a floor that was too high can be taken back.
    validation = Rule::new(
        "!has(oldSelf.status) || (has(self.status) && (self.status.next >= oldSelf.status.next || \
         (!self.status.?used.orValue(false) && self.status.?floor.orValue(0) < oldSelf.status.?floor.orValue(0))))"
    )
        .message("a count can only rise"),
    validation = Rule::new("!oldSelf.?status.?used.orValue(false) || self.?status.?used.orValue(false)")
        .message("a count that was used stays used"),
    validation = Rule::new("!has(oldSelf.spec.protocol) || has(self.spec.protocol)")
        .message("this counter has settings that only a newer operator knows; upgrade the chart"),
    validation = Rule::new("self.spec.?closedBefore.orValue(0) >= oldSelf.spec.?closedBefore.orValue(0)")
        .message("keys that were closed stay closed, because their counts are gone")
)]
pub struct IdCounterSpec {
    #[serde(flatten)]
    pub settings: CounterSpec,
}

impl IdCounter {
    /// `NAMESPACE.KEY`, or with a hash in place of what a name cannot hold. Sidecars compare the spec too, so two keys
    /// with one hash are an error and not one count.
    pub fn name_for(namespace: &str, key: &str) -> String {
        let plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
        if (1..=63).contains(&key.len()) && key.chars().all(plain) && key.trim_matches('-') == key {
            return format!("{namespace}.{key}");
        }
        let readable: String = key
            .chars()
            .take(40)
            .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
            .collect();
        let readable = Some(readable.trim_matches('-')).filter(|text| !text.is_empty()).unwrap_or("key");
        format!("{namespace}.{readable}.{:08x}", crc32fast::hash(key.as_bytes()))
    }
}

impl From<&IdCounter> for Counter {
    fn from(object: &IdCounter) -> Self {
        Self {
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
            version: object.resource_version().unwrap_or_default(),
            spec: object.spec.settings.clone(),
            status: object.status.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These names are stored: a change would orphan every count.
    #[test]
    fn a_counters_name_follows_from_its_namespace_and_key() {
        assert_eq!(IdCounter::name_for("shop", "orders"), "shop.orders");
        assert_eq!(IdCounter::name_for("shop", "order:id"), "shop.order-id.c38364f3");
        assert_eq!(IdCounter::name_for("shop", "订单"), "shop.key.c2c15bb3");
        assert_ne!(IdCounter::name_for("shop", "Orders"), IdCounter::name_for("shop", "ORDERS"));
    }
}
