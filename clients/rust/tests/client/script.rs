//! A server whose every move a test makes, for what a real sidecar cannot be made to do at a chosen moment.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use snowlease_client::Snowlease;

/// Only so that a broken test fails rather than hangs.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Script(TcpListener);

pub struct Caller(BufReader<TcpStream>);

impl Script {
    /// With a client that never gives up.
    pub fn start() -> (Self, Snowlease) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("localhost:{}", listener.local_addr().unwrap().port());
        (Self(listener), Snowlease::builder().url(url).timeout(Duration::MAX).build().unwrap())
    }

    pub fn accept(&self) -> Caller {
        let (stream, _) = self.0.accept().unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Caller(BufReader::new(stream))
    }
}

impl Caller {
    /// The next request's first line.
    pub fn request(&mut self) -> String {
        let lines = (&mut self.0).lines().map(Result::unwrap);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().remove(0)
    }

    pub fn reply(&mut self, body: &str) {
        let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        self.0.get_mut().write_all(reply.as_bytes()).unwrap();
    }

    pub fn reply_with_block(&mut self, first: i64, count: i64) {
        self.reply(&format!(r#"{{"validMs":10000,"runs":[{{"first":"{first}","count":{count},"stride":1}}]}}"#));
    }

    pub fn await_hang_up(&mut self) {
        assert_eq!(self.0.read(&mut [0]).expect("the client kept its connection"), 0);
    }
}
