//! Where a store is and how to log in, read from the files of a mounted Secret.
//!
//! No type here implements `Debug` or `Display`, and no error quotes the URL, so a credential cannot reach a log.

use std::io::ErrorKind;
use std::path::Path;

use percent_encoding::percent_decode_str;
use snowlease_crds::StoreKind;
use url::{Host, Url};

/// Parameters that choose other data than the path does. Ignoring one would count in the wrong table.
const SELECTORS: [&str; 7] = ["currentschema", "db", "dbname", "host", "options", "port", "search_path"];
const TLS_SWITCHES: [&str; 7] = ["require_ssl", "requiressl", "ssl", "ssl-mode", "sslmode", "tls", "usessl"];
const TLS_NOT_REQUIRED: [&str; 7] = ["0", "allow", "disable", "disabled", "false", "prefer", "preferred"];

pub struct Address {
    pub host: String,
    pub port: u16,
    pub database: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    /// With this PEM bundle, TLS is required and the server is verified against it alone.
    pub authority: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    #[error("is not mounted, or has no key url")]
    Missing,
    #[error("has a key {0} that cannot be read: {1}")]
    Unreadable(&'static str, ErrorKind),
    #[error(
        "has a url that is not of the form {0}://USER:PASSWORD@HOST:PORT/DATABASE, with special characters encoded"
    )]
    Malformed(&'static str),
    #[error("has a url with the parameter {0}, which is not supported")]
    Selector(&'static str),
    #[error("has a url that asks for TLS, but no key ca.crt to verify the server with")]
    NoAuthority,
}

impl Address {
    pub fn read(folder: &Path, kind: StoreKind) -> Result<Self, SecretError> {
        let file = |name| match std::fs::read_to_string(folder.join(name)) {
            Ok(text) => Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(SecretError::Unreadable(name, error.kind())),
        };
        let url = file("url")?.ok_or(SecretError::Missing)?;
        let address = Self::parse(&url, kind, file("ca.crt")?.map(String::into_bytes))?;
        let (username, password) = (file("username")?.or(address.username), file("password")?.or(address.password));
        Ok(Self { username, password, ..address })
    }

    fn parse(text: &str, kind: StoreKind, authority: Option<Vec<u8>>) -> Result<Self, SecretError> {
        let (schemes, default_port) = match kind {
            StoreKind::PostgreSQL => (["postgresql", "postgres"], 5432),
            StoreKind::MySQL => (["mysql", "mariadb"], 3306),
            StoreKind::Redis | StoreKind::Cluster => (["redis", "rediss"], 6379),
        };
        let malformed = SecretError::Malformed(schemes[0]);
        let url = Url::parse(text.trim().trim_start_matches("jdbc:")).ok();
        // An unencoded / ? or # in a password ends the host early, and would put credentials where errors are quoted.
        let url = url.filter(|url| schemes.contains(&url.scheme()) && !url.path().contains('@'));
        let url = url.filter(|url| url.fragment().is_none() && url.query_pairs().all(|(name, _)| !name.contains('@')));
        let url = url.ok_or(malformed.clone())?;
        let decoded = |text| Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|t| !t.is_empty());

        let mut address = Self {
            host: match url.host().ok_or(malformed)? {
                Host::Ipv6(address) => address.to_string(),
                name => name.to_string(),
            },
            port: url.port().unwrap_or(default_port),
            database: decoded(url.path().trim_matches('/')),
            username: decoded(url.username()),
            password: url.password().and_then(decoded),
            authority,
        };
        let mut wants_tls = url.scheme() == "rediss";
        for (name, value) in url.query_pairs() {
            let name = name.to_ascii_lowercase();
            if let Some(selector) = SELECTORS.into_iter().find(|selector| *selector == name) {
                return Err(SecretError::Selector(selector));
            }
            match name.as_str() {
                "user" => address.username = Some(value.into_owned()),
                "password" => address.password = Some(value.into_owned()),
                name if TLS_SWITCHES.contains(&name) => {
                    wants_tls |= !TLS_NOT_REQUIRED.contains(&value.to_ascii_lowercase().as_str());
                }
                _ => {}
            }
        }
        if wants_tls && address.authority.is_none() { Err(SecretError::NoAuthority) } else { Ok(address) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<String, SecretError> {
        let Address { host, port, database, username, password, .. } = Address::parse(url, StoreKind::MySQL, None)?;
        Ok(format!("{host} {port} {database:?} {username:?} {password:?}"))
    }

    #[test]
    fn a_url_copied_from_a_java_service_means_the_same() {
        let clean = parse("mysql://app:p%40ss@db:3306/shop").unwrap();
        assert_eq!(clean, r#"db 3306 Some("shop") Some("app") Some("p@ss")"#);
        for url in ["jdbc:mysql://db/shop?useSSL=false&user=app&password=p@ss", " MariaDB://app:p@ss@db/shop/\r\n"] {
            assert_eq!(parse(url).unwrap(), clean);
        }
    }

    #[test]
    fn a_url_that_asks_for_tls_never_connects_without_it() {
        for switch in ["sslmode=verify-full", "useSSL=true", "ssl-mode=REQUIRED", "ssl"] {
            assert_eq!(parse(&format!("mysql://db/shop?{switch}")), Err(SecretError::NoAuthority));
        }
    }

    #[test]
    fn a_url_that_could_be_misread_is_refused() {
        for url in ["redis://db", "db:3306", "mysql://app:12/34@db/shop", "mysql://app:1?2@db", "mysql://app:1#2@db"] {
            assert_eq!(parse(url), Err(SecretError::Malformed("mysql")), "{url}");
        }
        assert_eq!(parse("mysql://db/shop?currentSchema=ids"), Err(SecretError::Selector("currentschema")));
    }
}
