//! The pools and namespaces that pods are checked against.
//!
//! A pod is admitted from the caches, so that creating it costs no further API call. It is refused only after a live
//! read, so that a pool or a namespace label made a moment ago counts.

use std::fmt::Debug;
use std::hash::Hash;
use std::pin::pin;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, ApiResource, DynamicObject, ListParams};
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use snowlease_crds::WorkerIdPool;
use snowlease_crds::api::within;

use super::pools;
use super::refusal::Refusal;
use crate::client::bounded;
use crate::clock;
use crate::health::Pulses;
use crate::watch::changes_in;

/// The API server lets a pool in unchecked if the webhook takes 3 seconds.
const POOL_LIST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Directory {
    pools: Api<DynamicObject>,
    namespaces: Api<PartialObjectMeta<Namespace>>,
    cached_pools: Store<DynamicObject>,
    cached_namespaces: Store<PartialObjectMeta<Namespace>>,
}

fn pool_resource() -> ApiResource {
    ApiResource::erase::<WorkerIdPool>(&())
}

impl Directory {
    /// Also returns the task that keeps the caches current.
    pub fn new(client: Client, pulses: Pulses) -> (Self, impl Future<Output = anyhow::Result<()>> + use<>) {
        let (pools, namespaces) = (Writer::new(pool_resource()), Writer::default());
        let directory = Self {
            pools: Api::all_with(client.clone(), &pool_resource()),
            namespaces: Api::all(client),
            cached_pools: pools.as_reader(),
            cached_namespaces: namespaces.as_reader(),
        };
        let both = futures::future::join(
            mirror(directory.pools.clone(), pools, pulses.clone()),
            mirror(directory.namespaces.clone(), namespaces, pulses),
        );
        (directory, both.map(|_| Ok(())))
    }

    /// Read live, so that a pool which was narrowed a moment ago counts as narrow. Failing that, from the cache.
    pub async fn all_pools(&self) -> Vec<DynamicObject> {
        match within(POOL_LIST_TIMEOUT, self.pools.list(&ListParams::default())).await {
            Ok(live) => live.items,
            Err(error) => {
                tracing::warn!(%error, "cannot list the pools, so a pool is checked against the cached ones");
                self.cached_pools.state().iter().map(|pool| DynamicObject::clone(pool)).collect()
            }
        }
    }

    pub async fn check(&self, pool: &str, namespace: &str) -> Result<(), Refusal> {
        if let Some(pool) = self.cached_pools.get(&ObjectRef::new_with(pool, pool_resource()))
            && let Some(cached) = self.cached_namespaces.get(&ObjectRef::new(namespace))
            && pools::admit_pod(&pool, namespace, cached.labels(), clock::wall()).is_ok()
        {
            return Ok(());
        }
        // A list, not a get: the label's text is not yet validated, and so must stay out of the URL.
        let all = bounded(self.pools.list(&ListParams::default())).await?;
        let Some(found) = all.iter().find(|candidate| candidate.name_any() == pool) else {
            let known = all.iter().map(ResourceExt::name_any).collect();
            return Err(Refusal::UnknownPool { pool: pool.into(), known });
        };
        let live = bounded(self.namespaces.get(namespace)).await?;
        pools::admit_pod(found, namespace, live.labels(), clock::wall())
    }
}

async fn mirror<K>(api: Api<K>, mut cache: Writer<K>, pulses: Pulses)
where
    K: Resource<DynamicType: Clone + Eq + Hash> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let mut events = pin!(changes_in(api, watcher::Config::default(), &pulses));
    while let Some(event) = events.next().await {
        cache.apply_watcher_event(&event.modify(|object| {
            let metadata = object.meta_mut();
            metadata.managed_fields = None;
            metadata.annotations = None;
        }));
    }
}
