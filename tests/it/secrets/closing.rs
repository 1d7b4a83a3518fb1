//! Secrets: closing.
