//! `TUMBLE` in a `FROM` clause.

use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion_sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned, TableFactor};

use crate::declared::window_bound;
use crate::refusal::{Mistake, Result};
use crate::syntax::{TABLE_ARGUMENT, call_name};
use crate::window::Bound;

/// Plans `TABLE(TUMBLE(...))` as its input with three more columns.
#[derive(Debug)]
pub struct WindowFunctions;

impl RelationPlanner for WindowFunctions {
    fn plan_relation(
        &self,
        table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion_common::Result<RelationPlanning> {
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
        let function = window_bound(bound);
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
