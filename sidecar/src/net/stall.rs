//! Bounds the callers that leave a reply unread, each of which holds full buffers: in how long, and in how many.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Timeout, timeout};

const LONGEST_STALL: Duration = Duration::from_secs(30);
/// On all sockets together. One more drops the caller that has waited longest.
const MAX_STALLED: usize = 256;

struct Queue {
    next_ticket: u64,
    /// Dropping a sender ends its stall.
    stalled: BTreeMap<u64, oneshot::Sender<()>>,
}

fn queue() -> MutexGuard<'static, Queue> {
    static QUEUE: Mutex<Queue> = Mutex::new(Queue { next_ticket: 0, stalled: BTreeMap::new() });
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lives while a connection cannot be written to.
pub struct Stall {
    ticket: u64,
    end: Pin<Box<Timeout<oneshot::Receiver<()>>>>,
}

impl Stall {
    pub fn begin() -> Self {
        let ((place, lost), mut queue) = (oneshot::channel(), queue());
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        queue.stalled.insert(ticket, place);
        if queue.stalled.len() > MAX_STALLED {
            queue.stalled.pop_first();
        }
        Self { ticket, end: Box::pin(timeout(LONGEST_STALL, lost)) }
    }

    /// Ready when the caller is to be dropped. It must not be polled after that.
    pub fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.end.as_mut().poll(cx).map(drop)
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        queue().stalled.remove(&self.ticket);
    }
}
