//! Secrets: records.
