//! Finds the dates that apps put into their keys, and beside their counts.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use snowlease_core::time::UnixMs;

use super::{DAY_MS, YEAR_MS};

const SEPARATORS: [&str; 6] = ["", ":", "-", "_", ".", "/"];
/// The ways to write a date, longest first, each with how old it may be. The fewer its digits, the likelier it is that
/// another number looks like it, so the less is allowed.
const FORMS: [(&[&str], i64); 4] = [
    (&["yyyy", "MM", "dd"], 10 * YEAR_MS),
    (&["yy", "MM", "dd"], 62 * DAY_MS),
    (&["yyyy", "MM"], 400 * DAY_MS),
    (&["yyyy"], 400 * DAY_MS),
];
/// A shorter number is more likely a count that happens to begin like a date.
const LEAST_PRINTED_DIGITS: usize = 8;
const LEAST_COUNT_DIGITS: usize = 3;

/// The pattern of each date that `text` can begin with, such as `yyyy-MM-dd`. A pattern is as long as its date.
fn dates_at_start(text: &str, now: UnixMs) -> impl Iterator<Item = String> {
    let forms = FORMS.into_iter().flat_map(|form| SEPARATORS.map(|separator| (form, separator)));
    forms.filter_map(move |((fields, oldest_ms), separator)| {
        let age_ms = now - read_date(text, fields, separator)?;
        // In a zone further east it may be tomorrow.
        (-DAY_MS..=oldest_ms).contains(&age_ms).then(|| fields.join(separator))
    })
}

fn read_date(mut text: &str, fields: &[&str], separator: &str) -> Option<UnixMs> {
    let mut numbers = [1_i16; 3];
    for (index, field) in fields.iter().enumerate() {
        let (digits, rest) =
            text.strip_prefix(if index == 0 { "" } else { separator })?.split_at_checked(field.len())?;
        let number: i16 = digits.parse().ok().filter(|_| digits.chars().all(is_digit))?;
        numbers[index] = if *field == "yy" { 2000 + number } else { number };
        text = rest;
    }
    let date = Date::new(numbers[0], numbers[1].try_into().ok()?, numbers[2].try_into().ok()?).ok()?;
    Some(UnixMs(date.to_zoned(TimeZone::UTC).ok()?.timestamp().as_millisecond()))
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// The pattern of a key that holds a date, such as `order:{yyyyMMdd}` for `order:20261226`.
pub(super) fn pattern_of(key: &str, now: UnixMs) -> Option<String> {
    let literal = |text: &str| text.replace('{', "{{").replace('}', "}}");
    let mut found = Vec::new();
    for (start, _) in key.match_indices(is_digit).filter(|(start, _)| !key[..*start].ends_with(is_digit)) {
        for date in dates_at_start(&key[start..], now) {
            let after = &key[start + date.len()..];
            let rest = after.trim_start_matches(is_digit);
            let time = match after.len() - rest.len() {
                0 => "",
                2 if date == "yyyyMMdd" => "HH",
                4 if date == "yyyyMMdd" => "HHmm",
                _ => continue,
            };
            found.push((date.len(), format!("{}{{{date}{time}}}{}", literal(&key[..start]), literal(rest))));
        }
    }
    // In shop:2026:20261226, the first number is the shop's.
    found.into_iter().max_by_key(|(length, _)| *length).map(|(_, pattern)| pattern)
}

/// Whether the key has a date that [`pattern_of`] would read wrongly or not at all: one with the year last or without
/// padding, or a date's pattern that lacks its braces.
pub(super) fn has_unclear_date(key: &str, now: UnixMs) -> bool {
    let is_year = |text: &str| text.len() == 4 && dates_at_start(text, now).next().is_some();
    let numbers: Vec<_> = key.split(|c| !is_digit(c)).filter(|number| !number.is_empty()).collect();
    let is_short = |number: &str| number.len() <= 2;
    let is_spread = numbers.array_windows().any(|&[first, middle, last]| {
        is_short(middle) && ((is_year(first) && is_short(last)) || (is_short(first) && is_year(last)))
    });
    let ends_in_year = numbers.iter().any(|number| number.len() == 8 && is_year(&number[4..]));
    let is_whole = pattern_of(key, now).is_some_and(|pattern| pattern.contains("dd"));
    key.to_ascii_lowercase().contains("yyyy") || (!is_whole && (is_spread || ends_in_year))
}

/// Whether this looks like an order number, such as `SO20261226001004`, and not like the count in it.
pub(super) fn is_date_and_count(value: &str, now: UnixMs) -> bool {
    let digits: String = value.chars().filter(|c| is_digit(*c)).collect();
    // Only a whole date is believed behind other digits, such as a shop's number or the count.
    let is_at = |start: usize| {
        let leaves_a_count =
            |date: &String| digits.len() >= (date.len() + LEAST_COUNT_DIGITS).max(LEAST_PRINTED_DIGITS);
        dates_at_start(&digits[start..], now).filter(leaves_a_count).any(|date| start == 0 || date == "yyyyMMdd")
    };
    (0..digits.len()).any(is_at)
}

/// Whether the key has a date in braces. Other braces are Redis Cluster's, and part of the key.
pub(super) fn has_date_field(key: &str) -> bool {
    let mut fields = key.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    fields.any(|field| ["yy", "YY", "uuuu", "MM", "%"].iter().any(|start| field.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_that_could_be_misread_is_told_from_a_plain_one_and_from_none() {
        let now = UnixMs(1_798_156_800_000); // 2026-12-25T00:00:00Z
        for key in ["order:12-24-2026", "order:2026-1-5", "order:24122026", "order:yyyyMMdd", "order:YYYY-MM-DD"] {
            assert!(has_unclear_date(key, now), "{key}");
        }
        for key in ["order:2026:12:24", "shop:7:order:20261224", "order:202612", "order:2026", "order:7:8:9", "order"] {
            assert!(!has_unclear_date(key, now), "{key}");
        }
    }
}
