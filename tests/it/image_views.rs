//! `fs_view_image` and `read_media_file` give blocks that a model's API accepts.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, GenericImageView, GrayImage, ImageBuffer, Rgb, RgbImage, Rgba};
use serde_json::{Value, json};

use crate::harness::code::*;
use crate::harness::{Call, Fixture, Server, assert_mentions, log};
use crate::image_frames::{animation, tiff};
use crate::secrets::github_token;

const VIEW: &str = "fs_view_image";
const MEDIA: &str = "read_media_file";

fn serve(fx: &Fixture, flags: &[&str]) -> Server {
    Server::with_flags(fx, &[&["--tools", "fs,reference"], flags].concat())
}

fn call(tool: &str, path: &str) -> Call {
    Call::new(
        tool,
        json!({ (if tool == VIEW { "image_path" } else { "path" }): path }),
    )
}

#[track_caller]
fn blocks(server: &mut Server, tool: &str, path: &str) -> Vec<Value> {
    let result = server.result("tools/call", call(tool, path).params());
    assert_eq!(result["isError"], false, "{result}");
    let copy = json!({ "content": result["content"] });
    assert_eq!(result.get("structuredContent"), (tool == MEDIA).then_some(&copy));
    result["content"].as_array().unwrap().clone()
}

struct Seen {
    mime: String,
    bytes: Vec<u8>,
    pixels: DynamicImage,
    note: String,
}

/// There must be one image block, whose type is that of its bytes, and at most a note beside it.
#[track_caller]
fn see(server: &mut Server, tool: &str, path: &str) -> Seen {
    let blocks = blocks(server, tool, path);
    let note = match &blocks[1..] {
        [] => "",
        [note] => note["text"].as_str().unwrap(),
        more => panic!("{more:?}"),
    };
    assert_eq!(blocks[0]["type"], "image");
    let bytes = BASE64_STANDARD.decode(blocks[0]["data"].as_str().unwrap()).unwrap();
    let mime = image::guess_format(&bytes).unwrap().to_mime_type();
    assert_eq!(blocks[0]["mimeType"], mime);
    Seen {
        mime: mime.into(),
        pixels: image::load_from_memory(&bytes).unwrap(),
        bytes,
        note: note.into(),
    }
}

fn noise(side: u32) -> RgbImage {
    let mut state = 1_u32;
    RgbImage::from_fn(side, side, |_, _| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let [_, red, green, blue] = state.to_le_bytes();
        Rgb([red, green, blue])
    })
}

#[test]
fn the_type_follows_from_the_contents_and_is_one_that_models_take() {
    let fx = Fixture::new();
    let mut server = serve(&fx, &["--read-only"]);
    let pixels = noise(8);
    for (format, viewed, read) in [
        ("png", "png", "png"),
        ("jpg", "jpeg", "jpeg"),
        ("gif", "png", "gif"),
        ("webp", "png", "webp"),
        ("bmp", "png", "png"),
        ("tiff", "png", "png"),
    ] {
        let name = format!("a.{format}");
        pixels.save(fx.path(&name)).unwrap();
        for path in [&name, "misnamed.png", "misnamed.svg", "bare"] {
            fx.write(path, fx.bytes(&name));
            for (tool, mime) in [(VIEW, viewed), (MEDIA, read)] {
                let seen = see(&mut server, tool, path);
                assert_eq!((seen.mime, seen.note), (format!("image/{mime}"), String::new()));
                assert!(format == "jpg" || seen.pixels.to_rgb8() == pixels, "{format}");
                if tool == MEDIA && !["bmp", "tiff"].contains(&format) {
                    assert_eq!(seen.bytes, fx.bytes(path));
                }
            }
        }
    }
    assert_mentions(&log::text(&fx), &[VIEW, "misnamed.png"]);
}

#[test]
fn a_view_has_eight_bits_and_keeps_transparency() {
    let fx = Fixture::new();
    let deep = DynamicImage::ImageRgba16(ImageBuffer::from_pixel(3, 2, Rgba([65_535, 0, 257, 0x8080])));
    deep.save(fx.path("a.tiff")).unwrap();
    assert_eq!(see(&mut serve(&fx, &[]), VIEW, "a.tiff").pixels, deep.to_rgba8().into());
}

