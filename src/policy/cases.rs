//! Test cases for a policy.
