//! Approvals. A call that needs one files a request, a person answers it, and the repeated call uses the answer up.
//!
//! An approval covers exactly the decisions and changes that the person was shown. A `standing` one covers one `scope`
//! in every call. This folder touches only its own files in the state folder. It decides nothing: `authz` asks it
//! whether a decision is approved.

mod call;
mod commands;
mod grant;
mod request;
mod scope;
mod standing;
mod store;
mod wording;

pub(crate) use call::{Call, CallRequest, Question};
pub(crate) use grant::{Approvals, Coverage, Leave};
pub(crate) use request::{Preview, Request};
pub(crate) use scope::{Scope, credential_name};
pub(crate) use standing::{RECHECK_INTERVAL, REMEMBER_CHOICES, Remembered, remember_until};
pub(in crate::trusted) use store::Store;
pub(crate) use wording::visible;

/// Where a client may be asked to put the question to its user.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Elicit {
    /// Only on stdio, where the client is the user's own
    #[default]
    Stdio,
    /// Over a network too. A remote agent could then approve its own calls
    Always,
    /// Only `fsgate approvals` approves
    Never,
}
