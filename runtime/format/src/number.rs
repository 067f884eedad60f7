//! Exact numbers as text. Nothing here passes through a float.

/// A number times a power of ten, cut toward zero, and what the cut left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scaled {
    pub whole: i128,
    pub negative: bool,
    pub rest: Rest,
}

/// The size of a fraction that was cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    Zero,
    BelowHalf,
    HalfOrMore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberError {
    NotANumber,
    OutOfRange,
}

fn sign(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Reads a number such as `-12.5` or `1.5e3`, times ten to the power of `scale`.
pub fn scaled(text: &str, scale: i32) -> Result<Scaled, NumberError> {
    let (negative, text) = sign(text.trim_ascii());
    let (mantissa, exponent) = match text.bytes().position(|byte| byte | 0x20 == b'e') {
        Some(at) => (&text[..at], text[at + 1..].parse::<i32>().map_err(|_| NumberError::NotANumber)?),
        None => (text, 0),
    };
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if integer.len() + fraction.len() == 0 || !all_digits(integer) || !all_digits(fraction) {
        return Err(NumberError::NotANumber);
    }
    // How many more digits stand before the point, once it has moved.
    let mut before_point = integer.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut whole, mut rest) = (0_i128, Rest::Zero);
    for digit in integer.bytes().chain(fraction.bytes()).map(|byte| byte - b'0') {
        if before_point > 0 {
            whole = whole.checked_mul(10).and_then(|n| n.checked_add(digit.into())).ok_or(NumberError::OutOfRange)?;
        } else if before_point == 0 && digit >= 5 {
            rest = Rest::HalfOrMore;
        } else if digit != 0 && rest == Rest::Zero {
            rest = Rest::BelowHalf;
        }
        before_point -= 1;
    }
    if before_point > 0 && whole != 0 {
        let power = u32::try_from(before_point).ok().and_then(|zeros| 10_i128.checked_pow(zeros));
        whole = power.and_then(|power| whole.checked_mul(power)).ok_or(NumberError::OutOfRange)?;
    }
    Ok(Scaled { whole: if negative { -whole } else { whole }, negative, rest })
}

/// Reads a `DECIMAL(precision, scale)`. Digits past the scale round half up, as in Flink.
pub fn decimal(text: &str, precision: u8, scale: i8) -> Result<i128, NumberError> {
    let number = scaled(text, scale.into())?;
    let away = if number.negative { -1 } else { 1 };
    let value = number.whole.saturating_add(if number.rest == Rest::HalfOrMore { away } else { 0 });
    (value.unsigned_abs() < 10_u128.pow(precision.into())).then_some(value).ok_or(NumberError::OutOfRange)
}

/// Reads a `DOUBLE`, or with `single` a `FLOAT`. Only a word gives an infinity: digits that would are out of range.
pub fn float(text: &str, single: bool) -> Result<f64, NumberError> {
    let text = text.trim_ascii();
    let value = if single { text.parse::<f32>().map(f64::from) } else { text.parse() };
    match value {
        Ok(value) if value.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit()) => {
            Err(NumberError::OutOfRange)
        }
        Ok(value) => Ok(value),
        Err(_) => Err(NumberError::NotANumber),
    }
}

/// Writes a decimal with all the digits of its scale.
pub fn write_decimal(value: i128, scale: i8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs()).as_bytes();
    let scale = usize::from(scale.unsigned_abs());
    let (integer, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if value < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if integer.is_empty() { b"0" } else { integer });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

#[cfg(test)]
mod tests {
    use super::NumberError::{NotANumber, OutOfRange};
    use super::*;

    #[test]
    fn decimals_round_half_up_and_keep_their_range() {
        for (text, want) in [
            ("1.005", Ok(101)),
            ("-1.005", Ok(-101)),
            ("-0.005", Ok(-1)),
            ("1.00499", Ok(100)),
            ("5e-3", Ok(1)),
            ("5e-4", Ok(0)),
            (" +.5 ", Ok(50)),
            ("0e999999999", Ok(0)),
            ("999.994", Ok(99_999)),
            ("999.995", Err(OutOfRange)),
            ("1e999999999", Err(OutOfRange)),
            ("1,5", Err(NotANumber)),
            ("", Err(NotANumber)),
            (".", Err(NotANumber)),
            ("1e", Err(NotANumber)),
            ("--1", Err(NotANumber)),
        ] {
            assert_eq!(decimal(text, 5, 2), want, "{text}");
        }
    }

    #[test]
    fn a_written_decimal_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let limit = 10_i128.pow(random.u32(1..=38));
            let (value, scale) = (random.i128(1 - limit..limit), random.i8(0..=38));
            let mut text = Vec::new();
            write_decimal(value, scale, &mut text);
            assert_eq!(decimal(str::from_utf8(&text).unwrap(), 38, scale), Ok(value));
        }
    }
}
