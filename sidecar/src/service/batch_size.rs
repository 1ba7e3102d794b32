//! How many IDs or values one request asks for.

use snowlease_core::block;

pub type BatchSize = Size<100_000>;
pub type BlockSize = Size<{ block::MOST_VALUES }>;

/// From 1 to `MOST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size<const MOST: u32>(u32);

#[derive(Debug, thiserror::Error)]
#[error("the count {given:?} is not a whole number from 1 to {most}")]
pub struct BadBatchSize {
    given: String,
    most: u32,
}

impl<const MOST: u32> Size<MOST> {
    pub const ONE: Self = Self(1);

    pub fn new(size: usize) -> Option<Self> {
        u32::try_from(size).ok().filter(|size| (1..=MOST).contains(size)).map(Self)
    }

    pub fn parse(text: &str) -> Result<Self, BadBatchSize> {
        text.trim().parse().ok().and_then(Self::new).ok_or_else(|| BadBatchSize { given: text.to_owned(), most: MOST })
    }

    pub fn get(self) -> u32 {
        self.0
    }
}
