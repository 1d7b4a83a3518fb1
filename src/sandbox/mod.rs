//! Runs a command so that the kernel holds it to the policy. Only this folder starts a process for an agent.
//!
//! [`Sandbox::run`] in `runner` lists the steps. `confinement` turns the permit and the `view` of the files into a
//! `plan`. `child` hands that to the `helper`, which is this program run again: it builds the confinement, starts the
//! command and supervises it. `ready` has that built ahead of time. `running` attends to the command, which may become
//! one of the `jobs`, and `proxy` to its connections. Then `view` has its changes authorized and committed.

mod cargo;
#[cfg(unix)]
mod channel;
mod child;
mod closed_files;
mod confinement;
mod environment;
mod errors;
mod guarantees;
mod helper;
mod home;
mod job;
mod jobs;
mod line;
mod lookup;
mod managers;
mod operator_settings;
mod output;
mod outside_paths;
mod password_file;
mod pending;
mod plan;
mod program;
pub(in crate::trusted) mod proxy;
mod ready;
mod run_dir;
mod runner;
mod running;
mod search_path;
mod session;
mod settings;
mod shared;
mod tesseract;
mod tier;
mod toolchains;
mod traffic_report;
pub(in crate::trusted) mod view;
mod written;

pub(crate) use closed_files::listed;
pub(in crate::trusted) use guarantees::Guarantee;
pub(in crate::trusted) use helper::run_if_helper;
pub(crate) use job::Job;
pub(crate) use line::Line;
pub(crate) use output::Page;
pub(in crate::trusted) use program::version_of;
pub(crate) use proxy::NetworkArguments;
pub(crate) use runner::{Run, Sandbox};
pub(crate) use running::{CALL_TIME, Lifetime, UNPLANNED_JOB_TIME};
pub(crate) use settings::Settings;
pub(crate) use tesseract::{OcrSettings, Tesseract};
pub(crate) use tier::Tier;
