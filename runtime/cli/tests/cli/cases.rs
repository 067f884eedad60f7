//! Every folder of `tests/cases`.

use crate::case::{Case, Expected};
use crate::program::{check, repository, run, table};

#[test]
fn every_case_has_its_outcome() {
    table(Case::all(&repository().join("tests/cases")), |case| {
        let outcome = match case.expected {
            Expected::Refusal(_) => check(&case.job),
            _ => run(&case.job, &case.inputs),
        };
        case.expected.judge(&outcome).map_err(|fault| format!("{}: {fault}", case.name))
    });
}
