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
    let (new, old) = (rules.template(), pinned.template());
    // Also between a format and none: 1{seq:3} prints the count 42 as the plain count 1042 was.
    let keeps_format = new.zip(old).map_or(new == old, |(new, old)| new.continues(old));
    let zones = rules.serial.as_ref().zip(pinned.serial.as_ref());
    let (format, zone) = match (&counter.spec.terms.serial, &counter.spec.terms.format) {
        (Some(_), _) => ("serial", "serial"),
        (None, Some(_)) => ("format", "zone"),
        (None, None) => ("serial or format", "zone"),
    };
    let kept = [
        ("stride", rules.stride == pinned.stride),
        ("offset", rules.offset == pinned.offset),
        ("scramble", new.and_then(|new| new.scramble) == old.and_then(|old| old.scramble)),
        (format, keeps_format),
        (zone, zones.is_none_or(|(new, old)| new.zone == old.zone)),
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
