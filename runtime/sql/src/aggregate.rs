//! Aggregates as folds, which can be computed in parts and merged, and an expression over the folds.

use arrow::datatypes::DataType::{self, Decimal128, Decimal256, Float32, Float64, Int64};
use weir_format::time::Zone;

use crate::expr::{Typed, cast, exact_quotient, kernel};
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
}

impl Fold {
    /// The fold that merges partial results of this one.
    pub fn merging(&self) -> Self {
        let kind = if self.kind == FoldKind::Count { FoldKind::Sum } else { self.kind };
        Self { kind, data_type: self.data_type.clone() }
    }
}

/// The folds of one `GROUP BY`, each with its input. Aggregates share those that they both need.
#[derive(Clone, Debug, Default)]
pub struct Folds(pub Vec<(Fold, Typed)>);

impl Folds {
    /// What a fold's result is called among the columns after the shuffle.
    pub fn id(index: usize) -> String {
        format!("fold{index}")
    }

    fn add(&mut self, kind: FoldKind, input: Typed) -> Typed {
        let fold = Fold { kind, data_type: if kind == FoldKind::Count { Int64 } else { input.data_type.clone() } };
        let index =
            self.0.iter().position(|(other, its)| *other == fold && its.text == input.text).unwrap_or(self.0.len());
        let result = Typed::column(Self::id(index), fold.data_type.clone(), "");
        if index == self.0.len() {
            self.0.push((fold, input));
        }
        result
    }

    /// The aggregate `name` of `input`, with Flink's type.
    pub fn aggregate(&mut self, name: &str, input: Typed) -> Result<Typed> {
        let own = input.data_type.clone();
        let (wide, returns) = match (name, &own) {
            ("COUNT", _) => return Ok(self.add(FoldKind::Count, input)),
            (_, DataType::Null | DataType::Interval(_)) => {
                return Err(Mistake::new(format!("{name} cannot take {}; CAST it", input.shown())));
            }
            ("MIN", _) => return Ok(self.add(FoldKind::Min, input)),
            ("MAX", _) => return Ok(self.add(FoldKind::Max, input)),
            (_, Float32 | Float64) => (Float64, own),
            ("SUM", &Decimal128(_, scale)) => (Decimal256(76, scale), Decimal128(38, scale)),
            (_, &Decimal128(_, scale)) => (Decimal256(76, scale), Decimal128(38, scale.max(6))),
            _ if own.is_integer() => (Decimal128(38, 0), own),
            _ => return Err(Mistake::new(format!("{name} needs a number, not {}; CAST it", input.shown()))),
        };
        let sum = self.add(FoldKind::Sum, cast(input.clone(), &wide, Zone::UTC)?);
        let count = if name == "AVG" { self.add(FoldKind::Count, input) } else { Typed::literal(1_i64) };
        if wide != Float64 {
            return exact_quotient(sum, count, returns);
        }
        let operands = vec![sum, cast(count, &Float64, Zone::UTC)?];
        let quotient =
            kernel(Float64, operands, |arrays| arrow::compute::kernels::numeric::div(&arrays[0], &arrays[1]));
        cast(quotient?, &returns, Zone::UTC)
    }
}
