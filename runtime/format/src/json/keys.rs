//! Which column an object's key fills.

use std::collections::HashMap;

use arrow::datatypes::Schema;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// No column that is read.
    Nothing,
    /// The column of this very name.
    Column(usize),
    /// The one column whose name differs by letter case alone. A key of its very name goes first.
    ByCase(usize),
}

/// The names of a source's columns.
pub struct Names {
    exact: HashMap<String, Target>,
    lower_case: HashMap<String, Target>,
}

impl Names {
    /// Columns that are not read count too, so that a key means the same in every query.
    pub fn new(declared: &Schema, read: &[usize]) -> Self {
        let (mut exact, mut lower_case) = (HashMap::new(), HashMap::new());
        for (index, field) in declared.fields().iter().enumerate() {
            let column = read.iter().position(|&needed| needed == index);
            exact.insert(field.name().clone(), column.map_or(Target::Nothing, Target::Column));
            lower_case
                .entry(field.name().to_lowercase())
                .and_modify(|target| *target = Target::Nothing)
                .or_insert(column.map_or(Target::Nothing, Target::ByCase));
        }
        Self { exact, lower_case }
    }

    /// `key` is as it stands between its quotes, escapes included.
    fn find(&self, key: &[u8]) -> Target {
        let name = serde_json::from_slice::<String>(&[b"\"", key, b"\""].concat()).unwrap_or_default();
        *self.exact.get(&name).or_else(|| self.lower_case.get(&name.to_lowercase())).unwrap_or(&Target::Nothing)
    }
}

/// Looks keys up, at the cost of one comparison when an object has the keys of the one before it.
pub struct Lookup<'a> {
    names: &'a Names,
    by_position: Vec<(&'a [u8], Target)>,
    seen: HashMap<&'a [u8], Target, foldhash::fast::RandomState>,
}

impl<'a> Lookup<'a> {
    pub fn new(names: &'a Names) -> Self {
        Self { names, by_position: Vec::new(), seen: HashMap::default() }
    }

    /// The target of the key at `position` in its object. Positions come in order, from 0.
    #[inline]
    pub fn target(&mut self, position: usize, key: &'a [u8]) -> Target {
        match self.by_position.get(position) {
            Some(&(expected, target)) if expected == key => target,
            _ => self.learn(position, key),
        }
    }

    fn learn(&mut self, position: usize, key: &'a [u8]) -> Target {
        let target = *self.seen.entry(key).or_insert_with(|| self.names.find(key));
        match self.by_position.get_mut(position) {
            Some(slot) => *slot = (key, target),
            None => self.by_position.push((key, target)),
        }
        target
    }
}
