//! A secret in an open file: masked on the way out, and restored on the way back.

use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::{approve, github_token, masks, private_key, random_word};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Call, Fixture, Server, assert_mentions, log, sha256};

/// Where the gateway cuts a file to search it for secrets, and where it cuts a stream to copy it.
const BOUNDARIES: [usize; 3] = [128 << 10, 512 << 10, 576 << 10];

fn serve(fx: &Fixture) -> Server {
    Server::with_flags(fx, &["--tools=fs,reference"])
}

fn edit(path: &str, old: &str, new: &str) -> Call {
    Call::new(
        "edit_file",
        json!({"path": path, "edits": [{"oldText": old, "newText": new}]}),
    )
}

/// A source file with a token, and that token.
fn with_token() -> (Fixture, String) {
    let token = github_token();
    let text = format!("DEBUG = True\nTOKEN = \"{token}\"\nPORT = 80\n");
    (Fixture::with_files(&[("conf.py", &text)]), token)
}

/// The text of a refusal, from a tool of any set.
#[track_caller]
fn refusal(server: &mut Server, call: &Call, code: &str) -> String {
    let reply = server.call(call);
    assert!(
        reply.outcome.is_err() && reply.text.contains(code),
        "{call}: {}",
        reply.text
    );
    reply.text
}

fn only_mask(text: &str) -> String {
    let found = masks(text);
    assert_eq!(found.len(), 1, "{text}");
    found[0].clone()
}

#[test]
fn every_kind_of_read_gives_the_same_mask() {
    let (fx, token) = with_token();
    let mut server = serve(&fx);
    let whole = server.content(read("conf.py"));
    let mask = only_mask(&whole);
    assert_eq!(whole, fx.text("conf.py").replace(&token, &mask));
    let part = |name: &str| Call::new("read_text_file", json!({"path": "conf.py"})).with(name, 2);
    for call in [
        read_lines("conf.py", 1, 1),
        search_file("conf.py", "TOKEN"),
        search_dir(".", "DEBUG").with("lines_after", 1),
        part("head"),
        part("tail"),
        Call::new("read_multiple_files", json!({"paths": ["conf.py"]})),
        edit("conf.py", "PORT = 80", "PORT = 81").with("dryRun", true),
        edit("conf.py", "TOKEN = \"\"", "x"),
    ] {
        let text = server.call(&call).text;
        assert!(text.contains(&mask) && !text.contains(&token[4..]), "{call}: {text}");
    }
    server.close();
    assert_eq!(serve(&fx).content(read("conf.py")), whole, "after a restart");

    let other = Fixture::with_files(&[("conf.py", &fx.text("conf.py"))]);
    assert_ne!(only_mask(&serve(&other).content(read("conf.py"))), mask);
}

#[test]
fn a_private_key_keeps_its_lines() {
    let key = private_key();
    let fx = Fixture::with_files(&[("notes.txt", &format!("before\n{key}after\n"))]);
    let mut server = serve(&fx);
    let text = server.content(read("notes.txt"));
    assert_eq!(text.lines().count(), fx.text("notes.txt").lines().count());
    assert_eq!(masks(&text).len(), key.lines().count() - 2);
    assert_eq!(masks(&server.content(read_lines("notes.txt", 4, 1))).len(), 1);

    server.ok(write("notes.txt", &text.replace('\n', "\r\n")));
    assert_eq!(
        fx.text("notes.txt"),
        format!("before\n{key}after\n").replace('\n', "\r\n")
    );
}

#[test]
fn search_and_replace_answer_nothing_about_a_secret() {
    let (fx, token) = with_token();
    let mut server = serve(&fx);
    let [right, wrong] = [&token[..12], "ghp_-------"];
    for guess in [right, wrong] {
        assert_eq!(server.paths(find(".", guess)), [""; 0]);
        assert_eq!(server.ok(search_file("conf.py", guess))["results"], json!([]));
        assert_eq!(server.ok(replace("conf.py", guess, "x"))["count"], 0);
        // The second branch matches the mask, so the file is found whether or not the first is right.
        for pattern in [format!("{guess}|secret:"), format!(r"{guess}|\w+\]")] {
            let found = server.paths(find(".", &pattern).with("is_regex", true));
            assert_eq!(found, [fx.abs("conf.py")], "{pattern}");
        }
    }
    let mask = only_mask(&server.content(read("conf.py")));
    for term in [
        &mask,
        "[secret:",
        "secret",
        "GitHub",
        &mask[mask.len() - 9..mask.len() - 1],
    ] {
        let found = server.paths(find(".", term).with("ignore_case", true));
        assert_eq!(found, [fx.abs("conf.py")], "{term}");
    }
}

