//! Secrets: history.
