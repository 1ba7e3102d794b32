//! Replies that have not been sent yet. Of those used here, only a map and a null differ between RESP2 and RESP3.

use super::command::{Chat, IdForm};
use super::error::RedisError;
use crate::advice::{Advice, Advise};

/// Clients choose their features by it. It is the oldest that has `HELLO`.
const REDIS_VERSION: &str = "6.0.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Default)]
pub struct Replies {
    pub bytes: Vec<u8>,
    is_resp3: bool,
}

impl Replies {
    #[inline]
    fn line(&mut self, marker: u8, text: &[u8]) {
        self.bytes.push(marker);
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn number(&mut self, marker: u8, number: impl itoa::Integer) {
        self.line(marker, itoa::Buffer::new().format(number).as_bytes());
    }

    pub fn status(&mut self, text: &str) {
        self.line(b'+', text.as_bytes());
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        self.number(b':', value);
    }

    #[inline]
    pub fn text(&mut self, text: impl AsRef<[u8]>) {
        self.number(b'$', text.as_ref().len());
        self.bytes.extend_from_slice(text.as_ref());
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn id(&mut self, id: i64, form: IdForm) {
        match form {
            IdForm::Integer => self.integer(id),
            IdForm::Text => self.text(itoa::Buffer::new().format(id)),
        }
    }

    pub fn null(&mut self) {
        if self.is_resp3 { self.line(b'_', b"") } else { self.number(b'$', -1) }
    }

    /// The next `len` replies are its elements.
    pub fn array(&mut self, len: usize) {
        self.number(b'*', len);
    }

    fn map(&mut self, pairs: usize) {
        if self.is_resp3 { self.number(b'%', pairs) } else { self.array(2 * pairs) }
    }

    pub fn error(&mut self, error: &RedisError) {
        let Advice { code, remedy, .. } = error.advice();
        // A line end in the caller's own words would start a reply of their choosing.
        let text = format!("{} {error}; {remedy} [{code}]", error.prefix()).replace(char::is_control, " ");
        self.line(b'-', text.as_bytes());
    }

    pub fn chat(&mut self, chat: &Chat) -> Result<(), RedisError> {
        match chat {
            Chat::Ping => self.status("PONG"),
            Chat::Echo(text) => self.text(text),
            Chat::Ignored => self.status("OK"),
            Chat::Hello(version) => self.hello(*version)?,
            Chat::Info => self.text(format!(
                "# Server\r\nredis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\nsnowlease_version:{VERSION}\r\n\r\n\
                 # Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n"
            )),
            Chat::CommandList => self.array(0),
            Chat::Setting(None) => self.map(0),
            Chat::Setting(Some((name, value))) => {
                self.map(1);
                self.text(name);
                self.text(value);
            }
        }
        Ok(())
    }

    fn hello(&mut self, version: Option<u32>) -> Result<(), RedisError> {
        self.is_resp3 = match version {
            None => self.is_resp3,
            Some(2) => false,
            Some(3) => true,
            Some(_) => return Err(RedisError::BadProtocolVersion),
        };
        self.map(7);
        ["server", "snowlease", "version", REDIS_VERSION, "proto"].into_iter().for_each(|word| self.text(word));
        self.integer(if self.is_resp3 { 3 } else { 2 });
        self.text("id");
        self.integer(1);
        ["mode", "standalone", "role", "master", "modules"].into_iter().for_each(|word| self.text(word));
        self.array(0);
        Ok(())
    }
}
