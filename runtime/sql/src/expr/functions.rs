//! The scalar functions. A new one is one line in [`FUNCTIONS`] and what builds it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType::{self, Int32, Int64, Utf8};
use arrow::datatypes::{Int64Type, TimeUnit, TimestampMillisecondType};
use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, Operator, binary_expr};
use datafusion_functions::math::expr_fn::abs;
use datafusion_functions::string::expr_fn::{lower, upper};
use datafusion_functions::unicode::expr_fn::character_length;
use weir_format::time::{SECONDS, Zone};
use weir_format::types::timestamp;

use super::arithmetic::arithmetic;
use super::logic::{case, compare, test, text};
use super::{Typed, cast, kernel};
use crate::aggregate::AGGREGATES;
use crate::refusal::{Mistake, Result, closest};
use crate::syntax::{SqlType, cast_target};

type Build = fn(Vec<Typed>, Zone) -> Result<Typed>;

const ANY: usize = usize::MAX;

const FUNCTIONS: [(&str, RangeInclusive<usize>, Build); 12] = [
    ("ABS", 1..=1, absolute),
    ("CHARACTER_LENGTH", 1..=1, |args, _| of_text(args, Int32, character_length)),
    ("CHAR_LENGTH", 1..=1, |args, _| of_text(args, Int32, character_length)),
    ("COALESCE", 1..=ANY, coalesce),
    ("CONCAT", 1..=ANY, concat),
    ("IF", 3..=3, |args, zone| {
        let [condition, then, otherwise] = fixed(args);
        case(vec![(condition, then)], Some(otherwise), zone)
    }),
    ("IFNULL", 2..=2, coalesce),
    ("LOWER", 1..=1, |args, _| of_text(args, Utf8, lower)),
    ("MOD", 2..=2, |args, zone| {
        let [left, right] = fixed(args);
        arithmetic(left, Operator::Modulo, right, zone)
    }),
    ("NULLIF", 2..=2, |args, zone| {
        let [value, other] = fixed(args);
        let equal = compare(value.clone(), Operator::Eq, other, zone)?;
        case(vec![(equal, Typed::literal(ScalarValue::Null))], Some(value), zone)
    }),
    ("TO_TIMESTAMP_LTZ", 1..=2, to_timestamp_ltz),
    ("UPPER", 1..=1, |args, _| of_text(args, Utf8, upper)),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Listed(usize),
    Arithmetic(Operator),
    Cast { keyword: String, written: String, to: SqlType },
}

/// The scalar function of a name in upper case.
pub fn function(name: &str) -> Option<Function> {
    if let Some((keyword, to)) = cast_target(name) {
        return Some(Function::Cast { keyword: keyword.into(), written: name[keyword.len()..].into(), to });
    }
    let operators = [Operator::Plus, Operator::Minus, Operator::Multiply, Operator::Divide, Operator::Modulo];
    if let Some(op) = operators.into_iter().find(|op| op.to_string() == name) {
        return Some(Function::Arithmetic(op));
    }
    FUNCTIONS.iter().position(|(listed, ..)| *listed == name).map(Function::Listed)
}

/// Refuses a function that does not exist, and says whether it is an aggregate.
pub fn check_function(name: &str) -> Result<bool> {
    let mut known = FUNCTIONS.iter().map(|(name, ..)| *name).chain(AGGREGATES);
    match closest(name, known.clone()) {
        _ if known.any(|known| known == name) => Ok(AGGREGATES.contains(&name)),
        _ if name == "TUMBLE" || name.starts_with("TUMBLE_") => Err(Mistake::new(format!(
            "{name} is not supported here; select FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '5' MINUTE)) \
             and GROUP BY window_start, window_end"
        ))),
        Some(other) => Err(Mistake::new(format!("the function {name} is not supported; did you mean {other}?"))),
        None => Err(Mistake::unsupported(format!("the function {name}"))),
    }
}

