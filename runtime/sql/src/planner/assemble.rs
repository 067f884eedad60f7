//! From the graph to stages. It goes from the sinks back, so that each stage keeps only what later ones use.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use weir_api::StreamJobSpec;
use weir_format::time::Zone;
use weir_format::types::timestamp;

use super::source::{Declared, EVENT_TIME, stored_id};
use crate::expr::{Typed, cast};
use crate::refusal::Result;
use crate::relation::{Input, Kind, Node, Origin, Relation, declaration};
use crate::{Aggregation, Calc, EventTime, Flow, KeyedPlan, Operator, Port, SourcePlan, Target};

/// A flow before it is compiled.
struct Wanted {
    filters: Vec<Typed>,
    columns: Vec<(String, Typed)>,
    target: Target,
}

struct Assembly<'a> {
    spec: &'a StreamJobSpec,
    nodes: &'a [Node],
    /// The sources and nodes that some sink depends on, each with its index in the plan and its name.
    live: BTreeMap<Origin, (usize, String)>,
    wanted: BTreeMap<Origin, Vec<Wanted>>,
}

pub fn stages(
    spec: &StreamJobSpec,
    zone: Zone,
    declared: &[Declared],
    nodes: &[Node],
    inserts: &[(usize, Relation)],
) -> Result<(Vec<SourcePlan>, Vec<KeyedPlan>)> {
    let mut assembly = Assembly { spec, nodes, live: live(spec, nodes, inserts), wanted: BTreeMap::new() };
    for (sink, relation) in inserts {
        let columns = relation.columns.iter().map(|column| (column.name.clone(), column.value.clone())).collect();
        let wanted = Wanted { filters: relation.filters.clone(), columns, target: Target::Sink(*sink) };
        assembly.wanted.entry(relation.origin).or_default().push(wanted);
    }
    let (mut sources, mut keyed) = (Vec::new(), Vec::new());
    while let Some((origin, wanted)) = assembly.wanted.pop_last() {
        match origin {
            Origin::Node(node) => keyed.insert(0, assembly.keyed(node, &wanted)?),
            Origin::Source(index) => sources.insert(0, source(&spec.sources[index], &declared[index], &wanted, zone)?),
        }
    }
    Ok((sources, keyed))
}

fn live(spec: &StreamJobSpec, nodes: &[Node], inserts: &[(usize, Relation)]) -> BTreeMap<Origin, (usize, String)> {
    let mut origins: BTreeSet<_> = inserts.iter().map(|(_, relation)| relation.origin).collect();
    for (index, node) in nodes.iter().enumerate().rev() {
        if origins.contains(&Origin::Node(index)) {
            origins.extend(node.inputs.iter().map(|input| input.origin));
        }
    }
    let (mut sources, mut names) = (0.., HashSet::new());
    let entries = origins.into_iter().map(|origin| match origin {
        Origin::Source(index) => (origin, (sources.next().unwrap_or_default(), spec.sources[index].name.clone())),
        Origin::Node(index) => {
            // A view's name can be any text, and a stage's becomes part of a topic's.
            let legal = |next: char| if next.is_ascii_alphanumeric() || next == '-' { next } else { '_' };
            let base: String = nodes[index].owner.chars().take(63).map(legal).collect();
            let mut candidates = [base.clone()].into_iter().chain((2..).map(|count| format!("{base}.{count}")));
            let name = candidates.find(|name| names.insert(name.clone())).unwrap_or_default();
            (origin, (names.len() - 1, name))
        }
    });
    entries.collect()
}

/// The ids of the columns that some expressions read.
fn used<'a>(wanted: &'a [Wanted], more: impl IntoIterator<Item = &'a Typed>) -> HashSet<&'a str> {
    let values = wanted.iter().flat_map(|flow| flow.filters.iter().chain(flow.columns.iter().map(|(_, value)| value)));
    values
        .chain(more)
        .flat_map(|value| value.expr.column_refs().into_iter().map(|column| column.name.as_str()))
        .collect()
}

