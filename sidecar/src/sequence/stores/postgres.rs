//! PostgreSQL. Statements are unnamed, so they also pass through a pooler in transaction mode.

use rustls::pki_types::{CertificateDer, pem::PemObject};
use snowlease_core::sequence::store::Add;
use snowlease_crds::Table;
use tokio::task::JoinSet;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Address, Answer, Place, StoreError, lag, only_row, transport};

struct Statements {
    add: &'static str,
    read: &'static str,
    raise: &'static str,
}

const LEAF_ALLOC: Statements = Statements {
    add: "UPDATE leaf_alloc SET max_id = max_id + $2 WHERE biz_tag = $1 AND max_id BETWEEN $3 AND $4 \
          RETURNING max_id::bigint",
    read: "SELECT max_id::bigint FROM leaf_alloc WHERE biz_tag = $1 FOR UPDATE",
    raise: "UPDATE leaf_alloc SET max_id = $2 WHERE biz_tag = $1 AND max_id < $2",
};

// Other clients compare-and-swap on `version`, so every write raises it. `biz_type` is often an integer.
const ID_ALLOCATION: Statements = Statements {
    add: "UPDATE id_allocation SET max_id = max_id + $2, version = version + 1 \
          WHERE biz_type::text = $1 AND max_id BETWEEN $3 AND $4 RETURNING max_id::bigint",
    read: "SELECT max_id::bigint FROM id_allocation WHERE biz_type::text = $1 FOR UPDATE",
    raise: "UPDATE id_allocation SET max_id = $2, version = version + 1 WHERE biz_type::text = $1 AND max_id < $2",
};

fn statements(table: Table) -> &'static Statements {
    match table {
        Table::LeafAlloc => &LEAF_ALLOC,
        Table::IdAllocation => &ID_ALLOCATION,
    }
}

pub struct Connection {
    client: tokio_postgres::Client,
    /// Drives the socket until it is dropped. If it ends sooner, the client's next call fails.
    _socket: JoinSet<Result<(), tokio_postgres::Error>>,
}

impl Connection {
    pub async fn open(address: Address) -> Result<Self, StoreError> {
        let mut config = tokio_postgres::Config::new();
        config.host(address.host).port(address.port).application_name("snowlease");
        config.user(address.username.as_deref().unwrap_or("postgres"));
        config.dbname(address.database.unwrap_or_default()).password(address.password.unwrap_or_default());
        config.ssl_mode(if address.authority.is_some() { SslMode::Require } else { SslMode::Disable });

        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(&address.authority.unwrap_or_default()).flatten(),
        );
        #[expect(deprecated, reason = "it takes the same provider as kube and the other drivers")]
        let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let (client, socket) = config.connect(MakeRustlsConnect::new(tls)).await?;
        let mut task = JoinSet::new();
        task.spawn(socket);
        Ok(Self { client, _socket: task })
    }

    pub async fn add(&self, place: Place<'_>, add: Add) -> Result<Answer, StoreError> {
        let (table, lag) = (place.store.table, lag(place.store.table));
        if add.lowest <= add.highest {
            let rows =
                self.run(statements(table).add, place, &[add.amount, add.lowest - lag, add.highest - lag]).await?;
            if !rows.is_empty() {
                return Ok(Answer::Added(only_row(&rows, table)? - add.amount));
            }
        }
        only_row(&self.run(statements(table).read, place, &[]).await?, table).map(Answer::Stands)
    }

    pub async fn raise(&self, place: Place<'_>, next: i64) -> Result<(), StoreError> {
        self.run(statements(place.store.table).raise, place, &[next - lag(place.store.table)]).await.map(drop)
    }

    async fn run(&self, statement: &str, place: Place<'_>, numbers: &[i64]) -> Result<Vec<i64>, StoreError> {
        let mut parameters: Vec<(&(dyn ToSql + Sync), Type)> = vec![(&place.key, Type::TEXT)];
        parameters.extend(numbers.iter().map(|number| (number as _, Type::INT8)));
        let rows = self.client.query_typed(statement, &parameters).await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(answer) = error.as_db_error() else { return transport(&error) };
        match answer.code().code() {
            code if code.starts_with("28") || code == "42501" => Self::Denied(code.into()),
            "53300" => Self::Unreachable("it has too many connections".into()),
            // Data, catalogue and syntax errors stay. The rest, such as a shutdown or a deadlock, pass.
            code if ["22", "3D", "42"].iter().any(|class| code.starts_with(class)) => {
                Self::Refused(answer.message().into())
            }
            _ => Self::Unreachable(answer.message().into()),
        }
    }
}
