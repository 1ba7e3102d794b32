//! Accepts connections, up to a limit.
//!
//! At the limit a newcomer takes the place of a caller that is silent, so leaked connections cannot lock others out. If all
//! are in use, the newcomer is refused at once, in its protocol's words.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use snowlease_core::time::Mono;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, UnixListener};
use tokio::task::{AbortHandle, JoinSet};

use crate::advice::{Advice, Advise};
use crate::clock;
use crate::net::connection::{Activity, Connection};
use crate::net::socket::Socket;

/// On each socket.
pub const MAX_CONNECTIONS: usize = 1024;
const LONGEST_SOCKET_PATH: usize = 107;
/// At the limit, a caller that has asked nothing for this long gives way.
const SILENT_MS: i64 = 10_000;
/// Refused callers that are still being told so.
const MAX_REFUSALS: usize = 64;
/// The kernel doubles it, and charges unread replies to the sidecar's memory.
const SEND_BUFFER_BYTES: usize = 16 * 1024;
/// Left alone, TCP would hold megabytes of unread requests for each connection.
const RECEIVE_BUFFER_BYTES: u32 = 16 * 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("this socket already has {limit} connections in use")]
pub struct TooManyConnections {
    limit: usize,
}

impl Advise for TooManyConnections {
    fn advice(&self) -> Advice {
        Advice::passing("too-many-connections", "reuse connections")
    }
}

pub trait Listener {
    fn next(&self) -> impl Future<Output = io::Result<OwnedFd>> + Send;
}

impl Listener for UnixListener {
    async fn next(&self) -> io::Result<OwnedFd> {
        Ok(self.accept().await?.0.into_std()?.into())
    }
}

impl Listener for TcpListener {
    async fn next(&self) -> io::Result<OwnedFd> {
        let (stream, _) = self.accept().await?;
        stream.set_nodelay(true)?;
        Ok(stream.into_std()?.into())
    }
}

/// Replaces any socket left at `path`. The caller must hold the lock that makes it this process's.
pub fn bind_unix(path: &Path) -> anyhow::Result<UnixListener> {
    ensure!(
        path.as_os_str().len() <= LONGEST_SOCKET_PATH,
        "the socket path {} is longer than {LONGEST_SOCKET_PATH} bytes; choose a folder with a shorter path",
        path.display()
    );
    // Whatever kept the old one from being removed also makes the bind fail.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    // Connecting needs write permission, and the app's user is not the sidecar's.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

/// Port 0 takes any free one. Either way the address is logged.
pub fn bind_tcp(address: IpAddr, port: u16, protocol: &str) -> anyhow::Result<TcpListener> {
    let address = SocketAddr::new(address, port);
    let listen = |socket: TcpSocket| {
        socket.set_reuseaddr(true)?;
        socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
        socket.bind(address)?;
        socket.listen(MAX_CONNECTIONS as u32)
    };
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let listener = socket.and_then(listen).with_context(|| {
        format!("cannot listen on {address}; choose a free {protocol} port, and an address of this machine")
    })?;
    let reach = if address.ip().is_loopback() { "on loopback" } else { "to the network, with no password" };
    tracing::info!(protocol, address = %listener.local_addr()?, "listening {reach}");
    Ok(listener)
}

/// Serves callers for ever. `refusal` puts the error in the protocol's words.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: impl Listener,
    limit: usize,
    refusal: impl Fn(TooManyConnections) -> Vec<u8>,
    serve: impl Fn(Connection) -> F,
) -> anyhow::Result<()> {
    let (mut tasks, mut refusals) = (JoinSet::new(), JoinSet::new());
    let mut callers: HashMap<tokio::task::Id, Caller> = HashMap::new();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                callers.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                continue;
            }
            Some(_) = refusals.join_next() => continue,
            accepted = listener.next() => accepted,
        };
        let sized = |stream| SockRef::from(&stream).set_send_buffer_size(SEND_BUFFER_BYTES).map(|()| stream);
        let connection = match accepted.and_then(sized).and_then(Socket::new) {
            Ok(stream) => Connection::new(stream),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let now = clock::mono();
        if callers.len() < limit || drop_most_silent(&mut callers, now) {
            let activity = connection.activity();
            let task = tasks.spawn(serve(connection));
            callers.insert(task.id(), Caller { activity, task, since: now });
        } else {
            if refusals.len() >= MAX_REFUSALS {
                refusals.abort_all();
            }
            let words = refusal(TooManyConnections { limit });
            refusals.spawn(async move { connection.close_with(&words).await });
        }
        // A flood of connections must not keep those already accepted from being read.
        tokio::task::yield_now().await;
    }
}

struct Caller {
    activity: Arc<Activity>,
    task: AbortHandle,
    since: Mono,
}

fn drop_most_silent(callers: &mut HashMap<tokio::task::Id, Caller>, now: Mono) -> bool {
    let silences = callers.iter().map(|(id, caller)| (caller.activity.last_request(), caller.since, *id));
    let most_silent = silences.min_by_key(|&(last_request, since, _)| (last_request, since));
    let silent = most_silent.filter(|(last_request, ..)| last_request.is_none_or(|time| now - time >= SILENT_MS));
    silent.and_then(|(.., id)| callers.remove(&id)).map(|caller| caller.task.abort()).is_some()
}
