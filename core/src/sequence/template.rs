//! Reads a format, such as `INV-{yyyy}/{seq:5}`.
//!
//! Every part but the count has one length, and there is one count. So a text can be cut into its parts in one way
//! only, and two texts are equal only if their dates and their counts are.

use super::scramble::{self, Scramble};

pub const MAX_FORMAT_BYTES: usize = 100;
/// A period's number and its count share one `i64`.
pub const MAX_DIGITS: u32 = 18;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("a format may have at most {MAX_FORMAT_BYTES} bytes, and no spaces or control characters outside braces")]
    Text,
    #[error("the format's braces do not pair up; write each part in single braces, as in INV-{{yyyy}}/{{seq:5}}")]
    Braces,
    #[error(
        "the format has the unsupported part {{{0}}}; write the count as {{seq}} or, for 5 digits, {{seq:5}}, and a date \
         from yyyy, yy, MM, dd, HH, mm, the ISO week ww and - _ . / :"
    )]
    Part(String),
    #[error("the format would print {0:?} as it stands; write a date in braces alone, as in {{yyyyMMdd}}{{seq:6}}")]
    Unbraced(&'static str),
    #[error("the format has no count, so its values would be alike; add {{seq}} or, for 5 digits, {{seq:5}}")]
    NoCount,
    #[error("the format has more than one count; keep one {{seq}}")]
    TwoCounts,
    #[error("the format cannot tell periods apart, because it has no {0}; add it")]
    Ambiguous(&'static str),
    #[error("the format has a week and a {0}, but a week is a period of its own; give it only a year")]
    MixedWeek(&'static str),
    #[error("the format's count has {width} digits, but there is room for 1 to {most}")]
    Width { width: u32, most: u32 },
    #[error("serial and format both say how values are printed; keep one of them")]
    WithSerial,
    #[error(
        "zone has no effect, as neither format nor keyPattern has a date; remove it, or for a serial set serial.zone"
    )]
    IdleZone,
    #[error("scramble.key must have 1 to {} bytes", scramble::MAX_KEY_BYTES)]
    ScrambleKey,
    #[error("scramble needs a count of a fixed width of at least 6 digits; give a format such as {{seq:8}}")]
    ScrambleWidth,
    #[error("scramble cannot have a stride, as its values would not stay in this cluster's share; remove one of them")]
    ScrambleStride,
    #[error(
        "scramble cannot join a store's count, as its values could equal those that others print; use a count of its own, \
         and if nothing else draws from this one, set store.joins to false"
    )]
    ScrambleJoins,
}

/// From the longest period to the shortest. The week stands apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Week,
}

impl Field {
    /// The fields that name a period of this length, from the year down.
    pub fn with_coarser(self) -> &'static [Self] {
        const CALENDAR: [Field; 5] = [Field::Year, Field::Month, Field::Day, Field::Hour, Field::Minute];
        if self == Self::Week { &[Self::Year, Self::Week] } else { &CALENDAR[..=self as usize] }
    }

    pub fn name(self) -> &'static str {
        ["year (yyyy)", "month (MM)", "day (dd)", "hour (HH)", "minute (mm)", "week (ww)"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Text(char),
    ShortYear,
    Date(Field),
}

impl Part {
    pub fn field(self) -> Option<Field> {
        match self {
            Self::Text(_) => None,
            Self::ShortYear => Some(Field::Year),
            Self::Date(field) => Some(field),
        }
    }

    /// How many bytes it prints.
    pub fn length(self) -> usize {
        match self {
            Self::Text(text) => text.len_utf8(),
            Self::Date(Field::Year) => 4,
            Self::ShortYear | Self::Date(_) => 2,
        }
    }
}

/// How values are printed. Two spellings of one format are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub before: Vec<Part>,
    /// The count is padded to this many digits, and never exceeds them. `None`: it is not padded.
    pub width: Option<u32>,
    pub after: Vec<Part>,
    pub scramble: Option<Scramble>,
}

