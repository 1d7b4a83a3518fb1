//! The network transports: Streamable HTTP, with and without sessions, and SSE.

mod approvers;
mod cancellation;
mod guard;
mod identity;
mod jwt;
mod limits;
mod mount;
mod operation;
mod protocol;
mod rotation;
mod start;
mod tls;

use serde_json::Value;

use crate::harness::{Fixture, log};

/// A root with the small file `f`, and `endless`.
fn scene() -> Fixture {
    let fx = Fixture::with_files(&[("f", "x")]);
    fx.endless_file("endless");
    fx
}

/// The records of one kind so far. A live server may be part of the way through the last line.
fn records(fx: &Fixture, kind: &str) -> Vec<Value> {
    let text = log::text(fx);
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|record| record["kind"] == kind)
        .collect()
}

fn reasons(fx: &Fixture, kind: &str) -> Vec<String> {
    records(fx, kind)
        .iter()
        .filter_map(|record| record["reason"].as_str().map(Into::into))
        .collect()
}
