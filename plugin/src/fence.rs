//! `fence`: moves pools past every window that could be out, when the cluster no longer knows them all.
//!
//! No sidecar writes a mark beyond `max(Date, floor) + maxWindow`, so nothing granted so far reaches the new floor. It
//! goes on the pool first and on the pool's leases after: a lease that the later list misses gets its first mark from a
//! read of the pool that already has the floor. None of this needs the operator.

use std::fmt;
use std::io::IsTerminal;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;
use snowlease_core::lease::model::{Failure, Lease, beyond_every_window};
use snowlease_core::lease::pool::Settings;
use snowlease_core::time::{UnixMs, parse_duration_ms, parse_time};
use snowlease_crds::api::{ApiError, Dated};
use snowlease_crds::{FencedSequences, WorkerIdLease, WorkerIdPool, fence_sequences, lease_name};

use crate::cli::object_name;
use crate::cluster::{Cluster, Target};
use crate::report::{Report, aligned, as_text};

/// A floor can never come down, so a mistyped year must not get through.
const FURTHEST_FLAG_MS: i64 = 30 * 24 * 3_600_000;
const MOST_ROUNDS: usize = 50;
const WRITES_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// Fence this pool, and not all of them. May be repeated
    #[arg(long = "pool", value_name = "NAME", value_parser = object_name)]
    pools: Vec<String>,
    /// Allow for windows granted up to this time: give the floor of an earlier fence that this cluster does not know
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at_least: Option<UnixMs>,
    /// Allow for windows this long: give the other cluster's maxWindow, if it is longer than the pool's
    #[arg(long, value_name = "DURATION", value_parser = parse_duration_ms)]
    max_window: Option<i64>,
    /// Leave sequences running. Never after a restore
    #[arg(long)]
    keep_sequences: bool,
    /// Say what would be done, and change nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    #[arg(value_parser = ["client", "server", "none"], default_value = "none", hide_default_value = true)]
    dry_run: String,
    /// Do not ask for confirmation at a terminal
    #[arg(short, long)]
    yes: bool,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fence {
    cluster: String,
    done: bool,
    pools: Vec<PoolFence>,
    /// Those that are stopped.
    sequences: Vec<Sequence>,
    /// Those that go on, because a database has their count.
    sequences_in_databases: Vec<Sequence>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolFence {
    name: String,
    #[serde(serialize_with = "as_text")]
    floor: UnixMs,
    floor_ms: UnixMs,
    leases: usize,
}

#[derive(Debug, Serialize)]
struct Sequence {
    namespace: String,
    key: String,
}

pub async fn run(target: &Target, options: Options) -> Result<Fence> {
    ensure!(target.namespace.is_none(), "a fence covers every namespace, so -n does not apply; --pool chooses pools");
    let cluster = target.connect().await?;
    let pools = cluster.pools(&options.pools).await?;
    ensure!(!pools.value.is_empty(), "there is no pool to fence; create the pools first, then fence, then start pods");
    let mut fence = Fence { cluster: cluster.address.clone(), ..Fence::default() };
    for pool in &pools.value {
        let leases = cluster.leases(&pool.name_any()).await?;
        let floor = new_floor(pool, &leases, pools.date, &options)?;
        fence.pools.push(PoolFence { name: pool.name_any(), floor, floor_ms: floor, leases: leases.len() });
    }
    fence.note(stop_sequences(&cluster, &options, true).await?);
    if options.dry_run != "none" {
        return Ok(fence);
    }
    eprintln!("{}", aligned(&fence)?);
    if !options.yes && std::io::stdin().is_terminal() {
        confirm()?;
    }

    let unfinished = "the fence is NOT complete; keep pods and the operator away, and run it again";
    for pool in &mut fence.pools {
        pool.floor = raise_pool(&cluster, &pool.name, &options).await.context(unfinished)?;
        pool.floor_ms = pool.floor;
        pool.leases = raise_leases(&cluster, &pool.name, pool.floor).await.context(unfinished)?;
    }
    fence.note(stop_sequences(&cluster, &options, false).await.context(unfinished)?);
    Ok(Fence { done: true, ..fence })
}

fn confirm() -> Result<()> {
    eprint!("This cannot be undone. Go on? (y/N) ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()), "nothing was changed");
    Ok(())
}

fn new_floor(pool: &WorkerIdPool, leases: &[Lease], date: UnixMs, options: &Options) -> Result<UnixMs> {
    let name = pool.name_any();
    // A backup tool drops the pool's status but keeps the leases' specs, which hold copies of both figures.
    let lease_floors = leases.iter().map(|lease| lease.spec.fence);
    let old_floor =
        lease_floors.chain(pool.status.as_ref().and_then(|status| status.floor_ms)).max().unwrap_or_default();
    // Only what cannot change is read, so that a pool with a fault in another field is fenced too.
    let fixed = Settings { max_window: pool.spec.max_window.clone(), ..Settings::default() };
    let own =
        fixed.check(date).with_context(|| format!("the pool {name:?} is impossible; delete it, or use --pool"))?;
    let windows = leases.iter().filter_map(|lease| lease.spec.terms).map(|terms| terms.max_window_ms);
    let max_window_ms = windows.chain(options.max_window).fold(own.terms.max_window_ms, i64::max);

    let floor = beyond_every_window(date, old_floor.max(options.at_least.unwrap_or_default()), max_window_ms);
    ensure!(
        floor - beyond_every_window(date, old_floor, own.terms.max_window_ms) <= FURTHEST_FLAG_MS,
        "the flags would move the floor of the pool {name:?} over 30 days further, to {floor}, and it can never come \
         down; check --at-least and --max-window"
    );
    Ok(floor)
}

/// `None` if another writer came first.
fn swapped<T>(reply: Result<Dated<T>, ApiError>) -> Result<Option<T>, ApiError> {
    match reply {
        Ok(reply) => Ok(Some(reply.value)),
        Err(error) if error.failure() == Failure::Conflict => Ok(None),
        Err(error) => Err(error),
    }
}

async fn raise_pool(cluster: &Cluster, name: &str, options: &Options) -> Result<UnixMs> {
    let (api, leases) = (cluster.api::<WorkerIdPool>(None), cluster.leases(name).await?);
    for _ in 0..MOST_ROUNDS {
        let pool = api.get(name).await.with_context(|| format!("the pool {name:?} cannot be read"))?;
        let floor = new_floor(&pool.value, &leases, pool.date, options)?;
        let patch =
            json!({"metadata": {"resourceVersion": pool.value.resource_version()}, "status": {"floorMs": floor}});
        let written = swapped(api.patch_status(name, &patch).await);
        if written.with_context(|| format!("the pool {name:?} cannot be written"))?.is_some() {
            return Ok(floor);
        }
    }
    bail!("the pool {name:?} changed before each of {MOST_ROUNDS} writes")
}

/// Ends only on a list in which every lease has the floor, and returns their number.
async fn raise_leases(cluster: &Cluster, pool: &str, floor: UnixMs) -> Result<usize> {
    let api = cluster.api::<WorkerIdLease>(None);
    for _ in 0..MOST_ROUNDS {
        let leases = cluster.leases(pool).await?;
        let below: Vec<_> = leases.iter().filter(|lease| lease.spec.fence < floor).collect();
        if below.is_empty() {
            return Ok(leases.len());
        }
        let raise = async |lease: &Lease| {
            let name = lease_name(pool, lease.worker);
            let patch =
                json!({"metadata": {"resourceVersion": lease.version.0.to_string()}, "spec": {"floorMs": floor}});
            swapped(api.patch(&name, &patch).await)
                .map(drop)
                .with_context(|| format!("the lease {name} cannot be written"))
        };
        stream::iter(below).map(raise).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
    }
    bail!("leases of the pool {pool:?} still lack the floor after {MOST_ROUNDS} rounds of writes")
}

async fn stop_sequences(cluster: &Cluster, options: &Options, dry_run: bool) -> Result<FencedSequences> {
    if options.keep_sequences {
        return Ok(FencedSequences::default());
    }
    fence_sequences(&cluster.client, dry_run).await.context("the sequences cannot be stopped")
}

impl Fence {
    fn note(&mut self, FencedSequences { stopped, in_databases }: FencedSequences) {
        [self.sequences, self.sequences_in_databases] = [stopped, in_databases]
            .map(|keys| keys.into_iter().map(|(namespace, key)| Sequence { namespace, key }).collect());
    }
}

impl Report for Fence {}

impl fmt::Display for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (raise, stop) = if self.done { ("raised", "stopped") } else { ("would raise", "would stop") };
        writeln!(
            f,
            "On {} the fence {raise} these floors. Until then, timestamps are ahead of the clock.",
            self.cluster
        )?;
        writeln!(f, "\nPOOL\tFLOOR\tLEASES")?;
        for PoolFence { name, floor, leases, .. } in &self.pools {
            writeln!(f, "{name}\t{floor}\t{leases}")?;
        }
        let stopped = format!(
            "It {stop} these sequences. Restart the pods that use one, and then set its spec.floor above\n\
             every value that it ever issued."
        );
        write_sequences(f, &stopped, &self.sequences)?;
        let running = "These sequences go on, because a database has their count. If that database was restored as well,\n\
                       or a count has moved out of it since the snapshot, set spec.floor above every value ever issued\n\
                       before you let pods back in.";
        write_sequences(f, running, &self.sequences_in_databases)
    }
}

