//! Reads `IdSequence` manifests for local mode.
//!
//! The types ignore unknown fields, so that old sidecars can read newer objects. In a manifest such a field is a typing
//! error, and ignoring it would make the sequence count from the wrong place. No API server checks here, so this does.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use snowlease_core::sequence::stored::SequenceSpec;
use snowlease_crds::{IdCounter, IdSequence, IdSequenceSpec, IdSequenceStatus, WorkerIdLease, WorkerIdPool};

/// In one file. A namespace may have as many sequences by default.
const MAX_DOCUMENTS: usize = 4096;

/// The sequences of a YAML file, or of the YAML files in a folder. Objects of other kinds are passed over.
pub fn read(path: &Path) -> anyhow::Result<Vec<IdSequence>> {
    let cannot_use = |path: &Path| format!("cannot use {}", path.display());
    let mut sequences = Vec::new();
    for file in files_at(path).with_context(|| cannot_use(path))? {
        sequences.extend(read_file(&file).with_context(|| cannot_use(&file))?);
    }
    ensure!(!sequences.is_empty(), "{}: it has no object of kind IdSequence", cannot_use(path));
    Ok(sequences)
}

fn files_at(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        let file = entry?.path();
        if matches!(file.extension().and_then(|ending| ending.to_str()), Some("yaml" | "yml" | "json")) {
            files.push(file);
        }
    }
    Ok(files)
}

fn read_file(file: &Path) -> anyhow::Result<Vec<IdSequence>> {
    let options = serde_saphyr::options! { budget: serde_saphyr::budget! { max_documents: MAX_DOCUMENTS } };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&std::fs::read_to_string(file)?, options)
        .map_err(|error| anyhow::anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
        .context("it must be YAML or JSON, with a line of --- between objects")?;
    sequences_among(&documents)
}

fn sequences_among(objects: &[Value]) -> anyhow::Result<Vec<IdSequence>> {
    let mut sequences = Vec::new();
    for object in objects {
        if object["kind"] == *IdSequence::kind(&()) {
            sequences.push(read_sequence(object)?);
        } else if let Some(items) = object["items"].as_array() {
            let listed = sequences_among(items)?;
            // A field that is indented too little for its item lands on the list.
            if !listed.is_empty() {
                read_strictly::<List>(object).context("the list of sequences is malformed")?;
            }
            sequences.extend(listed);
        } else {
            check_is_another_kind(object)?;
        }
    }
    Ok(sequences)
}

/// Refuses an object that was meant to be a sequence, or a part of one.
fn check_is_another_kind(object: &Value) -> anyhow::Result<()> {
    let has_our_version = object["apiVersion"].as_str().is_some_and(|text| text.to_lowercase().contains("snowlease"));
    let Some(kind) = object["kind"].as_str() else {
        let is_part_of_one = has_our_version || object.get("spec").is_some();
        ensure!(!is_part_of_one, "an object lacks the field kind; a sequence needs `kind: IdSequence`");
        return Ok(());
    };
    let our_other_kinds = [IdCounter::kind(&()), WorkerIdLease::kind(&()), WorkerIdPool::kind(&())];
    let sounds_like_ours = kind.to_lowercase().replace(['-', '_', ' '], "").starts_with("idseq");
    if (has_our_version || sounds_like_ours) && !our_other_kinds.contains(&kind.into()) {
        bail!("the field kind is {kind:?}, which snowlease does not have; a sequence needs `kind: IdSequence`");
    }
    Ok(())
}

/// Every field that `kubectl get idsequence NAME -o yaml` prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    api_version: Option<String>,
    #[serde(rename = "kind")]
    _kind: String,
    metadata: Option<ObjectMeta>,
    /// Not the object's own spec type, which is flattened, and so hides the fields that it ignores.
    spec: Option<SequenceSpec>,
    #[serde(rename = "status")]
    _status: Option<IdSequenceStatus>,
}

/// What kubectl prints around several objects.
#[derive(Deserialize)]
struct List {
    #[serde(rename = "apiVersion")]
    _api_version: Option<String>,
    #[serde(rename = "kind")]
    _kind: Option<String>,
    #[serde(rename = "metadata")]
    _metadata: Option<kube::api::ListMeta>,
    #[serde(rename = "items")]
    _items: Value,
}

fn read_sequence(object: &Value) -> anyhow::Result<IdSequence> {
    if let Some(field) = ["format", "keyPattern"].into_iter().find(|field| object["spec"][field].is_object()) {
        bail!("spec.{field} begins with a brace, which YAML reads as a map; put it in quotes");
    }
    let manifest: Manifest = read_strictly(object).with_context(|| match object["metadata"]["name"].as_str() {
        Some(name) => format!("the sequence {name} is malformed"),
        None => "an IdSequence is malformed".to_owned(),
    })?;
    let version = IdSequence::api_version(&());
    ensure!(manifest.api_version.as_deref() == Some(&version), "an IdSequence needs the apiVersion {version}");
    let name = manifest.metadata.and_then(|metadata| metadata.name).context("an IdSequence needs metadata.name")?;
    // The annotations and the status tell of a cluster's count, not of this folder's.
    Ok(IdSequence::new(&name, IdSequenceSpec { settings: manifest.spec.unwrap_or_default() }))
}

/// Names the first field that `T` lacks or cannot read.
fn read_strictly<T: DeserializeOwned>(object: &Value) -> anyhow::Result<T> {
    let mut unknown = Vec::new();
    // The library marks each optional level of a path with a `?`.
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(path.to_string().replace("?.", ""));
    let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(object, &mut note))?;
    if let Some(field) = unknown.first() {
        bail!("it has the unknown field {field}; check its spelling and its indentation");
    }
    Ok(read)
}