fn compile(input: &Schema, wanted: &[Wanted]) -> Result<Vec<Flow>> {
    wanted
        .iter()
        .map(|flow| Ok(Flow { calc: Calc::new(input, &flow.filters, &flow.columns)?, target: flow.target }))
        .collect()
}

/// A schema whose columns are named by their place, so that stored records do not depend on ids.
fn positional(data_types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields =
        data_types.into_iter().enumerate().map(|(index, data_type)| Field::new(index.to_string(), data_type, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn schema_of(columns: &[Typed]) -> SchemaRef {
    Arc::new(Schema::new(
        columns.iter().map(|column| Field::new(column.id(), column.data_type.clone(), true)).collect::<Vec<_>>(),
    ))
}

fn listed<'a>(values: impl IntoIterator<Item = &'a Typed>) -> String {
    values.into_iter().map(declaration).collect::<Vec<_>>().join(", ")
}

fn conjunction(filters: &[Typed]) -> String {
    filters.iter().map(|filter| filter.text.as_str()).collect::<Vec<_>>().join(" AND ")
}

impl Assembly<'_> {
    /// Asks an input's origin for its keys and `columns`, and describes where they come from.
    fn request(&mut self, port: Port, input: &Input, columns: &[&Typed]) -> String {
        let columns = input
            .keys
            .iter()
            .chain(columns.iter().copied())
            .enumerate()
            .map(|(index, value)| (index.to_string(), value.clone()));
        let wanted = Wanted { filters: input.filters.clone(), columns: columns.collect(), target: Target::Keyed(port) };
        self.wanted.entry(input.origin).or_default().push(wanted);
        let kind = if matches!(input.origin, Origin::Source(_)) { "source" } else { "stage" };
        let from = format!("{kind} {}", self.live[&input.origin].1);
        // A retraction must pass the filter that its row passed, so there the filter is part of the state.
        if input.updating && !input.filters.is_empty() {
            format!("{from} where {}", conjunction(&input.filters))
        } else {
            from
        }
    }

    fn keyed(&mut self, index: usize, wanted: &[Wanted]) -> Result<KeyedPlan> {
        let (node, (keyed, name)) = (&self.nodes[index], self.live[&Origin::Node(index)].clone());
        let types = |values: &[Typed]| values.iter().map(|value| value.data_type.clone()).collect::<Vec<_>>();
        let (mut inputs, mut output, mut shape) = (Vec::new(), Vec::new(), Vec::new());
        let operator = if let Kind::Aggregate { window, folds, aggregates } = &node.kind {
            let (input, used) = (&node.inputs[0], used(wanted, []));
            let folds = folds.only(|fold| used.contains(fold.id()))?;
            let unread: Vec<_> = (1..folds.folds.len())
                .map(|fold| folds.column(fold))
                .filter(|fold| !used.contains(fold.id()))
                .collect();
            let partial = || folds.folds.iter().filter(|(fold, _)| fold.set.is_none());
            let columns: Vec<_> = folds.sets.iter().chain(partial().map(|(_, input)| input)).collect();
            shape.extend([
                ("operator", window.map_or("GROUP BY".into(), |window| window.to_string())),
                ("input", self.request(Port { keyed, input: 0 }, input, &columns)),
                ("keys", listed(&input.keys[usize::from(window.is_some())..])),
                ("aggregates", aggregates.join(", ")),
                ("unused parts", listed(&unread)),
            ]);
            let results = partial().map(|(fold, _)| fold.data_type.clone());
            inputs.push(positional(types(&input.keys).into_iter().chain(types(&folds.sets)).chain(results)));
            output.extend(
                node.unique.iter().flatten().cloned().chain((0..folds.folds.len()).map(|fold| folds.column(fold))),
            );
            Operator::Aggregate(Aggregation {
                window: window.map(|window| (window, self.live[&input.origin].0)),
                sets: folds.sets.len(),
                folds: folds.folds.iter().map(|(fold, _)| fold.clone()).collect(),
                count_shows: used.contains(folds.column(0).id()),
            })
        } else {
            let (title, outer, residual) = match &node.kind {
                Kind::Join { outer, residual } => (
                    ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"][usize::from(outer[0]) + 2 * usize::from(outer[1])],
                    *outer,
                    &residual[..],
                ),
                Kind::Table => ("latest row of each key", [false; 2], &[][..]),
                _ => ("newest live row of each key", [false; 2], &[][..]),
            };
            shape.push(("operator", title.into()));
            let used = used(wanted, residual);
            let subjects = [["input", "keys", "columns"], ["right input", "right keys", "right columns"]];
            for (side, (input, subjects)) in node.inputs.iter().zip(subjects).enumerate() {
                let (passed, values): (Vec<_>, Vec<_>) = input
                    .carried
                    .iter()
                    .filter(|(own, _)| used.contains(own.id()))
                    .map(|(own, value)| (own.clone(), value))
                    .unzip();
                let from = self.request(Port { keyed, input: side }, input, &values);
                shape.extend(subjects.into_iter().zip([from, listed(&input.keys), listed(values)]));
                let more = vec![DataType::Int64; if matches!(node.kind, Kind::Table) { 3 } else { 1 }];
                inputs.push(positional([types(&input.keys), types(&passed), more].concat()));
                output.extend(passed);
            }
            match node.kind {
                Kind::Table => Operator::Table,
                Kind::Upsert => Operator::Upsert,
                _ => {
                    shape.push(("condition", conjunction(residual)));
                    let residual = (!residual.is_empty()).then(|| Calc::new(&schema_of(&output), residual, &[]));
                    Operator::Join { outer, residual: residual.transpose()? }
                }
            }
        };
        shape.push(("maxParallelism", self.spec.max_parallelism.to_string()));
        let (labels, output) = (output.iter().map(|column| column.text.clone()).collect(), schema_of(&output));
        let (owner, keys, flows) = (node.owner.clone(), node.inputs[0].keys.len(), compile(&output, wanted)?);
        Ok(KeyedPlan { name, owner, operator, keys, inputs, output, labels, flows, shape })
    }
}

fn source(spec: &weir_api::Source, declared: &Declared, wanted: &[Wanted], zone: Zone) -> Result<SourcePlan> {
    let used = used(wanted, declared.time.iter().map(|(_, value, _)| value));
    let read: Vec<_> = (0..declared.stored.len()).filter(|&index| used.contains(stored_id(index).as_str())).collect();
    let decoded: Vec<_> = read
        .iter()
        .map(|&index| Typed::column(stored_id(index), declared.stored[index].data_type().clone(), ""))
        .collect();
    let (mut input, mut event_time) = (schema_of(&decoded), None);
    if let Some((column, value, delay)) = &declared.time {
        let instant = matches!(value.data_type, DataType::Timestamp(_, Some(_)));
        let millis = cast(value.clone(), &timestamp(TimeUnit::Millisecond, instant), zone)?;
        // A time that is in milliseconds already is the last column as it is.
        let finer = (millis.data_type != value.data_type).then(|| ("millis".to_owned(), millis));
        let passed = decoded.iter().map(|column| (column.id().to_owned(), column.clone()));
        let calc = Calc::new(
            &input,
            &[],
            &passed.chain([(EVENT_TIME.to_owned(), value.clone())]).chain(finer).collect::<Vec<_>>(),
        )?;
        input = calc.schema().clone();
        event_time = Some(EventTime {
            column: column.clone(),
            calc,
            delay: *delay,
            clock_zone: if instant { Zone::UTC } else { zone },
        });
    }
    let stored = Arc::new(Schema::new(declared.stored.clone()));
    Ok(SourcePlan {
        spec: spec.clone(),
        decoder: weir_format::decoder(spec, &stored, &read, &declared.key, zone),
        read: Arc::new(stored.project(&read).expect("the columns to read are declared")),
        is_table: declared.is_table,
        event_time,
        flows: compile(&input, wanted)?,
    })
}
