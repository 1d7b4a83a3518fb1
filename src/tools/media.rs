//! The content blocks for an image, which the `fs` and `reference` sets share.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::ops::image::view::View;

/// What the blocks take besides the image's base64, at most.
pub(super) const FRAMING_BYTES: usize = 512;

/// One image block, and a text block if something was scaled or left out.
pub(super) fn image_blocks(view: View) -> Value {
    let data = BASE64_STANDARD.encode(view.bytes);
    let image = json!({ "type": "image", "data": data, "mimeType": view.format.mime_type() });
    [image]
        .into_iter()
        .chain(view.note.as_deref().map(text_block))
        .collect()
}

pub(super) fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}
