//! What DataFusion's SQL planner is told of a job's tables and functions.
//!
//! It resolves names and checks `GROUP BY`. The functions that it sees only know their result type;
//! `expr` builds the ones that run.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{Column, DFSchema, TableReference, internal_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::planner::{
    ContextProvider, PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder,
    LogicalTableSource, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TableSource,
    Volatility, WindowUDF, lit,
};
use datafusion_sql::planner::{PlannerContext, SqlToRel};
use datafusion_sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned, TableFactor};
use weir_format::time::Zone;
use weir_format::types::timestamp;

use crate::aggregate::{AGGREGATES, Folds};
use crate::expr::{Function, Scope, Typed, bind, function};
use crate::refusal::{Mistake, Result};
use crate::relation::Relation;
use crate::syntax::{TABLE_ARGUMENT, call_name};
use crate::window::Bound;

type DfResult<T> = datafusion_common::Result<T>;

/// The sources and views so far.
pub struct Catalog {
    pub tables: BTreeMap<String, Relation>,
    pub zone: Zone,
    options: ConfigOptions,
    relation_planners: Vec<Arc<dyn RelationPlanner>>,
}

impl Catalog {
    pub fn new(zone: Zone) -> Self {
        let mut options = ConfigOptions::new();
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.collect_spans = true;
        Self { tables: BTreeMap::new(), zone, options, relation_planners: vec![Arc::new(WindowFunctions)] }
    }

    pub fn resolve(&self, query: Box<ast::Query>) -> Result<LogicalPlan> {
        Ok(SqlToRel::new(self).sql_statement_to_plan(ast::Statement::Query(query))?)
    }

    /// Types an expression over the named `columns`.
    pub fn expression(&self, expr: ast::Expr, columns: &[(String, Typed)]) -> Result<Typed> {
        let schema = DFSchema::try_from(schema_of(columns.iter().map(|(name, typed)| (name, typed))))?;
        let expr = SqlToRel::new(self).sql_to_expr(expr, &schema, &mut PlannerContext::new())?;
        let column = |column: &Column| Ok(columns[schema.index_of_column(column)?].1.clone());
        bind(&expr, &Scope { column: &column, zone: self.zone })
    }
}

fn schema_of<'a>(columns: impl Iterator<Item = (&'a String, &'a Typed)>) -> Schema {
    Schema::new(columns.map(|(name, typed)| Field::new(name, typed.data_type.clone(), true)).collect::<Vec<_>>())
}

