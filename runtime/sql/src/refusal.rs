//! Why a job is refused: the place, the mistake and the fix.

use std::fmt;

use datafusion_common::{DataFusionError, SchemaError};
use datafusion_expr::Expr;
use datafusion_sql::sqlparser::parser::ParserError;
use datafusion_sql::sqlparser::tokenizer::Span;

/// A mistake in a manifest. Its first line is a whole sentence; the next ones quote the place.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// A mistake in a text whose name is not known here.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    message: String,
    /// Line and column, from 1.
    at: Option<(u64, u64)>,
}

pub type Result<T, E = Mistake> = std::result::Result<T, E>;

impl Mistake {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), at: None }
    }

    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(format!("{what} is not supported; docs/sql.md lists what is"))
    }

    /// Gives the mistake a place, unless it has a closer one.
    pub fn at(self, span: Span) -> Self {
        self.at_line(span.start.line, span.start.column)
    }

    /// Places the mistake at the first column that `expr` names.
    pub fn near(self, expr: &Expr) -> Self {
        if self.at.is_some() {
            return self;
        }
        let spans = expr.column_refs().into_iter().filter_map(|column| column.spans().first());
        let (line, column) = spans.map(|span| (span.start.line, span.start.column)).min().unwrap_or_default();
        self.at_line(line, column)
    }

    fn at_line(mut self, line: u64, column: u64) -> Self {
        self.at = self.at.or((line > 0).then_some((line, column)));
        self
    }

    /// The refusal of the manifest's `field`, whose value is `text`.
    pub fn within(self, field: &str, text: &str) -> Refusal {
        let Some((line, column)) = self.at else { return Refusal(format!("{field}: {}", self.message)) };
        let skipped = (column as usize).saturating_sub(80);
        let quoted = text.lines().nth(line as usize - 1).unwrap_or_default();
        let quoted: String = quoted.chars().skip(skipped).take(160).collect();
        let mark = column as usize - skipped;
        Refusal(format!("{field}, line {line}, column {column}: {}\n    {quoted}\n    {:>mark$}", self.message, "^"))
    }

    /// That `name` is none of the `known` things of its `kind`.
    pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let fix = match closest(name, known.iter().copied()) {
            Some(other) if other.eq_ignore_ascii_case(name) => format!("did you mean `{other}`? Names keep their case"),
            Some(other) => format!("did you mean `{other}`?"),
            None if known.is_empty() => "none can be used here".to_owned(),
            None => {
                let more = if known.len() > 30 { ", …" } else { "" };
                format!("use one of {}{more}", known[..known.len().min(30)].join(", "))
            }
        };
        Self::new(format!("there is no {kind} `{name}`; {fix}"))
    }
}

/// The name that was probably meant.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = weir_format::excerpt(name).to_lowercase();
    let distance = |other: &str| strsim::damerau_levenshtein(&name, &weir_format::excerpt(other).to_lowercase());
    let best = known.into_iter().map(|other| (distance(other), other)).min()?;
    (best.0 <= (name.len() / 4).max(1)).then_some(best.1)
}

impl From<ParserError> for Mistake {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            return Self::new("the SQL is nested too deeply; move inner queries into views");
        };
        // The parser gives the place only as the end of its text.
        let place = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, line.parse().ok()?, column.parse().ok()?))
        });
        let (message, line, column) = place.unwrap_or((&text, 0, 0));
        let message = message.replace("Expected: ", "expected ").replace("found: EOF", "found the end");
        Self::new(message.replace("found: ", "found ")).at_line(line, column)
    }
}

/// DataFusion says what is wrong, and either no fix or one that Weir lacks.
fn with_fix(message: String) -> String {
    // These end with a type, in Arrow's words.
    let in_sql = [" returning ", " cannot be used with "].into_iter().find_map(|lead| {
        let (start, data_type) = message.rsplit_once(lead)?;
        Some(format!("{start}{lead}{}", weir_format::types::name(&data_type.parse().ok()?)))
    });
    let message = in_sql.unwrap_or(message);
    let fixes = [
        ("incompatible types", "CAST one to the type of the other"),
        ("non-boolean predicate", "a condition must be a BOOLEAN, so compare it with something"),
        ("NOT cannot be used with", "a condition must be a BOOLEAN, so compare it with something"),
        (" cannot be used with", "CAST it to a number"),
        ("must appear in GROUP BY", "add it there, or put it in an aggregate such as MAX"),
    ];
    fixes
        .iter()
        .find(|(cause, _)| message.contains(cause))
        .map_or(message.clone(), |(_, fix)| format!("{message}; {fix}"))
}

impl From<DataFusionError> for Mistake {
    fn from(error: DataFusionError) -> Self {
        let diagnostic = error.diagnostic();
        let mistake = match error.find_root() {
            DataFusionError::External(inner) => match inner.downcast_ref::<Self>() {
                Some(own) => Self { message: own.message.clone(), at: own.at },
                None => Self::new(inner),
            },
            DataFusionError::SchemaError(inner, _) => match &**inner {
                SchemaError::FieldNotFound { field, valid_fields } => {
                    let names = valid_fields.iter().map(|column| match field.relation {
                        Some(_) => column.flat_name(),
                        None => column.name.clone(),
                    });
                    let mut names: Vec<_> = names.filter(|name| !name.contains('$')).collect();
                    names.sort();
                    names.dedup();
                    Self::unknown("column", &field.flat_name(), names.iter().map(String::as_str))
                }
                SchemaError::AmbiguousReference { field } => {
                    Self::new(format!("several tables have a column `{0}`; say whose, as in `a.{0}`", field.name))
                }
                other => Self::new(other),
            },
            DataFusionError::SQL(inner, _) => (**inner).clone().into(),
            other => Self::new(with_fix(
                diagnostic
                    .map_or_else(|| other.message(), |diagnostic| diagnostic.message.as_str().into())
                    .replace('\n', " "),
            )),
        };
        match diagnostic.and_then(|diagnostic| diagnostic.span) {
            Some(span) => mistake.at_line(span.start.line, span.start.column),
            None => mistake,
        }
    }
}

impl From<Mistake> for DataFusionError {
    fn from(mistake: Mistake) -> Self {
        Self::External(Box::new(mistake))
    }
}
