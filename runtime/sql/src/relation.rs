//! Queries as a graph: sources and keyed operators, and expressions over the rows of each.
//!
//! Views and inner queries are written out into the expressions above them. So a column that nothing uses is
//! neither decoded, computed nor stored, and a filter runs before every projection that it can, as in Flink.

use weir_format::types;

use crate::aggregate::Folds;
use crate::expr::Typed;
use crate::window::{Bound, Tumble};

/// Whose rows some expressions are over: an index into the spec's sources, or into the nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Source(usize),
    Node(usize),
}

#[derive(Clone, Debug)]
pub struct Relation {
    pub origin: Origin,
    pub filters: Vec<Typed>,
    pub columns: Vec<Column>,
    /// Whether rows are retracted as well as added.
    pub updating: bool,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub value: Typed,
    pub role: Role,
}

impl Column {
    pub fn plain(name: impl Into<String>, value: Typed) -> Self {
        Self { name: name.into(), value, role: Role::Plain }
    }
}

/// What a column is to time. It keeps that only while it is passed on unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    EventTime,
    Window(Bound, Tumble),
}

/// An operator with state, after a shuffle. Nodes come after those that they read.
#[derive(Debug)]
pub struct Node {
    /// The source, view or sink that it belongs to.
    pub owner: String,
    pub inputs: Vec<Input>,
    pub kind: Kind,
    /// Columns of its rows of which no two rows have the same values, if any are known.
    pub unique: Option<Vec<Typed>>,
}

/// What is shuffled to a node. All expressions are over `origin`.
#[derive(Debug)]
pub struct Input {
    pub origin: Origin,
    pub updating: bool,
    pub filters: Vec<Typed>,
    pub keys: Vec<Typed>,
    /// Columns that the node can pass on: what each is called in its rows, and its value.
    pub carried: Vec<(Typed, Typed)>,
}

impl Input {
    pub fn new(relation: &Relation, keys: Vec<Typed>) -> Self {
        Self {
            origin: relation.origin,
            updating: relation.updating,
            filters: relation.filters.clone(),
            keys,
            carried: Vec::new(),
        }
    }

    /// Offers a value for the node to pass on, and returns it as a column of the node's rows.
    pub fn carry(&mut self, side: usize, value: &Typed, text: &str) -> Typed {
        let column = Typed::column(format!("carried{side}_{}", self.carried.len()), value.data_type.clone(), text);
        self.carried.push((column.clone(), value.clone()));
        column
    }
}

#[derive(Debug)]
pub enum Kind {
    /// The first key of a window is its end.
    Aggregate {
        window: Option<Tumble>,
        folds: Folds,
        aggregates: Vec<String>,
    },
    Join {
        outer: [bool; 2],
        residual: Vec<Typed>,
    },
    Table,
    Upsert,
}

/// An expression and its type, in the words that describe stored state.
pub fn declaration(value: &Typed) -> String {
    format!("{} {}", value.text, types::name(&value.data_type))
}
