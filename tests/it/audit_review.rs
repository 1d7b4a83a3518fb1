//! `fsgate audit show`, `checkpoint` and `report`.
