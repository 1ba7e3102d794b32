//! Databases and Redis servers. None tells anyone when it has lost writes, beyond what the real one would.

use snowlease_core::sequence::store::{Search, Sighting, Store, StoreCall, StoreError, StoreFault, StoreReply};
use snowlease_core::sequence::stored::{Identity, StoreKind};

use crate::dice::Dice;

/// What Redis keeps beside the count, for one counter.
#[derive(Clone)]
struct Guard {
    counter: String,
    run: u32,
    epoch: u32,
    is_vouched_for: bool,
    last: i64,
}

/// What a backup holds.
#[derive(Clone)]
struct Data {
    count: i64,
    /// A table whose rows may not be inserted has its row all the same.
    is_absent: bool,
    guard: Option<Guard>,
}

const EMPTY: Data = Data { count: 1, is_absent: true, guard: None };

#[derive(Clone)]
pub struct Server {
    run: u32,
    data: Data,
    backup: Data,
}

pub struct Stores {
    servers: Vec<Server>,
    /// By a Secret's number: the servers that its url leads to. There are two during a fork.
    routes: Vec<Vec<usize>>,
    /// The last number given to a run or an epoch.
    named: u32,
    /// For that time, every call fails in this way.
    pub fault: Option<(StoreFault, std::ops::Range<i64>)>,
}

impl Default for Stores {
    fn default() -> Self {
        Self {
            servers: vec![Server { run: 0, data: EMPTY, backup: EMPTY }],
            routes: vec![vec![0]],
            named: 0,
            fault: None,
        }
    }
}

impl Stores {
    fn name(&mut self) -> u32 {
        self.named += 1;
        self.named
    }

    fn newest_route(&mut self) -> &mut Vec<usize> {
        let last = self.routes.len() - 1;
        &mut self.routes[last]
    }

    /// One of the servers that the newest Secret leads to.
    pub fn any_server(&mut self, dice: &mut Dice) -> usize {
        dice.among(self.newest_route()).unwrap_or(0)
    }

    pub fn back_up(&mut self, server: usize) {
        self.servers[server].backup = self.servers[server].data.clone();
    }

    pub fn load_backup(&mut self, server: usize) {
        self.servers[server].data = self.servers[server].backup.clone();
    }

    pub fn restart(&mut self, server: usize) {
        self.servers[server].run = self.name();
    }

    pub fn lose_key(&mut self, server: usize, with_guard: bool) {
        let data = &mut self.servers[server].data;
        data.count = 1;
        data.is_absent = true;
        data.guard.take_if(|_| with_guard);
    }

    /// A second server starts from this one's backup.
    fn copy(&mut self, server: usize) -> usize {
        let backup = self.servers[server].backup.clone();
        let copy = Server { run: self.name(), data: backup.clone(), backup };
        self.servers.push(copy);
        self.servers.len() - 1
    }

    pub fn fork(&mut self, server: usize) {
        let copy = self.copy(server);
        *self.newest_route() = vec![server, copy];
    }

    pub fn end_fork(&mut self, dice: &mut Dice) {
        let survivor = self.any_server(dice);
        *self.newest_route() = vec![survivor];
    }

    /// Returns the number of a new Secret, which leads to this server, or to one that starts from its backup.
    pub fn add_secret(&mut self, server: usize, leads_to_copy: bool) -> usize {
        let server = if leads_to_copy { self.copy(server) } else { server };
        self.routes.push(vec![server]);
        self.routes.len() - 1
    }

    /// Another generator's fetch. Returns where the count stood.
    pub fn add_for_another(&mut self, server: usize, amount: i64) -> i64 {
        self.servers[server].data.is_absent = false;
        self.servers[server].data.count += amount;
        self.servers[server].data.count - amount
    }

    pub fn answer(
        &mut self,
        store: &Store,
        counter: &str,
        call: &StoreCall,
        now: i64,
        dice: &mut Dice,
    ) -> Result<StoreReply, StoreError> {
        if let Some((fault, _)) = self.fault.clone().filter(|(_, span)| span.contains(&now)) {
            return Err(StoreError { fault, cause: "a fault".into() });
        }
        let route = &self.routes[store.secret.parse().unwrap_or(0)];
        let (server, epoch) = (dice.among(route).unwrap_or(0), self.name());
        let Server { run, data: Data { count, is_absent, guard }, .. } = &mut self.servers[server];
        let run = if store.trusts_restarts { 0 } else { *run };

        *is_absent &= store.kind == StoreKind::Redis || store.inserts_rows;
        let lacks_row = *is_absent && store.kind.is_sql();

        let is_sound = |guard: &Guard| {
            guard.counter == counter
                && guard.run == run
                && (!guard.is_vouched_for || (!*is_absent && guard.last <= *count))
        };
        if store.kind != StoreKind::Redis {
            *guard = None;
        } else if !guard.as_ref().is_some_and(is_sound) {
            *guard = Some(Guard { counter: counter.into(), run, epoch, is_vouched_for: false, last: 0 });
        }
        let identity = Identity(format!("{run}.{}", guard.as_ref().map_or(0, |guard| guard.epoch)));
        let has_noticed_loss = |guard: &Option<Guard>| guard.as_ref().is_some_and(|guard| !guard.is_vouched_for);

        match call {
            StoreCall::Look | StoreCall::Search(_) => {}
            StoreCall::Add(..) | StoreCall::Raise { vouches_for: None, .. } if lacks_row => {}
            StoreCall::Add(add, required) => {
                let is_right_store = required.as_ref().is_none_or(|required| *required == identity);
                if is_right_store && !has_noticed_loss(guard) && (add.lowest..=add.highest).contains(count) {
                    *count += add.amount;
                    guard.iter_mut().for_each(|guard| guard.last = *count);
                    return Ok(StoreReply::Added { stood: *count - add.amount });
                }
            }
            StoreCall::Raise { to, vouches_for } => {
                *count = (*count).max(*to);
                *is_absent = false;
                if let Some(guard) = guard.as_mut().filter(|_| vouches_for.as_ref() == Some(&identity)) {
                    guard.is_vouched_for = true;
                    guard.last = *count;
                }
            }
        }
        let has_noticed_loss = has_noticed_loss(guard) || *is_absent;
        // A server has no other keys.
        let search =
            if *is_absent && matches!(call, StoreCall::Search(_)) { Search::FoundNone } else { Search::NotMade };
        Ok(StoreReply::Stands(Sighting { next: *count, identity, has_noticed_loss, is_absent: *is_absent, search }))
    }
}
