//! `read_media_file`, which tells a file's type by its contents: an API rejects a block whose type is wrong.

use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::format::file_url;
use crate::base::failure::{At, Outcome};
use crate::ops::excerpt::{self, Part};
use crate::ops::image::{Format, view};
use crate::ops::read;
use crate::tools::arguments::PathOnly;
use crate::tools::media::{FRAMING_BYTES, image_blocks, text_block};
use crate::workspace::Access;

/// Enough for the comments that editors put before an SVG's first element.
const HEAD_BYTES: u64 = 4096;

pub(super) fn read_media_file(access: &Access, args: PathOnly) -> Outcome<Value> {
    let mut file = access.read(args.path)?;
    let path = file.path.clone();
    let mut head = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut head).at(args.path)?;
    file.rewind();
    let room = (access.limits.reply_room() / access.limits.copies()).saturating_sub(FRAMING_BYTES);

    let mut why_no_image = None;
    if Format::of(&head).is_some() {
        match view::stored_or_fitted(&mut file, args.path, room, access) {
            Ok(view) => return Ok(image_blocks(view)),
            Err(failure) if failure.reason == "bad_image" => why_no_image = Some(text_block(&failure.message)),
            Err(failure) => return Err(failure),
        }
    } else if extension(&path) == "svg" || is_svg(&head) {
        let too_large = || {
            access
                .limits
                .reply_too_large("Ask read_text_file for its head or tail.")
        };
        let text = excerpt::text(file, Part::Whole, room)?.ok_or_else(too_large)?;
        return Ok(json!([text_block(&text)]));
    }

    let data = BASE64_STANDARD.encode(read::all_bytes(file, access.limits)?);
    let block = match audio_type(&path, &head).filter(|_| why_no_image.is_none()) {
        Some(mime) => json!({ "type": "audio", "data": data, "mimeType": mime }),
        None => {
            let resource = json!({ "uri": file_url(&path), "mimeType": "application/octet-stream", "blob": data });
            json!({ "type": "resource", "resource": resource })
        }
    };
    Ok([block].into_iter().chain(why_no_image).collect())
}

fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase()
}

/// Whether the text is XML whose first element is `svg`.
fn is_svg(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let tags = text.trim_start_matches('\u{feff}').trim_start().strip_prefix('<');
    let first = tags.and_then(|tags| tags.split('<').find(|tag| !tag.starts_with(['?', '!'])));
    first.is_some_and(|tag| tag.split([' ', '\t', '\r', '\n', '>']).next() == Some("svg"))
}

/// The extension says that it is a sound, since an MP3 need have no signature and an Ogg may be a video.
fn audio_type(path: &Path, head: &[u8]) -> Option<&'static str> {
    let named = match extension(path).as_str() {
        "mp3" => "audio/mpeg",
        "wav" => "audio/wav",
        "ogg" => "audio/ogg",
        "flac" => "audio/flac",
        _ => return None,
    };
    Some(match head {
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => "audio/wav",
        [b'O', b'g', b'g', b'S', ..] => "audio/ogg",
        [b'f', b'L', b'a', b'C', ..] => "audio/flac",
        // A FLAC may have such a tag in front too.
        [b'I', b'D', b'3', ..] if named == "audio/flac" => named,
        [b'I', b'D', b'3', ..] | [0xff, 0xe2 | 0xe3 | 0xf2 | 0xf3 | 0xfa | 0xfb, ..] => "audio/mpeg",
        _ => named,
    })
}
