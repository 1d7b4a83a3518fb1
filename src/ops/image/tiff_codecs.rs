//! Stands in for the TIFF decoder's own codecs where they fail on what scanners write.

use std::borrow::Cow;
use std::convert::Infallible;
use std::slice::ChunksExactMut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fax::decoder::{DecodeStatus, Group4Decoder};
use hayro_ccitt::{DecodeSettings, Decoder, EncodingMode};
use oxiarc_tiff::{Codec, CodecContext, CompressionMethod, FillOrder, FormatError, OldJpegParams, Result};

/// Fax groups 3 and 4. The built-in codec rejects runs of no length, and gives up at a line that noise has garbled.
#[derive(Debug)]
pub(super) struct Fax {
    pub method: CompressionMethod,
    /// Set when a line could be decoded only in part.
    pub met_damage: Arc<AtomicBool>,
}

impl Codec for Fax {
    fn method(&self) -> u16 {
        self.method.to_u16()
    }

    fn decode_into(&self, data: &[u8], out: &mut [u8], context: &CodecContext<'_>) -> Result<usize> {
        let failed = |message: String| FormatError::Codec {
            method: self.method(),
            message,
        };
        if context.bits_per_sample != [1] {
            return Err(failed("a fax has one bit for each pixel".into()).into());
        }
        let data: Cow<[u8]> = match context.fill_order {
            FillOrder::Lsb2Msb => data.iter().map(|byte| byte.reverse_bits()).collect(),
            _ => data.into(),
        };
        if self.method == CompressionMethod::CcittFax4 && group4(&data, Rows::new(out, context)).is_some() {
            return Ok(out.len());
        }
        let encoding = match self.method {
            CompressionMethod::CcittFax4 => EncodingMode::Group4,
            _ if context.t4_options.two_dimensional() => EncodingMode::Group3_2D,
            _ => EncodingMode::Group3_1D,
        };
        let mut decode = |strict| -> hayro_ccitt::Result<usize> {
            let settings = DecodeSettings {
                columns: context.width as u32,
                rows: context.height as u32,
                end_of_block: true,
                end_of_line: false,
                rows_are_byte_aligned: false,
                encoding,
                strict,
                cancel: None,
            };
            let mut rows = Rows::new(out, context);
            hayro_ccitt::decode(&data, &mut rows, &settings)?;
            Ok(rows.filled_bytes)
        };
        let filled = decode(true).or_else(|_| {
            self.met_damage.store(true, Ordering::Relaxed);
            decode(false)
        });
        filled.map_err(|error| failed(error.to_string()).into())
    }
}

/// Some scanners code a row against an empty run in the row above. Like libtiff, and unlike hayro, this decoder keeps
/// such runs. It takes at most 65,535 pixels a row.
fn group4(data: &[u8], mut rows: Rows) -> Option<()> {
    let bytes = data.iter().copied().map(Ok::<u8, Infallible>);
    let mut decoder = Group4Decoder::new(bytes, rows.width.try_into().ok()?).ok()?;
    let mut changes = Vec::new();
    for _ in 0..rows.left.len() {
        if decoder.advance().ok()? == DecodeStatus::End {
            return None;
        }
        changes.clear();
        changes.extend(decoder.transition().iter().copied().map(u32::from));
        // Changes that go back would paint a row many times over.
        if !changes.is_sorted() {
            return None;
        }
        rows.push_row(&changes);
    }
    Some(())
}

/// Packs each row, with a set bit for black.
struct Rows<'a> {
    left: ChunksExactMut<'a, u8>,
    width: u32,
    filled_bytes: usize,
}

impl<'a> Rows<'a> {
    fn new(out: &'a mut [u8], context: &CodecContext<'_>) -> Self {
        Self {
            left: out.chunks_exact_mut(context.width.div_ceil(8)),
            width: context.width as u32,
            filled_bytes: 0,
        }
    }
}

impl Decoder for Rows<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        let Some(row) = self.left.next() else {
            return;
        };
        row.fill(0);
        for run in changes.chunks(2) {
            let [start, end] = [run.first(), run.get(1)].map(|change| change.copied().unwrap_or(self.width));
            for x in start..end {
                if let Some(byte) = row.get_mut(x as usize / 8) {
                    *byte |= 0x80 >> (x % 8);
                }
            }
        }
        self.filled_bytes += row.len();
    }
}

/// The JPEG of TIFF 6.0, in several strips. The built-in codec would decode each with the whole page's header, so this
/// makes it build one for the strip from the tags.
#[derive(Debug)]
pub(super) struct OldJpegStrips;

impl Codec for OldJpegStrips {
    fn method(&self) -> u16 {
        CompressionMethod::OldJpeg.to_u16()
    }

    fn decode_into(&self, data: &[u8], out: &mut [u8], context: &CodecContext<'_>) -> Result<usize> {
        let tags = context.old_jpeg.map(|tags| OldJpegParams {
            interchange: None,
            ..tags.clone()
        });
        let mut context = context.clone();
        context.old_jpeg = tags.as_ref();
        oxiarc_tiff::compression::decode_into(data, out, &context)
    }
}
