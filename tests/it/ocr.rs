//! OCR with the real Tesseract, and its confinement with a stand-in.

use std::process::Command;

use image::codecs::gif::GifEncoder;
use image::{DynamicImage, Frame, GrayImage, Rgba, RgbaImage, imageops};
use serde_json::json;

use crate::harness::code::*;
use crate::harness::{Call, Fixture, Server};
use crate::image_frames::tiff;

const ENGLISH: &str = "The quick brown fox jumps";

fn ocr(path: &str) -> Call {
    Call::new("fs_ocr_extract_text", json!({"image_path": path}))
}

/// Black on white, by the renderer that comes with Tesseract.
fn render(fx: &Fixture, text: &str) -> GrayImage {
    let mut command = Command::new("text2image");
    command.args([
        "--text",
        &fx.write("../outside/text", text),
        "--outputbase=page",
        "--font=DejaVu Sans",
    ]);
    command.args(["--fonts_dir=/usr/share/fonts/truetype/dejavu", "--fontconfig_tmpdir=."]);
    command.args([
        "--xsize=900",
        "--ysize=140",
        "--margin=30",
        "--degrade_image=false",
        "--rotate_image=false",
    ]);
    let output = command.current_dir(&fx.outside).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    image::open(fx.outside.join("page.tif")).unwrap().into_luma8()
}

/// A server whose Tesseract knows English, and runs `script` for a page.
fn with_stand_in(fx: &Fixture, script: &str, flags: &[&str]) -> Server {
    GrayImage::new(8, 8).save(fx.path("a.png")).unwrap();
    let script = format!("#!/bin/sh\n[ $1 = --list-langs ] && printf 'List\\neng\\n' && exit\n{script}\n");
    let program = fx.write("../outside/tesseract", script);
    fx.set_mode(&program, 0o755);
    Server::with_flags(fx, &[&["--tesseract-bin", &program], flags].concat())
}

#[test]
fn english_and_german_are_read() {
    let (fx, german) = (Fixture::new(), "Schöne Grüße aus München");
    render(&fx, ENGLISH).save(fx.path("english.jpg")).unwrap();
    render(&fx, german).save(fx.path("german.png")).unwrap();
    GrayImage::new(1, 1).save(fx.path("blank.png")).unwrap();
    let mut server = Server::start(&fx);
    for lang in ["deu", "deu+eng"] {
        assert_eq!(server.content(ocr("english.jpg")), ENGLISH);
        assert_eq!(server.content(ocr("german.png").with("lang", lang)), german);
    }
    assert_eq!(server.content(ocr("blank.png")), "");
}

#[test]
fn every_page_is_read_and_an_animation_by_its_first_frame() {
    let fx = Fixture::new();
    let last = "over the lazy dog";
    let pages = [render(&fx, ENGLISH), GrayImage::new(8, 8), render(&fx, last)];
    fx.write("a.tif", tiff(&pages));
    let frames = [&pages[0], &pages[2]].map(|page| Frame::new(DynamicImage::from(page.clone()).into_rgba8()));
    let mut gif = Vec::new();
    GifEncoder::new(&mut gif).encode_frames(frames).unwrap();
    fx.write("a.gif", gif);
    let mut server = Server::start(&fx);
    let content = [ENGLISH, "", last].join("\n\x0c\n");
    assert_eq!(server.ok(ocr("a.tif")), json!({"content": content, "pages": 3}));
    let note = "Left out: all but the first of 2 frames.";
    assert_eq!(server.ok(ocr("a.gif")), json!({"content": ENGLISH, "note": note}));
}

#[test]
fn dark_and_light_text_are_both_read_on_a_transparent_ground() {
    let fx = Fixture::new();
    let (line, mut page) = (render(&fx, ENGLISH), RgbaImage::new(920, 600));
    // Black letters, white letters, and a panel of each kind.
    let styles: [fn(u8) -> [u8; 4]; 4] = [
        |v| [0, 0, 0, !v],
        |v| [255, 255, 255, !v],
        |v| [v, v, v, 255],
        |v| [!v, !v, !v, 255],
    ];
    for (row, style) in (0..).zip(styles) {
        let styled = RgbaImage::from_fn(line.width(), line.height(), |x, y| Rgba(style(line.get_pixel(x, y)[0])));
        imageops::replace(&mut page, &styled, 10, row * 150);
    }
    page.save(fx.path("a.png")).unwrap();
    let text = Server::start(&fx).content(ocr("a.png"));
    assert_eq!(text.matches(ENGLISH).count(), 4, "{text}");
}

