//! Each cluster's pool.
//!
//! Clusters differ only in their ranges of worker IDs, which do not overlap. The pool keeps clear of an old generator in
//! one of two ways: by a range above its worker IDs, where those are known to count from 0, or else by a lead that puts
//! every new ID above all that it can issue while it may still run.

use anyhow::{Context, Result, bail, ensure};
use snowlease_core::id::layout::{Layout, PRESETS, Parts, Tick};
use snowlease_core::id::workers::WorkerId;
use snowlease_core::time::UnixMs;
use snowlease_crds::{LayoutSpec, Text, WorkerIdPoolSpec, WorkerIdRange};

use super::{DAY_MS, Old, Options, bare};

/// In a rollout, or after a node's loss, a pod's successor starts while its worker ID is still held or cooling.
const WORKER_IDS_PER_POD: i64 = 2;
/// Leaf never reuses a worker ID, so every server at a new address takes the next.
const LEAST_ROOM_FOR_LEAF: i64 = 64;
/// A million a second.
const COUNTER_VALUES_PER_MS: i128 = 1_000;
const YEAR_MS: i64 = 365 * DAY_MS;

pub(super) fn plan(old: Old, options: &Options, now: UnixMs, notes: &mut Vec<String>) -> Result<Vec<WorkerIdPoolSpec>> {
    ensure!(options.overlap >= DAY_MS, "--overlap is under a day, too little to cover the old generators' clocks");
    let (layout, written) = new_layout(old, options)?;
    let (first_worker, lead_days) = match old {
        Old::None => (0, 0),
        Old::Snowflake { layout: theirs, largest, counts_from_zero } => {
            let parts = theirs.decode(largest).context("--largest-id does not fit the old layout")?;
            let high =
                (counts_from_zero && layout == theirs).then(|| high_range(layout, parts, options, notes)).flatten();
            let days = lead_over_snowflakes(layout, theirs, parts.time, high.is_none(), options, now, notes)?;
            (high.unwrap_or(0), days)
        }
        Old::Counter { largest, .. } => {
            (0, lead_days(layout, i128::from(largest) + 1 + i128::from(options.overlap) * COUNTER_VALUES_PER_MS, now))
        }
    };

    let (last, clusters) = (i64::from(layout.last_worker().0), i64::from(options.clusters));
    let (share, needed) = ((last + 1 - first_worker) / clusters, needed_per_cluster(options));
    if share < needed {
        let wide = i64::from(Layout::preset("wide")?.last_worker().0) + 1;
        let remedy = if wide / clusters >= needed {
            format!("add --layout wide, which has {wide} worker IDs and makes up to 256,000 IDs a second in each pod")
        } else {
            "give services whose IDs never meet a pool each, with allowOverlap".into()
        };
        bail!(
            "the layout {} cannot hold these pods: it has {share} worker IDs for each cluster, and {} pods need {needed}, \
             because a pod's successor starts while its worker ID is still held or cooling; {remedy}",
            layout.fields(),
            options.pods
        );
    }
    // Another plan's first cluster has another range, so it must not pass for this one's.
    let fingerprint = crc32fast::hash(format!("{first_worker} {share}").as_bytes());
    let spec = |cluster: i64| {
        let min = first_worker + cluster * share;
        Ok(WorkerIdPoolSpec {
            layout: Some(written.clone()),
            lead: (lead_days > 0).then(|| format!("{lead_days}d")),
            cluster: Some(format!("cluster-{}-of-{clusters}-{fingerprint:08x}", cluster + 1)),
            worker_ids: Some(WorkerIdRange { min: Some(min.try_into()?), max: Some((min + share - 1).try_into()?) }),
            ..WorkerIdPoolSpec::default()
        })
    };
    let specs: Vec<_> = (0..clusters).map(spec).collect::<Result<_>>()?;

    let end = layout.end() - lead_days.saturating_mul(DAY_MS);
    ensure!(
        end > now + options.overlap.max(YEAR_MS),
        "with a lead of {lead_days} days the layout would run out at {}; check --from, --epoch and --largest-id, or \
         shorten --overlap",
        end.in_words()
    );
    specs.iter().try_for_each(|spec| spec.settings().check(now).map(drop))?;
    notes.push(format!(
        "Each cluster has {share} worker IDs and needs {needed}: two for each pod, for rollouts and lost nodes.\n\
         The layout lasts until {}. Layout and lead cannot change after the install.",
        end.in_words()
    ));
    if clusters > 1 {
        notes.push(
            "Install each cluster's values in that cluster and no other; --write DIR makes a file for each.\n\
             A cluster keeps the name in `cluster` and then refuses the other files. You may choose better names first.\n\
             A plan for another number of clusters has other ranges, so never mix two plans."
                .into(),
        );
    }
    Ok(specs)
}

