//! The async calls, on a runtime of one thread.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use snowlease_client::{AsyncSnowlease, Fake};
use tokio::runtime::{Builder, Runtime};

use crate::script::Script;

fn runtime() -> Runtime {
    Builder::new_current_thread().build().unwrap()
}

fn poll_once<F: Future>(future: F) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn a_call_waits_off_the_runtime_and_then_takes_from_the_block_at_once() {
    let (script, client) = Script::start();
    let (runtime, client) = (runtime(), AsyncSnowlease::from(client));
    let drawing = client.clone();
    let first = runtime.spawn(async move { drawing.next_id().await });
    // If the first task held the only thread, this one would never run.
    runtime.block_on(runtime.spawn(async {})).unwrap();

    let mut caller = script.accept();
    caller.request();
    caller.reply_with_block(7, 9);
    assert_eq!(runtime.block_on(first).unwrap().unwrap(), 7);
    assert_eq!(poll_once(client.next_id()).map(Result::unwrap), Poll::Ready(8));
    assert_eq!(poll_once(client.next_ids(2)).map(Result::unwrap), Poll::Ready(vec![9, 10]));
}

#[test]
fn a_runtime_ends_though_a_call_still_waits() {
    let (script, client) = Script::start();
    let runtime = runtime();
    runtime.spawn(async move { AsyncSnowlease::from(client).next_id().await });
    runtime.block_on(runtime.spawn(async {})).unwrap();
    let mut caller = script.accept();
    caller.request();

    let ending = thread::spawn(move || drop(runtime));
    caller.await_hang_up();
    ending.join().unwrap();
}

#[test]
fn only_the_fake_works_without_a_runtime() {
    let real = AsyncSnowlease::from(crate::sidecar().build().unwrap());
    assert!(matches!(poll_once(real.next_id()), Poll::Ready(Err(error)) if error.code() == "bad-setting"));
    let fake = AsyncSnowlease::from(Fake::new().client());
    assert!(matches!(poll_once(fake.next_gene_id(5, 4)), Poll::Ready(Ok(id)) if id % 4 == 1));
}
