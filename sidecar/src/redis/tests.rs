use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::backlog::Transaction;
use super::command::{Command, IdForm};
use super::parser::{MAX_COMMAND_BYTES, ParseError, parse};
use super::parser_laws::{check, encode};
use super::reply::Replies;
use super::words::{Key, integer};

fn pieces() -> impl Strategy<Value = Vec<u8>> {
    let known = "* $ *1\r\n *2\r\n $0\r\n $4\r\n \r\n \r \n 0 -1 8191 99999999999999999999 \" ' \\ \t PING INCR INCRBY \
                 NEXTID HELLO CLIENT CONFIG GET AUTH SETNAME snowflake 3 SET EXPIRE EXISTS NX EX COUNT GENE SHARDS SEQUENCE";
    let known = proptest::sample::select(known.split(' ').map(Vec::from).collect::<Vec<_>>());
    prop_oneof![12 => known, 2 => vec(any::<u8>(), 0..4), 1 => Just(vec![b'x'; MAX_COMMAND_BYTES / 2])]
}

proptest! {
    #![proptest_config(Config { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_parser_keeps_its_laws_on_any_bytes(pieces in vec(pieces(), 0..12), cut: usize) {
        check(&pieces.concat(), cut);
    }

    #[test]
    fn any_words_come_back_as_sent_and_damage_breaks_no_law(
        words in vec(vec(any::<u8>(), 0..20), 0..6), cut: usize, at: usize, damage: u8,
    ) {
        let mut bytes = encode(&words);
        let frame = parse(&bytes).unwrap().unwrap();
        prop_assert_eq!(frame.len, bytes.len());
        prop_assert_eq!(frame.words, words);
        check(&bytes, cut);
        let at = at % bytes.len();
        bytes[at] = damage;
        check(&bytes, cut);
    }

    #[test]
    fn a_serialized_java_string_is_its_text_and_no_damage_to_it_panics(key in "[a-z:0-9订]{1,8}", at: usize, damage: u8) {
        let mut bytes = [b"\xac\xed\x00\x05t\x00", &[key.len() as u8][..], key.as_bytes()].concat();
        prop_assert_eq!(Key::read(&bytes).ok(), Some(Key::Sequence(key.clone())));
        prop_assert_eq!(integer(&bytes).ok(), key.parse().ok());
        prop_assert!(Key::read(&bytes[..bytes.len() - 1]).is_err());
        let at = at % bytes.len();
        bytes[at] = damage;
        let _any_outcome = (Key::read(&bytes), integer(&bytes));
    }

    #[test]
    fn an_error_is_one_short_line_whatever_the_caller_sent(name in pieces(), arguments in vec(pieces(), 0..4)) {
        if let Err(error) = Command::read(&name, &arguments) {
            let mut replies = Replies::default();
            replies.error(&error);
            let line = replies.bytes.strip_suffix(b"\r\n").unwrap();
            prop_assert!(line.len() < 1_024 && !line.contains(&b'\r') && !line.contains(&b'\n'));
        }
    }
}

#[test]
fn a_length_past_the_limit_is_refused_before_its_bytes_arrive() {
    for input in ["*1\r\n$8192", "*99999999999999999999999"] {
        assert_eq!(parse(input.as_bytes()), Err(ParseError::TooLong));
    }
}

#[test]
fn one_connection_cannot_take_the_whole_budget() {
    let (mut greedy, mut other) = (Transaction::default(), Transaction::default());
    while greedy.queue(Command::Id(IdForm::Text), 1).is_ok() {}
    assert!(other.queue(Command::Id(IdForm::Text), 1).is_ok());
}
