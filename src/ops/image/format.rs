//! The six formats: how each is recognised, and what it can hold.

use super::pixels::Size;
use crate::base::failure::{Code, Outcome};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Png,
    Jpeg,
    Gif,
    WebP,
    Bmp,
    Tiff,
}

impl Format {
    /// By the first bytes of a file.
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some(Self::Png),
            [0xff, 0xd8, 0xff, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(Self::Gif),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::WebP),
            // Text can begin with these letters too, but has no zeros where the header gives its length.
            [b'B', b'M', rest @ ..] if rest.get(13..16) == Some(&[0; 3]) => Some(Self::Bmp),
            // 43 is BigTIFF.
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Some(Self::Tiff),
            _ => None,
        }
    }

    /// By the extension of a path.
    pub(super) fn named(path: &str) -> Outcome<Self> {
        let extension = path.rsplit_once('.').unwrap_or_default().1;
        match extension.to_ascii_lowercase().as_str() {
            "png" | "apng" => Ok(Self::Png),
            "jpg" | "jpeg" | "jpe" | "jfif" => Ok(Self::Jpeg),
            "gif" => Ok(Self::Gif),
            "webp" => Ok(Self::WebP),
            "bmp" => Ok(Self::Bmp),
            "tif" | "tiff" => Ok(Self::Tiff),
            _ => {
                let message =
                    format!("'{path}' names no image format. End it in .png, .jpg, .gif, .webp, .bmp or .tiff.");
                Err(Code::Validation.because("unknown_format", message))
            }
        }
    }

    pub(crate) fn mime_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::WebP => "image/webp",
            Self::Bmp => "image/bmp",
            Self::Tiff => "image/tiff",
        }
    }

    pub(super) fn holds_frames(self) -> bool {
        matches!(self, Self::Png | Self::Gif | Self::WebP)
    }

    pub(super) fn require_fits(self, (width, height): Size) -> Outcome<()> {
        let max = match self {
            Self::WebP => 16_383,
            Self::Jpeg | Self::Gif => 65_535,
            Self::Png | Self::Bmp | Self::Tiff => u32::MAX,
        };
        if width.max(height) > max {
            let message =
                format!("The result is {width}x{height}, but this format holds {max} pixels a side. Write a .png.");
            return Err(Code::Validation.because("too_large_for_format", message));
        }
        Ok(())
    }
}
