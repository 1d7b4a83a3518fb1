//! Likely mistakes in a valid policy.
