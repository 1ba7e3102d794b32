//! What a driver's calls returned, and the two things that must be true of any such record.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

#[derive(Debug)]
pub struct Call {
    began: u64,
    ended: u64,
    outcome: Result<Vec<String>, Failure>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: String,
    pub code: String,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Calls(Vec<Call>);

impl Call {
    pub fn parse(line: &str) -> Result<Self> {
        let mut words = line.split(' ');
        let mut ticket = || words.next()?.parse().ok();
        let (began, ended) = ticket().zip(ticket()).with_context(|| format!("the driver printed {line:?}"))?;
        let words: Vec<_> = words.map(String::from).collect();
        let outcome = match &words[..] {
            [kind, code, message @ ..] if kind.starts_with('!') => {
                Err(Failure { kind: kind[1..].into(), code: code.clone(), message: message.join(" ") })
            }
            _ => Ok(words),
        };
        Ok(Self { began, ended, outcome })
    }
}

impl Failure {
    pub fn kind_and_code(&self) -> (&str, &str) {
        (&self.kind, &self.code)
    }
}

/// Orders numbers, serials and version 7 UUIDs alike.
pub fn rank(value: &str) -> (usize, &str) {
    (value.len(), value)
}

impl Calls {
    pub fn new(mut calls: Vec<Call>) -> Self {
        calls.sort_by_key(|call| call.began);
        Self(calls)
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// In the order in which the calls began. A call that failed is an error.
    pub fn values(&self) -> Result<Vec<String>> {
        let mut values = Vec::new();
        for call in &self.0 {
            match &call.outcome {
                Ok(more) => values.extend_from_slice(more),
                Err(failure) => bail!("a call failed: {failure:?}"),
            }
        }
        Ok(values)
    }

    pub fn failures(&self) -> Vec<Failure> {
        self.0.iter().filter_map(|call| call.outcome.clone().err()).collect()
    }

    /// Checks that no value came twice, and that a call which began after another had returned got higher ones.
    pub fn in_order(&self) -> Result<Vec<String>> {
        let values = self.values()?;
        check_no_repeat(&values)?;
        let mut by_end: Vec<_> = self.0.iter().collect();
        by_end.sort_by_key(|call| call.ended);
        let (mut returned, mut highest) = (by_end.into_iter().peekable(), "");
        for call in &self.0 {
            while let Some(earlier) = returned.next_if(|earlier| earlier.ended < call.began) {
                let own = earlier.outcome.iter().flatten().map(String::as_str);
                highest = own.chain([highest]).max_by_key(|value| rank(value)).unwrap_or_default();
            }
            let mut before = highest;
            for value in call.outcome.iter().flatten() {
                ensure!(rank(value) > rank(before), "{value} came after {before}, at ticket {}", call.began);
                before = value;
            }
        }
        Ok(values)
    }
}

pub fn check_no_repeat(values: &[String]) -> Result<()> {
    let mut seen = HashSet::new();
    values.iter().find(|value| !seen.insert(*value)).map_or(Ok(()), |value| bail!("{value} came twice"))
}

#[test]
fn only_calls_that_overlap_may_be_out_of_order() -> Result<()> {
    let judge = |lines: [&str; 2]| Calls::new(lines.map(Call::parse).into_iter().collect::<Result<_>>()?).in_order();
    assert_eq!(judge(["1 3 10", "2 4 9"])?, ["10", "9"]);
    assert!(judge(["1 2 10", "3 4 9"]).is_err());
    assert!(judge(["1 3 9", "2 4 9"]).is_err());
    assert!(judge(["1 2 1", "3 4 3 2"]).is_err());
    assert!(judge(["1 2 1", "3 4 !refused bad-count no"]).is_err());
    Ok(())
}