#[test]
fn what_is_missing_or_malformed_is_named() {
    let fx = Fixture::with_files(&[("text.png", "no image")]);
    GrayImage::new(8, 8).save(fx.path("a.png")).unwrap();
    let mut server = Server::start(&fx);
    assert_eq!(server.refused(ocr("text.png"), IO).reason, "bad_image");
    for lang in ["xyz_a", "eng+xyz_a"] {
        assert!(
            server
                .refused(ocr("a.png").with("lang", lang), INVALID)
                .message
                .contains("tesseract-ocr-xyz-a")
        );
    }
    for lang in ["", "eng+", "../eng", "/eng", "-c", "eng deu", "~eng"] {
        assert_eq!(
            server.refused(ocr("a.png").with("lang", lang), INVALID).reason,
            "bad_language"
        );
    }
    let mut server = Server::with_flags(&fx, &["--tesseract-bin", &fx.abs("../outside/none")]);
    assert!(
        server
            .refused(ocr("a.png"), IO)
            .message
            .contains("apt install tesseract-ocr")
    );
}

#[test]
fn only_the_operator_chooses_the_program_and_its_languages() {
    let fx = Fixture::new();
    render(&fx, ENGLISH).save(fx.path("a.png")).unwrap();
    let planted = fx.write("tesseract", "#!/bin/sh\necho planted");
    fx.set_mode(&planted, 0o755);
    let listing = String::from_utf8(Command::new("tesseract").arg("--list-langs").output().unwrap().stdout).unwrap();
    let default = listing.split('"').nth(1).unwrap();

    let mut command = fx.command(&[]);
    command.env(
        "PATH",
        format!("{}:{}", fx.root.display(), std::env::var("PATH").unwrap()),
    );
    let mut server = Server::connect(command);
    assert_eq!(
        server.content(
            ocr("a.png")
                .with("tesseract_bin_path", "tesseract")
                .with("tessdata_path", default)
        ),
        ENGLISH
    );
    for argument in ["tesseract_bin_path", "tessdata_path"] {
        assert_eq!(
            server.refused(ocr("a.png").with(argument, &*planted), INVALID).reason,
            "not_configured"
        );
    }
    for flag in ["--tesseract-bin", "--tessdata"] {
        assert_eq!(
            Server::with_flags(&fx, &[flag, &planted])
                .refused(ocr("a.png"), OS_DENIED)
                .reason,
            "inside_root"
        );
    }

    fx.write(
        "../outside/data/own.traineddata",
        fx.bytes(format!("{default}/eng.traineddata")),
    );
    let folder = fx.outside.join("data").display().to_string();
    let mut server = Server::with_flags(&fx, &["--tessdata", &folder]);
    assert_eq!(
        server.content(ocr("a.png").with("lang", "own").with("tessdata_path", folder)),
        ENGLISH
    );
    assert_eq!(server.refused(ocr("a.png"), INVALID).reason, "missing_language");
}

#[test]
fn the_program_reaches_its_page_and_nothing_else() {
    let fx = Fixture::with_files(&[("inside", "root\n"), ("../outside/beside", "outside\n")]);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "/usr/bin/head -n 1 $1; /bin/cat {root}/inside {root}/../outside/beside; echo >{root}/made && echo wrote\n\
         /bin/bash -c ': </dev/tcp/127.0.0.1/{port}' && echo connected; exit 0",
        root = fx.root.display(),
        port = listener.local_addr().unwrap().port(),
    );
    assert_eq!(with_stand_in(&fx, &script, &[]).content(ocr("a.png")), "P5");
    let unconfined = with_stand_in(&fx, &script, &["--sandbox", "off"]).content(ocr("a.png"));
    assert_eq!(unconfined, "P5\nroot\noutside\nwrote\nconnected");
}

#[test]
fn a_program_that_hangs_or_fails_is_reported() {
    let fx = Fixture::new();
    let failure = with_stand_in(&fx, "/bin/sleep 600", &["--call-timeout", "1"]).refused(ocr("a.png"), LIMIT);
    assert!(failure.message.contains("--call-timeout"), "{failure:?}");
    let failure = with_stand_in(&fx, "echo broken model >&2; exit 3", &[]).refused(ocr("a.png"), IO);
    assert!(failure.message.contains("broken model"), "{failure:?}");
}

#[test]
fn doctor_examines_the_named_program() {
    let fx = Fixture::new();
    let program = fx.write("../outside/reader", "#!/bin/sh\necho tesseract 5.8.8");
    fx.set_mode(&program, 0o755);
    let output = fx.command(&["doctor", "--tesseract-bin", &program]).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("tesseract 5.8.8"),
        "{output:?}"
    );
}

#[test]
fn a_secret_in_a_picture_is_masked() {
    let fx = Fixture::new();
    render(&fx, "password: marmalade47").save(fx.path("a.png")).unwrap();
    let text = Server::start(&fx).ok(ocr("a.png")).to_string();
    assert!(
        text.contains("password: [secret:") && !text.contains("marmalade"),
        "{text}"
    );
}
