//! Commands that have arrived and have not been run.
//!
//! Some clients write a whole pipeline before they read any reply, so it has to be held somewhere. It is held here, as
//! commands: those use up no IDs, and unlike replies they are never larger than what the caller sent. Whatever a
//! connection holds beyond one command's worth comes out of a budget that all connections share.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::command::Command;
use super::error::RedisError;
use super::parser::{self, MAX_COMMAND_BYTES, ParseError};

const MAX_PIPELINE_BYTES: usize = 4 << 20;
const MAX_BYTES_IN_ALL: usize = 8 << 20;
/// Enough for a caller that sends one command at a time.
const FIRST_BYTES: usize = 512;
/// Equal commands in a row are taken together, up to this many.
const MOST_REPEATS: usize = 256;

static BUDGET: Semaphore = Semaphore::const_new(MAX_BYTES_IN_ALL);

/// A part of the budget, which goes back when this is dropped.
#[derive(Default)]
struct Share(Option<SemaphorePermit<'static>>);

impl Share {
    fn grow(&mut self, bytes: usize) -> bool {
        let held = self.0.as_ref().map_or(0, SemaphorePermit::num_permits);
        let allowed = u32::try_from(bytes).ok().filter(|_| held + bytes <= MAX_PIPELINE_BYTES);
        let Some(more) = allowed.and_then(|bytes| BUDGET.try_acquire_many(bytes).ok()) else { return false };
        match &mut self.0 {
            Some(permit) => permit.merge(more),
            None => self.0 = Some(more),
        }
        true
    }
}

pub fn too_long() -> RedisError {
    RedisError::PipelineTooLong { each_mib: MAX_PIPELINE_BYTES >> 20, all_mib: MAX_BYTES_IN_ALL >> 20 }
}

/// One command, `times` in a row.
pub struct Repeated {
    /// `None` for a blank line.
    pub command: Option<Result<Command, RedisError>>,
    pub times: usize,
    pub bytes: usize,
}

pub struct Backlog {
    bytes: Vec<u8>,
    /// Everything before it has been taken.
    start: usize,
    share: Share,
}

impl Backlog {
    pub fn new() -> Self {
        Self { bytes: Vec::with_capacity(FIRST_BYTES), start: 0, share: Share::default() }
    }

    /// Removes the first command with its repeats, if it has all arrived.
    pub fn take(&mut self) -> Result<Option<Repeated>, ParseError> {
        let waiting = &self.bytes[self.start..];
        let Some(frame) = parser::parse(waiting)? else { return Ok(None) };
        let first = &waiting[..frame.len];
        let times = waiting.chunks_exact(frame.len).take(MOST_REPEATS).take_while(|&next| next == first).count();
        let command = frame.words.split_first().map(|(name, arguments)| Command::read(name, arguments));
        self.start += times * frame.len;
        Ok(Some(Repeated { command, times, bytes: times * frame.len }))
    }

    /// Gives back what a long pipeline needed. Call it when [`Self::take`] has found no whole command; there is room then.
    pub fn settle(&mut self) {
        self.outgrow_first_size();
        self.forget_taken();
        if self.share.0.take().is_some() {
            self.bytes.shrink_to(MAX_COMMAND_BYTES);
        }
    }

    /// Says whether there is room for more, having grown if need be.
    pub fn make_room(&mut self) -> bool {
        self.outgrow_first_size();
        let size = self.bytes.capacity();
        if self.bytes.len() == size {
            if self.start >= size / 4 {
                self.forget_taken();
            } else if self.share.grow(size) {
                self.bytes.reserve_exact(size);
            }
        }
        self.bytes.len() < self.bytes.capacity()
    }

    /// Where to append, once there is room.
    pub fn end(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    fn outgrow_first_size(&mut self) {
        if self.bytes.len() == self.bytes.capacity() {
            self.bytes.reserve_exact(MAX_COMMAND_BYTES.saturating_sub(self.bytes.len()));
        }
    }

    fn forget_taken(&mut self) {
        self.bytes.drain(..self.start);
        self.start = 0;
    }
}

/// The commands between `MULTI` and `EXEC`.
#[derive(Default)]
pub struct Transaction {
    pub commands: Vec<(Command, usize)>,
    pub is_aborted: bool,
    share: Share,
}

impl Transaction {
    pub fn queue(&mut self, command: Command, times: usize) -> Result<(), RedisError> {
        if !self.is_aborted {
            self.share.grow(command.weight()).then_some(()).ok_or_else(too_long)?;
            self.commands.push((command, times));
        }
        Ok(())
    }

    pub fn abort(&mut self) {
        *self = Self { is_aborted: true, ..Self::default() };
    }
}
