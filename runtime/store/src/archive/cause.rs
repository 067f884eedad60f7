//! Puts a store's failure in a few words that hold no credential, and stay the same from one attempt to the next.
//!
//! A client's own message does neither: it has the request's URL, its duration and the whole response.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::iter;

use object_store::client::{HttpError, HttpErrorKind};

use super::connect::Variables;

pub const SILENT: &str = "does not answer";

/// The predicate of a sentence about the store.
pub fn of(error: &object_store::Error, variables: &Variables) -> String {
    let chain: Vec<_> = iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source()).collect();
    let text = error.to_string();
    let innermost = chain.last().map(ToString::to_string).unwrap_or_default();

    // The type that holds a response's status is private.
    if let Some(status) = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)) {
        // The answer to a HEAD has no body, so the commonest causes go by their status alone.
        return match (status, error_code(&text)) {
            ("401" | "403", _) => format!("refuses the credentials (HTTP {status})"),
            ("404", _) => "does not exist (HTTP 404)".into(),
            (_, Some(code)) => format!("refuses a request (HTTP {status}, {code})"),
            (_, None) => format!("refuses a request (HTTP {status})"),
        };
    }
    if let Some(exception) = text.split(|c: char| !c.is_ascii_alphabetic()).find(|word| word.ends_with("Exception")) {
        return format!("refuses a request ({exception})");
    }
    if chain.iter().any(|&error| is_silence(error)) && !innermost.contains("certificate") {
        return SILENT.into();
    }
    format!("fails: {}", without_secrets(&innermost, variables))
}

/// S3, GCS and Azure all name an error in this element.
fn error_code(response: &str) -> Option<&str> {
    let (code, _) = response.split_once("<Code>")?.1.split_once("</Code>")?;
    code.chars().all(|c| c.is_ascii_alphanumeric()).then_some(code)
}

fn is_silence(error: &(dyn Error + 'static)) -> bool {
    use ErrorKind::*;
    use HttpErrorKind::{Connect, Request, Timeout};
    let http = error.downcast_ref::<HttpError>().map(HttpError::kind);
    let socket = error.downcast_ref::<io::Error>().map(io::Error::kind);
    matches!(http, Some(Connect | Request | Timeout | HttpErrorKind::Interrupted))
        || matches!(socket, Some(ConnectionRefused | ConnectionReset | BrokenPipe | TimedOut | HostUnreachable))
}

/// Puts a variable's name in place of its value, and cuts where a part of one could follow: at a quotation or a query.
pub fn without_secrets(text: &str, variables: &Variables) -> String {
    // A shorter value is a switch such as `true`, and would match ordinary words.
    let values = variables.iter().filter(|(_, value)| value.len() > 5);
    let text = values.fold(text.to_owned(), |text, (name, value)| text.replace(value, &format!("${name}")));
    text.split(['"', '?', '\n']).next().unwrap_or_default().trim_end().to_owned()
}
