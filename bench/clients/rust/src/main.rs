//! Snowflakes from the Rust client beside `ferroid`'s, both in Twitter's layout. `clients/rust/tasks bench` runs it.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ferroid::generator::LockSnowflakeGenerator;
use ferroid::id::SnowflakeTwitterId;
use ferroid::time::{MonotonicClock, TWITTER_EPOCH};
use snowlease_client::Snowlease;

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The sidecar lends later ticks to a burst. The warm-up uses them up, and runs into the measurement without a pause.
const WARM_UP: Duration = Duration::from_secs(3);
const MEASURED: Duration = Duration::from_secs(3);
const ROUNDS: usize = 3;
/// The threads share a counter, which they touch only this rarely.
const IDS_A_LAP: u64 = 256;

fn main() -> Fallible<()> {
    let client = Snowlease::from_env()?;
    let ferroid =
        LockSnowflakeGenerator::<SnowflakeTwitterId, _>::new(0, MonotonicClock::<1>::with_epoch(TWITTER_EPOCH));
    for (threads, measure) in [(1, "Snowflakes in Rust, 1 thread"), (8, "Snowflakes in Rust, 8 threads")] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(ids_a_second(threads, || Ok(client.next_id()?))?);
            theirs.push(ids_a_second(threads, || {
                ferroid.try_next_id(|_| spin_loop()).map_err(|error| format!("{error:?}").into())
            })?);
        }
        println!("{measure}\tferroid\t{:.0}\t{:.0}\tIDs/s", median(ours), median(theirs));
    }
    Ok(())
}

fn ids_a_second<T>(threads: usize, next_id: impl Fn() -> Fallible<T> + Sync) -> Fallible<f64> {
    let (drawn, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let draw = || -> Fallible<()> {
        while !is_over.load(Ordering::Relaxed) {
            for _ in 0..IDS_A_LAP {
                black_box(next_id()?);
            }
            drawn.fetch_add(IDS_A_LAP, Ordering::Relaxed);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(draw)).collect();
        thread::sleep(WARM_UP);
        let (began, before) = (now(), drawn.load(Ordering::Relaxed));
        thread::sleep(MEASURED);
        let rate = (drawn.load(Ordering::Relaxed) - before) as f64 / (now() - began).as_secs_f64();
        is_over.store(true, Ordering::Relaxed);
        for thread in threads {
            thread.join().map_err(|_| "a thread panicked")??;
        }
        Ok(rate)
    })
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

#[allow(clippy::disallowed_methods)]
fn now() -> Instant {
    Instant::now()
}
