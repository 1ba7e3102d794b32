//! State that a forked child must not share with its parent.
//!
//! A child inherits its parent's memory but only one of its threads, so any lock in it may be held for ever, and what
//! the lock guards may be half written. The child therefore takes no lock on its way to a state of its own.

use std::{mem, process};

use once_cell::race::OnceBox;

/// A process's value, and after a fork the child's.
pub struct PerProcess<T> {
    owner: Owner,
    /// `None` only while it is dropped.
    value: Option<T>,
    child: OnceBox<Self>,
}

impl<T> PerProcess<T> {
    pub fn new(value: T) -> Self {
        Self { owner: Owner::this_process(), value: Some(value), child: OnceBox::new() }
    }

    /// This process's value. A child's first call makes it with `renew`, which is shown the inherited one.
    #[inline]
    pub fn get(&self, renew: impl Fn(Option<&T>) -> T) -> &T {
        let mut link = self;
        loop {
            if let Some(value) = link.value.as_ref().filter(|_| link.owner.is_this_process()) {
                return value;
            }
            link = link.child.get_or_init(|| Box::new(Self::new(renew(link.value.as_ref()))));
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if !self.owner.is_this_process() {
            mem::forget(self.value.take());
        }
    }
}

enum Owner {
    /// Asking for the process ID is a system call, which can take longer than the layout needs for an ID. A counter
    /// that the C library's `fork` raises costs nothing, and is not misled by an ID that is used again.
    Counted(forkguard::Guard),
    /// If the C library had no room for another fork handler.
    Numbered(u32),
}

impl Owner {
    fn this_process() -> Self {
        forkguard::Guard::try_new().map_or_else(|_| Self::Numbered(process::id()), Self::Counted)
    }

    #[inline]
    fn is_this_process(&self) -> bool {
        match self {
            // A guard reports a fork only once, so a copy is asked.
            Self::Counted(guard) => !guard.clone().detected_fork(),
            Self::Numbered(id) => *id == process::id(),
        }
    }
}