#[test]
fn a_guess_gets_another_mask_than_the_password() {
    let line = "password: autumn1987\n";
    let fx = Fixture::with_files(&[("db.yaml", line)]);
    let mut server = serve(&fx);
    server.ok(write("guess.yaml", line));
    let [stored, guessed] = ["db.yaml", "guess.yaml"].map(|path| only_mask(&server.content(read(path))));
    assert_ne!(stored, guessed);
    server.refused(write("db.yaml", &format!("password: {guessed}\n")), INVALID);
    let [stored, guessed] = ["db.yaml", "guess.yaml"].map(|path| server.ok(digest(path))["sha256_digest"].clone());
    assert_ne!(stored, guessed);
}

#[test]
fn a_binary_read_of_a_secret_needs_approval() {
    let (fx, token) = with_token();
    let mut server = serve(&fx);
    let start = fx.text("conf.py").find(&token).unwrap() as u64;
    let end = start + token.len() as u64;
    for (skip, length) in [(0, start), (end, 0)] {
        server.ok(read_bytes("conf.py", skip, length));
    }
    for call in [
        read_bytes("conf.py", 0, start + 1),
        read_bytes("conf.py", end - 1, 1),
        Call::new("read_media_file", json!({"path": "conf.py"})),
    ] {
        assert_mentions(&refusal(&mut server, &call, APPROVAL), &["as text", "reveal"]);
    }
    let call = read_bytes("conf.py", 0, 0);
    approve(&fx, &server.call(&call).approval_id());
    assert_eq!(server.ok(call)["data_base64"], STANDARD.encode(fx.bytes("conf.py")));
}

#[test]
fn an_image_tool_does_not_turn_a_secret_into_pixels() {
    let token = github_token();
    let mut pixels = format!(" {token} ").into_bytes();
    pixels.resize(60, b' ');
    let mut bitmap = Cursor::new(Vec::new());
    let row = image::GrayImage::from_raw(60, 1, pixels).unwrap();
    row.write_to(&mut bitmap, image::ImageFormat::Bmp).unwrap();
    let fx = Fixture::new();
    fx.write("a.bmp", bitmap.into_inner());
    let arguments = json!({"source_path": "a.bmp", "dest_path": "b.png", "degrees": 90});
    serve(&fx).refused(Call::new("fs_image_rotate", arguments), APPROVAL);
    assert!(!fx.has("b.png"));
}

#[test]
fn the_digest_of_a_file_with_a_secret_is_keyed_and_still_guards_a_write() {
    let (fx, _) = with_token();
    let mut server = serve(&fx);
    let plain = sha256(fx.bytes("conf.py"));
    let keyed = server.ok(digest("conf.py"))["sha256_digest"].clone();
    assert_ne!(keyed, plain);
    let change = replace("conf.py", "80", "81");
    assert_eq!(
        server.refused(change.clone().with("expected_sha256", plain), IO).reason,
        "changed"
    );
    server.ok(change.with("expected_sha256", keyed.clone()));
    server.refused(append("conf.py", "\n").with("expected_sha256", keyed), IO);
}

#[test]
fn a_mask_turns_into_its_value_only_in_its_own_file() {
    let (fx, token) = with_token();
    fx.write("other.py", "x = 1\n");
    let mut server = serve(&fx);
    let text = server.content(read("conf.py"));
    let mask = only_mask(&text);
    let before = fx.tree();
    for call in [
        write("new.py", &text),
        write("other.py", &text),
        write("other.py", &text).with("charset", "utf-16"),
        write_base64("other.py", &STANDARD.encode(&text)),
        append("other.py", &text),
        replace("other.py", "1", &mask),
        edit("other.py", "1", &mask),
    ] {
        assert_mentions(&refusal(&mut server, &call, INVALID), &[&mask, "Nothing was written"]);
    }
    assert_eq!(fx.tree(), before);

    server.ok(write("conf.py", &text.replace("True", "False")));
    server.ok(edit(
        "conf.py",
        &format!("TOKEN = \"{mask}\""),
        &format!("KEY = '{mask}'"),
    ));
    server.ok(append("conf.py", &format!("AGAIN = '{mask}'\n")));
    assert_eq!(
        fx.text("conf.py"),
        format!("DEBUG = False\nKEY = '{token}'\nPORT = 80\nAGAIN = '{token}'\n")
    );
    assert_eq!(server.ok(replace("conf.py", &mask, "gone"))["count"], 2);
    server.refused(write("conf.py", &text), INVALID);
}

