//! Shares out the worker IDs: an equal range for each cluster, then those of spare clusters, and the last for the way back.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use snowlease_core::id::layout::Layout;

use super::request::Request;
use super::snowflakes::worker_ids;

/// In a rollout, or after a node's loss, a pod's successor starts while its worker ID is still held or cooling.
const WORKER_IDS_PER_POD: i64 = 2;
/// On Twitter's layout this is the last datacenter.
const WAY_BACK_IS_ONE_IN: i64 = 32;

/// Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) struct Range {
    pub min: i64,
    pub max: i64,
}

impl Range {
    fn of(min: i64, size: i64) -> Self {
        Self { min, max: min + size - 1 }
    }

    fn size(self) -> i64 {
        self.max + 1 - self.min
    }
}

/// The worker IDs that no cluster's file has.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spare {
    pub clusters: Vec<Range>,
    pub way_back: Option<Range>,
}

pub(super) struct Ranges {
    pub first: i64,
    pub share: i64,
    pub spare: Spare,
    /// Whether the pods have left less room than was wanted.
    pub is_tight: bool,
}

impl Ranges {
    /// Of the worker IDs from `first` on.
    pub fn share_out(layout: Layout, first: i64, request: &Request) -> Result<Self> {
        let (end, clusters, needed) = (worker_ids(layout), i64::from(request.clusters), needed(request));
        let (available, spares) = ((end - first).max(0), i64::from(request.spare_clusters.unwrap_or(1)));
        if available / clusters < needed {
            bail!(
                "the layout {} cannot hold these pods: it has {} worker IDs for each cluster, and {} pods need {needed}, \
                 because a pod's successor starts while its worker ID is still held or cooling; {}",
                layout.fields(),
                available / clusters,
                request.pods,
                remedy(layout, clusters, needed)?
            );
        }
        let demanded = clusters + request.spare_clusters.map_or(0, i64::from);
        ensure!(
            demanded * needed <= available,
            "the layout {} has {available} worker IDs, and {demanded} clusters need {needed} each; lower \
             --spare-clusters, or {}",
            layout.fields(),
            remedy(layout, demanded, needed)?
        );

        // Pods come first, then the way back, and spare clusters get what is left.
        let way_back = (end / WAY_BACK_IS_ONE_IN).max(1).min(available - demanded * needed);
        let even_share = (available - way_back) / (clusters + spares);
        let share = even_share.max(needed);
        let spare_cluster = |index| {
            let min = first + index * share;
            Range::of(min, share.min(end - way_back - min))
        };
        let spare = Spare {
            clusters: (clusters..clusters + spares).map(spare_cluster).filter(|range| range.size() > 0).collect(),
            way_back: (way_back > 0).then(|| Range::of(end - way_back, way_back)),
        };
        Ok(Self { first, share, spare, is_tight: even_share < needed || way_back == 0 })
    }

    /// Counting from 0.
    pub fn of_cluster(&self, index: u32) -> Range {
        Range::of(self.first + i64::from(index) * self.share, self.share)
    }

    pub fn note(&self, request: &Request) -> String {
        let (share, needed) = (self.share, needed(request));
        let mut lines = vec![format!(
            "Each cluster has {share} worker IDs and needs {needed}: two for each pod, for rollouts and lost nodes."
        )];
        for (number, range) in (request.clusters + 1..).zip(&self.spare.clusters) {
            lines.push(format!(
                "Worker IDs {} to {} are spare, for a cluster {number} of up to {} pods.",
                range.min,
                range.max,
                range.size() / WORKER_IDS_PER_POD
            ));
        }
        if !self.spare.clusters.is_empty() {
            lines
                .push("To add a cluster, copy the values, and change only workerIds and the name in `cluster`.".into());
        }
        if let Some(Range { min, max }) = self.spare.way_back {
            lines.push(format!(
                "Worker IDs {min} to {max} are for the way back: a generator with the pool's fields may use them for good."
            ));
        }
        if self.is_tight {
            lines.push(
                "CHECK: the pods leave too few worker IDs for another such cluster and the way back. A layout with more,\n\
                 such as --layout wide, can be chosen only before the install."
                    .into(),
            );
        }
        lines.join("\n")
    }
}

fn needed(request: &Request) -> i64 {
    i64::from(request.pods) * WORKER_IDS_PER_POD
}

fn remedy(layout: Layout, clusters: i64, needed: i64) -> Result<String> {
    let wide = worker_ids(Layout::preset("wide")?);
    Ok(if wide / clusters >= needed && layout.has_time_on_top() {
        format!("add --layout wide, which has {wide} worker IDs and makes up to 256,000 IDs a second in each pod")
    } else {
        "give services whose IDs never meet a pool each, with allowOverlap".into()
    })
}
