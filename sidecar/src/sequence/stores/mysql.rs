//! MySQL and MariaDB. `LAST_INSERT_ID(expr)` returns the new `max_id` in the update's own reply.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, SslOpts, params};
use snowlease_core::sequence::store::Add;
use snowlease_crds::Table;

use super::{Address, Answer, Place, StoreError, lag, only_row, transport};

/// A server may default to open transactions, or to cutting a number down to fit its column. Either would repeat values.
const SESSION: &str = "SET autocommit = 1, sql_mode = 'STRICT_ALL_TABLES'";

struct Statements {
    add: &'static str,
    read: &'static str,
    raise: &'static str,
}

const LEAF_ALLOC: Statements = Statements {
    add: "UPDATE leaf_alloc SET max_id = LAST_INSERT_ID(max_id + :amount) \
          WHERE biz_tag = :key AND max_id BETWEEN :lowest AND :highest",
    read: "SELECT max_id FROM leaf_alloc WHERE biz_tag = :key FOR UPDATE",
    raise: "UPDATE leaf_alloc SET max_id = :max_id WHERE biz_tag = :key AND max_id < :max_id",
};

// Other clients compare-and-swap on `version`, so every write raises it. `biz_type` is often an integer, and any word
// equals the integer 0; hence the second comparison.
const ID_ALLOCATION: Statements = Statements {
    add: "UPDATE id_allocation SET max_id = LAST_INSERT_ID(max_id + :amount), version = version + 1 \
          WHERE biz_type = :key AND CAST(biz_type AS CHAR) = :key AND max_id BETWEEN :lowest AND :highest",
    read: "SELECT max_id FROM id_allocation WHERE biz_type = :key AND CAST(biz_type AS CHAR) = :key FOR UPDATE",
    raise: "UPDATE id_allocation SET max_id = :max_id, version = version + 1 \
            WHERE biz_type = :key AND CAST(biz_type AS CHAR) = :key AND max_id < :max_id",
};

fn statements(table: Table) -> &'static Statements {
    match table {
        Table::LeafAlloc => &LEAF_ALLOC,
        Table::IdAllocation => &ID_ALLOCATION,
    }
}

pub struct Connection(Conn);

impl Connection {
    pub async fn open(address: Address) -> Result<Self, StoreError> {
        let tls = |pem: Vec<u8>| SslOpts::default().with_root_certs(vec![pem.into()]).with_disable_built_in_roots(true);
        let options = OptsBuilder::default()
            .ip_or_hostname(address.host)
            .tcp_port(address.port)
            .db_name(address.database)
            .user(address.username)
            .pass(address.password)
            .ssl_opts(address.authority.map(tls))
            .prefer_socket(false)
            .init(vec![SESSION]);
        Ok(Self(Conn::new(options).await?))
    }

    pub async fn add(&mut self, place: Place<'_>, add: Add) -> Result<Answer, StoreError> {
        let (key, table, lag) = (place.key, place.store.table, lag(place.store.table));
        let (amount, lowest, highest) = (add.amount, add.lowest - lag, add.highest - lag);
        if lowest <= highest {
            self.0.exec_drop(statements(table).add, params! { key, amount, lowest, highest }).await?;
            match (self.0.affected_rows(), self.0.last_insert_id().map(i64::try_from)) {
                (0, _) => {}
                (1, Some(Ok(max_id))) => return Ok(Answer::Added(max_id + lag - amount)),
                (1, _) => return Err(StoreError::Refused("an update without the new max_id".into())),
                _ => return Err(StoreError::SeveralRows),
            }
        }
        // The plain conversion panics on a NULL.
        let rows: Vec<Result<i64, _>> =
            self.0.exec_map(statements(table).read, params! { key }, mysql_async::from_row_opt).await?;
        let rows = rows.into_iter().collect::<Result<Vec<_>, _>>();
        only_row(&rows.map_err(|_| StoreError::Refused("a max_id that is no number".into()))?, table)
            .map(Answer::Stands)
    }

    pub async fn raise(&mut self, place: Place<'_>, next: i64) -> Result<(), StoreError> {
        let (key, max_id) = (place.key, next - lag(place.store.table));
        Ok(self.0.exec_drop(statements(place.store.table).raise, params! { key, max_id }).await?)
    }
}

impl From<mysql_async::Error> for StoreError {
    fn from(error: mysql_async::Error) -> Self {
        let mysql_async::Error::Server(answer) = error else { return transport(&error) };
        match answer.code {
            1044 | 1045 | 1142 | 1143 | 1698 | 3118 | 3159 | 4151 => Self::Denied(answer.code.to_string()),
            1040 | 1203 | 1226 => Self::Unreachable("it has too many connections".into()),
            // Data, catalogue and syntax errors stay. The rest, such as a shutdown or a deadlock, pass.
            _ if ["22", "3D", "42"].iter().any(|class| answer.state.starts_with(class)) => {
                Self::Refused(answer.message)
            }
            _ => Self::Unreachable(answer.message),
        }
    }
}