#[test]
fn no_part_of_a_mask_replaces_a_secret() {
    let (fx, token) = with_token();
    fx.write("conf.py", format!("# the secret token\nA = \"{token}\"\n"));
    let mut server = serve(&fx);
    let text = server.content(read("conf.py"));
    let mask = only_mask(&text);
    let mistyped = format!("{}x]", &mask[..mask.len() - 2]);
    for call in [
        write("conf.py", &text.replace(&mask, &mistyped)),
        write("conf.py", &text.replace("github-token", "github-key")),
        write("conf.py", &text.replace('[', "\\[").replace(']', "\\]")),
        write("conf.py", &text.replace(['[', ']'], "")),
        write("conf.py", &text.replace(':', ": ")),
        write("conf.py", &text.to_uppercase()),
        write("conf.py", &text.replace(&mask, "[secret:github-token:...]")),
        edit("conf.py", "A = \"[secret:", "A = \""),
    ] {
        assert_mentions(&refusal(&mut server, &call, INVALID), &[&mask]);
    }
    assert_eq!(server.ok(replace("conf.py", "secret", "x"))["count"], 1);
    server.ok(edit("conf.py", "token", "x"));
    assert_eq!(fx.text("conf.py"), format!("# the x x\nA = \"{token}\"\n"));
}

#[test]
fn a_change_of_charset_does_not_corrupt_a_secret() {
    let text = format!("# café\npassword: ä{}\n", random_word(12));
    let fx = Fixture::new();
    let mut server = serve(&fx);
    for [from, to] in [["windows-1252", "utf-8"], ["utf-8", "windows-1252"]] {
        fx.write("db.yaml", encode(&text, from));
        let shown = server.content(read("db.yaml").with("charset", from));
        let failure = server.refused(write("db.yaml", &shown).with("charset", to), INVALID);
        assert_mentions(&failure.message, &[&only_mask(&shown), "charset"]);
    }
    let shown = server.content(read("db.yaml"));
    server.ok(write("db.yaml", &shown).with("charset", "utf-16"));
    assert_eq!(fx.bytes("db.yaml"), encode(&format!("\u{feff}{text}"), "utf-16be"));
    let shown = server.content(read("db.yaml").with("charset", "utf-16"));
    server.refused(write("db.yaml", &shown).with("charset", "windows-1252"), INVALID);
}

