//! How many IDs or values one request asks for.

const MAX: u32 = 100_000;

/// From 1 to 100,000.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchSize(u32);

#[derive(Debug, thiserror::Error)]
#[error("the count {0:?} is not a whole number from 1 to {MAX}")]
pub struct BadBatchSize(String);

impl BatchSize {
    pub const ONE: Self = Self(1);

    pub fn new(size: usize) -> Option<Self> {
        u32::try_from(size).ok().filter(|size| (1..=MAX).contains(size)).map(Self)
    }

    pub fn parse(text: &str) -> Result<Self, BadBatchSize> {
        text.trim().parse().ok().and_then(Self::new).ok_or_else(|| BadBatchSize(text.to_owned()))
    }

    pub fn get(self) -> u32 {
        self.0
    }
}
