//! Redis. The key holds the last value taken, as `INCRBY` leaves it, so other clients can go on using that.
//!
//! A second key, the guard, notes the server's run and the last value that we took. When the guard is missing, names
//! another run, or is ahead of the key, Redis has forgotten. Looking only for a missing key would not do: another
//! client's `INCR` brings it back at 1.
//!
//! The guard then gets a random ticket, and nothing is added until a raise vouches for it. The latest ticket stays in
//! the identity as its epoch, so a ceiling that was read before a second loss cannot vouch for that one.

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ErrorKind, RedisConnectionInfo, RedisError};
use snowlease_core::sequence::store::{Sighting, StoreCall, StoreFault, StoreReply};
use snowlease_core::sequence::stored::Identity;
use tokio::task::JoinSet;

use super::address::{Address, Host};
use super::failure::{Failure, LOGIN_REFUSED, NO_PERMISSION, NoLogin, fault, unreachable};
use super::place::{ANY_RUN, Place};
use super::socket::{self, Stream};
use super::tls;

const SCRIPT: &str = include_str!("redis.lua");

pub struct Connection {
    session: MultiplexedConnection,
    database: u32,
    /// Drives the socket until it is dropped.
    _socket: JoinSet<()>,
}

impl Connection {
    pub async fn open(address: &Address, host: &Host, encrypts: bool) -> Result<Self, NoLogin> {
        let stream = socket::connect(host).await?;
        let stream = if encrypts { tls::encrypt(stream, address, host).await? } else { Box::new(stream) };
        let database = address.database.as_ref().and_then(|number| number.parse().ok()).unwrap_or(0);
        let mut connection = Self::over(stream, database).await?;
        // The driver's own login drops the server's error codes, which tell a wrong password from a busy server.
        if address.username.is_some() || address.password.is_some() {
            let mut login = redis::cmd("AUTH");
            login.arg(&address.username).arg(address.password.as_deref().unwrap_or_default());
            connection.log_in(&login, address).await?;
        }
        if database != 0 {
            redis::cmd("SELECT").arg(database).exec_async(&mut connection.session).await?;
        }
        Ok(connection)
    }

    async fn over(stream: Box<dyn Stream>, database: u32) -> Result<Self, RedisError> {
        // The pool has one deadline for all stores.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let settings = RedisConnectionInfo::default().set_skip_set_lib_name();
        let (session, socket) = MultiplexedConnection::new_with_config(&settings, stream, config).await?;
        let mut task = JoinSet::new();
        task.spawn(socket);
        Ok(Self { session, database, _socket: task })
    }

    async fn log_in(&mut self, login: &redis::Cmd, address: &Address) -> Result<(), Failure> {
        let mut outcome = login.exec_async(&mut self.session).await;
        // Before version 6 there are no users.
        if outcome.as_ref().is_err_and(|error| error.to_string().contains("wrong number of arguments")) {
            outcome = redis::cmd("AUTH").arg(&address.password).exec_async(&mut self.session).await;
        }
        outcome.map_err(|error| match error.code() {
            Some(code @ "ERR") if !error.to_string().contains("max number of clients") => {
                Failure::denied(LOGIN_REFUSED, code)
            }
            _ => error.into(),
        })
    }

