//! The `fs` tools that show or edit an image, or read the text in one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::failure::Outcome;
use crate::ops::image::{self, Crop, Edit, Resize, Rotate};
use crate::ops::ocr;
use crate::tools::media::{FRAMING_BYTES, image_blocks};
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
        let written = image::transform(access, self.source_path, self.dest_path, &kind(self.edit))?;
        Ok(json!(written))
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
    let text = ocr::extract_text(access, &args, &executors.settings.ocr, &executors.sandbox)?;
    Ok(json!(text))
}

#[derive(Deserialize, Serialize)]
pub(super) struct ViewImage<'a> {
    image_path: &'a str,
}

pub(super) fn view(access: &Access, args: ViewImage) -> Outcome<Value> {
    let mut file = access.read(args.image_path)?;
    let room = access.limits.reply_room().saturating_sub(FRAMING_BYTES);
    image::view::fitted(&mut file, args.image_path, room, access).map(image_blocks)
}
