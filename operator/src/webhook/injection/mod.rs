//! Injection: a plain function from a pod's JSON to the patch that gives it the sidecar.
//!
//! The patch only adds, so fields that are newer than this program survive. A patched pod gets an empty patch, so the
//! API server may call again after another injector has run, and then only that injector's containers gain the socket.
//! A sidecar that is there already, as in a pod restored from a backup, is never changed.

mod annotations;
mod quantity;
mod sidecar;
#[cfg(test)]
mod tests;

use json_patch::Patch;
use serde_json::{Value, json};
use snowlease_crds::POOL_LABEL;
use snowlease_crds::pod::{CONTAINER, HTTP_SOCKET, POOL_VARIABLE, SOCKET_FOLDER, SOCKET_VARIABLE};

use self::annotations::Settings;
use self::sidecar::SOCKET_VOLUME;
pub use self::sidecar::Template;
use super::refusal::Refusal;

/// Where one of these is a native sidecar, the pod has no network between its mesh's init container and its start.
const MESH_PROXIES: [&str; 4] = ["istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane"];

#[derive(Debug, Default)]
pub struct Injection {
    pub patch: Patch,
    /// The pool that the patch makes this pod join, which the caller has yet to check.
    pub joins: Option<String>,
    pub warnings: Vec<String>,
}

pub fn inject(pod: &Value, template: &Template) -> Result<Injection, Refusal> {
    let mut injection = Injection::default();
    let Some(pool) = pod["metadata"]["labels"][POOL_LABEL].as_str() else { return Ok(injection) };
    let spec = &pod["spec"];
    let mut additions = Additions::default();
    if let Some(sidecar) = named(&spec["initContainers"], CONTAINER).filter(|container| is_native_sidecar(container)) {
        check_same_pool(sidecar, pool)?;
        if named(&spec["volumes"], SOCKET_VOLUME).is_some() {
            share_socket(spec, &mut additions)?;
        }
    } else {
        let settings = Settings::read(pod, template)?;
        // First, because adding the sidecar shifts the indexes of the init containers.
        share_socket(spec, &mut additions)?;
        add_sidecar(spec, pool, template, &settings, &mut additions)?;
        injection.joins = Some(pool.into());
        injection.warnings = settings.warnings;
    }
    injection.patch = serde_json::from_value(additions.0.into())?;
    Ok(injection)
}

fn add_sidecar(
    spec: &Value,
    pool: &str,
    template: &Template,
    settings: &Settings,
    additions: &mut Additions,
) -> Result<(), Refusal> {
    if spec["os"]["name"] == "windows" {
        return Err(Refusal::UnfitPod(format!("it runs only on Linux; remove the label {POOL_LABEL}")));
    }
    if containers(spec).any(|(_, container)| container["name"] == CONTAINER) {
        return Err(Refusal::UnfitPod(format!("the pod has a container named {CONTAINER}; rename that one")));
    }
    let volumes = sidecar::volumes(settings);
    let mut names = volumes.iter().filter_map(|volume| volume["name"].as_str());
    if let Some(name) = names.find(|name| named(&spec["volumes"], name).is_some()) {
        return Err(Refusal::UnfitPod(format!("the pod has a volume named {name}; rename that one")));
    }
    let container = sidecar::container(pool, template, settings, spec["securityContext"]["runAsUser"] == 0);
    let missing = template.image_pull_secrets.iter().filter(|name| named(&spec["imagePullSecrets"], name).is_none());
    additions.insert("/spec", spec, "initContainers", position(spec, settings), vec![container]);
    additions.append("/spec", spec, "volumes", volumes);
    additions.append("/spec", spec, "imagePullSecrets", missing.map(|name| json!({"name": name})).collect());
    Ok(())
}

/// As early as the API server can be reached, so that the init containers that follow can draw IDs.
fn position(spec: &Value, settings: &Settings) -> usize {
    let must_precede = |container: &Value| {
        let name = container["name"].as_str().unwrap_or_default();
        settings.start_after.as_deref() == Some(name) || (is_native_sidecar(container) && MESH_PROXIES.contains(&name))
    };
    items(&spec["initContainers"]).iter().rposition(must_precede).map_or(0, |index| index + 1)
}

fn share_socket(spec: &Value, additions: &mut Additions) -> Result<(), Refusal> {
    let at_socket_folder =
        |mount: &&Value| mount["mountPath"].as_str().is_some_and(|path| path.trim_end_matches('/') == SOCKET_FOLDER);
    for (path, container) in containers(spec).filter(|(_, container)| container["name"] != CONTAINER) {
        match items(&container["volumeMounts"]).iter().find(at_socket_folder) {
            // Connecting works on a read-only mount; replacing the socket does not.
            None => {
                let mount = json!({"name": SOCKET_VOLUME, "mountPath": SOCKET_FOLDER, "readOnly": true});
                additions.append(&path, container, "volumeMounts", vec![mount]);
            }
            Some(mount) if mount["name"] == SOCKET_VOLUME => {}
            Some(mount) => {
                return Err(Refusal::UnfitPod(format!(
                    "the container {} mounts the volume {} at {SOCKET_FOLDER}, where the sockets go; move that mount",
                    container["name"], mount["name"]
                )));
            }
        }
        if named(&container["env"], SOCKET_VARIABLE).is_none() {
            let variable = json!({"name": SOCKET_VARIABLE, "value": format!("{SOCKET_FOLDER}/{HTTP_SOCKET}")});
            // At the front, so that the app's own variables can refer to it.
            additions.insert(&path, container, "env", 0, vec![variable]);
        }
    }
    Ok(())
}

fn check_same_pool(sidecar: &Value, pool: &str) -> Result<(), Refusal> {
    match named(&sidecar["env"], POOL_VARIABLE).and_then(|variable| variable["value"].as_str()) {
        Some(other) if other != pool => Err(Refusal::UnfitPod(format!(
            "the pod is labelled for the pool {pool:?} but holds a sidecar for {other:?}; \
             remove the {CONTAINER} container with its volumes, or put the label back"
        ))),
        _ => Ok(()),
    }
}

#[derive(Default)]
struct Additions(Vec<Value>);

impl Additions {
    /// Inserts into the list `field` of `parent`, which lies at `path`. At most one call for each list.
    fn insert(&mut self, path: &str, parent: &Value, field: &str, index: usize, values: Vec<Value>) {
        if parent[field].is_array() {
            for (index, value) in (index..).zip(values) {
                self.0.push(json!({"op": "add", "path": format!("{path}/{field}/{index}"), "value": value}));
            }
        } else if !values.is_empty() {
            self.0.push(json!({"op": "add", "path": format!("{path}/{field}"), "value": values}));
        }
    }

    fn append(&mut self, path: &str, parent: &Value, field: &str, values: Vec<Value>) {
        self.insert(path, parent, field, items(&parent[field]).len(), values);
    }
}

/// Every container of a pod's spec, with its JSON pointer.
fn containers(spec: &Value) -> impl Iterator<Item = (String, &Value)> {
    ["initContainers", "containers"].into_iter().flat_map(|list| {
        items(&spec[list]).iter().enumerate().map(move |(index, item)| (format!("/spec/{list}/{index}"), item))
    })
}

fn is_native_sidecar(container: &Value) -> bool {
    container["restartPolicy"] == "Always"
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    items(list).iter().find(|item| item["name"] == name)
}
