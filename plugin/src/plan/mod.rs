//! `plan`: Helm values whose IDs equal neither an old generator's nor another cluster's. It needs no cluster.

mod counters;
mod pools;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{ValueHint, value_parser};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use serde::Serialize;
use snowlease_core::id::layout::Layout;
use snowlease_core::id::shard;
use snowlease_core::lease::pool::Settings;
use snowlease_core::time::{UnixMs, parse_typed_duration_ms};
use snowlease_crds::{IdSequence, WorkerIdPoolSpec};

use self::counters::Counter;
use crate::cli::object_name;
use crate::report::Report;
use crate::{clock, layouts};

const DAY_MS: i64 = 24 * 3_600_000;
const OTHER_GENERATORS: [&str; 4] = ["leaf-segment", "redis", "auto-increment", "none"];

#[derive(clap::Args)]
pub struct Options {
    /// The old generator: mybatis-plus, hutool, leaf, another preset, fields such as "t41 w10 s12", leaf-segment, redis,
    /// auto-increment or none
    #[arg(long, value_name = "GENERATOR", add = ArgValueCandidates::new(generators))]
    from: String,
    /// The largest ID that it has issued, across all tables, looked up just now
    #[arg(long, value_name = "ID")]
    largest_id: Option<String>,
    /// The most pods that draw IDs in one cluster, at peak
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pods: u32,
    /// How many clusters share these IDs, counting those that you will add
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=256))]
    clusters: u32,
    /// How long old generators may keep running after the first install
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = parse_typed_duration_ms)]
    overlap: i64,
    /// The old generator's epoch, if it was changed
    #[arg(long, value_name = "TIME")]
    epoch: Option<String>,
    /// The old generator's unit of time, if it was changed
    #[arg(long, value_name = "DURATION")]
    tick: Option<String>,
    /// For leaf: the highest worker ID that ZooKeeper has given out
    #[arg(long, value_name = "N")]
    highest_worker: Option<u32>,
    /// For counters: the Redis key or Leaf's biz_tag
    #[arg(long)]
    key: Option<String>,
    /// The new pool's preset, such as wide [default: the old generator's layout, or twitter]
    #[arg(long, value_name = "PRESET", add = ArgValueCandidates::new(layouts::presets))]
    layout: Option<String>,
    /// The new pool's name
    #[arg(long, value_name = "NAME", default_value = "default", value_parser = object_name)]
    pool: String,
    /// Also write each cluster's files into this folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    write: Option<PathBuf>,
}

fn generators() -> Vec<CompletionCandidate> {
    layouts::presets().into_iter().chain(OTHER_GENERATORS.map(CompletionCandidate::new)).collect()
}

/// The generator that is being replaced, with the largest ID that it has issued.
#[derive(Clone, Copy, Debug)]
enum Old {
    None,
    Snowflake { layout: Layout, largest: i64, counts_from_zero: bool },
    Counter { kind: Counter, largest: i64 },
}

