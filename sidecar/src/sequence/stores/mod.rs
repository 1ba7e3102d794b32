//! Counts that live in the application's PostgreSQL, MySQL or Redis, where an older generator may share them.
//!
//! The drivers carry out a [`StoreCall`] and decide nothing. They run on a thread of their own, which starts at first
//! use, so that nothing they do, not even a panic, stops IDs or the lease.

mod address;
mod connection;
mod failure;
mod mysql;
mod parameters;
mod place;
mod pool;
mod postgres;
mod redis;
mod sentinel_url;
mod socket;
mod sql;
mod tls;
mod url_error;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use snowlease_core::sequence::store::{Store, StoreCall, StoreError, StoreFault, StoreReply};
use snowlease_core::sequence::stored::StoreKind;
use tokio::runtime::{Builder, Handle};

use failure::{driver_panicked, fault};
pub use place::Place;
use pool::Pool;

const THREAD: &str = "stores";
/// For a whole call, with its wait for a connection.
const CALL_LIMIT: Duration = Duration::from_secs(30);

pub struct Stores {
    secrets: PathBuf,
    thread: Mutex<Option<Handle>>,
    pools: Mutex<HashMap<(StoreKind, String), Arc<Pool>>>,
}

impl Stores {
    /// `secrets` has a folder for each Secret.
    pub fn new(secrets: PathBuf) -> Self {
        Self { secrets, thread: Mutex::default(), pools: Mutex::default() }
    }

    /// Returns within [`CALL_LIMIT`]. After an error the call may have taken effect, or may still do so.
    pub async fn call(&self, place: Place, call: StoreCall) -> Result<StoreReply, StoreError> {
        let thread = self.thread().map_err(|error| {
            fault(StoreFault::Unreachable, format!("the thread for its driver cannot be started: {error}"))
        })?;
        let mut task = thread.spawn(self.pool(&place.store, &thread).call(place, call));
        match tokio::time::timeout(CALL_LIMIT, &mut task).await {
            Ok(ended) => ended.unwrap_or_else(|_| Err(driver_panicked())),
            Err(_) => {
                task.abort();
                Err(fault(StoreFault::Busy, format!("it did not get to this call within {} s", CALL_LIMIT.as_secs())))
            }
        }
    }

    fn thread(&self) -> std::io::Result<Handle> {
        let mut thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(running) = &*thread {
            return Ok(running.clone());
        }
        let (started, handle) = std::sync::mpsc::channel();
        std::thread::Builder::new().name(THREAD.into()).spawn(move || {
            // Only this thread holds the runtime, because to drop one inside another is a panic.
            match Builder::new_current_thread().enable_all().thread_name(THREAD).build() {
                Ok(runtime) => {
                    let _ = started.send(Ok(runtime.handle().clone()));
                    runtime.block_on(std::future::pending())
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        Ok(thread.insert(handle.recv().map_err(std::io::Error::other)??).clone())
    }

    fn pool(&self, store: &Store, thread: &Handle) -> Arc<Pool> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let pool = pools.entry((store.kind, store.secret.clone())).or_insert_with(|| {
            let pool = Arc::new(Pool::new(store.kind, self.secrets.join(&store.secret)));
            thread.spawn(pool.clone().close_spares());
            pool
        });
        pool.clone()
    }
}

/// Makes every panic end the process, so that no background work dies unnoticed. Only a driver's is survived.
pub fn abort_on_panics_outside_drivers() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() == Some(THREAD) {
            // Its message is left out, because it might quote a credential.
            tracing::error!(at = panic.location().map(ToString::to_string), "a store's driver panicked");
        } else {
            report(panic);
            std::process::abort();
        }
    }));
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    /// Runs itself again, as the process that panics.
    #[test]
    fn only_a_panic_on_the_drivers_thread_is_survived() {
        if let Ok(thread) = std::env::var("PANIC_ON") {
            abort_on_panics_outside_drivers();
            return assert!(std::thread::Builder::new().name(thread).spawn(|| panic!()).unwrap().join().is_err());
        }
        let folder = tempfile::tempdir().unwrap();
        let panic_on = |thread| {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            again.arg("only_a_panic_on_the_drivers_thread").env("PANIC_ON", thread).current_dir(&folder);
            again.output().unwrap().status
        };
        assert!(panic_on(THREAD).success());
        assert_eq!(panic_on("control").signal(), Some(libc::SIGABRT));
    }
}
