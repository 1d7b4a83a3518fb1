//! Tells the operator's webhook of each new request for approval and each freeze. A call only adds to the `queue`.
//! `message` words an event, and `webhook` signs and posts it.

mod message;
mod queue;
mod webhook;

pub(super) use queue::Notifier;
pub(super) use webhook::Webhook;
pub(crate) use webhook::{NOTIFY_SECRET_VARIABLE, NotifyUrl};
