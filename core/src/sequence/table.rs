//! A database's table of counts: its name as people write it, and the convention that its rows follow.

use super::stored::{Convention, StoreKind};

/// PostgreSQL would cut a longer name short without a word.
const MAX_POSTGRES_BYTES: usize = 63;
const MAX_MYSQL_LETTERS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// MySQL calls it a database. Like `name`, it is exactly what the server knows, without quotes.
    pub schema: Option<String>,
    pub name: String,
    pub convention: Convention,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    #[error(
        "store.table must be NAME or SCHEMA.NAME, without control characters; put a part in double quotes if it holds \
         a dot or begins with a quote"
    )]
    Malformed,
    #[error(
        "a name in store.table may have {MAX_POSTGRES_BYTES} bytes on PostgreSQL, and {MAX_MYSQL_LETTERS} characters \
         on MySQL"
    )]
    TooLong,
    #[error(
        "store.table is not a name whose columns are known; set store.convention to Leaf, IdAllocation, Tinyid or \
         CosId"
    )]
    NoConvention,
}

impl Default for Table {
    fn default() -> Self {
        Self::usual(Convention::Leaf)
    }
}

impl Table {
    fn usual(convention: Convention) -> Self {
        let name = match convention {
            Convention::Leaf => "leaf_alloc",
            Convention::IdAllocation => "id_allocation",
            Convention::Tinyid => "tiny_id_info",
            Convention::CosId => "cosid",
        };
        Self { schema: None, name: name.into(), convention }
    }

    /// Either of the name and the convention can stand for the other.
    pub fn of(written: Option<&str>, convention: Option<Convention>, kind: StoreKind) -> Result<Self, TableError> {
        let Some(written) = written else { return Ok(convention.map(Self::usual).unwrap_or_default()) };
        let (first, rest) = part(written, kind)?;
        let (schema, name) = match rest.map(|rest| part(rest, kind)).transpose()? {
            None => (None, first),
            Some((name, None)) => (Some(first), name),
            Some(_) => return Err(TableError::Malformed),
        };
        let convention = convention.or(convention_of(&name)).ok_or(TableError::NoConvention)?;
        Ok(Self { schema, name, convention })
    }
}

fn convention_of(name: &str) -> Option<Convention> {
    let name = name.to_ascii_lowercase();
    let name = name.strip_prefix("t_").unwrap_or(&name);
    let all = [Convention::Leaf, Convention::IdAllocation, Convention::Tinyid, Convention::CosId];
    all.into_iter().find(|convention| Table::usual(*convention).name == name)
}

/// The first name in `text`, and what follows its dot.
fn part(text: &str, kind: StoreKind) -> Result<(String, Option<&str>), TableError> {
    let text = text.trim();
    let (name, rest) = match text.chars().next() {
        Some(quote @ ('"' | '`')) => unquoted(&text[1..], quote).ok_or(TableError::Malformed)?,
        _ => {
            let (name, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
            (as_in_a_statement(name.trim_end(), kind), rest)
        }
    };
    if name.is_empty() || name.chars().any(char::is_control) {
        return Err(TableError::Malformed);
    }
    let is_too_long = match kind {
        StoreKind::PostgreSQL => name.len() > MAX_POSTGRES_BYTES,
        _ => name.chars().count() > MAX_MYSQL_LETTERS,
    };
    if is_too_long {
        return Err(TableError::TooLong);
    }
    match rest.trim_start() {
        "" => Ok((name, None)),
        rest => Ok((name, Some(rest.strip_prefix('.').ok_or(TableError::Malformed)?))),
    }
}

/// `text` follows an opening quote. Two quotes stand for one.
fn unquoted(mut text: &str, quote: char) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (piece, rest) = text.split_once(quote)?;
        name.push_str(piece);
        let Some(rest) = rest.strip_prefix(quote) else { return Some((name, rest)) };
        name.push(quote);
        text = rest;
    }
}

/// To PostgreSQL, `T_LEAF_ALLOC` in the old generator's statements is `t_leaf_alloc`. A name that no statement could
/// hold without quotes, such as `Order-Ids`, can only be meant as it is.
fn as_in_a_statement(name: &str, kind: StoreKind) -> String {
    let needs_no_quotes = !name.starts_with(|first: char| first.is_ascii_digit() || first == '$')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_$".contains(letter) || !letter.is_ascii());
    if kind == StoreKind::PostgreSQL && needs_no_quotes { name.to_ascii_lowercase() } else { name.into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sequence::stored::StoreKind::{MySQL, PostgreSQL};

    fn read(written: &str, kind: StoreKind) -> Result<String, TableError> {
        let table = Table::of(Some(written), Some(Convention::Leaf), kind)?;
        Ok(format!("{}|{}", table.schema.unwrap_or_default(), table.name))
    }

    #[test]
    fn a_name_means_what_it_would_in_a_statement() {
        for (written, on_postgres, on_mysql) in [
            (" Shop . T_LEAF_ALLOC\n", "shop|t_leaf_alloc", "Shop|T_LEAF_ALLOC"),
            (r#"Shop."Order.""Ids""#, r#"shop|Order."Ids"#, r#"Shop|Order."Ids"#),
            ("`Shop`.`a``b`", "Shop|a`b", "Shop|a`b"),
            ("Order-Ids; --", "|Order-Ids; --", "|Order-Ids; --"),
        ] {
            assert_eq!([PostgreSQL, MySQL].map(|kind| read(written, kind).unwrap()), [on_postgres, on_mysql]);
        }
        for written in ["", " ", "a.", ".a", "a.b.c", "\"a", "\"a\"b", "\"\"", "a\0b"] {
            assert_eq!(read(written, MySQL), Err(TableError::Malformed), "{written:?}");
        }
        let long = "é".repeat(32);
        assert_eq!((read(&long, PostgreSQL), read(&long, MySQL).is_ok()), (Err(TableError::TooLong), true));
    }

    #[test]
    fn a_known_name_gives_its_convention_and_a_convention_its_name() {
        for (written, convention) in [
            ("leaf_alloc", Ok(Convention::Leaf)),
            ("ci.T_LEAF_ALLOC", Ok(Convention::Leaf)),
            ("id_allocation", Ok(Convention::IdAllocation)),
            ("`tiny_id_info`", Ok(Convention::Tinyid)),
            ("cosid", Ok(Convention::CosId)),
            ("leaf_alloc.ids", Err(TableError::NoConvention)),
        ] {
            assert_eq!(Table::of(Some(written), None, MySQL).map(|table| table.convention), convention, "{written}");
        }
        assert_eq!(Table::of(None, Some(Convention::CosId), MySQL), Table::of(Some("cosid"), None, MySQL));
        assert_eq!(Table::of(None, None, PostgreSQL), Table::of(Some("LEAF_ALLOC"), None, PostgreSQL));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_survives_quoting_and_no_text_panics(schema in "[\"`. aBé;']{1,9}", name in "[\"`. aBé;']{1,9}") {
            let written = format!("\"{}\".`{}`", schema.replace('"', "\"\""), name.replace('`', "``"));
            prop_assert_eq!(read(&written, PostgreSQL), Ok(format!("{schema}|{name}")));
            prop_assert_ne!(read(&name, PostgreSQL), Ok("|".into()));
        }
    }
}
