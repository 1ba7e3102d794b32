//! Sees which of the chart's rules fire.

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use serde_json::Value;
use snowlease_tests::cluster::{Test, elements, text};
use snowlease_tests::eventually;
use snowlease_tests::prometheus::{Prometheus, rule_file};

const LONGEST_FOR: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_RANGE: SignedDuration = SignedDuration::from_secs(20);

fn shortened(duration: &str, longest: SignedDuration) -> Result<String> {
    let duration: SignedDuration = duration.parse().with_context(|| format!("cannot shorten {duration:?}"))?;
    Ok(format!("{}s", duration.min(longest).as_secs()))
}

/// Cuts each `for` and each range, such as `[5m]`, and changes nothing else.
fn shorten(rule: &mut Value) -> Result<()> {
    if let Some(duration) = rule["for"].as_str() {
        rule["for"] = shortened(duration, LONGEST_FOR)?.into();
    }
    let mut pieces = text(&rule["expr"]).split('[');
    let mut expression = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (range, rest) = piece.split_once(']').context("a range does not end")?;
        expression += &format!("[{}]{rest}", shortened(range, LONGEST_RANGE)?);
    }
    rule["expr"] = expression.into();
    Ok(())
}

pub struct Witness {
    pub prometheus: Prometheus,
    expected: &'static [&'static str],
    /// By their place in the file, as one alert can have several rules.
    fired_rules: RefCell<BTreeSet<usize>>,
}

impl Witness {
    pub async fn start(t: &Test, expected: &'static [&'static str]) -> Result<Self> {
        let mut file = rule_file().await?;
        for group in file["groups"].as_array_mut().into_iter().flatten() {
            group["rules"].as_array_mut().into_iter().flatten().try_for_each(shorten)?;
        }
        Ok(Self { prometheus: Prometheus::start(t, &file).await?, expected, fired_rules: RefCell::default() })
    }

    /// Waits until the alert fires with at least these labels.
    pub async fn sees(&self, name: &str, labels: &[(&str, &str)]) -> Result<()> {
        let is_it = |alert: &Value| {
            alert["state"] == "firing" && labels.iter().all(|(label, value)| alert["labels"][label] == *value)
        };
        let place = eventually(&format!("{name} to fire with {labels:?}"), async || {
            let rules = self.prometheus.rules().await?;
            let place = rules.iter().position(|rule| rule["name"] == name && elements(&rule["alerts"]).any(is_it));
            let named = || rules.iter().filter(|rule| rule["name"] == name).map(Value::to_string).collect::<String>();
            place.with_context(named)
        })
        .await?;
        self.fired_rules.borrow_mut().insert(place);
        Ok(())
    }

    /// Waits until the alert is neither pending nor firing.
    pub async fn sees_no(&self, name: &str) -> Result<()> {
        eventually(&format!("{name} to end"), async || {
            for rule in self.prometheus.rules().await?.iter().filter(|rule| rule["name"] == name) {
                ensure!(rule["health"] == "ok" && rule["state"] == "inactive", "{rule}");
            }
            Ok(())
        })
        .await
    }

    /// Every rule of each expected alert must have been seen firing.
    pub async fn finish(self) -> Result<()> {
        for (place, rule) in self.prometheus.rules().await?.iter().enumerate() {
            let is_expected = self.expected.contains(&text(&rule["name"]));
            ensure!(!is_expected || self.fired_rules.borrow().contains(&place), "no fault has fired {rule}");
        }
        Ok(())
    }
}
