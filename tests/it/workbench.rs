//! `fsgate policy init`, `check`, `test`, `explain` and `access`.
