//! Rows of JSON, compared as bags. Numbers keep their digits, so that no float hides a wrong one.

use std::collections::BTreeMap;

use jiter::{Jiter, JiterError, Peek};

#[derive(Clone, Debug)]
pub enum Json {
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    List(Vec<Json>),
    Object(BTreeMap<String, Json>),
}

/// One value from each line that is not blank.
pub fn parse(lines: &str) -> Vec<Json> {
    let parse_line = |line: &str| {
        let mut json = Jiter::new(line.as_bytes());
        let row = json.peek().and_then(|peek| value(&mut json, peek)).and_then(|row| json.finish().map(|()| row));
        row.unwrap_or_else(|error| panic!("{line} is not JSON: {error}"))
    };
    lines.lines().filter(|line| !line.trim().is_empty()).map(parse_line).collect()
}

fn value(json: &mut Jiter, peek: Peek) -> Result<Json, JiterError> {
    Ok(match peek {
        Peek::Null => json.known_null().map(|()| Json::Null)?,
        Peek::True | Peek::False => Json::Bool(json.known_bool(peek)?),
        Peek::String => Json::Text(json.known_str()?.into()),
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), json.known_array()?);
            while let Some(peek) = next {
                items.push(value(json, peek)?);
                next = json.array_step()?;
            }
            Json::List(items)
        }
        Peek::Object => {
            let (mut fields, mut next) = (BTreeMap::new(), json.known_object()?.map(String::from));
            while let Some(key) = next {
                let peek = json.peek()?;
                assert!(fields.insert(key, value(json, peek)?).is_none(), "an object repeats a key");
                next = json.next_key()?.map(String::from);
            }
            Json::Object(fields)
        }
        _ => Json::Number(String::from_utf8_lossy(json.next_number_bytes()?).into()),
    })
}

impl Json {
    pub fn field(&self, name: &str) -> Option<&Json> {
        match self {
            Self::Object(fields) => fields.get(name),
            _ => None,
        }
    }

    pub fn same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => Exact::of(a) == Exact::of(b) || near_doubles(a, b),
            (Self::List(a), Self::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same(b)),
            (Self::Object(a), Self::Object(b)) => {
                a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| a.same(b))
            }
            _ => false,
        }
    }
}

/// A number in its one spelling: no zero begins or ends its digits.
#[derive(Default, PartialEq)]
struct Exact {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Exact {
    fn of(number: &str) -> Self {
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{whole}{fraction}");
        let padded = all.trim_start_matches(['-', '0']);
        let digits = padded.trim_end_matches('0');
        if digits.is_empty() {
            return Self::default();
        }
        let shift = (padded.len() - digits.len()) as i64 - fraction.len() as i64;
        Self {
            negative: whole.starts_with('-'),
            digits: digits.into(),
            exponent: exponent.parse::<i64>().unwrap() + shift,
        }
    }
}

/// The order of a sum may change a double's last digits. A row has no types, so a double is a number that is
/// spelt as one prints, and that uses about all of one's digits.
fn near_doubles(a: &str, b: &str) -> bool {
    let double = |text: &str| {
        let value = text.parse::<f64>().ok().filter(|value| value.is_finite())?;
        (Exact::of(&format!("{value:e}")) == Exact::of(text)).then_some(value)
    };
    let long = |text: &str| text.contains(['.', 'e', 'E']) && Exact::of(text).digits.len() >= 15;
    (long(a) || long(b)) && double(a).zip(double(b)).is_some_and(|(a, b)| (a - b).abs() <= 1e-12 * a.abs().max(b.abs()))
}

/// Pairs each wanted row with one that was got, in any order. The error shows some that are left over.
pub fn compare(got: &[Json], wanted: &[Json], fits: impl Fn(&Json, &Json) -> bool) -> Result<(), String> {
    let (mut extra, mut missing) = (Vec::from_iter(got), Vec::new());
    for row in wanted {
        match extra.iter().position(|other| fits(other, row)) {
            Some(index) => drop(extra.remove(index)),
            None => missing.push(row),
        }
    }
    if missing.is_empty() && extra.is_empty() {
        return Ok(());
    }
    let show = |rows: &[&Json]| format!("{} {:?}", rows.len(), &rows[..rows.len().min(3)]);
    Err(format!("missing {}, extra {}", show(&missing), show(&extra)))
}

#[test]
fn rows_are_equal_as_bags_and_numbers_by_value() {
    for (got, wanted, equal) in [
        ("1.50", "15e-1", true),
        ("100", "1E+2", true),
        ("-0.0", "0", true),
        ("0.30000000000000004", "0.3", true),
        ("1\n2", "2\n1", true),
        ("-1", "1", false),
        ("10", "1", false),
        ("1", "\"1\"", false),
        ("9007199254740993", "9007199254740992", false),
        ("1234567890123456", "1234567890123457", false),
        ("1234567890123456789.01", "1234567890123456789.02", false),
        ("1\n1\n2", "1\n2\n2", false),
        ("[1,2]", "[1]", false),
        (r#"{"a":null}"#, "{}", false),
    ] {
        assert_eq!(compare(&parse(got), &parse(wanted), Json::same).is_ok(), equal, "{got} and {wanted}");
    }
}