impl Template {
    pub fn parse(format: &str) -> Result<Self, FormatError> {
        let mut rest = format.trim();
        if rest.len() > MAX_FORMAT_BYTES {
            return Err(FormatError::Text);
        }
        if rest.contains("${") {
            return Err(FormatError::Unbraced("$"));
        }
        let (mut parts, mut count) = (Vec::new(), None);
        while let Some((text, opened)) = rest.split_once('{') {
            parts.extend(text_parts(text)?);
            let (inner, after) =
                opened.split_once('}').filter(|(inner, _)| !inner.contains('{')).ok_or(FormatError::Braces)?;
            match read_braces(inner.trim()).ok_or_else(|| FormatError::Part(inner.escape_debug().to_string()))? {
                Braced::Date(date) => parts.extend(date),
                Braced::Count(_) if count.is_some() => return Err(FormatError::TwoCounts),
                Braced::Count(width) => count = Some((std::mem::take(&mut parts), width)),
            }
            rest = after;
        }
        parts.extend(text_parts(rest)?);
        let (before, width) = count.ok_or(FormatError::NoCount)?;
        let template = Self { before, width, after: parts, scramble: None };
        template.check_date(format)?;
        let most = template.most_digits();
        match width {
            Some(width) if width > most => Err(FormatError::Width { width, most }),
            _ => Ok(template),
        }
    }

    fn check_date(&self, format: &str) -> Result<(), FormatError> {
        if let Some(missing) = self.missing_field() {
            return Err(FormatError::Ambiguous(missing.name()));
        }
        if self.period() == Some(Field::Week) {
            let other = self.fields().find(|field| !Field::Week.with_coarser().contains(field));
            return other.map_or(Ok(()), |other| Err(FormatError::MixedWeek(other.name())));
        }
        // Whoever names the year of a week does not expect the calendar's.
        let mut braced = format.split('{').skip(1).filter_map(|opened| opened.split('}').next());
        let has_week_year = braced.any(|inner| inner.contains(['G', 'g']));
        if has_week_year { Err(FormatError::Ambiguous(Field::Week.name())) } else { Ok(()) }
    }

    pub fn scrambled(self, key: &str) -> Result<Self, FormatError> {
        if self.width < Some(scramble::LEAST_DIGITS) {
            return Err(FormatError::ScrambleWidth);
        }
        Ok(Self { scramble: Some(Scramble::new(key).ok_or(FormatError::ScrambleKey)?), ..self })
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.before.iter().chain(&self.after).copied()
    }

    fn fields(&self) -> impl Iterator<Item = Field> {
        self.parts().filter_map(Part::field)
    }

    /// The finest field of the date, if there is one.
    pub fn period(&self) -> Option<Field> {
        self.fields().max()
    }

    /// A field without which two periods would print alike.
    pub fn missing_field(&self) -> Option<Field> {
        self.period()?.with_coarser().iter().copied().find(|needed| !self.fields().any(|field| field == *needed))
    }

    /// The widest count that fits beside the period's number.
    pub fn most_digits(&self) -> u32 {
        self.period().map_or(MAX_DIGITS, |period| MAX_DIGITS - 2 - 2 * period.with_coarser().len() as u32)
    }

    /// Whether it prints as `earlier` does, or only with more zeros. Texts of two widths differ in length, so none
    /// repeats. That is not so for a count without padding.
    pub fn continues(&self, earlier: &Self) -> bool {
        let may_grow = self.scramble.is_none() && earlier.width.is_some();
        let keeps_width = self.width == earlier.width || (may_grow && self.width > earlier.width);
        keeps_width && *earlier == Self { width: earlier.width, ..self.clone() }
    }
}

