//! Secrets: masking.
