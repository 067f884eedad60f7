//! Rows folded by key: before a shuffle from their inputs, and after it from partial results.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray, RecordBatch, StringArray,
    downcast_primitive,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType, SchemaRef};
use weir_sql::{Fold, FoldKind};

use crate::codec::{Keys, decode_column, each_valid};

/// Groups come out as they first appeared, so the same batches give the same rows in the same order.
pub struct Groups {
    schema: SchemaRef,
    keys: Keys,
    folds: Vec<Box<dyn Accumulator>>,
}

impl Groups {
    /// `schema` is that of the result: the keys, and then a column for each fold.
    pub fn new<'a>(schema: &SchemaRef, folds: impl Iterator<Item = &'a Fold>) -> Self {
        Self { schema: schema.clone(), keys: Keys::default(), folds: folds.map(accumulator).collect() }
    }

    /// Folds in a batch of keys followed by each fold's input.
    pub fn add(&mut self, batch: &RecordBatch, weights: Option<&[i64]>) {
        let keys = batch.num_columns() - self.folds.len();
        let groups = self.keys.number(batch, keys);
        for (fold, input) in self.folds.iter_mut().zip(&batch.columns()[keys..]) {
            fold.add(self.keys.distinct.len(), &groups, input, weights);
        }
    }

    /// About how much memory the groups take.
    pub fn bytes(&self) -> usize {
        let keys = &self.keys.distinct;
        keys.size()
            + keys.len() * (32 + 16 * self.folds.len())
            + self.folds.iter().map(|fold| fold.extra_bytes()).sum::<usize>()
    }

    pub fn finish(self) -> RecordBatch {
        let (mut keys, fields) = (Vec::from_iter(self.keys.distinct.iter()), self.schema.fields());
        let keys =
            fields[..fields.len() - self.folds.len()].iter().map(|field| decode_column(&mut keys, field.data_type()));
        let columns = keys.chain(self.folds.into_iter().map(Accumulator::finish)).collect();
        RecordBatch::try_new(self.schema.clone(), columns).expect("the folds have the planned types")
    }
}

pub trait Accumulator: Send {
    /// `groups` has the group of each row of `input`, each below `total`. A row counts as often as its weight says,
    /// which for a least or greatest value is never negative.
    fn add(&mut self, total: usize, groups: &[u32], input: &ArrayRef, weights: Option<&[i64]>);

    fn finish(self: Box<Self>) -> ArrayRef;

    /// The memory that it takes beyond a fixed amount for each group.
    fn extra_bytes(&self) -> usize {
        0
    }
}

pub fn accumulator(fold: &Fold) -> Box<dyn Accumulator> {
    macro_rules! numbers {
        ($type:ty) => {
            Box::new(Numbers::<$type> { fold: fold.clone(), values: Vec::new(), seen: Vec::new() })
        };
    }
    let keep = if fold.kind == FoldKind::Min { Ordering::Less } else { Ordering::Greater };
    match &fold.data_type {
        _ if fold.kind == FoldKind::Count => Box::new(Counts(Vec::new())),
        DataType::Utf8 | DataType::Boolean => {
            Box::new(Texts { data_type: fold.data_type.clone(), keep, values: Vec::new(), bytes: 0 })
        }
        data_type => downcast_primitive! {
            data_type => (numbers),
            other => unreachable!("the planner folds no {other}"),
        },
    }
}

struct Counts(Vec<i64>);

impl Accumulator for Counts {
    fn add(&mut self, total: usize, groups: &[u32], input: &ArrayRef, weights: Option<&[i64]>) {
        self.0.resize(total, 0);
        each_valid(input, |row| self.0[groups[row] as usize] += weights.map_or(1, |weights| weights[row]));
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        Arc::new(Int64Array::from(self.0))
    }
}

struct Numbers<T: ArrowPrimitiveType> {
    fold: Fold,
    values: Vec<T::Native>,
    seen: Vec<bool>,
}

impl<T: ArrowPrimitiveType> Numbers<T> {
    fn fold(&mut self, groups: &[u32], input: &PrimitiveArray<T>, step: impl Fn(T::Native, T::Native) -> T::Native) {
        each_valid(input, |row| {
            let group = groups[row] as usize;
            let seen = std::mem::replace(&mut self.seen[group], true);
            self.values[group] = if seen { step(self.values[group], input.value(row)) } else { input.value(row) };
        });
    }
}

impl<T: ArrowPrimitiveType> Accumulator for Numbers<T> {
    fn add(&mut self, total: usize, groups: &[u32], input: &ArrayRef, weights: Option<&[i64]>) {
        self.values.resize(total, T::Native::ZERO);
        self.seen.resize(total, false);
        let input = input.as_primitive::<T>();
        match (self.fold.kind, weights) {
            (FoldKind::Min, _) => self.fold(groups, input, |least, next| if next.is_lt(least) { next } else { least }),
            (FoldKind::Max, _) => self.fold(groups, input, |most, next| if next.is_gt(most) { next } else { most }),
            (_, None) => self.fold(groups, input, ArrowNativeTypeOp::add_wrapping),
            (_, Some(weights)) => {
                let weighted = input.values().iter().zip(weights).map(|(&value, &weight)| match weight {
                    0 => T::Native::ZERO,
                    1.. => value.mul_wrapping(T::Native::usize_as(weight as usize)),
                    _ => value.mul_wrapping(T::Native::usize_as(weight.unsigned_abs() as usize)).neg_wrapping(),
                });
                let weighted = PrimitiveArray::new(weighted.collect(), input.nulls().cloned());
                self.fold(groups, &weighted, ArrowNativeTypeOp::add_wrapping);
            }
        }
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        let values = PrimitiveArray::<T>::new(self.values.into(), Some(NullBuffer::from(self.seen)));
        Arc::new(values.with_data_type(self.fold.data_type))
    }
}

/// The least or greatest text. `false` and `true` sort as their names do.
struct Texts {
    data_type: DataType,
    keep: Ordering,
    values: Vec<Option<String>>,
    bytes: usize,
}

impl Accumulator for Texts {
    fn add(&mut self, total: usize, groups: &[u32], input: &ArrayRef, _: Option<&[i64]>) {
        self.values.resize(total, None);
        let input = cast(input, &DataType::Utf8).expect("a boolean has a name");
        let texts = input.as_string::<i32>();
        each_valid(texts, |row| {
            let (best, text) = (&mut self.values[groups[row] as usize], texts.value(row));
            if best.as_deref().is_none_or(|best| text.cmp(best) == self.keep) {
                let best = best.get_or_insert_default();
                self.bytes = self.bytes + text.len() - best.len();
                text.clone_into(best);
            }
        });
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        cast(&StringArray::from(self.values), &self.data_type).expect("the texts came from this type")
    }

    fn extra_bytes(&self) -> usize {
        self.bytes
    }
}
