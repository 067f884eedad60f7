//! Joins on equal keys.

use datafusion_expr::expr::BinaryExpr;
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, Join, JoinConstraint, JoinType, Operator};

use super::Lowering;
use crate::expr::comparable;
use crate::refusal::{Mistake, Result};
use crate::relation::{Column, Input, Kind, Relation};

impl Lowering<'_> {
    /// `conditions` are those of a `WHERE` above an inner join.
    pub(super) fn join<'e>(&mut self, join: &'e Join, mut conditions: Vec<&'e Expr>) -> Result<Relation> {
        let outer = match join.join_type {
            JoinType::Inner => [false, false],
            JoinType::Left => [true, false],
            JoinType::Right => [false, true],
            JoinType::Full => [true, true],
            other => return Err(Mistake::unsupported(format!("a {other} join"))),
        };
        // The shared column would have to come from whichever side has a row.
        if outer[1] && join.join_constraint == JoinConstraint::Using {
            return Err(Mistake::new("write a RIGHT or FULL JOIN with ON, not with USING or NATURAL"));
        }
        let plans = [&join.left, &join.right];
        let side_of = |expr: &Expr| {
            let columns = expr.column_refs();
            (0..2).find(|&side| {
                !columns.is_empty() && columns.iter().all(|column| plans[side].schema().has_column(column))
            })
        };
        conditions.splice(0..0, join.filter.iter().flat_map(split_conjunction));
        let mut pairs: Vec<[&Expr; 2]> = join.on.iter().map(|(left, right)| [left, right]).collect();
        let (mut early, mut residual) = ([Vec::new(), Vec::new()], Vec::new());
        for condition in conditions {
            match (side_of(condition), condition) {
                // A row of an outer side that fails the condition still comes out.
                (Some(side), _) if !outer[side] => early[side].push(condition),
                (_, Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })) => {
                    match (side_of(left), side_of(right)) {
                        (Some(0), Some(1)) => pairs.push([left, right]),
                        (Some(1), Some(0)) => pairs.push([right, left]),
                        _ => residual.push(condition),
                    }
                }
                _ => residual.push(condition),
            }
        }
        if pairs.is_empty() {
            let mistake = Mistake::new(
                "a join needs an equality between its two sides; write ON a.id = b.id, \
                 and name each table after one that it has an equality with",
            );
            return Err(residual.into_iter().fold(mistake, Mistake::near));
        }
        let sides = [self.filtered(plans[0], &early[0])?, self.filtered(plans[1], &early[1])?];
        let mut inputs = sides.each_ref().map(|side| Input::new(side, Vec::new()));
        for pair in pairs {
            let keys = (0..2).map(|side| Ok(self.column(pair[side], &sides[side], plans[side].schema())?.value));
            let keys = comparable(keys.collect::<Result<_>>()?, self.zone).map_err(|mistake| mistake.near(pair[0]))?;
            inputs.iter_mut().zip(keys).for_each(|(input, key)| input.keys.push(key));
        }
        let (mut columns, mut names) = (Vec::new(), join.schema.columns().into_iter());
        for (side, (input, relation)) in inputs.iter_mut().zip(&sides).enumerate() {
            for (column, name) in relation.columns.iter().zip(&mut names) {
                columns.push(Column::plain(&name.name, input.carry(side, &column.value, &name.flat_name())));
            }
        }
        let updating = outer.contains(&true) || sides.iter().any(|side| side.updating);
        let mut joined = Relation { origin: sides[0].origin, filters: Vec::new(), columns, updating };
        let residual =
            residual.into_iter().map(|expr| self.condition(expr, &joined, &join.schema)).collect::<Result<_>>()?;
        joined.origin = self.add(inputs.into(), Kind::Join { outer, residual }, None);
        Ok(joined)
    }
}