#[test]
fn a_change_of_quotes_does_not_corrupt_a_secret() {
    let word = random_word(12);
    let fx = Fixture::new();
    let mut server = serve(&fx);
    for [stored, quote] in [
        [r#""a\"WORD""#, "'"],
        ["'a''WORD'", "\""],
        [r"a\tWORD", "\""],
        ["'a #WORD'", ""],
    ] {
        let text = format!("password: {}\n", stored.replace("WORD", &word));
        fx.write("db.yaml", &text);
        let mask = only_mask(&server.content(read("db.yaml")));
        let failure = server.refused(write("db.yaml", &format!("password: {quote}{mask}{quote}\n")), INVALID);
        assert_mentions(&failure.message, &[&mask, "quotes"]);
        assert_eq!(fx.text("db.yaml"), text);
    }
    fx.write("db.yaml", format!("password: '{word}'\n"));
    let shown = server.content(read("db.yaml"));
    server.ok(write("db.yaml", &shown.replace('\'', "\"")));
    assert_eq!(fx.text("db.yaml"), format!("password: \"{word}\"\n"));
}

#[test]
fn text_about_masks_is_ordinary_text() {
    let (fx, _) = with_token();
    let mut server = serve(&fx);
    let manual = "A secret reads as [secret:KIND:ID], such as [secret:github-token:0123456789abcdef].\n";
    server.ok(write("manual.md", manual));
    assert_eq!(server.content(read("manual.md")), manual);
    let text = server.content(read("conf.py"));
    server.ok(write("conf.py", &format!("# {manual}{text}")));

    // A person may paste a transcript, and the agent may go on editing that file.
    fx.write("transcript.md", &text);
    server.ok(replace("transcript.md", "True", "False"));
    assert_eq!(fx.text("transcript.md"), text.replace("True", "False"));
}

#[test]
fn a_change_after_which_a_secret_would_show_needs_approval() {
    let password = random_word(12);
    let token = github_token();
    let fx = Fixture::with_files(&[
        ("app/db.yaml", &format!("user: app\npassword: {password}\n")),
        ("key.txt", &private_key()),
        ("last.txt", &token),
    ]);
    let mut server = serve(&fx);
    let text = server.content(read("app/db.yaml"));
    let mask = only_mask(&text);
    let key = server.content(read("key.txt"));
    let before = fx.tree();
    let unmasking = [
        replace("app/db.yaml", "password", "comment"),
        edit("app/db.yaml", "password: ", "name: "),
        write("app/db.yaml", &format!("{text}name: {mask}\n")),
        append("app/db.yaml", &format!("name: {mask}\n")),
        write("key.txt", &masks(&key).join(" ")),
        copy_file("app/db.yaml", "db.c"),
        move_file("app/db.yaml", "db.c"),
    ];
    for call in &unmasking {
        assert_mentions(&refusal(&mut server, call, APPROVAL), &["reveal"]);
    }
    assert_eq!(fx.tree(), before);

    // Whether or not more letters spoil the token's shape, it must not show.
    server.call(&append("last.txt", &random_word(400)));
    assert!(!server.content(read("last.txt")).contains(&token));

    for call in [
        copy_file("app/db.yaml", "db.yml"),
        copy_dir("app", "copy"),
        move_dir("copy", "moved"),
    ] {
        server.ok(call);
    }
    assert_eq!(fx.text("moved/db.yaml"), fx.text("app/db.yaml"));
    approve(&fx, &server.call(&unmasking[0]).approval_id());
    server.ok(unmasking[0].clone());
    assert_eq!(fx.text("app/db.yaml"), format!("user: app\ncomment: {password}\n"));
}

#[test]
fn a_policy_can_reveal_secrets_and_the_log_says_so() {
    let (fx, token) = with_token();
    fx.write("fixtures/a.py", fx.bytes("conf.py"));
    let policy = fx.policy(
        r#"forbid (principal, action == Action::"reveal", resource) unless { resource.path like "/fixtures/*" };"#,
    );
    let flags = [
        "--policy=builtin:default",
        "--policy",
        &policy,
        "--without-guard=secret-values",
    ];
    let mut server = Server::with_flags(&fx, &flags);
    assert!(server.content(read("fixtures/a.py")).contains(&token));
    assert_eq!(
        server.ok(digest("fixtures/a.py"))["sha256_digest"],
        sha256(fx.bytes("conf.py"))
    );
    only_mask(&server.content(read("conf.py")));
    server.refused(read_bytes("conf.py", 0, 0), DENIED);
    server.refused(copy_file("conf.py", "fixtures/b.py"), DENIED);
    server.close();
    let decisions = log::of_kind(&fx, "call")[0]["decisions"].clone();
    let is_reveal = |decision: &serde_json::Value| decision["action"] == "reveal" && decision["verdict"] == "allow";
    assert!(decisions.as_array().unwrap().iter().any(is_reveal), "{decisions}");
}

#[test]
fn frontmatter_and_resources_are_masked() {
    let token = github_token();
    let fx = Fixture::with_files(&[
        (
            "a.md",
            &format!("---\nkey: {token}\nall: [x, {token}]\n---\nUse {token}.\n"),
        ),
        ("b.md", &format!("+++\nkey = \"{token}\"\n+++\n")),
    ]);
    let mut server = Server::with_flags(&fx, &["--tools=markdown", "--name=notes"]);
    let resource = server.result("resources/read", json!({"uri": "file://a.md"}));
    let mask = masks(&resource.to_string())[0].clone();
    let list = server.call(&Call::new("list_notes_markdown_files", json!({})));
    let list: serde_json::Value = serde_json::from_str(list.text.lines().next().unwrap()).unwrap();
    let files = &list["files"];
    assert_eq!(files[0]["frontmatter"], json!({"key": mask, "all": ["x", mask]}));
    assert_eq!(files[1]["frontmatter"], json!({"key": mask}));
    let listed = server.result("resources/list", json!({}));
    assert!(!format!("{resource}{listed}").contains(&token));
}

fn encode(text: &str, charset: &str) -> Vec<u8> {
    match charset {
        "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => {
            let encoding = encoding_rs::Encoding::for_label(charset.as_bytes()).unwrap();
            encoding.encode(text).0.into_owned()
        }
    }
}

