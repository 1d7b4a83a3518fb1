//! No image tool drops a frame or a page without saying so. `tests/clients` checks the results with Pillow too.

use std::io::Cursor;

use image::codecs::gif::{GifDecoder, GifEncoder};
use image::{AnimationDecoder, Delay, Frame, GrayImage, Rgba, RgbaImage};
use oxiarc_tiff::{ColorType, Compression, Encoder, ImageSpec, Value};
use serde_json::json;

use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions, without_call_id};
use crate::images::{crop, resize, rotate};

const COLOURS: [[u8; 4]; 3] = [[255, 0, 0, 255], [0, 255, 0, 255], [0, 0, 255, 255]];

/// 40x20: red, then green, then blue.
pub fn animation() -> Vec<u8> {
    let frames = COLOURS.map(|colour| {
        let pixels = RgbaImage::from_pixel(40, 20, Rgba(colour));
        Frame::from_parts(pixels, 0, 0, Delay::from_numer_denom_ms(70, 1))
    });
    let mut bytes = Vec::new();
    GifEncoder::new(&mut bytes).encode_frames(frames).unwrap();
    bytes
}

fn spec(page: &GrayImage) -> ImageSpec {
    ImageSpec::new(page.width(), page.height(), ColorType::Gray(8))
}

pub fn tiff(pages: &[GrayImage]) -> Vec<u8> {
    tiff_of(pages.iter().map(|page| (spec(page), page)))
}

fn tiff_of<'a>(pages: impl IntoIterator<Item = (ImageSpec, &'a GrayImage)>) -> Vec<u8> {
    let mut encoder = Encoder::new(Cursor::new(Vec::new())).unwrap();
    for (spec, page) in pages {
        encoder.write_image(&spec, page).unwrap();
    }
    encoder.finish().unwrap().into_inner()
}

/// Gives a tag that holds one number another, in the last page that has it.
fn set_tag(tiff: &mut [u8], tag: u16, value: u32) {
    let is_entry = |at: &[u8]| at[..2] == tag.to_le_bytes() && matches!(at[2..], [3 | 4, 0, 1, 0, 0, 0]);
    let at = tiff.windows(8).rposition(is_entry).unwrap();
    tiff[at + 2] = 4;
    tiff[at + 8..at + 12].copy_from_slice(&value.to_le_bytes());
}

fn with_both() -> Fixture {
    let fx = Fixture::new();
    fx.write("a.gif", animation());
    fx.write("a.tif", tiff(&[GrayImage::new(40, 20), GrayImage::new(10, 30)]));
    fx
}

#[test]
fn frames_survive_a_round_of_edits_in_place_through_each_format() {
    let fx = with_both();
    let mut server = Server::start(&fx);
    for call in [
        resize("a.gif", "a.gif", 20, 10),
        rotate("a.gif", "a.webp", 90.0),
        rotate("a.webp", "a.webp", 180.0),
        crop("a.webp", "a.png", [1, 1, 8, 16]),
        resize("a.png", "a.png", 4, 8),
        rotate("a.png", "a.gif", 0.0),
    ] {
        let info = server.ok(call);
        assert_eq!((&info["frames"], info.get("note")), (&json!(3), None));
    }
    let frames = GifDecoder::new(Cursor::new(fx.bytes("a.gif"))).unwrap().into_frames();
    let frames = frames.collect_frames().unwrap();
    assert_eq!(frames.len(), 3);
    for (frame, colour) in frames.iter().zip(COLOURS) {
        assert_eq!(frame.buffer(), &RgbaImage::from_pixel(4, 8, Rgba(colour)));
        assert_eq!(frame.delay(), Delay::from_numer_denom_ms(70, 1));
    }
}

#[test]
fn a_format_that_cannot_hold_them_gets_the_first_with_a_note_but_never_in_place() {
    let fx = with_both();
    fx.write("misnamed.jpg", animation());
    fx.write("pages.png", fx.bytes("a.tif"));
    fx.link("link.bmp", "a.gif");
    let mut server = Server::start(&fx);
    let before = fx.tree();
    for (from, to) in [
        ("misnamed.jpg", "./misnamed.jpg"),
        ("pages.png", "pages.png"),
        ("a.gif", "link.bmp"),
        ("link.bmp", "link.bmp"),
    ] {
        let failure = server.refused(rotate(from, to, 90.0), INVALID);
        assert_eq!(failure.reason, "would_lose_frames");
    }
    assert_eq!(fx.tree(), before);
    for (from, to, lost) in [
        ("a.gif", "b.jpg", "3 frames"),
        ("a.gif", "b.tif", "3 frames"),
        ("a.tif", "b.png", "2 pages"),
    ] {
        let note = format!("Left out: all but the first of {lost}.");
        let info = without_call_id(server.ok(rotate(from, to, 90.0)));
        assert_eq!(info, json!({"width": 20, "height": 40, "note": note}));
    }
}

