//! The judge of uniqueness and order. It is told who received which numbers, and knows nothing of how they were made.

use crate::report::{Broken, Report};

#[derive(Default)]
pub struct Checker {
    /// Each number with its pod.
    issued: Vec<(i64, usize)>,
    /// By pod.
    latest: Vec<Option<i64>>,
}

impl Checker {
    pub fn record(&mut self, pod: usize, number: i64, must_increase: bool, report: &mut Report) {
        self.issued.push((number, pod));
        if self.latest.len() <= pod {
            self.latest.resize(pod + 1, None);
        }
        if let Some(before) = self.latest[pod].replace(number).filter(|&before| must_increase && number <= before) {
            report.violate(Broken::Order, format!("pod {pod} issued {number} after {before}"));
        }
    }

    /// Order is not promised across a loss of the pod's memory, or a change of its layout.
    pub fn forget_order(&mut self, pod: usize) {
        if let Some(latest) = self.latest.get_mut(pod) {
            *latest = None;
        }
    }

    /// Reports a duplicate if there is one, and returns how many numbers were issued.
    pub fn finish(mut self, report: &mut Report) -> u64 {
        self.issued.sort_by_key(|(number, _)| *number);
        if let Some([(number, first), (_, second)]) = self.issued.array_windows().find(|[a, b]| a.0 == b.0) {
            report.violate(Broken::Duplicate, format!("{number} was issued by pod {first} and again by pod {second}"));
        }
        self.issued.len() as u64
    }
}
