//! Finds the cluster as kubectl does, and reads from it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueHint;
use clap_complete::ArgValueCandidates;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use snowlease_core::lease::model::Lease;
use snowlease_crds::api::{ApiError, Dated, DatedApi};
use snowlease_crds::{POOL_LABEL, WorkerIdLease, WorkerIdPool};

use crate::cli::object_name;

pub const OPERATOR: &str = "snowlease-operator";
const READ_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Target {
    /// The kubeconfig file, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, instead of its current one
    #[arg(long, global = true, value_name = "NAME", add = ArgValueCandidates::new(crate::completion::contexts))]
    context: Option<String>,
    /// Look only at this namespace's pods and sequences
    #[arg(short, long, global = true, value_name = "NAME", value_parser = object_name)]
    pub namespace: Option<String>,
    /// Look at every namespace, which is the default
    #[arg(short = 'A', long, global = true, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl Target {
    pub async fn connect(&self) -> Result<Cluster> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let unusable = "there is no cluster to ask; check --kubeconfig, --context and $KUBECONFIG";
        let is_chosen = self.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
        let mut config = match &self.kubeconfig {
            Some(file) => {
                let file = Kubeconfig::read_from(file).context(unusable)?;
                Config::from_custom_kubeconfig(file, &options).await.context(unusable)?
            }
            // In a pod, a fault in what the user chose must not lead to the pod's own cluster.
            None if !is_chosen && Config::incluster().is_ok() => Config::infer().await.context(unusable)?,
            None => Config::from_kubeconfig(&options).await.context(unusable)?,
        };
        config.default_retry = false;
        config.read_timeout = Some(READ_TIMEOUT);
        let address = config.cluster_url.to_string();
        let client = Client::try_from(config).context("the kubeconfig's address or credentials are unusable")?;
        Ok(Cluster { client, address, namespace: self.namespace.clone() })
    }
}

pub struct Cluster {
    pub client: Client,
    pub address: String,
    pub namespace: Option<String>,
}

impl Cluster {
    pub fn api<K: Resource<DynamicType = ()> + Clone + DeserializeOwned>(
        &self,
        namespace: Option<&str>,
    ) -> DatedApi<K> {
        match namespace {
            Some(namespace) => DatedApi::namespaced(self.client.clone(), namespace),
            None => DatedApi::all(self.client.clone()),
        }
    }

    /// `None` if there is no such object.
    pub async fn find<K>(&self, namespace: Option<&str>, name: &str) -> Result<Option<K>, ApiError>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned,
    {
        match self.api(namespace).get(name).await {
            Ok(reply) => Ok(Some(reply.value)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn list<K>(&self, namespace: Option<&str>, params: ListParams) -> Result<Dated<Vec<K>>, ApiError>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned,
    {
        self.api(namespace).list_all(params).await
    }

    /// The operator's Deployment, in whichever namespace it is.
    pub async fn operator(&self) -> Result<Option<Deployment>, ApiError> {
        let named = ListParams::default().fields(&format!("metadata.name={OPERATOR}"));
        Ok(self.list(None, named).await?.value.into_iter().next())
    }

    /// The pools with these names, or with no names all of them.
    pub async fn pools(&self, names: &[String]) -> Result<Dated<Vec<WorkerIdPool>>> {
        let mut pools = match self.list::<WorkerIdPool>(None, ListParams::default()).await {
            Err(error) if error.is_not_found() => {
                bail!("snowlease is not installed on {}; install its chart, or check --context", self.address)
            }
            other => other.with_context(|| format!("the pools of {} cannot be read", self.address))?,
        };
        let known: Vec<_> = pools.value.iter().map(ResourceExt::name_any).collect();
        if let Some(name) = names.iter().find(|name| !known.contains(name)) {
            bail!("there is no pool {name:?}; the pools are [{}]", known.join(", "));
        }
        pools.value.retain(|pool| names.is_empty() || names.contains(&pool.name_any()));
        Ok(pools)
    }

    pub async fn leases(&self, pool: &str) -> Result<Vec<Lease>> {
        let leases = self.list::<WorkerIdLease>(None, ListParams::default().fields(&format!("spec.pool={pool}"))).await;
        let leases = leases.with_context(|| format!("the leases of the pool {pool:?} cannot be read"))?;
        Ok(leases.value.into_iter().map(Lease::from).collect())
    }

    /// The pods that opt in.
    pub async fn pods(&self) -> Result<Vec<Pod>, ApiError> {
        Ok(self.list(self.namespace.as_deref(), ListParams::default().labels(POOL_LABEL)).await?.value)
    }
}

/// Whether a pod has neither finished nor been told to.
pub fn is_live(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    pod.metadata.deletion_timestamp.is_none() && !matches!(phase, Some("Succeeded" | "Failed"))
}
