//! A client's settings, from code and from the environment.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use crate::address::Address;
use crate::backend::Backend;
use crate::client::Snowlease;
use crate::error::{Error, Result, quote};
use crate::sidecar::Settings;

/// How long a call may take unless [`Builder::timeout`] says otherwise. It outlasts the kubelet's first two restarts of
/// a container.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

const DEFAULT_SOCKET: &str = "/run/snowlease/http.sock";

/// Makes a [`Snowlease`]. An option that is given here wins over the environment's variables.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    url: Option<String>,
    socket: Option<PathBuf>,
    blocks: Option<bool>,
    timeout: Option<Duration>,
}

impl Builder {
    /// Connects to `http://HOST:PORT`. It wins over a socket. The default is `SNOWLEASE_URL`.
    pub fn url(self, url: impl AsRef<str>) -> Self {
        Self { url: trimmed(url.as_ref()), ..self }
    }

    /// Connects to a Unix socket. The default is `SNOWLEASE_SOCKET`, or else `/run/snowlease/http.sock`.
    pub fn socket(self, path: impl Into<PathBuf>) -> Self {
        Self { socket: trimmed_path(path.into()), ..self }
    }

    /// Whether to hold values for a short time. If not, each call is a round trip. The default is `SNOWLEASE_BLOCKS`,
    /// or else true.
    pub fn blocks(self, on: bool) -> Self {
        Self { blocks: Some(on), ..self }
    }

    /// How long a call may take, with all its retries. The default is [`DEFAULT_TIMEOUT`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Checks the settings and makes the client. It connects to nothing.
    pub fn build(self) -> Result<Snowlease> {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.is_zero() {
            return Err(Error::setting("the timeout is 0".to_owned(), "give a call time for a round trip"));
        }
        let blocks = self.blocks.map_or_else(blocks_from_environment, Ok)?;
        let address = match (self.url, self.socket) {
            (Some(url), _) => Address::of_url(&url),
            (None, Some(path)) => Address::of_socket(path),
            (None, None) => address_from_environment(),
        }?;
        Ok(Snowlease::on(Backend::real(Settings { address, blocks, timeout })))
    }
}

fn address_from_environment() -> Result<Address> {
    if let Some(url) = variable("SNOWLEASE_URL") {
        return Address::of_url(&url);
    }
    let path = env::var_os("SNOWLEASE_SOCKET").and_then(|path| trimmed_path(path.into()));
    Address::of_socket(path.unwrap_or_else(|| DEFAULT_SOCKET.into()))
}

fn blocks_from_environment() -> Result<bool> {
    let Some(given) = variable("SNOWLEASE_BLOCKS") else { return Ok(true) };
    match given.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err(Error::setting(format!("SNOWLEASE_BLOCKS is {}", quote(&given)), "set it to on or off")),
    }
}

fn variable(name: &str) -> Option<String> {
    trimmed(&env::var_os(name)?.to_string_lossy())
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn trimmed_path(path: PathBuf) -> Option<PathBuf> {
    match path.to_str() {
        Some(text) => trimmed(text).map(PathBuf::from),
        None => Some(path),
    }
}
