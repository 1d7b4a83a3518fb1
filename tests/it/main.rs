//! Black-box tests: the real binary, driven as a client drives it.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::disallowed_methods,
    clippy::disallowed_types,
    clippy::print_stdout,
    clippy::print_stderr,
    reason = "tests fail by panicking, and check the gateway from outside with ambient access"
)]

mod harness;

mod approvals;
mod arguments;
mod audit;
mod audit_review;
mod audit_verify;
mod batches;
mod bounds;
mod bystanders;
mod catalog;
mod charsets;
mod commands;
mod copy_move;
mod direct;
mod directories;
mod doors;
mod editing;
mod faults;
mod files;
mod freeze;
mod generate;
mod guards;
mod help;
mod ignores;
mod image_frames;
mod image_views;
mod images;
mod inputs;
mod large;
mod limits;
mod manual;
mod markdown;
mod model;
mod names;
mod notify;
mod ocr;
mod offered;
mod one_way;
mod operators;
mod pages;
mod paths;
mod policy;
mod policy_diff;
mod protocol;
mod ps;
mod reading;
mod recovery;
mod reference;
mod reload;
mod remote;
mod replace;
mod replay;
mod replies;
mod sandbox;
mod search;
mod secrets;
mod settings;
mod setup;
mod stored;
mod tokens;
mod undo;
mod vs;
mod workbench;
