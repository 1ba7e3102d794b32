//! What the watches have shown, and the plan for each pool that follows from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::ResourceExt;
use kube::core::SelectorExt;
use snowlease_core::lease::allocator::{Allocator, Plan, Surroundings, Wait};
use snowlease_core::lease::model::{Holder, Lease};
use snowlease_core::lease::pool::Pool;
use snowlease_core::time::UnixMs;
use snowlease_crds::WorkerIdPool;
use snowlease_crds::api::version_of;

use super::readiness::{self, Unready};
use super::watches::{Applicant, Change, NamespaceLabels, Update};

/// Each map is `None` until its first full list.
#[derive(Default)]
pub struct Cache {
    pools: Option<BTreeMap<String, WorkerIdPool>>,
    pods: Option<HashMap<String, Applicant>>,
    namespaces: Option<HashMap<String, NamespaceLabels>>,
    has_leases: bool,
    allocators: BTreeMap<String, Allocator>,
    /// The UID of the pool that each allocator last served.
    served: HashMap<String, Option<String>>,
}

/// One pool's part of a round. The pool may be a name that pods ask for and nothing has.
pub struct Planned {
    pub name: String,
    /// `None` if it is missing or impossible.
    pub pool: Option<Pool>,
    pub readiness: Result<(), Unready>,
    pub plan: Plan,
}

impl Cache {
    pub fn pod_count(&self) -> usize {
        self.pods.as_ref().map_or(0, HashMap::len)
    }

    pub fn pod(&self, uid: &str) -> Option<&Applicant> {
        self.pods.as_ref()?.get(uid)
    }

    pub fn pool(&self, name: &str) -> Option<&WorkerIdPool> {
        self.pools.as_ref()?.get(name)
    }

    pub fn allocator(&mut self, pool: &str) -> &mut Allocator {
        self.allocators.entry(pool.to_owned()).or_default()
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Pool(update) => self.apply_to_pools(*update),
            Change::Lease(update) => self.apply_to_leases(*update),
            Change::Pod(mut update) => {
                if let Update::Put(pod) = &mut *update {
                    pod.since = self.pod(&pod.holder.uid).map_or(pod.since, |known| known.since);
                }
                apply(&mut self.pods, *update, |pod| &pod.holder.uid);
            }
            Change::Namespace(update) => apply(&mut self.namespaces, update, |namespace| &namespace.name),
        }
    }

    fn apply_to_pools(&mut self, update: Update<WorkerIdPool>) {
        match (update, &mut self.pools) {
            (Update::All(pools), known) => {
                *known = Some(pools.into_iter().map(|pool| (pool.name_any(), pool)).collect())
            }
            // A reply may already have shown a later version.
            (Update::Put(pool), Some(known)) => {
                if known.get(&pool.name_any()).is_none_or(|known| version_of(known) < version_of(&pool)) {
                    known.insert(pool.name_any(), pool);
                }
            }
            (Update::Delete(pool), Some(known)) => drop(known.remove(&pool.name_any())),
            (_, None) => {}
        }
    }

    fn apply_to_leases(&mut self, update: Update<(String, Lease)>) {
        match update {
            Update::Put((pool, lease)) => self.allocator(&pool).handle_lease(lease),
            Update::Delete((pool, lease)) => self.allocator(&pool).handle_lease_deleted(lease.worker, lease.version),
            Update::All(leases) => {
                let mut by_pool: BTreeMap<_, _> =
                    self.allocators.keys().map(|pool| (pool.clone(), Vec::new())).collect();
                for (pool, lease) in leases {
                    by_pool.entry(pool).or_default().push(lease);
                }
                for (pool, leases) in by_pool {
                    self.allocator(&pool).handle_leases_listed(leases);
                }
                self.has_leases = true;
            }
        }
    }

    /// Plans nothing until every watch has had its first list.
    pub fn plan(&mut self, now: UnixMs, takes_new_holders: bool) -> Vec<Planned> {
        let (Some(pools), Some(pods), Some(namespaces), true) =
            (&self.pools, &self.pods, &self.namespaces, self.has_leases)
        else {
            return Vec::new();
        };
        self.allocators.retain(|name, allocator| pools.contains_key(name) || allocator.leases().next().is_some());
        self.served.retain(|name, _| pools.contains_key(name));
        let mut applicants: Vec<_> = pods.values().filter(|pod| !pod.has_finished).collect();
        applicants.sort_unstable_by_key(|pod| (pod.since, &pod.holder.uid));
        let mut by_pool: HashMap<&String, Vec<&Holder>> = HashMap::new();
        for pod in applicants {
            by_pool.entry(&pod.pool).or_default().push(&pod.holder);
        }

        let names: BTreeSet<&String> = pools.keys().chain(by_pool.keys().copied()).collect();
        let plan_pool = |name: &String| {
            let pods = by_pool.get(name).map(Vec::as_slice).unwrap_or_default();
            let allocator = self.allocators.entry(name.clone()).or_default();
            let verdict = readiness::judge(name, pools, allocator, now);
            let (Some(object), Some(usable)) = (pools.get(name), verdict.usable) else {
                let has_lease: BTreeSet<_> = allocator
                    .leases()
                    .filter_map(|lease| lease.spec.holder.as_ref())
                    .map(|holder| &holder.uid)
                    .collect();
                let waiting = pods.iter().filter(|pod| !has_lease.contains(&pod.uid));
                let waiting = waiting.map(|&pod| (pod.clone(), Wait::PoolNotReady)).collect();
                let plan = Plan { waiting, ..Plan::default() };
                return Planned { name: name.clone(), pool: None, readiness: verdict.readiness, plan };
            };
            if self.served.insert(name.clone(), object.uid()) != Some(object.uid()) {
                allocator.handle_pool_replaced();
            }
            allocator.handle_ledger(usable.ledger);
            let admits_namespace = |name: &str| {
                namespaces
                    .get(name)
                    .map_or(usable.selector.selects_all(), |found| usable.selector.matches(&found.labels))
            };
            let ready = takes_new_holders && verdict.readiness.is_ok();
            let plan = allocator.poll_plan(&Surroundings {
                pool: &usable.pool,
                ready,
                pods,
                admits_namespace: &admits_namespace,
                now,
            });
            Planned { name: name.clone(), pool: Some(usable.pool), readiness: verdict.readiness, plan }
        };
        names.into_iter().map(plan_pool).collect()
    }
}

fn apply<T>(known: &mut Option<HashMap<String, T>>, update: Update<T>, key: fn(&T) -> &String) {
    match (update, known) {
        (Update::All(all), known) => *known = Some(all.into_iter().map(|item| (key(&item).clone(), item)).collect()),
        (Update::Put(item), Some(known)) => drop(known.insert(key(&item).clone(), item)),
        (Update::Delete(item), Some(known)) => drop(known.remove(key(&item))),
        (_, None) => {}
    }
}
