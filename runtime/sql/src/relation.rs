//! A query as expressions over one source, or over the groups of one window on it.
//!
//! Views and inner queries are written out into the expressions above them. So a column that nothing uses is
//! neither decoded nor computed, and a filter runs before every projection that it can, as in Flink.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, TimeUnit, TimestampMillisecondType};
use datafusion_common::DFSchema;
use datafusion_expr::{Aggregate, Expr, LogicalPlan};
use weir_format::time::{DAY, Zone};
use weir_format::types::{self, timestamp};

use crate::aggregate::Folds;
use crate::expr::{Scope, Typed, bind, boolean, case, cast, kernel};
use crate::refusal::{Mistake, Result};
use crate::window::Tumble;

/// A hundred years, which keeps all arithmetic on milliseconds far from overflow.
pub const MAX_INTERVAL: i64 = 36_525 * DAY * 1000;

#[derive(Clone, Debug)]
pub struct Relation {
    /// The index of the source.
    pub source: usize,
    pub grouping: Option<Arc<Grouping>>,
    pub filters: Vec<Typed>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub value: Typed,
    pub role: Role,
}

/// What a column is to time. It keeps that only while it is passed on unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    EventTime,
    Window(Bound, Tumble),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bound {
    Start,
    End,
    Time,
}

impl Bound {
    pub const ALL: [Self; 3] = [Self::Start, Self::End, Self::Time];

    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "window_start",
            Self::End => "window_end",
            Self::Time => "window_time",
        }
    }

    /// This bound of the window that `end` finds for each of `times`.
    fn of(self, window: Tumble, instant: bool, times: Typed, end: fn(Tumble, i64) -> i64) -> Result<Typed> {
        let returns = timestamp(TimeUnit::Millisecond, instant);
        let bounds = kernel(returns.clone(), vec![times], move |arrays| {
            let bounds =
                arrays[0].as_primitive::<TimestampMillisecondType>().unary::<_, TimestampMillisecondType>(|time| {
                    match self {
                        Self::Start => end(window, time) - window.size,
                        Self::End => end(window, time),
                        Self::Time => window.time(end(window, time)),
                    }
                });
            Ok(Arc::new(bounds.with_data_type(returns.clone())))
        });
        Ok(bounds?.named(self.name().into()))
    }
}

/// A `GROUP BY` of a window. All its expressions are over the source.
#[derive(Debug)]
pub struct Grouping {
    /// The view or sink whose statement holds it.
    pub owner: String,
    pub window: Tumble,
    pub filters: Vec<Typed>,
    pub end: Typed,
    pub keys: Vec<Typed>,
    pub folds: Folds,
    /// The text and type of each aggregate.
    pub aggregates: Vec<String>,
}

impl Grouping {
    /// What the window's end is called among the columns after the shuffle.
    pub const END: &str = "window_end";

    pub fn key_id(index: usize) -> String {
        format!("key{index}")
    }
}

/// An expression and its type, in the words that describe stored state.
pub fn declaration(value: &Typed) -> String {
    format!("{} {}", value.text, types::name(&value.data_type))
}

pub struct Lowering<'a> {
    pub tables: &'a BTreeMap<String, Relation>,
    pub zone: Zone,
    /// The view or sink whose statement this is.
    pub owner: &'a str,
}

