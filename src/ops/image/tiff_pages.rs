//! Lists and decodes the pages of a TIFF.

use std::io::{ErrorKind, Read, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use image::metadata::Orientation;
use image::{ImageError, ImageResult};
use oxiarc_tiff::{
    CodecRegistry, Compression, CompressionMethod, Decoder, FormatError, Leniency, LimitError, Limits,
    PhotometricInterpretation, SampleType, Tag, TiffError, Warning,
};

use super::picture::{Decoded, Header, MAX_PICTURES, Outline, Picture, malformed, out_of_memory};
use super::pixels::{MAX_PIXEL_BYTES, area};
use super::tiff_codecs::{Fax, OldJpegStrips};
use super::tiff_colours;

/// For the table of strips or tiles, and for a colour profile.
const MAX_TAG_BYTES: usize = 16 << 20;
const MAX_TAGS: usize = 4096;
/// The decoder keeps a warning for each oddity, such as a repeated tag.
const MAX_WARNINGS: usize = 1 << 18;
/// The part of a JPEG strip that lies outside the page.
const MAX_SCRATCH_BYTES: u64 = 64 << 20;
const PHOTOSHOP_LAYERS_TAG: u16 = 37_724;

struct Page {
    index: usize,
    header: Header,
    is_marked_as_preview: bool,
    method: CompressionMethod,
    chunk_count: u64,
}

/// `max_bytes` is what the samples of a page, or of a tile, may take.
pub(super) fn open<'a>(
    file: impl Read + Seek + 'a,
    length: u64,
    max_bytes: u64,
) -> ImageResult<(Outline, Decoded<'a>)> {
    let fitted = |bytes| usize::try_from(bytes).unwrap_or(usize::MAX);
    let limits = Limits::default()
        .with_max_image_bytes(fitted(max_bytes))
        .with_decoding_buffer_size(fitted(max_bytes))
        .with_intermediate_buffer_size(fitted(length.max(MAX_SCRATCH_BYTES)))
        .with_ifd_value_size(MAX_TAG_BYTES)
        .with_max_chunks(MAX_TAG_BYTES as u64 / 8)
        .with_max_ifd_entries(MAX_TAGS)
        .with_max_ifds(usize::MAX);
    let mut decoder = Decoder::new(file).map_err(from_tiff)?.with_limits(limits);
    let mut outline = Outline::default();
    let mut pages = vec![survey(&mut decoder, &mut outline.extras).map_err(from_tiff)?];
    while pages.len() <= MAX_PICTURES {
        let next = decoder
            .next_image()
            .and_then(|has_more| has_more.then(|| survey(&mut decoder, &mut outline.extras)).transpose());
        match next {
            Ok(_) if decoder.warnings().len() > MAX_WARNINGS => return Err(malformed("its tags are malformed")),
            Ok(Some(page)) => pages.push(page),
            // A page that leads back to an earlier one is the last.
            Ok(None) | Err(TiffError::Format(FormatError::IfdCycle { .. })) => break,
            Err(TiffError::Io(error)) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
            Err(TiffError::Limits(LimitError::ImageSize { .. })) => return Err(out_of_memory()),
            Err(_) => {
                outline.has_broken_end = true;
                break;
            }
        }
    }

    // Some programs mark every page as a preview.
    let listed = pages.len();
    let largest = pages.iter().map(|page| area(page.header.size)).max().unwrap_or(0);
    pages.retain(|page| listed > MAX_PICTURES || !page.is_marked_as_preview || area(page.header.size) == largest);
    if pages.len() < listed {
        outline.extras.push("embedded previews");
    }
    outline.extras.sort_unstable();
    outline.extras.dedup();
    outline.headers = pages.iter().map(|page| page.header).collect();
    // Old programs overstate the length of an uncompressed strip. With compression, leniency would hide damage.
    if pages.iter().all(|page| page.method == CompressionMethod::None) {
        decoder = decoder.with_leniency(Leniency::Lenient);
    }
    let met_damage = Arc::new(AtomicBool::new(false));
    decoder = decoder.with_codecs(codecs(&pages, &met_damage));
    let pictures = pages.into_iter().map(move |page| {
        let mut picture = decode(&mut decoder, &page)?;
        picture.is_damaged = met_damage.swap(false, Ordering::Relaxed);
        Ok(picture)
    });
    Ok((outline, Box::new(pictures)))
}

