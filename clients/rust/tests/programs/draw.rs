//! What `tasks try-package` runs outside the checkout.

use snowlease_client::{Result, Snowlease};

fn main() -> Result<()> {
    let client = Snowlease::from_env()?;
    let ids = (0..1_000).map(|_| client.next_id()).collect::<Result<Vec<_>>>()?;
    assert!(ids.is_sorted_by(|lower, higher| lower < higher));
    let ticket = client.next_value("tickets")?;
    assert!(ticket.starts_with("SO"));
    println!("drew {} IDs and {ticket}", ids.len());
    Ok(())
}