    pub async fn call(&mut self, place: &Place, call: StoreCall) -> Result<StoreReply, Failure> {
        // The key stands one below the count, and never below 0.
        let (action, expected, numbers) = match call {
            StoreCall::Add(add, expected) if add.highest >= 1 => {
                ("add", expected, vec![add.amount, add.lowest.max(1) - 1, add.highest - 1])
            }
            StoreCall::Look | StoreCall::Add(..) => ("look", None, Vec::new()),
            StoreCall::Raise { to, vouches_for } => ("raise", vouches_for, vec![to.max(1) - 1]),
        };
        // The braces put the guard in the key's hash slot.
        let guard = format!("{{{}}}:snowlease:{}", place.key, place.counter);
        let trusted_run = if place.store.trusts_restarts { ANY_RUN } else { "" };
        let mut command = redis::cmd("EVAL");
        command.arg(SCRIPT).arg(2).arg(&*place.key).arg(guard).arg(action).arg(trusted_run).arg(self.database);
        command.arg(uuid::Uuid::new_v4().to_string()).arg(expected.map(|it| it.0).unwrap_or_default()).arg(numbers);

        let (outcome, last, identity): (String, String, String) = command.query_async(&mut self.session).await?;
        let last: i64 = last.parse().map_err(|_| Failure::unfit("its key holds a number beyond 64 bits"))?;
        let next = last.saturating_add(1);
        Ok(match &*outcome {
            "added" => StoreReply::Added { stood: next },
            _ => {
                StoreReply::Stands(Sighting { next, identity: Identity(identity), has_noticed_loss: outcome == "lost" })
            }
        })
    }
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        let Some(code) = error.code() else {
            return match error.kind() {
                ErrorKind::Parse => Self::Lost(unreachable("it does not speak Redis's protocol")),
                _ => Self::transport(&error),
            };
        };
        // Inside a script an error may lose its code, and each version has other words for a missing permission.
        let detail = error.detail().unwrap_or_default();
        let mentions = |words: &[&str]| words.iter().any(|word| detail.contains(word));
        match code {
            "NOAUTH" | "WRONGPASS" | "DENIED" => Self::denied(LOGIN_REFUSED, code),
            _ if code == "NOPERM" || mentions(&["NOPERM", "ACL failure", "no permissions", "executing the script"]) => {
                Self::denied(NO_PERMISSION, "NOPERM")
            }
            "NOIDENTITY" => Self::no_identity(detail),
            _ if code == "READONLY" || code == "MASTERDOWN" || mentions(&["READONLY"]) => Self::read_only(),
            "BUSY" => Self::busy("it is running another client's script"),
            "MOVED" | "ASK" | "CROSSSLOT" => Self::unfit("it is a Redis Cluster, which is not supported"),
            _ if code == "WRONGTYPE" || mentions(&["WRONGTYPE", "overflow"]) => {
                Self::unfit(format!("it answered: {detail}"))
            }
            // The rest of this error quotes the command's arguments.
            _ if mentions(&["unknown command"]) => Self::unfit("it does not know EVAL or SELECT"),
            _ if mentions(&["DB index", "SELECT is not allowed"]) => {
                Self::Lost(fault(StoreFault::BadSecret, "it has no database of the number in the url"))
            }
            _ if mentions(&["max number of clients"]) => Self::Lost(unreachable("it has too many connections")),
            _ => Self::Refused(fault(StoreFault::Unreachable, format!("it takes no writes: {code} {detail}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use backon::{ConstantBuilder, Retryable};
    use snowlease_core::sequence::store::{Add, Store};
    use snowlease_core::sequence::stored::StoreKind;

    use super::*;

    const TEN: Add = Add { amount: 10, lowest: 1, highest: 1_000 };

    struct Redis {
        connection: Connection,
        _running: (tokio::process::Child, tempfile::TempDir),
    }

    impl Redis {
        async fn start() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let mut server = tokio::process::Command::new("redis-server");
            server.args(["--port", "0", "--unixsocket", "redis.sock", "--save", ""]).current_dir(&folder);
            let server = server.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
            let patiently = ConstantBuilder::new().with_delay(crate::clock::span(20)).with_max_times(3_000);
            let connect = || tokio::net::UnixStream::connect(folder.path().join("redis.sock"));
            let stream = connect.retry(patiently).await.unwrap();
            Self { connection: Connection::over(Box::new(stream), 0).await.unwrap(), _running: (server, folder) }
        }

        async fn call(&mut self, call: StoreCall) -> StoreReply {
            let store = Store { kind: StoreKind::Redis, ..Store::default() };
            self.connection.call(&Place { store, key: "orders".into(), counter: "uid".into() }, call).await.unwrap()
        }

        async fn sight(&mut self, call: StoreCall) -> Sighting {
            match self.call(call).await {
                StoreReply::Stands(sighting) => sighting,
                added => panic!("{added:?}"),
            }
        }

        async fn vouch(&mut self, to: i64, loss: &Sighting) -> Sighting {
            self.sight(StoreCall::Raise { to, vouches_for: Some(loss.identity.clone()) }).await
        }

        async fn run(&mut self, line: &str) {
            let words: Vec<_> = line.split(' ').collect();
            redis::cmd(words[0]).arg(&words[1..]).exec_async(&mut self.connection.session).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_ceiling_that_was_read_before_a_second_loss_does_not_reopen_the_count() {
        let mut redis = Redis::start().await;
        // A slow pod reads the ceiling as 100. Meanwhile others count on to 500, and Redis forgets again.
        let early = redis.sight(StoreCall::Look).await;
        redis.run("FLUSHALL").await;
        let late = redis.sight(StoreCall::Look).await;
        assert!(redis.vouch(100, &early).await.has_noticed_loss);
        assert_eq!(redis.sight(StoreCall::Add(TEN, None)).await.identity, late.identity);

        let vouched = redis.vouch(500, &late).await;
        assert_eq!(vouched, Sighting { next: 500, identity: late.identity.clone(), has_noticed_loss: false });
        assert_eq!(redis.sight(StoreCall::Add(TEN, Some(early.identity))).await, vouched);
        assert_eq!(redis.call(StoreCall::Add(TEN, Some(late.identity))).await, StoreReply::Added { stood: 500 });
    }

    #[tokio::test]
    async fn each_loss_is_a_new_identity_and_a_guard_without_an_epoch_is_none() {
        let mut redis = Redis::start().await;
        let mut identities = Vec::new();
        for loss in ["FLUSHALL", "DEL orders", "DECRBY orders 1", "HSET {orders}:snowlease:uid server another"] {
            redis.run(loss).await;
            let sighting = redis.sight(StoreCall::Look).await;
            assert!(sighting.has_noticed_loss && !identities.contains(&sighting.identity), "{loss}");
            identities.push(redis.vouch(100, &sighting).await.identity);
        }
        redis.run("HDEL {orders}:snowlease:uid epoch").await;
        assert!(!redis.sight(StoreCall::Look).await.has_noticed_loss);
    }
}
