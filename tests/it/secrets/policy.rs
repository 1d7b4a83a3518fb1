//! Secrets: policy.
