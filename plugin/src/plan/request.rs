//! What is to be planned: the flags and the file, merged and checked.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueHint;
use clap_complete::ArgValueCandidates;
use serde::Deserialize;
use snowlease_core::time::{UnixMs, parse_typed_duration_ms};

use super::counters::{Counter, Kind};
use super::snowflakes::Snowflake;
use super::source::{Source, Sources};
use super::{DAY_MS, YEAR_MS, bare};
use crate::cli::object_name;
use crate::layouts;

const MOST_CLUSTERS: u32 = 256;
const MOST_GENERATORS: usize = 256;
const MOST_FILE_BYTES: u64 = 256 * 1024;

#[derive(clap::Args)]
pub struct Options {
    /// A YAML file with these settings and the old generators, in place of flags or beside them
    #[arg(short, long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// The most pods that draw IDs in one cluster, at peak
    #[arg(long, value_name = "N")]
    pods: Option<u32>,
    /// How many clusters share these IDs
    #[arg(long, value_name = "N")]
    clusters: Option<u32>,
    /// How many more clusters to leave room for [default: 1, where that fits]
    #[arg(long, value_name = "N")]
    spare_clusters: Option<u32>,
    /// How long old generators may keep running after the first install [default: 365d]
    #[arg(long, value_name = "DURATION", value_parser = parse_typed_duration_ms)]
    overlap: Option<i64>,
    /// The new pool's preset, such as wide [default: an old generator's layout, or twitter]
    #[arg(long, value_name = "PRESET", add = ArgValueCandidates::new(layouts::presets))]
    layout: Option<String>,
    /// The new pool's name [default: default]
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Also write each cluster's files into this folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) write: Option<PathBuf>,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    pods: Option<u32>,
    clusters: Option<u32>,
    #[serde(alias = "spare-clusters")]
    spare_clusters: Option<u32>,
    overlap: Option<String>,
    layout: Option<String>,
    pool: Option<String>,
    /// As text, so that neither a long ID nor a key such as 007 is changed by being read as a number.
    #[serde(default)]
    generators: Vec<BTreeMap<String, String>>,
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        std::fs::File::open(path)?.take(MOST_FILE_BYTES + 1).read_to_string(&mut text)?;
        ensure!(text.len() as u64 <= MOST_FILE_BYTES, "it has over {MOST_FILE_BYTES} bytes");
        serde_saphyr::from_str(&text)
            .map_err(|error| anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
    }
}

pub(super) struct Request {
    pub pods: u32,
    pub clusters: u32,
    /// If it was asked for, the room is a demand. Otherwise it gives way.
    pub spare_clusters: Option<u32>,
    pub overlap_ms: i64,
    pub layout: Option<String>,
    pub pool: String,
    pub snowflakes: Vec<Snowflake>,
    pub counters: Vec<Counter>,
}

impl Request {
    pub fn read(options: &Options, namespace: Option<&str>, now: UnixMs) -> Result<Self> {
        let read = |path: &Path| File::read(path).with_context(|| format!("cannot use {}", path.display()));
        let file = options.file.as_deref().map(read).transpose()?.unwrap_or_default();
        let overlap = file.overlap.as_deref().map(parse_typed_duration_ms).transpose().context("the file's overlap")?;
        let pool = once("pool", options.pool.clone(), file.pool)?;
        let mut request = Self {
            pods: once("pods", options.pods, file.pods)?.context("give --pods, the most in one cluster at peak")?,
            clusters: once("clusters", options.clusters, file.clusters)?
                .context("give --clusters, the number that share these IDs")?,
            spare_clusters: once("spare-clusters", options.spare_clusters, file.spare_clusters)?,
            overlap_ms: once("overlap", options.overlap, overlap)?.unwrap_or(YEAR_MS),
            layout: once("layout", options.layout.clone(), file.layout)?,
            pool: object_name(pool.as_deref().unwrap_or("default")).map_err(|cause| anyhow!("--pool: {cause}"))?,
            snowflakes: Vec::new(),
            counters: Vec::new(),
        };
        ensure!(request.pods > 0, "--pods must be 1 or more");
        ensure!((1..=MOST_CLUSTERS).contains(&request.clusters), "--clusters must be from 1 to {MOST_CLUSTERS}");
        ensure!(request.spare_clusters <= Some(MOST_CLUSTERS), "--spare-clusters must be from 0 to {MOST_CLUSTERS}");
        ensure!(
            request.overlap_ms >= DAY_MS,
            "--overlap is under a day, too little to cover the old generators' clocks"
        );

        let mut sources = Vec::new();
        for (number, fields) in (1..).zip(file.generators) {
            sources.push(Source::of_fields(fields).with_context(|| format!("generator {number} of the file"))?);
        }
        sources.extend(options.sources.0.iter().cloned());
        let count = sources.len();
        ensure!(count > 0, "give --from for each old generator, or --from none");
        ensure!(count <= MOST_GENERATORS, "a plan takes {MOST_GENERATORS} generators; for many keys, give a pattern");
        for (number, mut source) in (1..).zip(sources) {
            let place = if count > 1 { format!(" (generator {number})") } else { String::new() };
            let added = request.add(&mut source, count, namespace, now);
            added.with_context(|| format!("--from {:?}{place}", source.from))?;
        }
        Ok(request)
    }

    fn add(&mut self, source: &mut Source, count: usize, namespace: Option<&str>, now: UnixMs) -> Result<()> {
        if bare(&source.from) == "none" {
            ensure!(count == 1, "it says that there is no old generator, but others are given; leave it out");
            ensure!(source.take("largest-id").is_none(), "it has no --largest-id; name the generator that made it");
        } else if let Some(kind) = Kind::named(&source.from) {
            self.counters.push(Counter::read(kind, source, namespace, now)?);
        } else {
            self.snowflakes.push(Snowflake::read(source, now)?);
        }
        source.finish()
    }
}

fn once<T>(flag: &str, as_flag: Option<T>, in_file: Option<T>) -> Result<Option<T>> {
    match (as_flag, in_file) {
        (Some(_), Some(_)) => bail!("--{flag} is also set in the file; give it once"),
        (as_flag, in_file) => Ok(as_flag.or(in_file)),
    }
}