impl Old {
    fn read(options: &Options) -> Result<Self> {
        let largest = options.largest_id.as_deref().map(str::trim);
        let needed = "give --largest-id, the largest ID that the old generator has issued";
        let counter = |kind| {
            let largest = largest.context(needed)?.parse().ok().filter(|&id: &i64| id >= 0);
            anyhow::Ok(Self::Counter { kind, largest: largest.context("--largest-id is not a number from 0 to 2^63")? })
        };
        let name = bare(&options.from);
        let old = match name.as_str() {
            "none" if largest.is_some() => bail!("--from none has no --largest-id; name the generator that made it"),
            "none" => Self::None,
            "leafsegment" => counter(Counter::LeafSegment)?,
            "redis" | "redisincr" | "incr" => counter(Counter::Redis)?,
            "autoincrement" => counter(Counter::AutoIncrement)?,
            _ => {
                let (epoch, tick) = (options.epoch.clone(), options.tick.clone());
                let layout = Settings { epoch, tick, ..layouts::settings(&options.from) }.layout();
                let layout =
                    layout.with_context(|| format!("--from takes {}, or a layout", OTHER_GENERATORS.join(", ")))?;
                ensure!(
                    layout.has_time_on_top(),
                    "the old layout has no time on top, so no ID is known to be above its"
                );
                let largest = shard::decode(largest.context(needed)?, false, &layout).context("--largest-id")?.id;
                Self::Snowflake { layout, largest, counts_from_zero: name == "leaf" }
            }
        };
        let flags = [
            ("--epoch", options.epoch.is_some(), matches!(old, Self::Snowflake { .. })),
            ("--tick", options.tick.is_some(), matches!(old, Self::Snowflake { .. })),
            ("--highest-worker", options.highest_worker.is_some(), name == "leaf"),
            ("--key", options.key.is_some(), matches!(old, Self::Counter { .. })),
        ];
        match flags.iter().find(|(_, given, applies)| *given && !applies) {
            Some((flag, ..)) => bail!("{flag} does not apply to --from {:?}; leave it out", options.from),
            None => Ok(old),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Plan {
    /// What the plan rests on, and what the user must still do.
    notes: Vec<String>,
    clusters: Vec<ClusterPlan>,
}

#[derive(Debug, Serialize)]
struct ClusterPlan {
    values: Values,
    /// For a counter that is to stay a counter.
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence: Option<IdSequence>,
}

#[derive(Debug, Serialize)]
struct Values {
    pools: BTreeMap<String, Option<WorkerIdPoolSpec>>,
}

pub fn run(namespace: Option<&str>, options: Options) -> Result<Plan> {
    let plan = plan(&options, namespace, clock::wall())?;
    if let Some(folder) = &options.write {
        write_files(folder, &plan.files()?)?;
    }
    Ok(plan)
}

fn plan(options: &Options, namespace: Option<&str>, now: UnixMs) -> Result<Plan> {
    let old = Old::read(options)?;
    let mut notes = Vec::new();
    let specs = pools::plan(old, options, now, &mut notes)?;
    let sequences = match old {
        Old::Counter { kind, largest } => counters::plan(kind, largest, options, namespace, &mut notes)?,
        _ => Vec::new(),
    };
    let mut sequences = sequences.into_iter();
    let cluster = |spec| {
        // Left in, the chart's own pool would cover every worker ID.
        let pools = BTreeMap::from([("default".into(), None), (options.pool.clone(), Some(spec))]);
        ClusterPlan { values: Values { pools }, sequence: sequences.next() }
    };
    Ok(Plan { notes, clusters: specs.into_iter().map(cluster).collect() })
}

fn write_files(folder: &Path, files: &[(String, String)]) -> Result<()> {
    if let Some((name, _)) = files.iter().find(|(name, _)| folder.join(name).exists()) {
        bail!("{} exists, and may be what a cluster runs on; choose another folder", folder.join(name).display());
    }
    let write = |name, text: &str| {
        std::fs::create_dir_all(folder)?;
        std::fs::File::create_new(folder.join(name))?.write_all(text.as_bytes())
    };
    files.iter().try_for_each(|(name, text)| {
        write(name, text).with_context(|| format!("{} cannot be written", folder.join(name).display()))
    })
}

/// A generator's or preset's name, however it was spelled.
fn bare(name: &str) -> String {
    name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "")
}

fn comment(text: &str) -> String {
    text.lines().map(|line| format!("# {line}\n")).collect()
}

impl Plan {
    fn heading(&self) -> String {
        self.notes.iter().map(|note| comment(note) + "#\n").collect()
    }

    fn files(&self) -> Result<Vec<(String, String)>> {
        let mut files = Vec::new();
        for (number, cluster) in (1..).zip(&self.clusters) {
            files.push((format!("values-{number}.yaml"), self.heading() + &serde_saphyr::to_string(&cluster.values)?));
            if let Some(sequence) = &cluster.sequence {
                files.push((format!("sequence-{number}.yaml"), serde_saphyr::to_string(sequence)?));
            }
        }
        Ok(files)
    }
}

impl Report for Plan {}

/// One cluster's plan is a values file. Several are nested under keys that the chart's schema refuses, so that the whole
/// can never be installed as if it were one cluster's.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.heading())?;
        for (number, ClusterPlan { values, sequence }) in (1..).zip(&self.clusters) {
            let yaml = match self.clusters.len() {
                1 => serde_saphyr::to_string(values),
                _ => serde_saphyr::to_string(&BTreeMap::from([(format!("cluster-{number}"), values)])),
            };
            f.write_str(&yaml.map_err(|_| fmt::Error)?)?;
            if let Some(sequence) = sequence {
                let manifest = serde_saphyr::to_string(sequence).map_err(|_| fmt::Error)?;
                write!(f, "#\n# The sequence, for kubectl apply:\n{}", comment(&manifest))?;
            }
        }
        Ok(())
    }
}