fn needed_per_cluster(options: &Options) -> i64 {
    i64::from(options.pods) * WORKER_IDS_PER_POD
}

/// The layout before any lead, and how the values spell it.
fn new_layout(old: Old, options: &Options) -> Result<(Layout, LayoutSpec)> {
    let (layout, name) = match (&options.layout, old) {
        (Some(preset), _) => (Layout::preset(preset)?, preset.as_str()),
        (None, Old::Snowflake { layout, .. }) => (layout, options.from.as_str()),
        (None, _) => (Layout::preset("twitter")?, "twitter"),
    };
    let epoch = Some(Text::Words(layout.epoch().to_string()));
    let named = PRESETS.into_iter().find(|preset| bare(preset.0) == bare(name));
    let written = match named.filter(|preset| preset.2 == layout.tick_ms()) {
        Some((preset, ..)) => {
            let is_changed = Layout::preset(preset)? != layout;
            LayoutSpec { preset: Some(preset.into()), epoch: epoch.filter(|_| is_changed), ..LayoutSpec::default() }
        }
        None => {
            let tick = Some(format!("{}ms", layout.tick_ms()));
            LayoutSpec { preset: None, fields: Some(layout.fields()), tick, epoch }
        }
    };
    Ok((layout, written))
}

/// The first worker ID that stays clear of Leaf's, if the pods fit above it.
fn high_range(layout: Layout, largest: Parts, options: &Options, notes: &mut Vec<String>) -> Option<i64> {
    let all = i64::from(layout.last_worker().0) + 1;
    let used = i64::from(largest.worker_id.0.max(options.highest_worker.unwrap_or(0))) + 1;
    let unless_known = if options.highest_worker.is_some() { 0 } else { all / 2 };
    let first = (used + used.max(LEAST_ROOM_FOR_LEAF)).max(unless_known);
    if (all - first) / i64::from(options.clusters) < needed_per_cluster(options) {
        notes.push("The pods do not fit above Leaf's worker IDs, so the pool takes a lead instead.".into());
        return None;
    }
    notes.push(format!(
        "Leaf counts its worker IDs from 0, and takes the next for each new address. The pool starts at {first}.\n\
         CHECK in ZooKeeper that Leaf's are all below {first}, and stop Leaf before they get there."
    ));
    Some(first)
}

/// With `share_workers` the lead outlasts the old generators. Otherwise it only keeps IDs ascending.
fn lead_over_snowflakes(
    ours: Layout,
    theirs: Layout,
    latest: UnixMs,
    share_workers: bool,
    options: &Options,
    now: UnixMs,
    notes: &mut Vec<String>,
) -> Result<i64> {
    // On a layout that grows more slowly, a lead worked out today would be too short by the day of the install.
    ensure!(
        ids_per_tick(ours) * i128::from(theirs.tick_ms()) >= ids_per_tick(theirs) * i128::from(ours.tick_ms()),
        "IDs of the layout {} grow more slowly than the old generator's, which would catch up; keep the old layout",
        ours.fields()
    );
    let when = latest.in_words();
    if latest > now {
        notes.push(format!(
            "The largest ID is from the future, {when}: a clock runs ahead, or the epoch differs.\n\
             The lead allows for that much, so the pool's status.leadEnds is that much too late.\n\
             If the old generator has an epoch of its own, give --epoch."
        ));
    } else if now - latest > 7 * DAY_MS {
        notes.push(format!(
            "CHECK the largest ID: it dates from {when}. If the old generator has run since, then its\n\
             layout or epoch is another, or there is a larger ID."
        ));
    }
    // A clock that is ahead is taken to stay ahead.
    let reached = if share_workers { latest.max(now) + options.overlap } else { latest + theirs.tick_ms() };
    let days = lead_days(ours, i128::from(theirs.tick_at(reached).0) * ids_per_tick(theirs), now);
    if share_workers {
        notes.push(format!(
            "The old generator may use any worker ID, so the pool's IDs run ahead of all that it can issue for now.\n\
             STOP every old generator before {}. Tools that date IDs must learn of the lead.",
            (now + options.overlap).in_words()
        ));
    }
    Ok(days)
}

fn ids_per_tick(layout: Layout) -> i128 {
    layout.compose(Tick(1), WorkerId(0), 0).into()
}

/// The whole days of lead with which every ID from `now` on is at least `lowest_id`.
fn lead_days(layout: Layout, lowest_id: i128, now: UnixMs) -> i64 {
    let rounded_up = |value: i128, unit: i128| (value + unit - 1).div_euclid(unit);
    let since_epoch_ms = rounded_up(lowest_id, ids_per_tick(layout)) * i128::from(layout.tick_ms());
    let days = rounded_up(since_epoch_ms - i128::from(now - layout.epoch()), DAY_MS.into());
    days.max(0).try_into().unwrap_or(i64::MAX)
}