impl ContextProvider for Catalog {
    fn get_table_source(&self, name: TableReference) -> DfResult<Arc<dyn TableSource>> {
        let name = name.to_string();
        let unknown = || Mistake::unknown("source or view", &name, self.tables.keys().map(String::as_str));
        let columns = self.tables.get(&name).ok_or_else(unknown)?.columns.iter();
        Ok(Arc::new(LogicalTableSource::new(schema_of(columns.map(|column| (&column.name, &column.value))).into())))
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let name = name.to_uppercase();
        let meaning = Meaning::Scalar(function(&name)?);
        Some(Arc::new(ScalarUDF::new_from_impl(Declared::new(name, meaning))))
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        let name = AGGREGATES.into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        Some(Arc::new(AggregateUDF::new_from_impl(Declared::new(name.into(), Meaning::Aggregate))))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    // These serve suggestions for unknown functions, which are refused before DataFusion sees them.
    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Meaning {
    Scalar(Function),
    Aggregate,
    /// A column that `TUMBLE` adds, from the time, the size and the offset.
    Bound(Bound),
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Declared {
    name: String,
    meaning: Meaning,
    signature: Signature,
}

impl Declared {
    fn new(name: String, meaning: Meaning) -> Self {
        Self { name, meaning, signature: Signature::variadic_any(Volatility::Immutable) }
    }

    /// The type of a call. A wrong call is refused when it is bound, where its arguments have their text and place.
    fn result(&self, mut args: Vec<Typed>) -> DataType {
        let call = match &self.meaning {
            Meaning::Scalar(function) => function.call(args, Zone::UTC),
            Meaning::Aggregate => Folds::new(false).aggregate(&self.name, args.swap_remove(0), false),
            Meaning::Bound(bound) => {
                let instant = matches!(args[0].data_type, DataType::Timestamp(_, Some(_)));
                return timestamp(arrow::datatypes::TimeUnit::Millisecond, instant && *bound == Bound::Time);
            }
        };
        call.map_or(DataType::Null, |call| call.data_type)
    }
}

fn stand_in(data_type: &DataType) -> Typed {
    Typed::column("", data_type.clone(), "")
}

impl ScalarUDFImpl for Declared {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> DfResult<DataType> {
        Ok(self.result(args.iter().map(stand_in).collect()))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> DfResult<FieldRef> {
        let constants = Scope { column: &|_| Err(Mistake::new("not a constant")), zone: Zone::UTC };
        let args = call.arg_fields.iter().zip(call.scalar_arguments).map(|(field, constant)| {
            let constant = constant.and_then(|value| bind(&lit(value.clone()), &constants).ok());
            constant.unwrap_or_else(|| stand_in(field.data_type()))
        });
        Ok(Field::new(&self.name, self.result(args.collect()), true).into())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        internal_err!("{} runs only once it is bound", self.name)
    }
}

impl AggregateUDFImpl for Declared {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> DfResult<DataType> {
        ScalarUDFImpl::return_type(self, args)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> DfResult<Box<dyn Accumulator>> {
        internal_err!("{} runs only as folds", self.name)
    }
}

/// Plans `TABLE(TUMBLE(...))` as its input with three more columns.
#[derive(Debug)]
struct WindowFunctions;

impl RelationPlanner for WindowFunctions {
    fn plan_relation(
        &self,
        table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> DfResult<RelationPlanning> {
        let TableFactor::TableFunction { expr, alias } = table else {
            return Ok(RelationPlanning::Original(Box::new(table)));
        };
        let span = expr.span();
        let plan = tumble(expr, context).map_err(|mistake| mistake.at(span))?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

fn misuse() -> Mistake {
    Mistake::new(
        "write TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '5' MINUTE), with an offset as a fourth argument if any",
    )
}

/// The arguments of a call by position, given so or by these names.
fn arguments<const N: usize>(call: ast::Function, names: [&str; N]) -> Result<[Option<ast::Expr>; N]> {
    let FunctionArguments::List(list) = call.args else { return Err(misuse()) };
    let mut found = [const { None }; N];
    for (position, argument) in list.args.into_iter().enumerate() {
        let (position, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (Some(position), value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                (names.iter().position(|known| known.eq_ignore_ascii_case(&name.value)), value)
            }
            _ => return Err(misuse()),
        };
        *position.and_then(|position| found.get_mut(position)).filter(|slot| slot.is_none()).ok_or_else(misuse)? =
            Some(value);
    }
    Ok(found)
}

fn tumble(expr: ast::Expr, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let ast::Expr::Function(call) = expr else { return Err(misuse()) };
    if call_name(&call.name) != "TUMBLE" {
        return Err(Mistake::unsupported(format!("the table function {}", call.name)));
    }
    let [Some(table), Some(ast::Expr::Function(descriptor)), Some(size), offset] =
        arguments(call, ["DATA", "TIMECOL", "SIZE", "OFFSET"])?
    else {
        return Err(misuse());
    };
    let (true, [Some(time @ ast::Expr::Identifier(_))]) =
        (call_name(&descriptor.name) == "DESCRIPTOR", arguments(descriptor, [""])?)
    else {
        return Err(misuse());
    };
    let input = context.plan(table_argument(table)?)?;
    let mut args = Vec::new();
    for argument in [Some(time), Some(size), offset].into_iter().flatten() {
        args.push(context.sql_to_expr(argument, input.schema())?);
    }
    let mut columns: Vec<_> = input.schema().columns().into_iter().map(Expr::Column).collect();
    for bound in Bound::ALL {
        if input.schema().has_column_with_unqualified_name(bound.name()) {
            return Err(Mistake::new(format!(
                "TUMBLE adds a column `{}`, which its input has; rename that one",
                bound.name()
            )));
        }
        let function = ScalarUDF::new_from_impl(Declared::new(bound.name().into(), Meaning::Bound(bound)));
        columns.push(function.call(args.clone()).alias(bound.name()));
    }
    Ok(LogicalPlanBuilder::from(input).project(columns)?.build()?)
}

fn table_argument(expr: ast::Expr) -> Result<TableFactor> {
    match expr {
        ast::Expr::Prefixed { prefix, value } if prefix.value == TABLE_ARGUMENT => table_argument(*value),
        ast::Expr::Nested(inner) => table_argument(*inner),
        ast::Expr::Subquery(subquery) => {
            Ok(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })
        }
        ast::Expr::Identifier(name) => Ok(TableFactor::Table {
            name: name.into(),
            alias: None,
            args: None,
            with_hints: Vec::new(),
            version: None,
            with_ordinality: false,
            partitions: Vec::new(),
            json_path: None,
            sample: None,
            index_hints: Vec::new(),
        }),
        _ => Err(misuse()),
    }
}