fn write_sequences(f: &mut fmt::Formatter<'_>, advice: &str, sequences: &[Sequence]) -> fmt::Result {
    if !sequences.is_empty() {
        writeln!(f, "\n{advice}\n\nNAMESPACE\tKEY")?;
    }
    sequences.iter().try_for_each(|Sequence { namespace, key }| writeln!(f, "{namespace}\t{key}"))
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::fixtures::{DAY, MINUTE, NOW, held, pool};

    fn minutes_ahead(pool: &WorkerIdPool, leases: &[Lease], flags: &str) -> Result<i64> {
        let command = Options::augment_args(Command::new("fence")).no_binary_name(true);
        let options = Options::from_arg_matches(&command.try_get_matches_from(flags.split_whitespace())?)?;
        Ok((new_floor(pool, leases, NOW, &options)? - NOW) / MINUTE)
    }

    #[test]
    fn the_floor_is_the_longest_window_and_a_margin_ahead() {
        assert_eq!(minutes_ahead(&pool("a", json!({})), &[], "").unwrap(), 61);
        let short = pool("a", json!({"maxWindow": "5m"}));
        assert_eq!(minutes_ahead(&short, &[], "--max-window 1m").unwrap(), 6);
        assert_eq!(minutes_ahead(&short, &[], "--max-window 2h").unwrap(), 121);
        assert_eq!(minutes_ahead(&short, &[held(0, "from-a-longer-pool", NOW, NOW)], "").unwrap(), 61);
    }

    #[test]
    fn windows_granted_from_an_earlier_floor_are_passed_wherever_that_is_recorded() {
        let (plain, earlier) = (pool("a", json!({})), NOW + 30 * MINUTE);
        let (mut fenced, mut lease) = (plain.clone(), held(0, "a", NOW, NOW));
        fenced.status.as_mut().unwrap().floor_ms = Some(earlier);
        lease.spec.fence = earlier;
        assert_eq!(minutes_ahead(&fenced, &[], "").unwrap(), 91);
        assert_eq!(minutes_ahead(&plain, &[lease], "").unwrap(), 91);
        assert_eq!(minutes_ahead(&plain, &[], &format!("--at-least {earlier}")).unwrap(), 91);
        assert_eq!(minutes_ahead(&plain, &[], "--at-least 2020-01-01").unwrap(), 61);
    }

    #[test]
    fn a_pool_with_a_bad_edit_or_no_status_is_fenced_too() {
        let mut broken = pool("a", json!({"window": "soon"}));
        broken.status = None;
        assert_eq!(minutes_ahead(&broken, &[], "").unwrap(), 61);
    }

    #[test]
    fn a_mistyped_year_is_refused() {
        for flags in [format!("--at-least {}", NOW + 31 * DAY), "--max-window 1y".into()] {
            let error = minutes_ahead(&pool("a", json!({})), &[], &flags).unwrap_err();
            assert!(error.to_string().contains("can never come down"), "{error}");
        }
    }
}
