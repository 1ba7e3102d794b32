//! The blocks that a lane holds, oldest first.

use std::collections::VecDeque;
use std::time::Instant;

use super::block::Block;
use super::demand::Demand;
use crate::arguments::Count;
use crate::error::Result;
use crate::value::{Shape, Value};

#[derive(Default)]
pub struct Stock {
    /// None is empty.
    blocks: VecDeque<Block>,
    pub demand: Demand,
}

impl Stock {
    pub fn add(&mut self, block: Block) {
        if block.left() > 0 {
            self.blocks.push_back(block);
        }
    }

    #[inline]
    pub fn take(&mut self, shape: Shape, now: Instant) -> Option<Result<Value>> {
        while !self.blocks.front()?.is_live(now) {
            self.blocks.pop_front();
            self.demand.note_waste();
        }
        self.take_however_old(shape)
    }

    /// `None` if too few are held.
    pub fn take_many(&mut self, shape: Shape, count: Count, now: Instant) -> Option<Result<Vec<Value>>> {
        if self.count_live(now) < count.get() as u64 {
            return None;
        }
        (0..count.get()).map(|_| self.take_however_old(shape)).collect()
    }

    #[inline]
    fn take_however_old(&mut self, shape: Shape) -> Option<Result<Value>> {
        let block = self.blocks.front_mut()?;
        let taken = block.take(shape)?;
        if block.left() == 0 {
            self.blocks.pop_front();
        }
        if taken.is_ok() {
            self.demand.note_use();
        }
        Some(taken)
    }

    /// Throws away the blocks that have ended, and counts the values in the others.
    pub fn count_live(&mut self, now: Instant) -> u64 {
        let held = self.blocks.len();
        self.blocks.retain(|block| block.is_live(now));
        if self.blocks.len() < held {
            self.demand.note_waste();
        }
        self.blocks.iter().map(Block::left).fold(0, u64::saturating_add)
    }

    pub fn throw_away(&mut self) {
        if !self.blocks.is_empty() {
            self.blocks.clear();
            self.demand.note_waste();
        }
    }

    /// The only block, if it is time to ask for the next.
    #[inline]
    pub fn running_low(&mut self) -> Option<&mut Block> {
        let is_alone = self.blocks.len() == 1;
        self.blocks.front_mut().filter(|block| is_alone && block.is_running_low() && !block.has_asked_ahead)
    }
}
