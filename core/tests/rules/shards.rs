use std::num::NonZeroU32;

use snowlease_core::id::layout::Layout;
use snowlease_core::id::shard::{DecodeError, Gene, ShardError, ShardKey, decode};

fn key(text: &str) -> ShardKey {
    text.parse().unwrap()
}

#[test]
fn a_key_means_the_same_with_spaces_and_leading_zeros() {
    let layout = Layout::preset("twitter").unwrap();
    assert_eq!(Gene::new(&key(" 0042\n"), 10, &layout), Gene::new(&key("42"), 10, &layout));
    assert_eq!(["42", "0000000042", "1050118621198000042"].map(|text| key(text).suffix().to_string()), ["000042"; 3]);
    for text in ["", "-1", "user-7", "1.0", &"1".repeat(65)] {
        assert_eq!(text.parse::<ShardKey>(), Err(ShardError::BadKey(text.into())));
    }
}

#[test]
fn a_gene_needs_the_sequence_lowest_and_no_more_shards_than_it_has_numbers() {
    let gene = |preset, shards| Gene::new(&key("1"), shards, &Layout::preset(preset).unwrap());
    assert!(gene("twitter", 4096).is_ok());
    assert_eq!(gene("twitter", 4097), Err(ShardError::BadShards { shards: 4097, most: 4096 }));
    assert_eq!(gene("sonyflake", 2), Err(ShardError::SequenceNotLowest("t39 s8 w16".into())));
}

#[test]
fn decoding_finds_a_suffix_by_length_and_does_not_guess_at_a_number_that_is_just_too_large() {
    let layout = Layout::preset("twitter").unwrap();
    let decoded = decode(" 001050118621198921728000042\n", false, &layout).unwrap();
    assert_eq!((decoded.id, decoded.suffix), (1050118621198921728, Some(key("42").suffix())));
    assert_eq!(decoded.shard(NonZeroU32::new(40).unwrap()), 2);
    assert!(matches!(decode("9223372036854775808", false, &layout), Err(DecodeError::TooLarge { .. })));
    assert_eq!(decode("9223372036854775808", true, &layout).unwrap().id, 9223372036854);
    assert_eq!(decode("0", false, &layout).unwrap().id, 0);
    assert_eq!(decode("42", true, &layout), Err(DecodeError::NoSuffix("42".into())));
}
