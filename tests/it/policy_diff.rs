//! `fsgate policy diff`.
