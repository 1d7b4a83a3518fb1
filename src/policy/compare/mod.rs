//! Compares two policies.
