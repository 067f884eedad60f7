//! From a spec to a plan.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion_common::ScalarValue;
use datafusion_sql::sqlparser::ast::{self, Ident};
use weir_api::StreamJobSpec;
use weir_format::time::Zone;
use weir_format::types::{self, timestamp};

use crate::aggregate::Folds;
use crate::catalog::Catalog;
use crate::expr::{Typed, assign, cast, not_null};
use crate::refusal::{Mistake, Refusal, Result};
use crate::relation::{Column, Grouping, Lowering, MAX_INTERVAL, Relation, Role, declaration};
use crate::syntax::{self, Definition, Statement, Verb, Watermark, parse_schema, parse_statements};
use crate::{Calc, EventTime, Flow, Plan, STACK_BYTES, SourcePlan, Target, WindowPlan};

/// The most `INSERT`s of a job. Each one with a window has a topic and a consumer of its own.
const MAX_INSERTS: usize = 64;

/// What the event time is called among a source's columns.
const EVENT_TIME: &str = "time";

/// Checks a spec and plans its SQL, with no network.
pub fn plan(spec: &StreamJobSpec) -> Result<Plan, Refusal> {
    std::thread::scope(|scope| {
        let planner = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || plan_here(spec));
        planner.expect("a thread starts").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn plan_here(spec: &StreamJobSpec) -> Result<Plan, Refusal> {
    spec.validate().map_err(Refusal)?;
    let zone = spec.time_zone.parse().map_err(|()| {
        let name = weir_format::excerpt(&spec.time_zone);
        Refusal(format!("spec.timeZone: `{name}` is not a time zone; write a region such as Europe/Berlin, or +08:00"))
    })?;
    let mut catalog = Catalog::new(zone);
    let mut tables = Vec::new();
    for (index, source) in spec.sources.iter().enumerate() {
        let within = |mistake: Mistake| mistake.within(&format!("spec.sources[{index}].schema"), &source.schema);
        let (table, relation) =
            parse_schema(&source.schema).and_then(|schema| table(index, schema, &catalog)).map_err(within)?;
        catalog.tables.insert(source.name.clone(), relation);
        tables.push(table);
    }
    let mut sink_schemas = Vec::new();
    for (index, sink) in spec.sinks.iter().enumerate() {
        let within = |text, mistake: Mistake| mistake.within(&format!("spec.sinks[{index}].schema"), text);
        sink_schemas
            .push(sink.schema.as_deref().map(|text| sink_schema(text).map_err(|m| within(text, m))).transpose()?);
    }

    let in_sql = |mistake: Mistake| mistake.within("spec.sql", &spec.sql);
    let mut inserts = Vec::new();
    for statement in parse_statements(&spec.sql).map_err(in_sql)? {
        let start = statement.name.span;
        let insert =
            apply(statement, spec, &mut catalog, &mut sink_schemas).map_err(|mistake| in_sql(mistake.at(start)))?;
        inserts.extend(insert);
        if inserts.len() > MAX_INSERTS {
            return Err(in_sql(Mistake::new(format!("a job has at most {MAX_INSERTS} INSERTs; split it")).at(start)));
        }
    }
    if let Some((index, sink)) =
        spec.sinks.iter().enumerate().find(|(index, _)| inserts.iter().all(|(sink, _)| sink != index))
    {
        let name = &sink.name;
        return Err(Refusal(format!(
            "spec.sinks[{index}]: nothing writes to `{name}`; add an INSERT INTO it, or remove it"
        )));
    }

    let encoders = spec.sinks.iter().map(weir_format::encoder).collect();
    let mut plan = Plan { spec: spec.clone(), sources: Vec::new(), windows: Vec::new(), encoders };
    for (index, table) in tables.iter().enumerate() {
        let readers: Vec<_> = inserts.iter().filter(|(_, relation)| relation.source == index).collect();
        if !readers.is_empty() {
            add_source(&mut plan, index, table, &readers, zone).map_err(in_sql)?;
        }
    }
    Ok(plan)
}

/// A source as its schema declares it.
struct Table {
    stored: Vec<Field>,
    /// The event time's name and value, and the watermark's delay.
    time: Option<(String, Typed, i64)>,
}

fn stored_id(index: usize) -> String {
    format!("column{index}")
}

fn table(source: usize, schema: syntax::Schema, catalog: &Catalog) -> Result<(Table, Relation)> {
    let stored: Vec<_> = (schema.columns.iter())
        .filter_map(|(name, definition)| match definition {
            Definition::Stored { data_type, nullable } => Some(Field::new(&name.value, data_type.clone(), *nullable)),
            Definition::Computed(_) => None,
        })
        .collect();
    let inputs: Vec<_> = (stored.iter().enumerate())
        .map(|(index, field)| {
            (field.name().clone(), Typed::column(stored_id(index), field.data_type().clone(), field.name()))
        })
        .collect();
    let (mut columns, mut next_stored) = (Vec::new(), inputs.iter());
    for (name, definition) in schema.columns {
        let value = match definition {
            Definition::Computed(expr) => {
                catalog.expression(*expr, &inputs).map_err(|mistake| mistake.at(name.span))?
            }
            Definition::Stored { .. } => next_stored.next().expect("one input for each stored column").1.clone(),
        };
        columns.push(Column { name: name.value, value, role: Role::Plain });
    }
    let time = schema.watermark.map(|watermark| {
        let span = watermark.column.span;
        event_time(watermark, &mut columns, catalog).map_err(|mistake| mistake.at(span))
    });
    Ok((Table { stored, time: time.transpose()? }, Relation { source, grouping: None, filters: Vec::new(), columns }))
}

fn event_time(watermark: Watermark, columns: &mut [Column], catalog: &Catalog) -> Result<(String, Typed, i64)> {
    let name = watermark.column.value;
    let Some(index) = columns.iter().position(|column| column.name == name) else {
        return Err(Mistake::unknown("column", &name, columns.iter().map(|column| column.name.as_str())));
    };
    let column = &mut columns[index];
    let data_type = column.value.data_type.clone();
    if !matches!(data_type, DataType::Timestamp(..)) {
        return Err(Mistake::new(format!(
            "a WATERMARK needs a timestamp, but `{name}` is {}; declare it as TIMESTAMP(3), or put the watermark on a \
             computed column such as `event_time AS TO_TIMESTAMP_LTZ({name}, 3)`",
            types::name(&data_type)
        )));
    }
    let is_column = |expr: &ast::Expr| matches!(expr, ast::Expr::Identifier(found) if found.value == name);
    let mut expression = watermark.expression;
    while let ast::Expr::Nested(inner) = expression {
        expression = *inner;
    }
    let delay = match expression {
        ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Minus, right } if is_column(&left) => {
            catalog.expression(*right, &[])?.millis().filter(|delay| (0..=MAX_INTERVAL).contains(delay))
        }
        other => is_column(&other).then_some(0),
    };
    let delay = delay.ok_or_else(|| {
        Mistake::new(format!("write the watermark as `{name} - INTERVAL '5' SECOND`, or as `{name}`"))
    })?;
    let once = Typed::column(EVENT_TIME, data_type, &column.value.text);
    column.role = Role::EventTime;
    Ok((name, std::mem::replace(&mut column.value, once), delay))
}

fn sink_schema(text: &str) -> Result<Vec<Field>> {
    let schema = parse_schema(text)?;
    let refusal =
        |name: &Ident| Mistake::new("a sink's schema holds names and types only; compute in the query").at(name.span);
    if let Some(watermark) = &schema.watermark {
        return Err(refusal(&watermark.column));
    }
    let fields = schema.columns.into_iter().map(|(name, definition)| match definition {
        Definition::Stored { data_type, nullable } => Ok(Field::new(name.value, data_type, nullable)),
        Definition::Computed(_) => Err(refusal(&name)),
    });
    fields.collect()
}

/// Adds a view to the catalog, or returns an `INSERT` as its sink and its rows.
fn apply(
    statement: Statement,
    spec: &StreamJobSpec,
    catalog: &mut Catalog,
    sink_schemas: &mut [Option<Vec<Field>>],
) -> Result<Option<(usize, Relation)>> {
    let Statement { verb, name: Ident { value: name, .. }, columns: names, query } = statement;
    let sink = spec.sinks.iter().position(|sink| sink.name == name);
    if verb == Verb::Insert && sink.is_none() {
        return Err(Mistake::unknown("sink", &name, spec.sinks.iter().map(|sink| sink.name.as_str())));
    }
    let lowering = Lowering { tables: &catalog.tables, zone: catalog.zone, owner: &name };
    let mut relation = lowering.relation(&catalog.resolve(query)?)?;
    if !names.is_empty() {
        check_count(&name, names.len(), &relation)?;
        relation.columns.iter_mut().zip(&names).for_each(|(column, name)| column.name.clone_from(&name.value));
    }
    let mut seen = HashSet::new();
    if let Some(twice) = relation.columns.iter().find(|column| !seen.insert(&column.name)) {
        return Err(Mistake::new(format!("two columns of `{name}` are called `{}`; rename one with AS", twice.name)));
    }
    let Some(sink) = sink.filter(|_| verb == Verb::Insert) else {
        return match catalog.tables.insert(name.clone(), relation) {
            Some(_) => Err(Mistake::new(format!("a source or view is called `{name}` already; choose another name"))),
            None => Ok(None),
        };
    };
    // A sink without a schema takes the columns of its first query.
    let fields = match &mut sink_schemas[sink] {
        Some(fields) => fields,
        open => open.insert(relation.columns.iter().map(own_field).collect::<Result<_>>()?),
    };
    relation.columns = fit(&name, fields, &relation, !names.is_empty(), catalog.zone)?;
    Ok(Some((sink, relation)))
}

fn own_field(column: &Column) -> Result<Field> {
    match &column.value.data_type {
        DataType::Null | DataType::Interval(_) => {
            Err(Mistake::new(format!("a sink cannot hold {}; CAST it to another type", column.value.shown())))
        }
        data_type => Ok(Field::new(&column.name, data_type.clone(), true)),
    }
}

fn check_count(name: &str, wanted: usize, relation: &Relation) -> Result<()> {
    match relation.columns.len() {
        given if given == wanted => Ok(()),
        given => {
            Err(Mistake::new(format!("`{name}` takes {wanted} columns, but the query gives {given}; make them agree")))
        }
    }
}

/// The query's columns as the sink's: by position, or `by_name` with NULL for those left out.
fn fit(sink: &str, fields: &[Field], relation: &Relation, by_name: bool, zone: Zone) -> Result<Vec<Column>> {
    let names = || fields.iter().map(|field| field.name().as_str());
    if !by_name {
        check_count(sink, fields.len(), relation)?;
    } else if let Some(extra) = relation.columns.iter().find(|column| names().all(|name| name != column.name)) {
        return Err(Mistake::unknown("column", &extra.name, names()));
    }
    let columns = fields.iter().enumerate().map(|(index, field)| {
        let given = if by_name {
            relation.columns.iter().find(|column| column.name == *field.name())
        } else {
            relation.columns.get(index)
        };
        let value = given.map_or_else(|| Typed::literal(ScalarValue::Null), |column| column.value.clone());
        let value = assign(value, field.data_type(), zone)
            .map_err(|mistake| Mistake::new(format!("column `{}` of `{sink}`: {mistake}", field.name())))?;
        let value = if field.is_nullable() { value } else { not_null(value)? };
        Ok(Column { name: field.name().clone(), value, role: Role::Plain })
    });
    columns.collect()
}

fn named(columns: &[Column]) -> Vec<(String, Typed)> {
    columns.iter().map(|column| (column.name.clone(), column.value.clone())).collect()
}

/// The columns that go into a window's groups, named as the expressions after the shuffle name them.
fn group_inputs(grouping: &Grouping) -> Vec<(String, Typed)> {
    let keys = grouping.keys.iter().enumerate().map(|(index, key)| (Grouping::key_id(index), key.clone()));
    let folds = grouping.folds.0.iter().enumerate().map(|(index, (_, input))| (Folds::id(index), input.clone()));
    [(Grouping::END.to_owned(), grouping.end.clone())].into_iter().chain(keys).chain(folds).collect()
}

fn add_source(plan: &mut Plan, index: usize, table: &Table, readers: &[&(usize, Relation)], zone: Zone) -> Result<()> {
    let mut flows = Vec::new();
    for (sink, relation) in readers {
        flows.push(match &relation.grouping {
            None => (&relation.filters, named(&relation.columns), Target::Sink(*sink)),
            Some(grouping) => (&grouping.filters, group_inputs(grouping), add_window(plan, *sink, grouping, relation)?),
        });
    }
    let in_flows =
        flows.iter().flat_map(|(filters, columns, _)| filters.iter().chain(columns.iter().map(|(_, value)| value)));
    let used: HashSet<_> = (in_flows.chain(table.time.iter().map(|(_, value, _)| value)))
        .flat_map(|value| value.expr.column_refs().into_iter().map(|column| column.name.as_str()))
        .collect();
    let read: Vec<_> = (0..table.stored.len()).filter(|&index| used.contains(stored_id(index).as_str())).collect();
    let decoded = read.iter().map(|&index| table.stored[index].clone().with_name(stored_id(index)));
    let mut input = Arc::new(Schema::new(decoded.collect::<Vec<_>>()));

    let mut event_time = None;
    if let Some((column, value, delay)) = &table.time {
        let instant = matches!(value.data_type, DataType::Timestamp(_, Some(_)));
        let passed = input
            .fields()
            .iter()
            .map(|field| (field.name().clone(), Typed::column(field.name(), field.data_type().clone(), "")));
        let millis = cast(value.clone(), &timestamp(TimeUnit::Millisecond, instant), zone)?;
        // A time that is in milliseconds already is the last column as it is.
        let finer = (millis.data_type != value.data_type).then(|| ("millis".to_owned(), millis));
        let columns: Vec<_> = passed.chain([(EVENT_TIME.to_owned(), value.clone())]).chain(finer).collect();
        let calc = Calc::new(&input, &[], &columns)?;
        input = calc.schema().clone();
        event_time = Some(EventTime {
            column: column.clone(),
            calc,
            delay: *delay,
            clock_zone: if instant { Zone::UTC } else { zone },
        });
    }
    let flows = flows
        .iter()
        .map(|(filters, columns, target)| Ok(Flow { calc: Calc::new(&input, filters, columns)?, target: *target }));
    let (spec, declared) = (plan.spec.sources[index].clone(), Arc::new(Schema::new(table.stored.clone())));
    plan.sources.push(SourcePlan {
        decoder: weir_format::decoder(&spec, &declared, &read, zone),
        read: Arc::new(declared.project(&read).expect("the columns to read are declared")),
        flows: flows.collect::<Result<_>>()?,
        spec,
        event_time,
    });
    Ok(())
}

fn add_window(plan: &mut Plan, sink: usize, grouping: &Grouping, relation: &Relation) -> Result<Target> {
    let folds: Vec<_> = grouping.folds.0.iter().map(|(fold, _)| fold.clone()).collect();
    let inputs = group_inputs(grouping);
    let given = inputs[..=grouping.keys.len()].iter().map(|(_, value)| &value.data_type);
    let data_types = given.chain(folds.iter().map(|fold| &fold.data_type));
    let fields = inputs.iter().zip(data_types).map(|((id, _), data_type)| Field::new(id, data_type.clone(), true));
    let groups = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let folded = grouping.folds.0.iter().map(|(fold, input)| format!("{:?}({})", fold.kind, input.text));
    let labels = inputs[..=grouping.keys.len()].iter().map(|(_, value)| value.text.clone()).chain(folded);
    let sink_name = &plan.spec.sinks[sink].name;
    let name = match plan.windows.iter().filter(|window| window.sink == sink).count() {
        0 => sink_name.clone(),
        earlier => format!("{sink_name}.{}", earlier + 1),
    };
    plan.windows.push(WindowPlan {
        name,
        owner: grouping.owner.clone(),
        source: plan.sources.len(),
        window: grouping.window,
        keys: grouping.keys.iter().map(declaration).collect(),
        aggregates: grouping.aggregates.clone(),
        labels: labels.collect(),
        folds,
        finish: Calc::new(&groups, &relation.filters, &named(&relation.columns))?,
        groups,
        sink,
    });
    Ok(Target::Window(plan.windows.len() - 1))
}
