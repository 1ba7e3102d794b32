//! Formats as a user writes them, from the spec to the text and back.

use std::collections::HashMap;

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::counter::Counter;
use super::life::Rejection;
use super::pins::check_pins;
use super::stored::{CounterSpec, SequenceSpec};
use super::{Exhausted, InvalidSequence, Rules};
use crate::time::UnixMs;

const CHRISTMAS: &str = "2026-12-25T10:30:00Z";
const KEY: &str = "choose-your-own";

fn at(time: &str) -> UnixMs {
    UnixMs(time.parse::<Timestamp>().unwrap().as_millisecond())
}

fn resolve(spec: Value) -> Result<Rules, InvalidSequence> {
    serde_json::from_value::<SequenceSpec>(spec).unwrap().resolve()
}

fn format(format: &str) -> Rules {
    resolve(json!({"format": format})).unwrap()
}

fn scrambled(format: &str) -> Value {
    json!({"format": format, "scramble": {"key": KEY}})
}

/// The value and the text of a period's `count`.
fn issue(rules: &Rules, count: i64, now: UnixMs) -> Result<(i64, String), Exhausted> {
    let room = Rules { start: count, ..rules.clone() }.room(0, now)?;
    Ok((room.first, room.describe_first()?))
}

fn text(rules: &Rules, count: i64, time: &str) -> String {
    issue(rules, count, at(time)).unwrap().1
}

#[test]
fn text_date_and_count_stand_in_any_order() {
    for (written, printed) in [
        ("INV-{yyyy}/{seq:5}", "INV-2026/00042"),
        ("{seq:6}", "000042"),
        ("C{seq}", "C42"),
        ("{seq}/{MM}/{yy}-单", "42/12/26-单"),
        ("{dd.MM}-{seq:3}-{yyyy}T{HH:mm}", "25.12-042-2026T10:30"),
        ("{yyyy}-W{ww}-{seq:4}", "2026-W52-0042"),
    ] {
        assert_eq!(text(&format(written), 42, CHRISTMAS), printed);
    }
}

#[test]
fn other_spellings_of_a_format_mean_the_same() {
    for (clean, others) in [
        (
            "A{yyyyMMdd}{seq:5}",
            &["A{YYYY}{MM}{DD}{SEQ:05}", " A{ %Y%m%d }{ seq : 05d }\r\n", "A{year}{Month}{day}{seq:5}"][..],
        ),
        ("{yyyy}-{ww}{seq}", &["{%G-%V}{seq}", "{GGGG-WW}{Seq}", "{YYYY}-{week}{seq}"]),
    ] {
        others.iter().for_each(|other| assert_eq!(format(other), format(clean), "{other}"));
    }
    assert_eq!(format("{seq}"), Rules::default());
    assert_eq!(format("SO{yyyyMMdd}{seq:6}"), resolve(json!({"serial": {"prefix": "SO"}})).unwrap());
}

#[test]
fn a_format_that_is_unsafe_or_unclear_is_refused_with_its_cause() {
    for (written, cause) in [
        ("INV-{yyyy}", "has no count"),
        ("INV-#####", "has no count"),
        ("{seq}{seq:3}", "more than one count"),
        ("{MMdd}{seq:4}", "no year"),
        ("{ww}{seq:4}", "no year"),
        ("{yyyy}{dd}{seq:4}", "no month"),
        ("{yyyy}{mm}{seq:4}", "no month"),
        ("{GGGG}{seq:4}", "no week"),
        ("{yyyyMM}{ww}{seq:4}", "a week and a month"),
        ("{yyyy}{M}{seq}", "unsupported part {M}"),
        ("{yyyy}{%U}{seq}", "unsupported part {%U}"),
        ("{number:5}", "write the count as {seq}"),
        ("{seq:00001}", "unsupported part"),
        ("{seq:0}", "unsupported part"),
        ("{seq}{-}", "unsupported part"),
        ("{seq:19}", "room for 1 to 18"),
        ("{yyMMdd}{seq:11}", "room for 1 to 10"),
        ("{{seq}}", "do not pair up"),
        ("{seq", "do not pair up"),
        ("{seq}}", "do not pair up"),
        ("A${seq}", "would print \"$\""),
        ("yyyyMMdd{seq}", "would print \"yyyy\""),
        ("A\n{seq}", "control characters"),
        (&format!("{}{{seq}}", "A".repeat(96)), "at most 100 bytes"),
    ] {
        let error = resolve(json!({"format": written})).unwrap_err().to_string();
        assert!(error.contains(cause), "{written}: {error}");
    }
}

