use proptest::prelude::*;
use serde_json::json;
use snowlease_core::sequence::pattern::KeyPattern;
use snowlease_core::sequence::stored::SequenceSpec;

fn pattern(text: &str) -> KeyPattern {
    KeyPattern::parse(text).unwrap()
}

fn period(text: &str, key: &str) -> Option<Option<i64>> {
    pattern(text).matches(key).map(|found| found.period.map(|period| period.number()))
}

#[test]
fn a_star_matches_any_text_and_a_date_only_a_real_one() {
    let christmas = Some(Some(202612250000));
    for (text, key, expected) in [
        ("invoice:*", "invoice:acme:eu", Some(None)),
        ("invoice:*", "invoice:", Some(None)),
        ("invoice:*", "Invoice:acme", None),
        ("*:id", "订单:id", Some(None)),
        ("a*a", "a", None),
        ("{{orders}}:*", "{orders}:1", Some(None)),
        ("icr:order:{yyyy:MM:dd}", "icr:order:2026:12:25", christmas),
        ("icr:order:{yyyy:MM:dd}", "icr:order:2026:02:30", None),
        ("icr:order:{yyyy:MM:dd}", "icr:order:2026:12:25:x", None),
        ("o:*:{yyMMdd}:*", "o:999999:261225:7", christmas),
        ("o:{yyyyMM}:{yyyyMMdd}", "o:202612:20261225", christmas),
        ("o:{yyyyMM}:{yyyyMMdd}", "o:202611:20261225", None),
        ("{yyyy年MM月dd日}", "2026年12月25日", christmas),
    ] {
        assert_eq!(period(text, key), expected, "{text} {key}");
    }
}

#[test]
fn other_spellings_of_a_pattern_mean_the_same() {
    for text in ["o:{YYYY-MM-DD}", "o:{%Y-%m-%d}", " o:{yyyy}-{MM}-{dd}\r\n"] {
        assert_eq!(pattern(text), pattern("o:{yyyy-MM-dd}"));
    }
}

#[test]
fn an_impossible_pattern_is_refused_with_its_cause() {
    for (spec, cause) in [
        (json!({"keyPattern": "orders"}), "use key instead"),
        (json!({"keyPattern": "a b*"}), "no spaces"),
        (json!({"keyPattern": "o:{MMdd}"}), "no year"),
        (json!({"keyPattern": "o:{yyyymmdd}"}), "no month"),
        (json!({"keyPattern": "o:{tenant}"}), "write * for any text"),
        (json!({"keyPattern": "o:{yyyy"}), "without its partner"),
        (json!({"keyPattern": "{yyyy}*{MM}"}), "keep them together"),
        (json!({"keyPattern": "o*", "key": "o"}), "remove one"),
        (json!({"keyPattern": "o*", "retention": "1d"}), "only to a keyPattern with a date"),
        (json!({"retention": "1d"}), "only to a keyPattern with a date"),
        (json!({"keyPattern": "{yyyy}", "retention": "6M"}), "minutes or months"),
        (json!({"keyPattern": "{yyyy}", "retention": "0"}), "from a minute"),
        (json!({"keyPattern": "{yyyy}", "zone": "Mars"}), "IANA"),
    ] {
        let error = serde_json::from_value::<SequenceSpec>(spec).unwrap().resolve().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn patterns_overlap_only_if_a_key_could_match_both() {
    for (one, other, expected) in [
        ("a:*", "*:b", true),
        ("a:*", "b:*", false),
        ("*:a", "*:b", false),
        ("o:*", "o:{yyyyMMdd}", true),
        ("o:{yyyyMM}", "o:{yyMMdd}", true),
        ("o:{yyyyMM}", "o:{yyyyMMdd}", false),
        ("o:x*", "o:{yyyyMMdd}", false),
    ] {
        assert_eq!([pattern(one).overlaps(&pattern(other)), pattern(other).overlaps(&pattern(one))], [expected; 2]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_is_read_or_refused(text in "[{}*yMd%é:]{0,12}|\\PC{0,12}", key in "[0-9é:{}]{0,12}") {
        if let Ok(pattern) = KeyPattern::parse(&text) {
            prop_assert!(pattern.overlaps(&pattern));
            prop_assert!(pattern.matches(&key).is_none_or(|found| found.period.is_some() == pattern.has_date()));
        }
    }

    #[test]
    fn two_patterns_that_match_one_key_overlap(
        one in "([a1*]|\\{yy\\}){1,4}", other in "([a1*]|\\{yy\\}){1,4}", key in "[a1]{0,5}",
    ) {
        if let (Ok(one), Ok(other)) = (KeyPattern::parse(&one), KeyPattern::parse(&other)) {
            prop_assert!(one.overlaps(&other) || one.matches(&key).is_none() || other.matches(&key).is_none());
        }
    }
}
