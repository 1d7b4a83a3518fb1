//! `fsgate policy replay`.
