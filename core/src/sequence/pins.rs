//! The settings that the first value fixes, because another choice could repeat it.

use super::counter::Counter;
use super::life::Rejection;
use super::rules::Rules;

/// Rejects rules that could repeat a value that was issued under `pinned`.
pub(super) fn check_pins(
    rules: &Rules,
    pinned: &Rules,
    floor: Option<i64>,
    counter: &Counter,
) -> Result<(), Rejection> {
    let keeps_serial = match (&rules.serial, &pinned.serial) {
        (Some(new), Some(old)) => new.continues(old),
        (new, old) => new == old,
    };
    let kept = [
        ("stride", rules.stride == pinned.stride),
        ("offset", rules.offset == pinned.offset),
        ("serial", keeps_serial),
    ];
    if let Some((field, _)) = kept.into_iter().find(|(_, is_kept)| !is_kept) {
        return Err(Rejection::Pinned { field, counter: counter.name.clone() });
    }
    // The ceiling covers our own values. Only a person knows how far the old store's other writers have counted.
    let leaves_its_row = !rules.store.has_row_of(&pinned.store);
    let has_new_floor = floor > counter.spec.terms.floor && floor >= counter.count().map(|count| count.floor);
    if leaves_its_row && !has_new_floor {
        return Err(Rejection::MovedWithoutFloor { counter: counter.name.clone() });
    }
    Ok(())
}
