//! What a pool's spec will be once the chart has been applied over it.
//!
//! A field that is missing from the values is removed only if the chart had set it. One that an administrator added
//! with kubectl stays, and is no reason to refuse an upgrade. The pool's `managedFields` tell which is which.

use kube::api::DynamicObject;
use serde_json::Value;

use crate::webhook::pools::CHART_ANNOTATION;

pub fn spec_afterwards(live: &DynamicObject, mut values: Value) -> Value {
    let entries = live.metadata.managed_fields.iter().flatten();
    let owners: Vec<_> = entries.filter_map(|entry| Some((&entry.manager, &entry.fields_v1.as_ref()?.0))).collect();
    // Helm, Argo CD or whatever else applies the chart. It may have two entries, as after a change from Helm 3 to 4.
    let marker = format!("f:{CHART_ANNOTATION}");
    let marked = owners.iter().filter(|(_, fields)| fields["f:metadata"]["f:annotations"].get(&marker).is_some());
    let appliers: Vec<_> = marked.map(|(manager, _)| manager).collect();
    let from_chart: Vec<_> =
        owners.iter().filter(|(manager, _)| appliers.contains(&manager)).map(|(_, fields)| &fields["f:spec"]).collect();
    // With no such record, any field may be the chart's.
    if !from_chart.is_empty() {
        keep_others_fields(&mut values, &live.data["spec"], &from_chart);
    }
    values
}

fn keep_others_fields(values: &mut Value, live: &Value, from_chart: &[&Value]) {
    let (Some(values), Some(live)) = (values.as_object_mut(), live.as_object()) else { return };
    for (name, value) in live {
        let inside: Vec<_> = from_chart.iter().filter_map(|fields| fields.get(format!("f:{name}"))).collect();
        match values.get_mut(name) {
            Some(given) => keep_others_fields(given, value, &inside),
            None if inside.is_empty() => drop(values.insert(name.clone(), value.clone())),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_chart_had_set_goes_with_the_values() {
        let pool = |managed_fields: Value| -> DynamicObject {
            let spec = json!({"lead": "1d", "cluster": "east", "workerIds": {"min": 5, "max": 9}});
            serde_json::from_value(json!({"metadata": {"managedFields": managed_fields}, "spec": spec})).unwrap()
        };
        let marker = json!({"f:annotations": {"f:helm.sh/resource-policy": {}}});
        let shared = pool(json!([
            {"manager": "helm", "fieldsV1": {"f:metadata": marker, "f:spec": {"f:workerIds": {"f:max": {}}}}},
            {"manager": "helm", "fieldsV1": {"f:spec": {"f:lead": {}}}},
            {"manager": "kubectl-patch", "fieldsV1": {"f:spec": {"f:cluster": {}, "f:workerIds": {"f:min": {}}}}},
        ]));
        let narrower = json!({"workerIds": {"max": 7}});
        assert_eq!(spec_afterwards(&shared, narrower), json!({"cluster": "east", "workerIds": {"min": 5, "max": 7}}));
        assert_eq!(spec_afterwards(&shared, json!({})), json!({"cluster": "east"}));
        assert_eq!(spec_afterwards(&pool(Value::Null), json!({})), json!({}));
    }
}
