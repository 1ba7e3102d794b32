//! The API server's storage: compare-and-swap, the CEL rules and the admission policy.
//!
//! As on the real one, a write that changes nothing keeps its version, and a create drops the status.

use std::collections::BTreeMap;
use std::rc::Rc;

use snowlease_core::id::workers::WorkerId;
use snowlease_core::lease::allocator::Ledger;
use snowlease_core::lease::model::{Holder, Lease, Spec, Status, Version};
use snowlease_core::lease::pool::Pool;

#[derive(Clone, Debug)]
pub struct PoolObject {
    /// Tells a pool from the one of the same name that was deleted.
    pub uid: Version,
    pub pool: Pool,
    pub ready: bool,
    pub ledger: Ledger,
}

/// All that a snapshot holds.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub pool: Option<Rc<PoolObject>>,
    pub leases: BTreeMap<WorkerId, Rc<Lease>>,
    /// Oldest first.
    pub pods: Vec<Rc<Holder>>,
    revision: u64,
}

/// What watches are told.
pub enum Change {
    Lease { before: Option<Rc<Lease>>, after: Rc<Lease> },
    LeaseDeleted { before: Rc<Lease>, version: Version },
    Pool,
    Pods,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer<'a> {
    Pod(&'a str),
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Conflict,
    Rule(&'static str),
}

#[derive(Default)]
pub struct Api {
    pub objects: Objects,
    pub changes: Vec<Change>,
    has_rules: bool,
    pub restores: u64,
}

impl Api {
    pub fn new(has_rules: bool) -> Self {
        Self { has_rules, ..Self::default() }
    }

    /// Versions may go back at a restore, but none is ever used for two states: that would void compare-and-swap itself.
    fn next_version(&mut self) -> Version {
        self.objects.revision += 1;
        Version(self.objects.revision * 100 + self.restores)
    }

    pub fn restore(&mut self, snapshot: &Objects, bumps_revision: bool) {
        let revision = if bumps_revision { self.objects.revision } else { 0 }.max(snapshot.revision);
        self.objects = Objects { revision, ..snapshot.clone() };
        self.restores += 1;
    }

    pub fn has_pod(&self, uid: &str) -> bool {
        self.objects.pods.iter().any(|pod| pod.uid == uid)
    }

    pub fn add_pod(&mut self, pod: Rc<Holder>) {
        self.objects.pods.push(pod);
        self.changes.push(Change::Pods);
    }

    pub fn remove_pod(&mut self, uid: &str) {
        self.objects.pods.retain(|pod| pod.uid != uid);
        self.changes.push(Change::Pods);
    }

    pub fn create_pool(&mut self, pool: Pool) {
        let uid = self.next_version();
        let ledger = Ledger { version: uid, ..Ledger::default() };
        self.objects.pool = Some(Rc::new(PoolObject { uid, pool, ready: true, ledger }));
        self.changes.push(Change::Pool);
    }

    pub fn delete_pool(&mut self) {
        self.objects.pool = None;
        self.changes.push(Change::Pool);
    }

    pub fn edit_pool(&mut self, edit: impl FnOnce(&mut PoolObject)) {
        let version = self.next_version();
        if let Some(pool) = self.objects.pool.as_mut().map(Rc::make_mut) {
            edit(pool);
            pool.ledger.version = version;
            self.changes.push(Change::Pool);
        }
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.objects.pool.as_ref().map(|pool| &pool.ledger)
    }

    pub fn write_ledger(&mut self, ledger: &Ledger) -> Result<Ledger, Rejection> {
        let stored = self.ledger().filter(|stored| stored.version == ledger.version).ok_or(Rejection::Conflict)?;
        self.require(ledger.fence >= stored.fence, "the pool's floorMs can only rise")?;
        if stored != ledger {
            self.edit_pool(|pool| pool.ledger = ledger.clone());
        }
        self.ledger().cloned().ok_or(Rejection::Conflict)
    }

    pub fn create_lease(&mut self, worker: WorkerId, spec: &Spec) -> Result<Rc<Lease>, Rejection> {
        if self.objects.leases.contains_key(&worker) {
            return Err(Rejection::Conflict);
        }
        Ok(self.put(Lease { worker, version: Version(0), spec: spec.clone(), status: None }))
    }

    pub fn write_spec(&mut self, worker: WorkerId, version: Version, spec: &Spec) -> Result<Rc<Lease>, Rejection> {
        let stored = self.unchanged_since(worker, version, Writer::Operator)?;
        self.require(spec.fence >= stored.spec.fence, "floorMs can only rise")?;
        Ok(self.put(Lease { spec: spec.clone(), status: stored.status.clone(), ..*stored }))
    }

    pub fn write_status(
        &mut self,
        worker: WorkerId,
        version: Version,
        status: &Status,
        writer: Writer<'_>,
    ) -> Result<Rc<Lease>, Rejection> {
        let stored = self.unchanged_since(worker, version, writer)?;
        if let Writer::Pod(uid) = writer {
            self.require(stored.is_held_by(uid), "only the holder writes the status")?;
        }
        self.require(status.start <= status.mark, "startMs must not be above markMs")?;
        match &stored.status {
            Some(old) if old.token == status.token => {
                self.require(status.start == old.start, "an unchanged token keeps its startMs")?;
            }
            Some(old) => self.require(status.start >= old.mark, "a new token must start at or above the old markMs")?,
            None => {}
        }
        Ok(self.put(Lease { spec: stored.spec.clone(), status: Some(status.clone()), ..*stored }))
    }

    /// An administrator's write, which no rule stops.
    pub fn edit_lease(&mut self, worker: WorkerId, edit: impl FnOnce(&mut Lease)) {
        if let Some(stored) = self.objects.leases.get(&worker) {
            let mut lease = Lease::clone(stored);
            edit(&mut lease);
            self.put(lease);
        }
    }

    pub fn delete_lease(&mut self, worker: WorkerId) {
        if let Some(before) = self.objects.leases.remove(&worker) {
            let version = self.next_version();
            self.changes.push(Change::LeaseDeleted { before, version });
        }
    }

    fn unchanged_since(&self, worker: WorkerId, version: Version, writer: Writer<'_>) -> Result<Rc<Lease>, Rejection> {
        let stored = self.objects.leases.get(&worker).ok_or(Rejection::Conflict)?;
        match writer {
            Writer::Pod(_) | Writer::Operator if stored.version == version => Ok(stored.clone()),
            _ => Err(Rejection::Conflict),
        }
    }

    fn require(&self, holds: bool, rule: &'static str) -> Result<(), Rejection> {
        if holds || !self.has_rules { Ok(()) } else { Err(Rejection::Rule(rule)) }
    }

    fn put(&mut self, lease: Lease) -> Rc<Lease> {
        let same = |stored: &&Rc<Lease>| stored.status == lease.status && stored.spec == lease.spec;
        if let Some(stored) = self.objects.leases.get(&lease.worker).filter(same) {
            return stored.clone();
        }
        let after = Rc::new(Lease { version: self.next_version(), ..lease });
        let before = self.objects.leases.insert(after.worker, after.clone());
        self.changes.push(Change::Lease { before, after: after.clone() });
        after
    }
}
