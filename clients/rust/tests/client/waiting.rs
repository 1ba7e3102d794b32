//! The blocking calls, while the other end is slow or strange.

use std::thread;

use snowlease_client::{ErrorKind, Snowlease};

use crate::script::{Caller, Script};

/// Leaves the client with the IDs 33 to 64 in hand, and its request for more unanswered.
fn hold_request_ahead(script: &Script, client: &Snowlease) -> Caller {
    let drawing = client.clone();
    let half = thread::spawn(move || (0..32).map(|_| drawing.next_id().unwrap()).max());
    let mut caller = script.accept();
    caller.request();
    caller.reply_with_block(1, 64);
    assert_eq!(half.join().unwrap(), Some(32));
    assert!(caller.request().starts_with("GET /v1/block?"));
    caller
}

#[test]
fn close_ends_a_request_ahead_that_gets_no_answer() {
    let (script, client) = Script::start();
    let mut caller = hold_request_ahead(&script, &client);
    let closing = thread::spawn(move || client.close());
    caller.await_hang_up();
    closing.join().unwrap();
}

#[test]
fn dropping_the_client_ends_a_request_ahead() {
    let (script, client) = Script::start();
    let mut caller = hold_request_ahead(&script, &client);
    drop(client);
    caller.await_hang_up();
}

#[test]
fn many_keys_on_a_slow_store_do_not_each_get_a_thread_to_fetch_ahead() {
    let (script, client) = Script::start();
    let draw = |key: usize, count: usize| {
        let sequence = client.sequence(&format!("tenant:{key}")).unwrap();
        thread::spawn(move || (0..count).map(|_| sequence.next_number().unwrap()).max())
    };
    let mut callers = Vec::new();
    for key in 0..=32 {
        let half = draw(key, 32);
        let mut caller = script.accept();
        caller.request();
        caller.reply_with_block(1, 64);
        assert_eq!(half.join().unwrap(), Some(32));
        if key < 32 {
            assert!(caller.request().contains("tenant"));
        }
        callers.push(caller);
    }
    // A request ahead asks for text, so this one is the caller's own.
    let rest = draw(32, 33);
    assert!(callers[32].request().contains("integers=true"));
    callers[32].reply_with_block(65, 1);
    assert_eq!(rest.join().unwrap(), Some(65));
}

#[test]
fn a_batch_takes_from_both_blocks_in_order() {
    let (script, client) = Script::start();
    let mut caller = hold_request_ahead(&script, &client);
    let batch = thread::spawn(move || client.next_ids(40).unwrap());
    caller.reply_with_block(101, 50);
    drop(caller);
    assert_eq!(batch.join().unwrap(), (33..=64).chain(101..=108).collect::<Vec<_>>());
}

#[test]
fn a_batch_of_the_wrong_size_is_not_believed() {
    let (script, client) = Script::start();
    let batch = thread::spawn(move || client.next_ids(3).unwrap_err());
    let mut caller = script.accept();
    caller.request();
    caller.reply(r#"{"ids":["1","2"]}"#);
    let error = batch.join().unwrap();
    assert_eq!((error.kind(), error.code()), (ErrorKind::Refused, "bad-reply"));
}

#[cfg(unix)]
#[test]
fn a_socket_whose_backlog_is_full_does_not_outlast_the_timeout() {
    use socket2::{Domain, SockAddr, Socket, Type};

    let path = std::env::temp_dir().join(format!("snowlease-backlog-{}.sock", std::process::id()));
    let listener = Socket::new(Domain::UNIX, Type::STREAM, None).unwrap();
    listener.bind(&SockAddr::unix(&path).unwrap()).unwrap();
    listener.listen(0).unwrap();
    let client = Snowlease::builder().socket(&path).timeout(std::time::Duration::from_millis(50)).build().unwrap();

    let (sender, receiver) = std::sync::mpsc::channel();
    thread::spawn(move || sender.send([(); 3].map(|()| client.next_id().unwrap_err().kind())));
    let kinds = receiver.recv_timeout(crate::script::PATIENCE);
    std::fs::remove_file(path).unwrap();
    assert_eq!(kinds, Ok([ErrorKind::Unavailable; 3]));
}
