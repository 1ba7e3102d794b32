//! What PostgreSQL and MySQL have in common: the two tables, and how long a statement may take.
//!
//! The statements of a call go in one message, so no lock is held across a round trip, and a frozen pod blocks nobody.
//! Such a message takes no parameters. Text therefore enters it only in a form that cannot end a literal.

use std::fmt::Write;

use snowlease_core::sequence::store::{Add, Sighting, StoreReply};
use snowlease_core::sequence::stored::{Identity, Table};

use super::failure::Failure;

/// Short, so that a locked row does not keep a connection from the other rows.
pub const LOCK_LIMIT_S: u32 = 1;
pub const STATEMENT_LIMIT_S: u32 = 12;
pub const LOCKED: &str = "another transaction holds a lock on its row or table";
pub const TOO_SLOW: &str = "it ended a statement that took too long";

#[derive(Clone, Copy)]
pub struct Layout {
    pub table: &'static str,
    /// What every write sets besides `max_id`.
    pub also_set: &'static str,
    /// How far `max_id` lies below the count.
    lag: i64,
}

impl Layout {
    pub fn of(table: Table) -> Self {
        match table {
            // Leaf's fetch owns `[max_id - step, max_id)`, so its `max_id` is still free.
            Table::LeafAlloc => Self { table: "leaf_alloc", also_set: "", lag: 0 },
            // This one's owns `(max_id - step, max_id]`. Other clients compare-and-swap on `version`.
            Table::IdAllocation => Self { table: "id_allocation", also_set: ", version = version + 1", lag: 1 },
        }
    }

    pub fn max_id(self, count: i64) -> i64 {
        count.saturating_sub(self.lag)
    }

    /// The condition under which `add` applies.
    pub fn has_room(self, add: Add) -> String {
        format!("max_id BETWEEN {} AND {}", self.max_id(add.lowest), self.max_id(add.highest))
    }

    /// The reply to an addition that left this `max_id`.
    pub fn added(self, add: Add, max_id: Option<&str>) -> Result<StoreReply, Failure> {
        let stood = self.count(max_id)?.saturating_sub(add.amount);
        if !(add.lowest..=add.highest).contains(&stood) {
            return Err(Failure::unfit("something, such as a trigger, changes the max_id that is written"));
        }
        Ok(StoreReply::Added { stood })
    }

    pub fn stands(self, max_id: Option<&str>, identity: &str) -> Result<StoreReply, Failure> {
        let identity = Identity(identity.into());
        Ok(StoreReply::Stands(Sighting { next: self.count(max_id)?, identity, has_noticed_loss: false }))
    }

    fn count(self, max_id: Option<&str>) -> Result<i64, Failure> {
        let max_id: Option<i64> = max_id.and_then(|text| text.parse().ok());
        Ok(max_id.ok_or_else(|| Failure::unfit("its max_id is no whole number of 64 bits"))?.saturating_add(self.lag))
    }
}

pub fn only_row<Row>(rows: &[Row]) -> Result<&Row, Failure> {
    match rows {
        [] => Err(Failure::unfit("its table has no row for this key")),
        [row] => Ok(row),
        _ => Err(several_rows()),
    }
}

pub fn several_rows() -> Failure {
    Failure::unfit("its table has several rows for this key")
}

pub fn hex(text: &str) -> String {
    text.bytes().fold(String::new(), |mut digits, byte| {
        let _infallible = write!(digits, "{byte:02x}");
        digits
    })
}
