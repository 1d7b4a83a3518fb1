//! Secrets: commands.