fn codecs(pages: &[Page], met_damage: &Arc<AtomicBool>) -> CodecRegistry {
    let mut codecs = CodecRegistry::new();
    for method in [CompressionMethod::CcittFax3, CompressionMethod::CcittFax4] {
        let met_damage = Arc::clone(met_damage);
        codecs.register(Arc::new(Fax { method, met_damage }));
    }
    if pages
        .iter()
        .any(|page| page.method == CompressionMethod::OldJpeg && page.chunk_count > 1)
    {
        codecs.register(Arc::new(OldJpegStrips));
    }
    codecs
}

fn survey(decoder: &mut Decoder<impl Read + Seek>, extras: &mut Vec<&'static str>) -> oxiarc_tiff::Result<Page> {
    let index = decoder.current_image();
    let is_marked_as_preview = decoder.get_tag_u64(Tag::NewSubfileType)?.unwrap_or(0) & 1 == 1;
    if decoder.directory()?.get_raw(PHOTOSHOP_LAYERS_TAG).is_some() {
        extras.push("Photoshop's layers");
    }
    let info = decoder.info()?;
    if !info.sub_ifds.is_empty() {
        extras.push("embedded previews");
    }
    if info
        .sample_type()
        .is_ok_and(|kind| matches!(kind, SampleType::I8 | SampleType::I16))
    {
        extras.push("the sign of the samples, which now count up from the lowest possible value");
    }
    if tiff_colours::has_unknown_channels(info) {
        extras.push("channels that are neither colour nor transparency");
    }
    let size = (info.width, info.height);
    let orientation = u8::try_from(info.orientation.to_u16())
        .ok()
        .and_then(Orientation::from_exif);
    // A tile may be larger than its page, and a pixel may have any number of samples.
    let pixel_bytes = info.expected_total_bytes()? / area(size);
    let pixels = area(size).max(area(info.chunk_dimensions()));
    let header = Header {
        cost: pixels.saturating_mul(pixel_bytes.div_ceil(MAX_PIXEL_BYTES)),
        ..Header::new(size, orientation.unwrap_or(Orientation::NoTransforms))
    };
    Ok(Page {
        method: info.compression,
        chunk_count: info.chunk_count(),
        index,
        header,
        is_marked_as_preview,
    })
}

fn decode(decoder: &mut Decoder<impl Read + Seek>, page: &Page) -> ImageResult<Picture> {
    decoder.seek_to_image(page.index).map_err(from_tiff)?;
    let mut info = decoder.info().map_err(from_tiff)?.clone();
    // Fax programs may leave out that a set bit is black.
    let names_no_model = decoder
        .directory()
        .is_ok_and(|tags| !tags.contains(Tag::PhotometricInterpretation));
    if names_no_model && info.bits_per_sample == [1] && info.color_map.is_none() {
        info.photometric = PhotometricInterpretation::WhiteIsZero;
    }
    if (info.width, info.height) != page.header.size {
        return Err(malformed("it changed while it was read"));
    }
    let mut samples = vec![0; info.layout().map_err(from_tiff)?.total_len];
    let warnings = decoder.warnings().len();
    decoder.read_image_bytes(&mut samples).map_err(from_tiff)?;
    // The decoder only warns of missing data, and leaves those pixels at zero. Within JPEG data it does not even warn.
    let mut new_warnings = decoder.warnings().iter().skip(warnings);
    let mut is_whole = new_warnings.all(|warning| matches!(warning, Warning::ChunkTruncated { .. }))
        && info.chunks.offsets().len() as u64 >= info.chunk_count();
    if is_whole && info.compression == CompressionMethod::Jpeg {
        for index in 0..info.chunk_count() {
            let chunk = decoder.read_chunk_raw(index).map_err(from_tiff)?;
            is_whole &= memchr::memmem::rfind(&chunk, &[0xff, 0xd9]).is_some();
        }
    }
    if !is_whole {
        return Err(malformed(format!("page {} is cut short", page.index + 1)));
    }
    let (across, down, unit) = info.resolution;
    Ok(Picture {
        orientation: page.header.orientation,
        is_grey: tiff_colours::is_grey(&info),
        profile: decoder.icc_profile().ok().flatten(),
        resolution: across.zip(down).map(|(across, down)| (across, down, unit)),
        compression: match info.compression {
            _ if info.bits_per_sample == [1] => Compression::CcittGroup4,
            CompressionMethod::None => Compression::None,
            _ => Compression::Lzw,
        },
        ..Picture::new(tiff_colours::to_pixels(&info, samples)?)
    })
}

fn from_tiff(error: TiffError) -> ImageError {
    match error {
        TiffError::Io(error) => error.into(),
        TiffError::Limits(
            LimitError::ImageSize { .. }
            | LimitError::Dimension { .. }
            | LimitError::DecodingBufferSize { .. }
            | LimitError::OutputBudget { .. },
        ) => out_of_memory(),
        error => malformed(error),
    }
}
