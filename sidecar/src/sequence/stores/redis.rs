//! Redis. The key holds the last value taken, as `INCRBY` leaves it, so other clients can go on using that.
//!
//! A second key, the guard, notes the server's identity and the last value that we took. When the guard is missing,
//! names another server, or is ahead of the key, Redis has forgotten. Looking only for a missing key would not do:
//! another client's `INCR` brings it back at 1.
//!
//! From then on nothing is taken until a sidecar returns with the cluster's ceiling and the guard's ticket. The ticket
//! proves that the ceiling was read after this loss, and not before a second one.

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, TlsCertificates};
use snowlease_core::sequence::store::Add;

use super::{Address, Answer, Place, StoreError, root_cause, transport};

// Lua's numbers have 53 bits, so counts stay strings and only Redis adds to them.
const SCRIPT: &str = "
local function below(a, b) return #a < #b or (#a == #b and a < b) end
local function info(section, field) return string.match(redis.call('INFO', section), field .. ':(%x+)') end

local server = info('server', 'run_id') .. (info('replication', 'master_replid') or '')
local value = redis.call('GET', KEYS[1])
if value and value ~= '0' and not string.match(value, '^[1-9]%d*$') then
  return redis.error_reply('WRONGTYPE the key does not hold a whole number')
end
local guarded, ticket, last = unpack(redis.call('HMGET', KEYS[2], 'server', 'ticket', 'last'))

if ARGV[1] == 'raise' then
  local brought, target = ARGV[2], ARGV[3]
  if brought ~= '' and (guarded ~= server or ticket ~= brought) then return {'stale', ''} end
  if not value or below(value, target) then
    value = target
    redis.call('SET', KEYS[1], value)
  end
  if brought ~= '' then redis.call('HSET', KEYS[2], 'ticket', '', 'last', value) end
  return {'stands', value}
end

if guarded ~= server or (ticket == '' and (not value or below(value, last))) then
  ticket = ARGV[2]
  redis.call('HSET', KEYS[2], 'server', server, 'ticket', ticket)
end
if ticket ~= '' then return {'forgot', ticket} end
if below(value, ARGV[4]) or below(ARGV[5], value) then return {'stands', value} end
redis.call('INCRBY', KEYS[1], ARGV[3])
redis.call('HSET', KEYS[2], 'last', redis.call('GET', KEYS[1]))
return {'added', value}
";

pub struct Connection(MultiplexedConnection);

impl Connection {
    pub async fn open(address: Address) -> Result<Self, StoreError> {
        let Address { host, port, database, username, password, authority } = address;
        let database = database.map_or(Ok(0), |number| number.parse());
        let mut login =
            RedisConnectionInfo::default().set_db(database.map_err(|_| super::SecretError::Malformed("redis"))?);
        if let Some(username) = username {
            login = login.set_username(username);
        }
        if let Some(password) = password {
            login = login.set_password(password);
        }
        let with_login =
            |address: ConnectionAddr| address.into_connection_info().map(|to| to.set_redis_settings(login));
        let client = match authority {
            None => Client::open(with_login(ConnectionAddr::Tcp(host, port))?),
            Some(pem) => Client::build_with_tls(
                with_login(ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None })?,
                TlsCertificates { client_tls: None, root_cert: Some(pem) },
            ),
        }?;
        // The caller has one deadline for all stores.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        Ok(Self(client.get_multiplexed_async_connection_with_config(&config).await?))
    }

    pub async fn add(&mut self, place: Place<'_>, add: Add) -> Result<Answer, StoreError> {
        let ticket = uuid::Uuid::new_v4().to_string();
        let (outcome, text) = self.run(place, "add", &ticket, &[add.amount, add.lowest - 1, add.highest - 1]).await?;
        if outcome == "forgot" {
            return Ok(Answer::Forgot(text));
        }
        let last: i64 = text.parse().map_err(|_| StoreError::Refused("a count beyond 64 bits".into()))?;
        Ok(if outcome == "added" { Answer::Added(last + 1) } else { Answer::Stands(last.saturating_add(1)) })
    }

    pub async fn raise(&mut self, place: Place<'_>, next: i64, ticket: Option<&str>) -> Result<(), StoreError> {
        self.run(place, "raise", ticket.unwrap_or(""), &[next - 1]).await.map(drop)
    }

    async fn run(
        &mut self,
        place: Place<'_>,
        action: &str,
        ticket: &str,
        numbers: &[i64],
    ) -> Result<(String, String), StoreError> {
        // The braces put the guard in the key's hash slot.
        let guard = format!("{{{}}}:snowlease:{}", place.key, place.counter);
        let mut command = redis::cmd("EVAL");
        command.arg(SCRIPT).arg(2).arg(place.key).arg(guard).arg(action).arg(ticket).arg(numbers);
        Ok(command.query_async(&mut self.0).await?)
    }
}

impl From<redis::RedisError> for StoreError {
    fn from(error: redis::RedisError) -> Self {
        match error.code() {
            _ if error.kind() == redis::ErrorKind::AuthenticationFailed => Self::Denied("WRONGPASS".into()),
            Some(code @ ("NOAUTH" | "NOPERM" | "WRONGPASS")) => Self::Denied(code.into()),
            Some("WRONGTYPE" | "MOVED" | "CROSSSLOT") => Self::Refused(root_cause(&error)),
            _ => transport(&error),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use backon::{ConstantBuilder, Retryable};
    use snowlease_crds::{Store, StoreKind};

    use super::*;

    const TEN: Add = Add { amount: 10, lowest: 1, highest: 1_000 };

    async fn ticket(redis: &mut Connection, place: Place<'_>) -> String {
        match redis.add(place, TEN).await.unwrap() {
            Answer::Forgot(ticket) => ticket,
            answer => panic!("{answer:?}"),
        }
    }

    #[tokio::test]
    async fn a_ceiling_that_was_read_before_a_second_loss_does_not_reopen_the_count() {
        let folder = tempfile::tempdir().unwrap();
        let mut server = tokio::process::Command::new("redis-server");
        server.args(["--port", "0", "--unixsocket", "redis.sock", "--save", ""]).current_dir(&folder);
        let _running = server.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        let client = Client::open(format!("unix://{}/redis.sock", folder.path().display())).unwrap();
        let patiently = ConstantBuilder::new().with_delay(crate::clock::span(20)).with_max_times(3_000);
        let mut redis = Connection((|| client.get_multiplexed_async_connection()).retry(patiently).await.unwrap());
        let store = Store { kind: StoreKind::Redis, secret: String::new(), ..Store::default() };
        let place = Place { store: &store, key: "orders", counter: "uid" };

        // A slow pod reads the ceiling as 100. Meanwhile others count on to 500, and Redis forgets again.
        let early = ticket(&mut redis, place).await;
        redis::cmd("FLUSHALL").exec_async(&mut redis.0).await.unwrap();
        let late = ticket(&mut redis, place).await;
        redis.raise(place, 100, Some(&early)).await.unwrap();
        assert_eq!(ticket(&mut redis, place).await, late);
        redis.raise(place, 500, Some(&late)).await.unwrap();
        assert_eq!(redis.add(place, TEN).await, Ok(Answer::Added(500)));
    }
}