#[test]
fn an_edit_must_suit_every_page() {
    let fx = with_both();
    let mut server = Server::start(&fx);
    let failure = server.refused(crop("a.tif", "a.tif", [0, 0, 20, 20]), INVALID);
    assert_mentions(&failure.message, &["Page 2", "10x30"]);
    assert_eq!(server.ok(crop("a.tif", "a.tif", [0, 0, 10, 20]))["pages"], 2);
}

#[test]
fn the_limit_on_pixels_holds_for_all_frames_of_the_result_together() {
    let fx = with_both();
    fx.write("late.tif", tiff(&[GrayImage::new(1, 1), GrayImage::new(40, 40)]));
    let mut server = Server::with_flags(&fx, &["--max-image-pixels", "1000"]);
    for call in [
        rotate("a.gif", "b.gif", 90.0),
        rotate("a.tif", "b.tif", 90.0),
        resize("late.tif", "b.tif", 1, 1),
    ] {
        assert_mentions(&server.refused(call, LIMIT).message, &["--max-image-pixels"]);
    }
    assert_eq!(server.ok(resize("a.gif", "b.gif", 20, 10))["frames"], 3);
}

#[test]
fn a_file_with_countless_frames_is_refused_by_its_headers() {
    let fx = Fixture::new();
    let frame = b",\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0";
    fx.write(
        "a.gif",
        [
            b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\0\0\0",
            &frame.repeat(10_001)[..],
            b";",
        ]
        .concat(),
    );
    let failure = Server::start(&fx).refused(rotate("a.gif", "b.gif", 90.0), LIMIT);
    assert_mentions(&failure.message, &["10000 frames"]);
}

#[test]
fn what_does_not_decode_is_never_passed_over_in_silence() {
    let fx = with_both();
    let gif = animation();
    fx.write("cut.gif", &gif[..gif.len() - 6]);
    fx.write("unended.gif", &gif[..gif.len() - 1]);
    let page = GrayImage::from_fn(16, 16, |x, y| [(x * y) as u8].into());
    let mut bytes = tiff(&[page.clone(), page.clone()]);
    set_tag(&mut bytes, 256, 0);
    fx.write("second.tif", bytes);
    let mut server = Server::start(&fx);

    assert_eq!(
        server.refused(rotate("cut.gif", "cut.gif", 0.0), IO).reason,
        "bad_image"
    );
    assert_eq!(server.ok(rotate("unended.gif", "unended.gif", 0.0))["frames"], 3);
    let failure = server.refused(rotate("second.tif", "second.tif", 0.0), INVALID);
    assert_mentions(&failure.message, &["what follows page 1"]);
    let info = server.ok(rotate("second.tif", "b.tif", 0.0));
    assert_mentions(info["note"].as_str().unwrap(), &["what follows page 1"]);

    let jpeg = Compression::Jpeg {
        quality: 90,
        shared_tables: true,
    };
    for compression in [Compression::None, Compression::Lzw, Compression::PackBits, jpeg] {
        let whole = tiff_of([(spec(&page).with_compression(compression), &page)]);
        // The strip has too few bytes, and then the page has too few strips.
        for (tag, value) in [(279, 50), (257, 32)] {
            let mut bytes = whole.clone();
            set_tag(&mut bytes, tag, value);
            fx.write("short.tif", bytes);
            let reply = server.call(&rotate("short.tif", "b.tif", 0.0));
            assert!(
                reply.text.contains("bad_image"),
                "{compression:?}, {tag}: {}",
                reply.text
            );
        }
    }
}

#[test]
fn a_preview_is_no_page_and_an_appended_video_is_mentioned() {
    let fx = Fixture::new();
    let small = GrayImage::new(4, 2);
    let page = GrayImage::new(40, 20);
    let preview = spec(&small).with_extra_tag(254, Value::Long(vec![1]));
    fx.write("a.tif", tiff_of([(preview, &small), (spec(&page), &page)]));
    page.save(fx.path("a.jpg")).unwrap();
    fx.write("a.jpg", [&fx.bytes("a.jpg")[..], b"\0\0\0\x18ftypmp42"].concat());
    let mut server = Server::start(&fx);
    for (name, lost) in [("a.tif", "previews"), ("a.jpg", "video")] {
        let info = server.ok(rotate(name, name, 90.0));
        assert_eq!((&info["height"], info.get("pages")), (&json!(40), None));
        assert_mentions(info["note"].as_str().unwrap(), &[lost]);
    }
}
