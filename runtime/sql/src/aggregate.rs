//! Aggregates as folds, which can be computed in parts and merged, and an expression over the folds.

use arrow::datatypes::DataType::{self, Decimal128, Decimal256, Float32, Float64, Int64};
use datafusion_common::ScalarValue;
use datafusion_expr::Operator;
use weir_format::time::Zone;

use crate::expr::{Typed, case, cast, compare, exact_quotient, kernel};
use crate::refusal::{Mistake, Result};

pub const AGGREGATES: [&str; 5] = ["AVG", "COUNT", "MAX", "MIN", "SUM"];

/// Every fold skips NULLs. All but a count are NULL when they have seen nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FoldKind {
    Count,
    /// Its input is so wide that no stream can overflow it, so only the final result can fail to fit.
    Sum,
    Min,
    Max,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fold {
    pub kind: FoldKind,
    /// The type of its result, which but for a count is that of its input.
    pub data_type: DataType,
    /// The set of values that it is over, if it cannot do with a running result: a count or sum of distinct values,
    /// or the least or greatest of values that can be retracted. Such a fold has no partial result.
    pub set: Option<usize>,
}

impl Fold {
    /// The fold that merges results of this one.
    pub fn merging(&self) -> Self {
        let kind = if self.kind == FoldKind::Count { FoldKind::Sum } else { self.kind };
        Self { kind, ..self.clone() }
    }
}

/// The folds of one `GROUP BY`, each with its input. Aggregates share those that they both need.
/// The first counts the group's rows.
#[derive(Clone, Debug)]
pub struct Folds {
    pub folds: Vec<(Fold, Typed)>,
    pub sets: Vec<Typed>,
    updating: bool,
}

/// The index of an item, which is added if it is new.
fn index_of<T>(items: &mut Vec<T>, item: T, same: impl Fn(&T, &T) -> bool) -> usize {
    items.iter().position(|other| same(other, &item)).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Folds {
    pub fn new(updating: bool) -> Self {
        let mut folds = Self { folds: Vec::new(), sets: Vec::new(), updating };
        folds.add(FoldKind::Count, Typed::literal(true), false);
        folds
    }

    /// A fold's result as a column of the aggregate's rows.
    pub fn column(&self, index: usize) -> Typed {
        let (fold, input) = &self.folds[index];
        let of = if index == 0 { "*" } else { &input.text };
        Typed::column(
            format!("fold{index}"),
            fold.data_type.clone(),
            format!("{:?}", fold.kind).to_uppercase() + &format!("({of})"),
        )
    }

    /// With NULL in place of every input that no fold in `read` has, so that it costs nothing and fails no row.
    pub fn only(&self, read: impl Fn(&Typed) -> bool) -> Result<Self> {
        let null = |value: &Typed| {
            cast(Typed::literal(ScalarValue::Null), &value.data_type, Zone::UTC)
                .map(|null| null.named(value.text.clone()))
        };
        let (mut folds, unread) = (self.clone(), |index: &usize| *index > 0 && !read(&self.column(*index)));
        for index in (0..self.folds.len()).filter(unread) {
            folds.folds[index].1 = null(&self.folds[index].1)?;
        }
        for (set, value) in folds.sets.iter_mut().enumerate() {
            if (0..self.folds.len()).filter(|&index| self.folds[index].0.set == Some(set)).all(|index| unread(&index)) {
                *value = null(value)?;
            }
        }
        Ok(folds)
    }

    fn add(&mut self, kind: FoldKind, input: Typed, over_set: bool) -> Typed {
        let set = over_set.then(|| index_of(&mut self.sets, input.clone(), Typed::is_same));
        let fold = Fold { kind, data_type: if kind == FoldKind::Count { Int64 } else { input.data_type.clone() }, set };
        let index = index_of(&mut self.folds, (fold, input), |a, b| a.0 == b.0 && a.1.is_same(&b.1));
        self.column(index)
    }

    /// The aggregate `name` of `input`, with Flink's type.
    pub fn aggregate(&mut self, name: &str, input: Typed, distinct: bool) -> Result<Typed> {
        let own = input.data_type.clone();
        let (wide, returns) = match (name, &own) {
            ("COUNT", DataType::Null) if !distinct => return Ok(self.add(FoldKind::Count, input, false)),
            (_, DataType::Null | DataType::Interval(_)) => {
                return Err(Mistake::new(format!("{name} cannot take {}; CAST it", input.shown())));
            }
            ("COUNT", _) => return Ok(self.add(FoldKind::Count, input, distinct)),
            ("MIN", _) => return Ok(self.add(FoldKind::Min, input, self.updating)),
            ("MAX", _) => return Ok(self.add(FoldKind::Max, input, self.updating)),
            (_, Float32 | Float64) => (Float64, own),
            ("SUM", &Decimal128(_, scale)) => (Decimal256(76, scale), Decimal128(38, scale)),
            (_, &Decimal128(_, scale)) => (Decimal256(76, scale), Decimal128(38, scale.max(6))),
            _ if own.is_integer() => (Decimal128(38, 0), own),
            _ => return Err(Mistake::new(format!("{name} needs a number, not {}; CAST it", input.shown()))),
        };
        let input = cast(input, &wide, Zone::UTC)?;
        let sum = self.add(FoldKind::Sum, input.clone(), distinct);
        let mut divisor = Typed::literal(1_i64);
        if name == "AVG" || self.updating {
            // A sum whose values have all been retracted is NULL again.
            let count = self.add(FoldKind::Count, input, distinct);
            let any = compare(count.clone(), Operator::Gt, Typed::literal(0), Zone::UTC)?;
            divisor = case(vec![(any, if name == "AVG" { count } else { divisor })], None, Zone::UTC)?;
        }
        if wide != Float64 {
            return exact_quotient(sum, divisor, returns);
        }
        let operands = vec![sum, cast(divisor, &Float64, Zone::UTC)?];
        let quotient =
            kernel(Float64, operands, |arrays| arrow::compute::kernels::numeric::div(&arrays[0], &arrays[1]));
        cast(quotient?, &returns, Zone::UTC)
    }
}
