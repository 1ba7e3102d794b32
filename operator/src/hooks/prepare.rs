//! Before an install or upgrade: check the pools while nothing has changed, then bring the CRDs up to date,
//! which Helm itself never does.
//!
//! CRDs only move forward. An older schema would make the API server drop the newer fields of every lease at its next
//! write, so a CRD stamped with a later version is left alone.

use std::time::Duration;

use anyhow::{Context, ensure};
use backon::{ConstantBuilder, Retryable};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, Patch, PatchParams};
use kube::runtime::wait::{Condition, conditions};
use kube::{Client, ResourceExt};
use semver::Version;
use snowlease_core::lease::edit::Release;

use super::check;
use crate::client::bounded;

/// Helm 4 applies `crds/` at each install. Under another name, a reinstall of a newer chart would conflict with us.
const FIELD_MANAGER: &str = "helm";
const VERSION_ANNOTATION: &str = "snowlease.dev/version";
const RETRY: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(60);

pub async fn run(client: Client, options: check::Options) -> anyhow::Result<()> {
    check::run(client.clone(), Release::InstallOrUpgrade, options).await?;
    let (api, version) = (Api::all(client), Version::parse(env!("CARGO_PKG_VERSION"))?);
    for definition in snowlease_crds::definitions() {
        let attempt = || apply(&api, definition.clone(), &version);
        attempt.retry(RETRY).await.with_context(|| format!("cannot apply the CRD {}", definition.name_any()))?;
    }
    Ok(())
}

async fn apply(
    api: &Api<CustomResourceDefinition>,
    mut definition: CustomResourceDefinition,
    version: &Version,
) -> anyhow::Result<()> {
    let name = definition.name_any();
    if let Some(installed) = bounded(api.get_opt(&name)).await? {
        if let Some(later) = stamp(&installed).filter(|stamp| stamp > version) {
            tracing::info!(name, version = %later, "kept a CRD of a later version");
            return Ok(());
        }
        definition.metadata.resource_version = installed.resource_version();
    }
    definition.annotations_mut().insert(VERSION_ANNOTATION.into(), version.to_string());
    let parameters = PatchParams::apply(FIELD_MANAGER).force();
    let applied = bounded(api.patch(&name, &parameters, &Patch::Apply(definition))).await?;
    ensure!(conditions::is_crd_established().matches_object(Some(&applied)), "the API server has not established it");
    tracing::info!(name, %version, "applied a CRD");
    Ok(())
}

fn stamp(definition: &CustomResourceDefinition) -> Option<Version> {
    definition.annotations().get(VERSION_ANNOTATION)?.parse().ok()
}
