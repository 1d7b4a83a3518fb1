//! Commands as transactions under the file policy.