#[test]
fn what_is_scaled_or_left_out_is_said() {
    let fx = Fixture::new();
    fx.write("a.gif", animation());
    fx.write("a.tif", tiff(&[GrayImage::new(4, 4000), GrayImage::new(1, 1)]));
    GrayImage::new(8000, 4).save(fx.path("wide.png")).unwrap();
    GrayImage::new(8001, 1).save(fx.path("wider.png")).unwrap();
    let mut server = serve(&fx, &[]);
    let pages = "Scaled from 4x4000 to 2x2000. Left out: all but the first of 2 pages.";
    for (tool, path, size, note) in [
        (VIEW, "a.gif", (40, 20), "Left out: all but the first of 3 frames."),
        (MEDIA, "a.gif", (40, 20), ""),
        (VIEW, "a.tif", (2, 2000), pages),
        (MEDIA, "a.tif", (2, 2000), pages),
        (VIEW, "wide.png", (2000, 1), "Scaled from 8000x4 to 2000x1."),
        (MEDIA, "wide.png", (8000, 4), ""),
        (MEDIA, "wider.png", (2000, 1), "Scaled from 8001x1 to 2000x1."),
    ] {
        let seen = see(&mut server, tool, path);
        assert_eq!((seen.pixels.dimensions(), &*seen.note), (size, note), "{tool} {path}");
    }
}

#[test]
fn an_image_is_made_to_fit_the_limits_on_bytes() {
    let fx = Fixture::new();
    // As a PNG, its base64 would be over 5 MB, and within the reply's limit.
    noise(1150).save(fx.path("large.bmp")).unwrap();
    let seen = see(&mut serve(&fx, &[]), VIEW, "large.bmp");
    assert_eq!((&*seen.mime, seen.pixels.width()), ("image/jpeg", 1150));
    assert!(seen.bytes.len() / 3 * 4 < 5_000_000);

    noise(300).save(fx.path("a.png")).unwrap();
    let mut server = serve(&fx, &["--max-reply-bytes", "65536"]);
    for tool in [VIEW, MEDIA] {
        let seen = see(&mut server, tool, "a.png");
        let side = seen.pixels.width();
        assert!((50..300).contains(&side), "{side}");
        assert_eq!(seen.note, format!("Scaled from 300x300 to {side}x{side}."));
    }
}

#[test]
fn what_is_no_image_never_comes_as_one() {
    let fx = Fixture::with_files(&[("text.png", "no image"), ("cars.txt", "BMW and other makes of car")]);
    noise(40).save(fx.path("cut.png")).unwrap();
    fx.write("cut.png", &fx.bytes("cut.png")[..2000]);
    fx.write("misnamed.mp3", "RIFF\0\0\0\0WAVE");
    let mut server = serve(&fx, &[]);
    for path in ["text.png", "cars.txt", "cut.png"] {
        assert_eq!(server.refused(call(VIEW, path), IO).reason, "bad_image");
        let blocks = blocks(&mut server, MEDIA, path);
        assert_eq!(blocks[0]["resource"]["mimeType"], "application/octet-stream");
        assert_eq!(blocks[0]["resource"]["blob"], BASE64_STANDARD.encode(fx.bytes(path)));
        assert_eq!(blocks.len(), if path == "cut.png" { 2 } else { 1 });
    }
    assert_eq!(blocks(&mut server, MEDIA, "misnamed.mp3")[0]["mimeType"], "audio/wav");
}

#[test]
fn svg_comes_as_masked_text() {
    let token = github_token();
    let svg = format!("\u{feff}<?xml version=\"1.0\"?>\r\n<!-- drawn -->\r\n<svg><text> {token} </text></svg>");
    let fx = Fixture::with_files(&[
        ("a.SVG", &svg),
        ("misnamed.png", &svg),
        ("a.html", "<html><svg></svg></html>"),
    ]);
    let mut server = serve(&fx, &[]);
    for path in ["a.SVG", "misnamed.png"] {
        let [block] = &blocks(&mut server, MEDIA, path)[..] else {
            panic!("{path} has several blocks");
        };
        let text = block["text"].as_str().unwrap();
        assert!(
            text.contains("<svg><text> [secret:") && !text.contains(&token),
            "{text}"
        );
    }
    assert_eq!(blocks(&mut server, MEDIA, "a.html")[0]["type"], "resource");
}

#[test]
fn a_secret_is_not_shown_as_pixels() {
    let fx = Fixture::new();
    let mut samples = format!(" {} ", github_token()).into_bytes();
    samples.resize(60, b' ');
    let row = GrayImage::from_raw(60, 1, samples.clone()).unwrap();
    row.save(fx.path("a.bmp")).unwrap();
    // Here it lies beyond what is read with the headers.
    let padding = vec![b' '; 60 * 5000];
    let page = GrayImage::from_raw(60, 10_001, [&padding[..], &samples, &padding].concat()).unwrap();
    fx.write("a.tif", tiff(&[page]));
    let mut server = serve(&fx, &[]);
    for path in ["a.bmp", "a.tif"] {
        for tool in [VIEW, MEDIA] {
            server.call(&call(tool, path)).approval_id();
        }
    }
}
