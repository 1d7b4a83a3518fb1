//! What a link or a form sends.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Deserialize;

use crate::base::failure::Error;

#[derive(Deserialize)]
#[serde(transparent)]
pub(in crate::trusted::console) struct Fields(pub BTreeMap<String, String>);

impl Fields {
    /// A field that is left blank is not there.
    pub(in crate::trusted::console) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    /// It is not trimmed, as spaces can be part of a name.
    pub(in crate::trusted::console) fn agent(&self) -> Option<&str> {
        self.0.get("agent").map(String::as_str).filter(|name| !name.is_empty())
    }

    pub(super) fn parse<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        let unusable = |problem| Error::new(format!("The field \"{name}\" will not do: {problem}."));
        self.get(name).map(|text| parse(text).map_err(unusable)).transpose()
    }
}