#[test]
fn reading_editing_elsewhere_and_writing_back_keeps_every_other_byte() {
    let charsets = select(vec![
        ("utf-8", "", "é"),
        ("utf-8", "\u{feff}", "é"),
        ("utf-16le", "\u{feff}", "é"),
        ("utf-16be", "\u{feff}", "語"),
        ("utf-16le", "", "語"),
        ("utf-16be", "", "é"),
        ("windows-1252", "", "é"),
        ("shift_jis", "", "語"),
    ]);
    let endings = select(vec!["\n", "\r\n", "\r"]);
    let boundaries = select([0].into_iter().chain(BOUNDARIES).collect::<Vec<_>>());
    let mut runner = TestRunner::new(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    });
    let fx = Fixture::new();
    let server = std::cell::RefCell::new(serve(&fx));
    let cases = (charsets, endings, boundaries, 0..420usize, 0..3u8);
    let outcome = runner.run(&cases, |((charset, bom, letter), ending, boundary, before, way)| {
        let server = &mut *server.borrow_mut();
        let token = github_token();
        let password = format!("{}{letter}{}", random_word(6), random_word(6));
        let key = private_key();
        let values = [token.as_str(), &password[..6], &password[password.len() - 6..]];
        let indented: String = key.lines().map(|line| format!("  {line}\n")).collect();
        let secrets = format!("token: {token}\npassword: {password}\npem: |\n{indented}end: {letter}\n");

        // The secrets lie across the boundary, and each case cuts them at another place.
        let start = format!("{bom}edit: first\n").replace('\n', ending);
        let filler = format!("# {}{ending}", "-".repeat(60));
        let unit = encode("-", charset).len();
        let room = (boundary / unit).saturating_sub(before + encode(&start, charset).len() / unit);
        let padding = filler.repeat(room / filler.len()) + &"#".repeat(room % filler.len()) + ending;
        let text = format!("{start}{padding}{}", secrets.replace('\n', ending));
        fx.write("a.yaml", encode(&text, charset));

        let shown = server.content(read("a.yaml").with("charset", charset));
        for value in values
            .into_iter()
            .chain(key.lines().filter(|line| !line.starts_with('-')))
        {
            prop_assert!(!shown.contains(&value[..6]) && !shown.contains(&value[value.len() - 6..]));
        }
        prop_assert_eq!(masks(&shown).len(), key.lines().count());
        // These two tools take no charset, and know UTF-16 by its byte order mark.
        let can_edit = unit == 1 || !bom.is_empty();
        server.ok(match way {
            0 if can_edit => replace("a.yaml", "edit: first", "edit: 2nd"),
            1 if can_edit => edit("a.yaml", "edit: first", "edit: 2nd"),
            _ => {
                let edited = format!("{bom}{}", shown.replace("edit: first", "edit: 2nd"));
                write("a.yaml", &edited).with("charset", charset)
            }
        });
        prop_assert!(fx.bytes("a.yaml") == encode(&text.replace("edit: first", "edit: 2nd"), charset));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_secret_across_a_boundary_is_masked_from_either_side() {
    let token = github_token();
    let fx = Fixture::new();
    let mut server = serve(&fx);
    for boundary in BOUNDARIES {
        fx.write("big.log", format!("{}\n{token}\n", " ".repeat(boundary - 20)));
        let tail = server.call(&Call::new("read_text_file", json!({"path": "big.log", "tail": 1})));
        assert_eq!(
            tail.text.lines().next().unwrap(),
            server.content(read_lines("big.log", 1, 1))
        );
        server.refused(read_bytes("big.log", boundary as u64 + 1, 4), APPROVAL);
    }
}