impl Lowering<'_> {
    pub fn relation(&self, plan: &LogicalPlan) -> Result<Relation> {
        let mut relation = match plan {
            LogicalPlan::TableScan(scan) => self.tables[&scan.table_name.to_string()].clone(),
            LogicalPlan::SubqueryAlias(alias) => self.relation(&alias.input)?,
            LogicalPlan::Filter(filter) => {
                let mut input = self.relation(&filter.input)?;
                input.filters.push(boolean(self.column(&filter.predicate, &input, filter.input.schema())?.value)?);
                input
            }
            LogicalPlan::Projection(projection) => {
                let input = self.relation(&projection.input)?;
                let columns = projection.expr.iter().map(|expr| self.column(expr, &input, projection.input.schema()));
                Relation { columns: columns.collect::<Result<_>>()?, ..input }
            }
            LogicalPlan::Aggregate(aggregate) => self.group(aggregate)?,
            other => return Err(Mistake::unsupported(other.display())),
        };
        for (column, field) in relation.columns.iter_mut().zip(plan.schema().fields()) {
            column.name.clone_from(field.name());
        }
        Ok(relation)
    }

    /// `schema` is DataFusion's account of `input`: the same columns in the same order.
    fn column(&self, expr: &Expr, input: &Relation, schema: &DFSchema) -> Result<Column> {
        let find =
            |column: &datafusion_common::Column| Ok::<_, Mistake>(&input.columns[schema.index_of_column(column)?]);
        match expr {
            Expr::Alias(alias) => return self.column(&alias.expr, input, schema),
            Expr::Column(column) => return find(column).cloned(),
            Expr::ScalarFunction(call) => {
                if let Some(bound) = Bound::ALL.into_iter().find(|bound| bound.name() == call.name()) {
                    let args =
                        call.args.iter().map(|arg| self.column(arg, input, schema)).collect::<Result<Vec<_>>>()?;
                    return self.window_column(bound, &args).map_err(|mistake| mistake.near(&call.args[0]));
                }
            }
            _ => {}
        }
        let value = bind(expr, &Scope { column: &|column| Ok(find(column)?.value.clone()), zone: self.zone })?;
        Ok(Column { name: String::new(), value, role: Role::Plain })
    }

    fn window_column(&self, bound: Bound, args: &[Column]) -> Result<Column> {
        let (time, name) = (&args[0].value, &args[0].name);
        match args[0].role {
            Role::EventTime => {}
            Role::Window(..) => return Err(Mistake::unsupported("a window on the result of another")),
            Role::Plain => {
                return Err(Mistake::new(format!(
                    "`{name}` has no watermark, so its windows would never close; add `WATERMARK FOR {name} AS {name} - \
                     INTERVAL '5' SECOND` to the source's schema, and pass that timestamp column on unchanged"
                )));
            }
        }
        let millis = |arg: &Column| arg.value.millis().filter(|millis| millis.abs() <= MAX_INTERVAL);
        let size = millis(&args[1]).filter(|&size| size > 0);
        let (Some(size), Some(offset)) = (size, args.get(2).map_or(Some(0), millis)) else {
            return Err(Mistake::new(
                "a window's size and offset are INTERVALs of days, hours, minutes or seconds, \
                 and the size is from a millisecond to a hundred years",
            ));
        };
        let instant = matches!(time.data_type, DataType::Timestamp(_, Some(_)));
        let window =
            Tumble { size, offset: offset.rem_euclid(size), zone: if instant { self.zone } else { Zone::UTC } };
        let times = cast(time.clone(), &timestamp(TimeUnit::Millisecond, instant), self.zone)?;
        let value = bound.of(window, instant && bound == Bound::Time, times, Tumble::end)?;
        Ok(Column { name: String::new(), value, role: Role::Window(bound, window) })
    }

    fn group(&self, aggregate: &Aggregate) -> Result<Relation> {
        let (input, schema) = (self.relation(&aggregate.input)?, aggregate.input.schema());
        if input.grouping.is_some() {
            return Err(Mistake::unsupported("GROUP BY on the result of another"));
        }
        let groups =
            aggregate.group_expr.iter().map(|expr| self.column(expr, &input, schema)).collect::<Result<Vec<_>>>()?;
        let has = |role| groups.iter().any(|group| group.role == role);
        let (window, end) = (groups.iter())
            .find_map(|group| match group.role {
                Role::Window(Bound::End, window) if has(Role::Window(Bound::Start, window)) => {
                    Some((window, group.value.clone()))
                }
                _ => None,
            })
            .ok_or_else(|| {
                Mistake::new(
                    "an aggregate outside a window, whose result would keep changing, is not supported; select FROM \
                     TABLE(TUMBLE(...)) and GROUP BY both window_start and window_end",
                )
            })?;

        let (mut keys, mut folds, mut aggregates, mut columns) = (Vec::new(), Folds::default(), Vec::new(), Vec::new());
        for group in groups {
            let data_type = group.value.data_type.clone();
            let value = match group.role {
                Role::Window(bound, own) if own == window => {
                    let ends = Typed::column(Grouping::END, end.data_type.clone(), "");
                    bound.of(window, matches!(data_type, DataType::Timestamp(_, Some(_))), ends, |_, end| end)?
                }
                _ if matches!(data_type, DataType::Null | DataType::Interval(_)) => {
                    return Err(Mistake::new(format!("cannot group by {}; CAST it", group.value.shown())));
                }
                _ => {
                    let key = Typed::column(Grouping::key_id(keys.len()), data_type, &group.value.text);
                    keys.push(group.value);
                    key
                }
            };
            let role = if group.role == Role::EventTime { Role::Plain } else { group.role };
            columns.push(Column { name: String::new(), value, role });
        }
        for expr in &aggregate.aggr_expr {
            let value = self.aggregate(expr, &input, schema, &mut folds).map_err(|mistake| mistake.near(expr))?;
            aggregates.push(declaration(&value));
            columns.push(Column { name: String::new(), value, role: Role::Plain });
        }
        let grouping =
            Grouping { owner: self.owner.into(), window, filters: input.filters, end, keys, folds, aggregates };
        Ok(Relation { source: input.source, grouping: Some(Arc::new(grouping)), filters: Vec::new(), columns })
    }

    fn aggregate(&self, expr: &Expr, input: &Relation, schema: &DFSchema, folds: &mut Folds) -> Result<Typed> {
        let Expr::AggregateFunction(call) = expr else { return Err(Mistake::unsupported(expr)) };
        let name = call.func.name();
        let [argument] = &call.params.args[..] else { return Err(Mistake::new(format!("{name} takes one argument"))) };
        let mut value = self.column(argument, input, schema)?.value;
        let mut text = format!("{name}({})", if name == "COUNT" && value.text == "TRUE" { "*" } else { &value.text });
        if let Some(filter) = &call.params.filter {
            let filter = self.column(filter, input, schema)?.value;
            text += &format!(" FILTER (WHERE {})", filter.text);
            let filtered = format!("{} WHERE {}", value.text, filter.text);
            value = case(vec![(filter, value)], None, self.zone)?.named(filtered);
        }
        Ok(folds.aggregate(name, value)?.named(text))
    }
}
