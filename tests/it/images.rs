//! Resizing, cropping and rotating, judged by the pixels written.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{ColorType, DynamicImage, GenericImageView, ImageDecoder, ImageEncoder, ImageFormat, ImageReader};
use image::{ImageBuffer, Rgb, RgbImage, Rgba, RgbaImage};
use serde_json::json;

use crate::harness::code::*;
use crate::harness::{Call, Fixture, Server, without_call_id};

const RED: [u8; 4] = [255, 0, 0, 255];
const BLUE: [u8; 4] = [0, 0, 255, 255];
const WHITE: [u8; 4] = [255; 4];

fn edit(verb: &str, from: &str, to: &str) -> Call {
    Call::new(
        &format!("fs_image_{verb}"),
        json!({"source_path": from, "dest_path": to}),
    )
}

pub fn resize(from: &str, to: &str, width: u64, height: u64) -> Call {
    edit("resize", from, to).with("width", width).with("height", height)
}

pub fn crop(from: &str, to: &str, [x, y, width, height]: [u64; 4]) -> Call {
    edit("crop", from, to)
        .with("x", x)
        .with("y", y)
        .with("width", width)
        .with("height", height)
}

pub fn rotate(from: &str, to: &str, degrees: f64) -> Call {
    edit("rotate", from, to).with("degrees", degrees)
}

/// 80x40: red on the left, blue on the right.
fn flag() -> RgbImage {
    RgbImage::from_fn(80, 40, |x, _| Rgb(if x < 40 { [255, 0, 0] } else { [0, 0, 255] }))
}

fn with_flag() -> (Fixture, Server) {
    let fx = Fixture::new();
    flag().save(fx.path("flag.png")).unwrap();
    let server = Server::start(&fx);
    (fx, server)
}

/// Makes the call, and returns what it wrote, which must have the size that it reports.
#[track_caller]
fn written(fx: &Fixture, server: &mut Server, call: Call) -> DynamicImage {
    let path = fx.path(call.arguments["dest_path"].as_str().unwrap());
    let (info, image) = (server.ok(call), image::open(path).unwrap());
    assert_eq!(
        without_call_id(info),
        json!({"width": image.width(), "height": image.height()})
    );
    image
}

#[track_caller]
fn assert_near(image: &DynamicImage, (x, y): (u32, u32), expected: [u8; 4]) {
    let found = image.get_pixel(x, y).0;
    assert!(
        found.iter().zip(expected).all(|(a, b)| a.abs_diff(b) < 12),
        "{found:?} at {x},{y}, not {expected:?}"
    );
}

#[test]
fn resizing_fits_stretches_or_pads() {
    let (fx, mut server) = with_flag();
    for (side, keep, pad, size) in [
        (20, true, false, (20, 10)),
        (160, true, false, (160, 80)),
        (20, false, false, (20, 20)),
        (1, true, false, (1, 1)),
    ] {
        let call = resize("flag.png", "out.png", side, side)
            .with("keep_aspect_ratio", keep)
            .with("pad_to_target", pad);
        let image = written(&fx, &mut server, call);
        assert_eq!((image.dimensions(), image.color()), (size, ColorType::Rgb8));
    }
    for format in ["png", "JPG", "gif", "webp", "bmp", "tiff"] {
        let name = format!("new/padded.{format}");
        let image = written(&fx, &mut server, resize("flag.png", &name, 64, 64));
        assert_near(&image, (8, 32), RED);
        for y in [2, 61] {
            if format == "JPG" {
                assert_near(&image, (32, y), WHITE)
            } else {
                assert_eq!(image.get_pixel(32, y)[3], 0)
            }
        }
        fx.write("misnamed.txt", fx.bytes(&name));
        assert_near(
            &written(&fx, &mut server, crop("misnamed.txt", "out.png", [50, 30, 4, 4])),
            (1, 1),
            BLUE,
        );
    }
}

#[test]
fn invisible_colour_stays_out_of_the_edges() {
    let (fx, mut server) = with_flag();
    RgbaImage::from_fn(41, 41, |x, _| Rgba(if x < 20 { RED } else { [0, 255, 0, 0] }))
        .save(fx.path("a.png"))
        .unwrap();
    for call in [resize("a.png", "out.png", 10, 10), rotate("a.png", "out.png", 30.0)] {
        let image = written(&fx, &mut server, call).into_rgba8();
        assert!(
            image.pixels().any(|pixel| (32..224).contains(&pixel[3])),
            "the edge is soft"
        );
        assert!(
            image
                .pixels()
                .all(|pixel| pixel[3] == 0 || (pixel[0] > 240 && pixel[1] == 0))
        );
    }
    let flattened = written(&fx, &mut server, crop("a.png", "out.jpg", [0, 0, 40, 40]));
    assert_near(&flattened, (4, 4), RED);
    assert_near(&flattened, (36, 4), WHITE);
}

