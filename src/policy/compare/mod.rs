//! Proves that one policy allows nothing that another does not, or finds a request that it does allow.
//!
//! 1. `encode` and `translate` turn both policies into one `circuit`, with Cedar's symbolic compiler. The circuit's
//!    inputs are the tests that the rules make.
//! 2. `solver` asks cvc5 for inputs on which the policies differ. cvc5 understands `callers`, times and addresses, but
//!    treats the tests on a resource as unrelated to each other.
//! 3. `sample` looks for a real resource on which those tests have those results, using `paths`, `lines` and
//!    `connections`.
//! 4. If there provably is none, `search` adds that fact as a lemma and asks cvc5 again. If there is one, `example`
//!    confirms the difference with the engine that decides real calls.
//!
//! `comparison` is the entry point. No call of an agent runs any of this.

mod callers;
mod check;
mod circuit;
mod comparison;
mod connections;
mod encode;
mod example;
mod glob;
mod lines;
mod paths;
mod sample;
mod search;
mod setting;
mod solver;
mod strings;
mod translate;

pub(crate) use comparison::Comparison;
pub(crate) use example::{Example, Side};
pub(crate) use search::Finding;
pub(crate) use setting::{Direction, Setting};
pub(crate) use solver::run_if_solver;
