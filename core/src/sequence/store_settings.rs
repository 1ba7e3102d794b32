//! Checks the `store` of a sequence's spec, and fills in its defaults.

use std::sync::Arc;

use super::settings::InvalidSequence;
use super::store::{Share, Store};
use super::stored::{KeyEncoding, SequenceSpec, StoreKind};
use super::table::Table;

impl SequenceSpec {
    /// Whether the count must be in the store already. A floor on Redis says so too: it is taken from a count that
    /// exists, and Redis would make a mistyped key without a word.
    pub fn joins(&self) -> bool {
        let said = self.store.as_ref().and_then(|store| store.joins);
        said.unwrap_or(self.store_kind() == StoreKind::Redis && self.floor.is_some())
    }

    pub(super) fn resolve_store(&self, share: Share) -> Result<Store, InvalidSequence> {
        let (spec, kind) = (self.store.clone().unwrap_or_default(), self.store_kind());
        let is_outside = kind != StoreKind::Cluster;
        let trusts_restarts = spec.trust_restarts == Some(true);
        let inserts_rows = spec.insert_rows == Some(true);
        let key_encoding = spec.key_encoding.unwrap_or_default();
        for (field, is_given, applies) in [
            ("table", spec.table.is_some(), kind.is_sql()),
            ("convention", spec.convention.is_some(), kind.is_sql()),
            ("insertRows", inserts_rows, kind.is_sql()),
            ("keyEncoding", key_encoding != KeyEncoding::Text, kind == StoreKind::Redis),
            ("secret", spec.secret.is_some(), is_outside),
            ("trustRestarts", trusts_restarts, is_outside),
            ("joins", spec.joins == Some(true), is_outside),
        ] {
            if is_given && !applies {
                return Err(InvalidSequence::Inapplicable(field, kind));
            }
        }
        if !is_outside {
            return Ok(Store::default());
        }
        if inserts_rows && self.key_pattern.is_none() {
            return Err(InvalidSequence::InsertWithoutPattern);
        }

        let secret = spec.secret.as_deref().unwrap_or("").trim();
        // The name becomes a folder's, so it must not be able to leave its parent.
        let is_name = secret.starts_with(|c: char| c.is_ascii_alphanumeric())
            && secret.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
        if !is_name {
            return Err(InvalidSequence::Secret(kind));
        }
        let table = Arc::new(Table::of(spec.table.as_deref(), spec.convention, kind)?);
        Ok(Store { kind, secret: secret.into(), table, key_encoding, share, inserts_rows, trusts_restarts })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resolve(kind: &str, mut store: Value) -> Result<Store, InvalidSequence> {
        (store["type"], store["secret"]) = (kind.into(), "db".into());
        serde_json::from_value::<SequenceSpec>(json!({"store": store})).unwrap().resolve().map(|rules| rules.store)
    }

    #[test]
    fn a_field_that_would_have_no_effect_is_refused() {
        for (kind, store, cause) in [
            ("Redis", json!({"convention": "Leaf"}), "store.convention does not apply"),
            ("Redis", json!({"insertRows": true}), "store.insertRows does not apply"),
            ("MySQL", json!({"keyEncoding": "Java"}), "store.keyEncoding does not apply"),
            ("MySQL", json!({"insertRows": true}), "needs a keyPattern"),
            ("MySQL", json!({"table": "ids"}), "set store.convention"),
        ] {
            let error = resolve(kind, store).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn another_table_convention_or_encoding_is_another_place_and_another_spelling_is_not() {
        for (kind, store, is_same) in [
            ("PostgreSQL", json!({"table": "LEAF_ALLOC", "convention": "Leaf", "joins": true}), true),
            ("PostgreSQL", json!({"table": "ids.leaf_alloc"}), false),
            ("MySQL", json!({"table": "leaf_alloc", "convention": "IdAllocation"}), false),
            ("Redis", json!({"keyEncoding": "Text"}), true),
            ("Redis", json!({"keyEncoding": "Java"}), false),
        ] {
            let plain = resolve(kind, json!({})).unwrap();
            assert_eq!(resolve(kind, store.clone()).unwrap().has_row_of(&plain), is_same, "{store}");
        }
    }
}