impl Function {
    pub fn call(&self, args: Vec<Typed>, zone: Zone) -> Result<Typed> {
        let list = args.iter().map(|arg| arg.text.as_str()).collect::<Vec<_>>().join(", ");
        match self {
            Self::Cast { keyword, written, to } => {
                let [value] = fixed(args);
                Ok(cast::written(value, to, keyword == "TRY_CAST", zone)?.named(format!("{keyword}({list}{written})")))
            }
            Self::Arithmetic(op) => {
                let [left, right] = fixed(args).map(Typed::bracketed);
                let text = format!("{} {op} {}", left.text, right.text);
                Ok(arithmetic(left, *op, right, zone)?.named(text))
            }
            Self::Listed(index) => {
                let (name, count, build) = &FUNCTIONS[*index];
                if !count.contains(&args.len()) {
                    let (least, most) = (count.start(), count.end());
                    let wanted = if least == most { least.to_string() } else { format!("{least} or {most}") };
                    return Err(Mistake::new(format!("{name} takes {wanted} arguments, not {}", args.len())));
                }
                Ok(build(args, zone)?.named(format!("{name}({list})")))
            }
        }
    }
}

fn fixed<const N: usize>(args: Vec<Typed>) -> [Typed; N] {
    args.try_into().expect("the number of arguments was checked")
}

/// A function of DataFusion's that agrees with Flink's. Its result may need another layout.
pub fn borrowed<const N: usize>(
    returns: DataType,
    args: [Typed; N],
    call: impl FnOnce([Expr; N]) -> Expr,
) -> Result<Typed> {
    Typed::over(returns.clone(), args, |args| datafusion_expr::cast(call(args), returns))
}

fn of_text(args: Vec<Typed>, returns: DataType, call: fn(Expr) -> Expr) -> Result<Typed> {
    let [value] = fixed(args);
    borrowed(returns, [text(value)?], |[value]| call(value))
}

fn number(value: Typed) -> Result<Typed> {
    if value.data_type.is_numeric() {
        return Ok(value);
    }
    Err(Mistake::new(format!("{} is not a number; CAST it", value.shown())))
}

fn absolute(args: Vec<Typed>, _: Zone) -> Result<Typed> {
    let [value] = fixed(args);
    Ok(Typed { fallible: true, ..borrowed(value.data_type.clone(), [number(value)?], |[value]| abs(value))? })
}

fn coalesce(mut args: Vec<Typed>, zone: Zone) -> Result<Typed> {
    let last = args.pop().expect("the number of arguments was checked");
    if args.is_empty() {
        return Ok(last);
    }
    let branches = args.into_iter().map(|value| Ok((test(value.clone(), Expr::IsNotNull)?, value)));
    case(branches.collect::<Result<_>>()?, Some(last), zone)
}

/// `CONCAT` and `||`: NULL if any part is.
pub fn concat(args: Vec<Typed>, zone: Zone) -> Result<Typed> {
    let mut parts = args.into_iter().map(|part| cast(part, &Utf8, zone));
    let first = parts.next().expect("the number of arguments was checked")?;
    parts.try_fold(first, |joined, part| {
        Typed::over(Utf8, [joined, part?], |[left, right]| binary_expr(left, Operator::StringConcat, right))
    })
}

fn to_timestamp_ltz(mut args: Vec<Typed>, zone: Zone) -> Result<Typed> {
    let precision = if args.len() == 2 { args.pop() } else { None };
    let [epoch] = fixed(args);
    let mut epoch = number(epoch)?;
    if epoch.data_type.is_integer() {
        epoch = cast(epoch, &Int64, zone)?;
    }
    let mut factor = 1;
    match precision.as_ref().map(|precision| precision.constant()) {
        None | Some(Some(ScalarValue::Int32(Some(3)))) => {}
        Some(Some(ScalarValue::Int32(Some(0)))) if epoch.data_type == Int64 => factor = 1000,
        Some(Some(ScalarValue::Int32(Some(0)))) => {
            epoch = arithmetic(epoch, Operator::Multiply, Typed::literal(1000), zone)?
        }
        _ => return Err(Mistake::new("the precision of TO_TIMESTAMP_LTZ is 0 for seconds or 3 for milliseconds")),
    }
    let returns = timestamp(TimeUnit::Millisecond, true);
    let years = SECONDS.start() * 1000..(SECONDS.end() + 1) * 1000;
    kernel(returns.clone(), vec![cast(epoch, &Int64, zone)?], move |arrays| {
        // Flink gives NULL outside the years 0 to 9999.
        let millis = |epoch: i64| epoch.checked_mul(factor).filter(|millis| years.contains(millis));
        let times = arrays[0].as_primitive::<Int64Type>().unary_opt::<_, TimestampMillisecondType>(millis);
        Ok(Arc::new(times.with_data_type(returns.clone())))
    })
}