#[test]
fn a_phone_photo_comes_out_upright_with_its_profile() {
    let (fx, mut server) = with_flag();
    let profile = [&[0; 16][..], b"RGB ", &[7; 200]].concat();
    let mut photo = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut photo, 95);
    encoder.set_icc_profile(profile.clone()).unwrap();
    // One entry: orientation 6.
    encoder
        .set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".into())
        .unwrap();
    encoder.encode_image(&flag()).unwrap();
    fx.write("photo.jpg", [&photo[..], b"an appended video"].concat());
    for name in ["out.jpg", "out.png", "out.webp", "out.tif"] {
        for call in [
            resize("photo.jpg", name, 20, 40),
            crop("photo.jpg", name, [20, 20, 20, 40]),
        ] {
            let image = written(&fx, &mut server, call);
            assert_eq!(image.dimensions(), (20, 40));
            assert_near(&image, (10, 4), RED);
            assert_near(&image, (10, 36), BLUE);
            assert!(
                fx.bytes(name).windows(profile.len()).any(|part| part == profile) || name == "out.png",
                "{name}"
            );
        }
    }
    server.ok(rotate("out.tif", "again.png", 0.0));
    let mut decoder = ImageReader::open(fx.path("again.png")).unwrap().into_decoder().unwrap();
    assert_eq!(decoder.icc_profile().unwrap(), Some(profile));
}

#[test]
fn right_angles_and_crops_keep_every_bit_even_in_place() {
    let (fx, mut server) = with_flag();
    let deep = DynamicImage::ImageRgba16(ImageBuffer::from_fn(7, 5, |x, y| {
        Rgba([x as u16 * 999, y as u16, 1, 300])
    }));
    deep.save(fx.path("deep.png")).unwrap();
    for (degrees, expected) in [
        (90.0, deep.rotate90()),
        (-90.0, deep.rotate270()),
        (540.0, deep.rotate180()),
    ] {
        assert_eq!(
            written(&fx, &mut server, rotate("deep.png", "out.png", degrees)),
            expected
        );
    }
    assert_eq!(
        written(&fx, &mut server, crop("deep.png", "out.tiff", [2, 1, 5, 4])),
        deep.crop_imm(2, 1, 5, 4)
    );
    for reply in server.pipeline(&vec![rotate("deep.png", "deep.png", 90.0); 7]) {
        reply.ok();
    }
    assert_eq!(image::open(fx.path("deep.png")).unwrap(), deep.rotate270());
}

#[test]
fn other_angles_turn_clockwise_on_a_grown_canvas() {
    let (fx, mut server) = with_flag();
    let image = written(&fx, &mut server, rotate("flag.png", "out.png", 30.0));
    assert_eq!(image.dimensions(), (90, 75));
    assert_near(&image, (22, 8), RED);
    assert_near(&image, (68, 66), BLUE);
    assert_near(&image, (68, 8), [0; 4]);
    let covered: u32 = image.pixels().map(|(_, _, pixel)| u32::from(pixel[3])).sum();
    assert!((covered / 255).abs_diff(80 * 40) < 32, "nothing is cut off");
}

#[test]
fn bad_input_is_explained_and_changes_nothing() {
    let (fx, mut server) = with_flag();
    let noise = RgbImage::from_fn(64, 64, |x, y| Rgb([(x * y * 37) as u8, (x * 91) as u8, (y * y) as u8]));
    fx.write("out.png", "kept");
    let mut broken = vec![fx.write("empty.png", ""), fx.write("text.png", "no image")];
    for format in ["png", "jpg", "gif", "webp", "bmp", "tiff"] {
        let mut bytes = Cursor::new(Vec::new());
        noise
            .write_to(&mut bytes, ImageFormat::from_extension(format).unwrap())
            .unwrap();
        broken.push(fx.write(format!("half.{format}"), &bytes.get_ref()[..bytes.get_ref().len() / 2]));
    }
    let before = fx.tree();
    for path in broken {
        let failure = server.refused(resize(&path, "out.png", 8, 8), IO);
        assert!(
            failure.reason == "bad_image" && failure.message.contains(&path),
            "{failure:?}"
        );
    }
    for (call, code, says) in [
        (crop("flag.png", "out.png", [41, 0, 40, 40]), INVALID, "80x40"),
        (crop("flag.png", "out.png", [0, u64::MAX, 1, 1]), INVALID, "80x40"),
        (resize("flag.png", "new/out.svg", 8, 8), INVALID, ".png"),
        (resize("flag.png", "out.webp", 20_000, 8), INVALID, "16383"),
        (resize("missing.png", "new/out.png", 8, 8), INVALID, "not found"),
        (
            resize("flag.png", "out.png", u64::MAX, u64::MAX),
            LIMIT,
            "--max-image-pixels",
        ),
    ] {
        assert!(server.refused(call, code).message.contains(says), "{says}");
    }
    assert_eq!(fx.tree(), before);
}

#[test]
fn sizes_are_refused_before_decoding_and_calls_take_turns() {
    let (fx, _) = with_flag();
    // A header alone: decoding it would give another error.
    fx.write("huge.gif", b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\xff\xff\xff\xff\0");
    RgbImage::new(1, 1000).save(fx.path("strip.png")).unwrap();
    let mut server = Server::with_flags(&fx, &["--max-image-pixels", "4000"]);
    for call in [
        crop("huge.gif", "out.png", [0, 0, 1, 1]),
        resize("flag.png", "out.png", 80, 51),
        resize("strip.png", "out.png", 1000, 1).with("keep_aspect_ratio", false),
        rotate("flag.png", "out.png", 45.0),
    ] {
        assert_eq!(server.refused(call, LIMIT).reason, "image_too_large");
    }
    let calls: Vec<_> = (0..12)
        .map(|number| resize("flag.png", &format!("{number}.png"), 80, 50))
        .collect();
    assert!(
        server
            .pipeline(&calls)
            .into_iter()
            .all(|reply| reply.ok()["height"] == 50)
    );
}
