//! Keeps older programs away from a counter whose settings they would misread.
//!
//! The first release ignores fields that it does not know, and has no notion of a protocol. But its sidecars pass on a
//! counter's `refusal`, so such a counter always carries one, which newer sidecars look past. And its operator drops
//! `protocol` with every write, which the API server then refuses.

use super::stored::{CounterSpec, SequenceSpec, StoreSpec};

const FIRST: i32 = 1;
/// Key patterns, formats, and what stores gained with them.
const CURRENT: i32 = 2;
const NEEDS_NEWER: &str = "it uses settings that this pod's sidecar is too old for; restart the pod to get a newer one";

impl SequenceSpec {
    /// The fields that the first release knows, and those that it can ignore without harm. Any other asks for more.
    fn as_first_read(&self) -> Self {
        let Self { key, start, max, offset, stride, step, max_step, mode, serial, store, floor, .. } = self.clone();
        let store = store.map(|StoreSpec { kind, secret, table, headroom, trust_restarts, joins, .. }| StoreSpec {
            kind,
            secret,
            table,
            headroom,
            trust_restarts,
            joins: joins.filter(|joins| !joins),
            ..StoreSpec::default()
        });
        Self { key, start, max, offset, stride, step, max_step, mode, serial, store, floor, ..Self::default() }
    }
}

impl CounterSpec {
    /// Why this program may not draw from the counter.
    pub fn objection(&self) -> Option<&str> {
        if self.is_too_new() { Some(NEEDS_NEWER) } else { self.refusal.as_deref().filter(|it| *it != NEEDS_NEWER) }
    }

    /// Whether a later release has written it, so that this one must leave it alone.
    pub fn is_too_new(&self) -> bool {
        self.protocol > Some(CURRENT)
    }

    /// With the protocol that its terms need.
    pub(super) fn guarded(self) -> Self {
        if self.terms == self.terms.as_first_read() {
            return Self { protocol: self.protocol.and(Some(FIRST)), ..self };
        }
        Self { protocol: Some(CURRENT), refusal: self.refusal.or(Some(NEEDS_NEWER.into())), ..self }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn guarded(terms: Value) -> CounterSpec {
        CounterSpec { terms: serde_json::from_value(terms).unwrap(), ..CounterSpec::default() }.guarded()
    }

    #[test]
    fn only_settings_that_the_first_release_would_misread_are_kept_from_it() {
        let redis = |field: &str, value: Value| json!({"store": {"type": "Redis", "secret": "db", field: value}});
        for (terms, is_kept_from_it) in [
            (json!({"serial": {}, "floor": 20261225000001_i64}), false),
            (redis("trustRestarts", true.into()), false),
            (redis("joins", false.into()), false),
            (redis("joins", true.into()), true),
            (redis("keyEncoding", "Java".into()), true),
            (json!({"format": "{seq:6}"}), true),
            (json!({"keyPattern": "*"}), true),
        ] {
            let spec = guarded(terms);
            assert_eq!([spec.refusal.is_some(), spec.protocol.is_some()], [is_kept_from_it; 2], "{spec:?}");
            assert!(spec.objection().is_none() && spec.terms.resolve().is_ok(), "{spec:?}");
        }
        assert!(CounterSpec { protocol: Some(CURRENT + 1), ..CounterSpec::default() }.objection().is_some());
    }
}
