//! Forks at moments when other threads hold the client's locks and its turn.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use snowlease_client::Snowlease;

use crate::script::PATIENCE;

const IDS_IN_CHILD: usize = 2_000;

/// The IDs that a forked child draws, which are fewer if it hangs or fails.
fn draw_in_child(client: &Snowlease) -> Vec<i64> {
    let (mut reader, mut writer) = io::pipe().unwrap();
    // SAFETY: the child calls only the client, whose safety there is what is tested, and then `_exit`.
    let child = unsafe { libc::fork() };
    assert!(child >= 0);
    if child == 0 {
        // SAFETY: it has no precondition.
        unsafe { libc::alarm(PATIENCE.as_secs() as u32) };
        let ids = (0..IDS_IN_CHILD).map_while(|_| client.next_value("orders").and_then(|_| client.next_id()).ok());
        let bytes: Vec<_> = ids.flat_map(i64::to_ne_bytes).collect();
        client.close();
        // SAFETY: it has no precondition.
        unsafe { libc::_exit(writer.write_all(&bytes).is_err().into()) }
    }
    drop(writer);
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    // SAFETY: a null status is allowed.
    assert_eq!(unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) }, child);
    bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect()
}

#[test]
fn children_of_a_busy_parent_neither_hang_nor_repeat() {
    let client = crate::sidecar().build().unwrap();
    let is_forking = AtomicBool::new(true);
    let draw_in_parent = || {
        let calls = std::iter::repeat_with(|| client.next_value("orders").and_then(|_| client.next_id()).unwrap());
        calls.take_while(|_| is_forking.load(Ordering::Relaxed)).collect::<Vec<_>>()
    };
    let (children, parent) = thread::scope(|scope| {
        let threads = [scope.spawn(draw_in_parent), scope.spawn(draw_in_parent)];
        let children = (0..20).map(|_| draw_in_child(&client)).take_while(|ids| ids.len() == IDS_IN_CHILD);
        let children: Vec<_> = children.collect();
        is_forking.store(false, Ordering::Relaxed);
        (children, threads.map(|thread| thread.join().unwrap()))
    });
    assert_eq!(children.len(), 20, "a child hung or failed");
    let mut ids = [children.concat(), parent.concat()].concat();
    ids.sort();
    assert!(ids.is_sorted_by(|lower, higher| lower < higher), "an ID was handed out twice");
}
