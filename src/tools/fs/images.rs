//! The `fs` tools that edit an image, or read the text in one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::results::object;
use crate::base::failure::Outcome;
use crate::ops::image::{self, Crop, Edit, Resize, Rotate};
use crate::ops::ocr;
use crate::tools::settings::Executors;
use crate::workspace::Access;

/// The two paths that every edit takes, and the arguments `E` of one kind of edit.
#[derive(Deserialize, Serialize)]
pub(super) struct EditImage<'a, E> {
    source_path: &'a str,
    dest_path: &'a str,
    #[serde(flatten)]
    edit: E,
}

impl<E> EditImage<'_, E> {
    fn apply(self, access: &Access, kind: fn(E) -> Edit) -> Outcome<Value> {
        let (width, height) = image::transform(access, self.source_path, self.dest_path, &kind(self.edit))?;
        Ok(json!({ "width": width, "height": height }))
    }
}

pub(super) fn resize(access: &Access, args: EditImage<Resize>) -> Outcome<Value> {
    args.apply(access, Edit::Resize)
}

pub(super) fn crop(access: &Access, args: EditImage<Crop>) -> Outcome<Value> {
    args.apply(access, Edit::Crop)
}

pub(super) fn rotate(access: &Access, args: EditImage<Rotate>) -> Outcome<Value> {
    args.apply(access, Edit::Rotate)
}

pub(super) fn extract_text(access: &Access, args: ocr::Request, executors: &Executors) -> Outcome<Value> {
    let content = ocr::extract_text(access, &args, &executors.settings.ocr, &executors.sandbox)?;
    Ok(object([("content", content.into())]))
}