fn text_parts(text: &str) -> Result<impl Iterator<Item = Part>, FormatError> {
    if text.contains('}') {
        return Err(FormatError::Braces);
    }
    if text.chars().any(|c| c.is_whitespace() || c.is_control()) {
        return Err(FormatError::Text);
    }
    // A format cannot be corrected after its first value, so what looks like a date must not pass as text.
    match ["yyyy", "YYYY", "yyMM", "YYMM", "MMdd", "MMDD", "%Y", "%y", "%m", "%d"]
        .into_iter()
        .find(|date| text.contains(date))
    {
        Some(date) => Err(FormatError::Unbraced(date)),
        None => Ok(text.chars().map(Part::Text)),
    }
}

enum Braced {
    Count(Option<u32>),
    Date(Vec<Part>),
}

/// The CRD's rule for a growing width must match the same spellings of the count.
fn read_braces(inner: &str) -> Option<Braced> {
    let word = inner.to_ascii_lowercase();
    let date = |field| Some(Braced::Date(vec![Part::Date(field)]));
    match word.split_once(':').map_or((word.as_str(), None), |(name, width)| (name.trim(), Some(width.trim()))) {
        ("seq", None) => Some(Braced::Count(None)),
        ("seq", Some(width)) => read_width(width).map(|width| Braced::Count(Some(width))),
        ("year", None) => date(Field::Year),
        ("month", None) => date(Field::Month),
        ("week", None) => date(Field::Week),
        ("day", None) => date(Field::Day),
        ("hour", None) => date(Field::Hour),
        ("minute", None) => date(Field::Minute),
        _ => {
            let parts: Vec<_> = words(inner).map(|word| date_part(word).or(week_part(word))).collect::<Option<_>>()?;
            parts.iter().any(|part| part.field().is_some()).then_some(Braced::Date(parts))
        }
    }
}

/// Reads `5`, and printf's `05` and `05d`. A picture such as `00001` is no width.
fn read_width(text: &str) -> Option<u32> {
    let text = text.strip_suffix('d').unwrap_or(text);
    let digits = text.strip_prefix('0').unwrap_or(text);
    digits.parse().ok().filter(|_| digits.starts_with(|c| ('1'..='9').contains(&c)))
}

/// Cuts a date's pattern into fields and separators.
pub fn words(pattern: &str) -> impl Iterator<Item = &str> {
    let mut rest = pattern;
    std::iter::from_fn(move || {
        let length = match rest.chars().next()? {
            '%' => rest.chars().take(2).map(char::len_utf8).sum(),
            '-' | '_' | '.' | '/' | ':' => 1,
            first => rest.len() - rest.trim_start_matches(first).len(),
        };
        let (word, after) = rest.split_at(length);
        rest = after;
        Some(word)
    })
}

/// Reads the spellings of Java, JavaScript and strftime. `YYYY` and `DD` mean what their writers intend, the year and
/// the day of the month, and not Java's week-based year and day of the year.
pub fn date_part(word: &str) -> Option<Part> {
    Some(match word {
        "yy" | "YY" | "%y" => Part::ShortYear,
        "yyyy" | "YYYY" | "uuuu" | "%Y" => Part::Date(Field::Year),
        "MM" | "%m" => Part::Date(Field::Month),
        "dd" | "DD" | "%d" => Part::Date(Field::Day),
        "HH" | "%H" => Part::Date(Field::Hour),
        "mm" | "%M" => Part::Date(Field::Minute),
        "-" | "_" | "." | "/" | ":" => Part::Text(word.chars().next()?),
        _ => return None,
    })
}

/// Beside a week, every spelling of the year is the week's own. The calendar's would give the last days of 2024 the
/// name of that year's first week.
fn week_part(word: &str) -> Option<Part> {
    match word {
        "ww" | "WW" | "%V" => Some(Part::Date(Field::Week)),
        "GGGG" | "gggg" | "%G" => Some(Part::Date(Field::Year)),
        "GG" | "gg" | "%g" => Some(Part::ShortYear),
        _ => None,
    }
}
