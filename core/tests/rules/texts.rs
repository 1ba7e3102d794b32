use snowlease_core::id::layout::Layout;
use snowlease_core::id::shard::{DecodeError, Decoded};
use snowlease_core::id::text::{self, Base, Form};

const TWEET: i64 = 1050118621198921728;
const BASES: [Base; 2] = [Base::SixtyTwo, Base::ThirtyTwo];

fn written(base: Base, id: i64) -> String {
    let mut out = Vec::new();
    base.write(id, &mut out);
    String::from_utf8(out).unwrap()
}

fn decode(text: &str, form: Option<&str>) -> Result<Decoded, DecodeError> {
    text::decode(text, form.map(|name| name.parse().unwrap()), false, &Layout::preset("twitter").unwrap())
}

#[test]
fn the_texts_of_known_ids_never_change() {
    for (id, texts) in [
        (0, ["00000000000", "0000000000000"]),
        (61, ["0000000000z", "000000000001X"]),
        (TWEET, ["1FZYNDFWXYm", "0X4P5A9Y9BC00"]),
        (i64::MAX, ["AzL8n0Y58m7", "7ZZZZZZZZZZZZ"]),
    ] {
        assert_eq!(BASES.map(|base| written(base, id)), texts);
    }
}

#[test]
fn texts_sort_like_their_numbers_and_are_read_back() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let id = rng.i64(0..) >> rng.u32(..63);
        let near = id ^ (1 << rng.u32(..63));
        for base in BASES {
            let text = written(base, id);
            assert_eq!(text.cmp(&written(base, near)), id.cmp(&near));
            assert_eq!(decode(&text, Some(&base.to_string())).unwrap().id, id);
            let unnamed = decode(&text, None).unwrap();
            assert!(unnamed.id == id || unnamed.could_be == Some(base), "{text} is silently misread");
        }
    }
}

#[test]
fn base32_is_read_by_crockfords_rules_and_base62_minds_case() {
    assert_eq!(decode(" ox4p-5a9y-9bcoo\r\n", None).unwrap().id, TWEET);
    assert_eq!(Base::ThirtyTwo.read("OoOo-0000-0IiLl"), Base::ThirtyTwo.read("0000000001111"));
    assert_eq!(Base::ThirtyTwo.read("0000000001111"), Some(0x8421));
    assert_ne!(decode(&"1FZYNDFWXYm".to_lowercase(), None).unwrap().id, TWEET);
}

#[test]
fn digits_are_decimal_and_a_second_reading_is_pointed_out() {
    for (digits, base) in [("10000000000", Base::SixtyTwo), ("1000000000000", Base::ThirtyTwo)] {
        let unnamed = decode(digits, None).unwrap();
        assert_eq!((unnamed.id, unnamed.form), (digits.parse().unwrap(), Form::Decimal));
        assert!(unnamed.doubt().unwrap().contains(&base.to_string()));
        assert_eq!(decode(digits, Some(" Decimal")).unwrap(), Decoded { could_be: None, ..unnamed });
    }
    assert_eq!(decode("10000000000", Some("Base-62")).unwrap().id, 62_i64.pow(10));
    assert_eq!(decode("1000000000000", Some("BASE 32")).unwrap().id, 1 << 60);
    assert_eq!(["100000000000", "8000000000000"].map(|digits| decode(digits, None).unwrap().doubt()), [None, None]);
}

#[test]
fn what_is_in_no_form_is_refused() {
    let too_large = ["AzL8n0Y58m8", "zzzzzzzzzzz", "800000000000A"];
    let misshapen = ["", "000000000A", "00000000000A", "000000000000U", "00000-0000A", "-1000000000000", "000000000é"];
    for text in too_large.into_iter().chain(misshapen) {
        assert_eq!(decode(text, None), Err(DecodeError::InNoForm(text.into())));
    }
    assert!(matches!(decode("1FZYNDFWXYm", Some("base32")), Err(DecodeError::NotInBase { .. })));
    assert!(matches!(decode("1FZYNDFWXYm", Some("decimal")), Err(DecodeError::NotANumber(_))));
    let narrow = Layout::preset("javascript").unwrap();
    assert!(matches!(text::decode("1FZYNDFWXYm", None, false, &narrow), Err(DecodeError::TooLarge { .. })));
    assert_eq!(text::decode("0000000000A", None, true, &narrow), Err(DecodeError::SuffixedText(Base::SixtyTwo)));
    assert!("base64".parse::<Form>().is_err());
}

#[test]
fn whatever_noise_is_accepted_is_the_text_of_the_id_that_it_gives() {
    let (pieces, mut accepted) = (["0", "0", "1", "7", "A", "z", "l", "O", "u", "-", " ", "é", "000"], 0);
    for seed in 0..50_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let noise: String = (0..rng.usize(8..16)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        if let Ok(Decoded { id, form: Form::Short(base), .. }) = decode(&noise, None) {
            let tidied = noise.trim().to_uppercase().replace('-', "").replace('L', "1").replace('O', "0");
            assert_eq!(written(base, id), if base == Base::SixtyTwo { noise.trim() } else { &tidied });
            accepted += 1;
        }
    }
    assert!(accepted > 200, "only {accepted} were accepted");
}