#[test]
fn settings_that_do_not_go_together_are_refused() {
    let (scramble, redis) = (json!({"key": KEY}), json!({"type": "Redis", "secret": "cache"}));
    let shared_row = json!({"type": "MySQL", "secret": "db", "joins": true});
    for (spec, cause) in [
        (json!({"format": "A{seq}", "serial": {}}), "keep one of them"),
        (json!({"zone": "UTC"}), "zone has no effect"),
        (json!({"zone": "UTC", "serial": {}}), "serial.zone"),
        (json!({"zone": "UTC", "format": "A{seq}", "keyPattern": "a:*"}), "zone has no effect"),
        (json!({"zone": "Mars", "format": "{yy}{seq}"}), "\"Mars\" is unknown"),
        (json!({"format": "A{seq:3}", "max": 1000}), "must be from 1 to 999"),
        (json!({"format": "7{seq:3}", "floor": 7042}), "give the count alone"),
        (json!({"scramble": scramble}), "at least 6 digits"),
        (scrambled("A{seq}"), "at least 6 digits"),
        (scrambled("A{seq:5}"), "at least 6 digits"),
        (json!({"format": "{seq:6}", "scramble": {"key": " "}}), "scramble.key must"),
        (json!({"format": "{seq:6}", "scramble": scramble, "offset": 1, "stride": 2}), "cannot have a stride"),
        (json!({"format": "{seq:6}", "scramble": scramble, "store": redis, "floor": 9}), "cannot join"),
        (json!({"format": "{seq:6}", "scramble": scramble, "store": shared_row}), "cannot join"),
    ] {
        let error = resolve(spec).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(resolve(json!({"zone": "UTC", "format": "A{seq}", "keyPattern": "a:{yyyy}"})).is_ok());
}

#[test]
fn a_week_has_its_own_year_around_new_year() {
    let rules = resolve(json!({"format": "{yyyy}W{ww}-{seq}", "zone": "Europe/Berlin"})).unwrap();
    for (time, printed) in [
        ("2024-12-29T23:59:59+01:00", "2024W52-1"),
        ("2024-12-30T00:00:00+01:00", "2025W01-1"),
        ("2027-01-03T23:59:59+01:00", "2026W53-1"),
        ("2027-01-04T00:00:00+01:00", "2027W01-1"),
    ] {
        assert_eq!(text(&rules, 1, time), printed);
    }
    let end = rules.serial.unwrap().end_of(202653, at("2026-12-31T12:00:00Z"));
    assert_eq!(end, Some(at("2027-01-04T00:00:00+01:00")));
}

/// The numbers are those of a second implementation of FF1. If they change, issued values repeat.
#[test]
fn a_scramble_never_changes_and_differs_by_period_and_key() {
    let daily = resolve(scrambled("{yyyyMMdd}-{seq:6}")).unwrap();
    assert_eq!([1, 2].map(|count| text(&daily, count, CHRISTMAS)), ["20261225-195257", "20261225-193374"]);
    assert_eq!(text(&daily, 1, "2026-12-26T00:00:00Z"), "20261226-637008");
    assert_eq!(text(&resolve(scrambled("{seq:7}")).unwrap(), 1, CHRISTMAS), "2190213");
    assert_eq!(text(&resolve(scrambled("{seq:18}")).unwrap(), 1, CHRISTMAS), "771778623822114686");
    let serial = resolve(json!({"serial": {"pattern": "yyyyMMdd-"}, "scramble": {"key": format!("{KEY}\n")}}));
    assert_eq!(serial.unwrap(), daily);
    let other = resolve(json!({"format": "{seq:7}", "scramble": {"key": "another"}})).unwrap();
    assert_ne!(text(&other, 1, CHRISTMAS), "2190213");
}

#[test]
fn a_format_gives_integers_only_if_it_always_does() {
    for (spec, integers, runs, values) in [
        (json!({"format": "{yyyyMMdd}{seq:6}"}), true, true, true),
        (json!({"format": "{yyMMdd}{seq:6}"}), true, true, false),
        (json!({"format": "7{seq:17}"}), true, true, false),
        (json!({"format": "{yyyy}{seq}"}), true, false, false),
        (json!({"format": "{seq}{yyyy}"}), true, false, false),
        (scrambled("{yyyyMMdd}{seq:6}"), true, false, false),
        (scrambled("{seq:6}"), false, false, false),
        (json!({"format": "{MM}{yyyy}{seq:4}"}), false, false, false),
        (json!({"format": "0{seq:4}"}), false, false, false),
        (json!({"format": "99{seq:17}"}), false, false, false),
        (json!({"format": "7{seq}"}), false, false, false),
    ] {
        let (rules, now) = (resolve(spec.clone()).unwrap(), at(CHRISTMAS));
        let found = [rules.prints_integers(now), rules.prints_runs(now), rules.prints_values(now)];
        assert_eq!(found, [integers, runs, values], "{spec}");
    }
}

#[test]
fn the_first_value_pins_all_but_a_growing_width() {
    let plain = |format: &str| json!({"format": format});
    for (old, new, field) in [
        (plain("A{yy}{seq:3}"), plain("A{YY}{seq:04}"), None),
        (plain("A{seq:3}B"), plain("A{seq:4}B"), None),
        (json!({"serial": {}}), plain("{yyyyMMdd}{seq:6}"), None),
        (json!({}), plain("1{seq:3}"), Some("serial or format")),
        (plain("1{seq:3}"), json!({}), Some("format")),
        (plain("A{seq:4}"), plain("A{seq:3}"), Some("format")),
        (plain("A1{seq:3}"), plain("A{seq:4}"), Some("format")),
        (plain("{yy}{seq:2}"), plain("{yy}{seq}"), Some("format")),
        (plain("{yy}{seq}"), plain("{yy}{seq:2}"), Some("format")),
        (plain("{yyMM}{seq:2}"), plain("{yyww}{seq:2}"), Some("format")),
        (plain("{yy}{seq}"), json!({"format": "{yy}{seq}", "zone": "Asia/Tokyo"}), Some("zone")),
        (plain("{seq:6}"), scrambled("{seq:6}"), Some("scramble")),
        (scrambled("{seq:6}"), plain("{seq:6}"), Some("scramble")),
        (scrambled("{seq:6}"), json!({"format": "{seq:6}", "scramble": {"key": "another"}}), Some("scramble")),
        (scrambled("{seq:6}"), scrambled("{seq:7}"), Some("format")),
    ] {
        let terms: SequenceSpec = serde_json::from_value(old.clone()).unwrap();
        let pinned = terms.resolve().unwrap();
        let counter = Counter { spec: CounterSpec { terms, ..CounterSpec::default() }, ..Counter::default() };
        let wanted = field.map(|field| Rejection::Pinned { field, counter: String::new() });
        assert_eq!(check_pins(&resolve(new.clone()).unwrap(), &pinned, None, &counter).err(), wanted, "{old} to {new}");
    }
}

#[test]
fn a_text_is_read_back_only_if_the_format_prints_it() {
    let rules = format("{dd}.{seq:4}.{yyMMdd}");
    assert_eq!(rules.read("25.0042.261225"), Some(202612250042));
    assert_eq!(rules.read("25.042.261225"), Some(202612250042), "from before the width grew");
    for text in ["", "24.0042.261225", "25.00042.261225", "25..261225", "25.+042.261225", "31.0042.260231", "2单"] {
        assert_eq!(rules.read(text), None, "{text}");
    }
    assert_eq!(resolve(scrambled("{seq:7}")).unwrap().read("123456"), None, "a zero was lost");
    assert_eq!(rules.floor_above(202612310042), Some(202612310043));
    assert_eq!(rules.floor_above(202612319999), Some(202701010001));
}

/// Many of these could print two counts alike, and digits as text make that likelier.
fn any_format() -> impl Strategy<Value = String> {
    let parts = "{yyyy} {yyyy} {yy} {yyMM} {yyyyMMdd} {MM} {M} {dd} {d} {HH} {mm} {ww} {%G} {seq} 0 1 12 - 单";
    let side = || prop::collection::vec(prop::sample::select(parts.split(' ').collect::<Vec<_>>()), 0..4);
    let count = prop::sample::select(vec!["{seq}", "{seq}", "{seq:1}", "{seq:2}", "{seq:6}", "{seq:10}", ""]);
    (side(), count, side()).prop_map(|(before, count, after)| before.concat() + count + &after.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default()
    })]

    #[test]
    fn no_accepted_format_prints_two_values_alike(written in any_format(), is_scrambled in prop::bool::weighted(0.2)) {
        let scrambled = resolve(scrambled(&written)).ok().filter(|_| is_scrambled);
        let Some(rules) = scrambled.or(resolve(json!({"format": written})).ok()) else { return Ok(()) };
        // Each differs from the first in one field, or is a day whose week has another year.
        let times = "2024-01-01T01:01 2025-01-01T01:01 2124-01-01T01:01 2024-11-01T01:01 2024-01-11T01:01 \
                     2024-01-01T11:01 2024-01-01T01:11 2024-12-30T01:01 2027-01-01T01:01";
        let mut printed = HashMap::new();
        for now in times.split(' ').map(|time| at(&format!("{time}Z"))) {
            for count in [1, 2, 9, 10, 11, 12, 101, 111, 112, 1101, 999_999, rules.max] {
                let Ok((value, text)) = issue(&rules, count, now) else { continue };
                prop_assert_eq!(*printed.entry(text.clone()).or_insert(value), value, "{}", text);
                // A way back shows that no other value has this text, also among those not tried here.
                prop_assert_eq!(rules.read(&text), Some(value), "{}", text);
                if let Some(label) = rules.room(0, now).unwrap().label().filter(|label| label.prints_integers()) {
                    prop_assert_eq!(label.integer(value).to_string(), text);
                }
            }
        }
        prop_assert!(!printed.is_empty());
    }

    #[test]
    fn any_format_and_any_text_are_read_or_refused(
        written in "[{}yMdw%G:0-9é -]{0,8}(\\{seq(:[0-9d]{0,12})?\\})?[{}yé]{0,6}|\\PC{0,12}",
        text in "[0-9é+-]{0,22}",
    ) {
        for rules in [resolve(json!({"format": written})), Ok(format("{yyMMdd}é{seq}{HHmm}"))].into_iter().flatten() {
            prop_assert!(issue(&rules, 1, at(CHRISTMAS)).is_ok());
            prop_assert!(rules.read(&text).is_none_or(|value| value >= 0));
        }
    }
}
