//! Secrets: detect.
