//! The generator alone, beside `ferroid`'s. Each sits behind a mutex.
//!
//! On Twitter's layout both are held to 244 ns an ID, so they are timed on one with room. The checkpoint's write, which a
//! sidecar makes ten times a second, is left out.

use std::hint::black_box;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, anyhow};
use ferroid::generator::LockSnowflakeGenerator;
use ferroid::time::{MonotonicClock, TWITTER_EPOCH, TimeSource};
use snowlease_core::id::generator::{Request, Window};
use snowlease_core::lease::issuer::{Checkpoint, Issuer};
use snowlease_core::lease::pool::Settings;
use snowlease_core::time::UnixMs;

use crate::figure::{Figure, interleave};
use crate::servers::ROOMY_LAYOUT;
use crate::{clock, sidecar_clock};

const IDS: u32 = 2_000_000;

ferroid::define_snowflake_id!(RoomyId, u64, reserved: 1, timestamp: 41, machine_id: 2, sequence: 20);

/// `ferroid`'s own clock is a number that a thread updates every millisecond. This one asks the system.
struct SystemClock;

impl TimeSource<u64> for SystemClock {
    fn current_millis(&self) -> u64 {
        sidecar_clock::mono().0.unsigned_abs()
    }
}

fn nanoseconds_each(ids_a_call: u32, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let started = clock::now();
    (0..IDS / ids_a_call).try_for_each(|_| call())?;
    Ok(started.elapsed().as_secs_f64() * 1e9 / f64::from(IDS))
}

fn time_ferroid(clock: impl TimeSource<u64>) -> Result<f64> {
    let generator = LockSnowflakeGenerator::<RoomyId, _>::new(0, clock);
    nanoseconds_each(1, || {
        black_box(generator.try_next_id(|_| std::hint::spin_loop()).map_err(|error| anyhow!("{error:?}"))?);
        Ok(())
    })
}

fn time_ours(count: u32) -> Result<f64> {
    let settings = Settings { fields: Some(ROOMY_LAYOUT.into()), ..Settings::default() };
    let pool = settings.check(sidecar_clock::read().wall)?;
    let window = Window { worker: pool.first_worker, start: UnixMs(0), end: UnixMs(i64::MAX), terms: pool.terms };
    let issuer =
        Mutex::new(Issuer::new(String::new(), Checkpoint { window: Some(window), ..Checkpoint::default() }, 1));
    nanoseconds_each(count, || {
        let mut issuer = issuer.lock().unwrap_or_else(PoisonError::into_inner);
        let run = issuer.take(Request::plain(count), sidecar_clock::read(), |_| true);
        let run = run.map_err(|refusal| anyhow!("{refusal:?}"))?;
        anyhow::ensure!(run.len() == count as usize, "the layout's rate cut a batch short");
        run.for_each(|id| _ = black_box(id));
        Ok(())
    })
}

pub fn measure() -> Result<Vec<Figure>> {
    let [one, batched, ticker, system] = interleave(
        7,
        [
            &mut || time_ours(1),
            &mut || time_ours(256),
            &mut || time_ferroid(MonotonicClock::<1>::with_epoch(TWITTER_EPOCH)),
            &mut || time_ferroid(SystemClock),
        ],
    )?;
    Ok(vec![
        Figure::new("Generator, one ID", "ns", &one).beside("ferroid", &ticker),
        Figure::new("Generator, one ID", "ns", &one).beside("ferroid on the system's clock", &system),
        Figure::new("Generator, each ID of 256", "ns", &batched).beside("ferroid", &ticker),
    ])
}
