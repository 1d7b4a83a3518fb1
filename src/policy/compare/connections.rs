//! Finds the texts of a connection that pass given checks, or proves that there are none.

use std::collections::BTreeMap;
use std::time::Instant;

use super::check::{Attribute, Constraint};
use super::glob::Glob;
use super::strings::{Found, text};

/// Each text, a value to try first, the shape of every real value, and shapes that none has.
const TEXTS: [(Attribute, &str, &str, &[&str]); 4] = [
    (Attribute::Host, "example.com", "*", &["", ".*", "*.", "*..*", "*/*"]),
    (Attribute::Credential, "TOKEN", "*", &[""]),
    (Attribute::Method, "GET", "*", &[""]),
    (Attribute::UrlPath, "/", "/*", &["*//*"]),
];

pub(super) type ConnectionTexts = BTreeMap<Attribute, String>;

pub(super) fn find(constraints: &[Constraint], deadline: Instant) -> Found<ConnectionTexts> {
    let mut found = Found::Yes(ConnectionTexts::new());
    for (attribute, usual, always, never) in TEXTS {
        let own = constraints.iter().filter(|(check, _)| check.attribute == attribute);
        let mut shapes = Vec::from_iter(own.map(|(check, wanted)| (check.glob.clone(), *wanted)));
        let value = if shapes.iter().all(|(glob, wanted)| glob.matches(usual) == *wanted) {
            Found::Yes(usual.into())
        } else {
            shapes.push((Glob::after("", always), true));
            shapes.extend(never.iter().map(|shape| (Glob::after("", shape), false)));
            text(&shapes, deadline)
        };
        found = found.and_then(|mut texts| {
            value.and_then(|value| {
                texts.insert(attribute, value);
                Found::Yes(texts)
            })
        });
    }
    found
}
