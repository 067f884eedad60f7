//! Shows, of the live rows that share a sink's key, the newest.
//!
//! Changes of one key can come from several shards in any order, so the row that replaces another may arrive before
//! that one's retraction. Holding all live rows makes the order not matter.

use std::io::Result;

use arrow::array::RecordBatch;
use weir_sql::KeyedPlan;
use weir_state::{Bag, Bags, Item, State};

use super::{Changes, integers};
use crate::codec::{self, Keys};

/// A row's note rises with the order in which the rows of its key were added.
const LIVE: Bags = Bags::new(0);

fn newest(bag: &Bag, state: &State) -> Result<Option<Item>> {
    Ok(bag.items(state)?.into_iter().max_by_key(|item| item.note))
}

pub fn apply(plan: &KeyedPlan, state: &mut State, batch: &RecordBatch, changes: &mut Changes) -> Result<()> {
    let last = batch.num_columns() - 1;
    let (rows, weights) = (codec::encode(&batch.columns()[plan.keys..last], batch.num_rows()), integers(batch, last));
    let (keys, gathered) = Keys::gather(batch, plan.keys);
    LIVE.prefetch(state, keys.iter())?;
    for (key, own) in keys.iter().zip(gathered.chunk_by(|a, b| a.0 == b.0)) {
        let mut bag = LIVE.open(state, key)?;
        let old = newest(&bag, state)?;
        for (note, &(_, row)) in (old.as_ref().map_or(0, |item| item.note + 1)..).zip(own) {
            let weight = weights[row as usize];
            bag.add(state, rows.get(row as usize), weight, (weight > 0).then_some(note))?;
        }
        let new = newest(&bag, state)?;
        changes.replace(&[], old.as_ref().map(|item| &item.row[..]), new.as_ref().map(|item| &item.row[..]));
        bag.save(state);
    }
    Ok(())
}
