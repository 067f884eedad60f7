//! Rows folded by key: before a shuffle from their inputs, and after it from partial results.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray, RecordBatch, StringArray,
    downcast_primitive,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use weir_sql::{Fold, FoldKind};

/// Groups are numbered as they first appear, so the same batches give the same rows in the same order.
pub struct Groups {
    schema: SchemaRef,
    converter: RowConverter,
    keys: Rows,
    index: HashTable<(u64, u32)>,
    hasher: RandomState,
    folds: Vec<Box<dyn Accumulator>>,
}

impl Groups {
    /// `schema` is that of the result: the keys, and then a column for each fold.
    pub fn new(schema: &SchemaRef, folds: impl ExactSizeIterator<Item = Fold>) -> Self {
        let keys = &schema.fields()[..schema.fields().len() - folds.len()];
        let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())
            .expect("every SQL type can be a key");
        Self {
            schema: schema.clone(),
            keys: converter.empty_rows(0, 0),
            converter,
            index: HashTable::new(),
            hasher: RandomState::default(),
            folds: folds.map(|fold| accumulator(&fold)).collect(),
        }
    }

    /// Folds in a batch of keys followed by each fold's input.
    pub fn add(&mut self, batch: &RecordBatch) {
        let (keys, inputs) = batch.columns().split_at(batch.num_columns() - self.folds.len());
        let rows = self.converter.convert_columns(keys).expect("the keys have the planned types");
        let groups: Vec<u32> = (rows.iter())
            .map(|row| {
                let hash = self.hasher.hash_one(row.data());
                let same = |&(other, group): &(u64, u32)| other == hash && self.keys.row(group as usize) == row;
                match self.index.entry(hash, same, |&(hash, _)| hash) {
                    Entry::Occupied(known) => known.get().1,
                    Entry::Vacant(free) => {
                        self.keys.push(row);
                        free.insert((hash, self.keys.num_rows() as u32 - 1)).get().1
                    }
                }
            })
            .collect();
        for (fold, input) in self.folds.iter_mut().zip(inputs) {
            fold.add(self.keys.num_rows(), &groups, input);
        }
    }

    /// About how much memory the groups take.
    pub fn bytes(&self) -> usize {
        self.keys.size() + self.index.len() * (24 + 16 * self.folds.len())
    }

    pub fn finish(self) -> RecordBatch {
        let mut columns = self.converter.convert_rows(&self.keys).expect("the converter made these rows");
        columns.extend(self.folds.into_iter().map(Accumulator::finish));
        RecordBatch::try_new(self.schema, columns).expect("the folds have the planned types")
    }
}

trait Accumulator: Send {
    /// `groups` has the group of each row of `input`, each below `total`.
    fn add(&mut self, total: usize, groups: &[u32], input: &ArrayRef);
    fn finish(self: Box<Self>) -> ArrayRef;
}

fn accumulator(fold: &Fold) -> Box<dyn Accumulator> {
    macro_rules! numbers {
        ($type:ty) => {
            Box::new(Numbers::<$type> { fold: fold.clone(), values: Vec::new(), seen: Vec::new() })
        };
    }
    let keep = if fold.kind == FoldKind::Min { Ordering::Less } else { Ordering::Greater };
    match &fold.data_type {
        _ if fold.kind == FoldKind::Count => Box::new(Counts(Vec::new())),
        DataType::Utf8 | DataType::Boolean => {
            Box::new(Texts { data_type: fold.data_type.clone(), keep, values: Vec::new() })
        }
        data_type => downcast_primitive! {
            data_type => (numbers),
            other => unreachable!("the planner folds no {other}"),
        },
    }
}

/// Calls `visit` with the index and the group of each row that is not NULL.
#[inline]
fn each_valid(groups: &[u32], input: &dyn Array, mut visit: impl FnMut(usize, usize)) {
    match input.logical_nulls() {
        Some(nulls) => nulls.valid_indices().for_each(|row| visit(row, groups[row] as usize)),
        None => groups.iter().enumerate().for_each(|(row, &group)| visit(row, group as usize)),
    }
}

struct Counts(Vec<i64>);

impl Accumulator for Counts {
    fn add(&mut self, total: usize, groups: &[u32], input: &ArrayRef) {
        self.0.resize(total, 0);
        each_valid(groups, input, |_, group| self.0[group] += 1);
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
        each_valid(groups, input, |row, group| {
            let seen = std::mem::replace(&mut self.seen[group], true);
            self.values[group] = if seen { step(self.values[group], input.value(row)) } else { input.value(row) };
        });
    }
}

impl<T: ArrowPrimitiveType> Accumulator for Numbers<T> {
    fn add(&mut self, total: usize, groups: &[u32], input: &ArrayRef) {
        self.values.resize(total, T::Native::ZERO);
        self.seen.resize(total, false);
        let input = input.as_primitive();
        match self.fold.kind {
            FoldKind::Min => self.fold(groups, input, |least, next| if next.is_lt(least) { next } else { least }),
            FoldKind::Max => self.fold(groups, input, |most, next| if next.is_gt(most) { next } else { most }),
            FoldKind::Sum | FoldKind::Count => self.fold(groups, input, ArrowNativeTypeOp::add_wrapping),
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
}

impl Accumulator for Texts {
    fn add(&mut self, total: usize, groups: &[u32], input: &ArrayRef) {
        self.values.resize(total, None);
        let input = cast(input, &DataType::Utf8).expect("a boolean has a name");
        let texts = input.as_string::<i32>();
        each_valid(groups, texts, |row, group| {
            if self.values[group].as_deref().is_none_or(|best| texts.value(row).cmp(best) == self.keep) {
                texts.value(row).clone_into(self.values[group].get_or_insert_default());
            }
        });
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        cast(&StringArray::from(self.values), &self.data_type).expect("the texts came from this type")
    }
}
