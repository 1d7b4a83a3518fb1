//! What a read of an open file masks, a command's output and its changes do not show.

use super::{run_approved, serve, using};
use crate::harness::Fixture;
use crate::harness::call::*;
use crate::harness::exec::on_host;
use crate::secrets::{github_token, masks, private_key, random_word};

fn password() -> String {
    format!("p{}7", random_word(9))
}

#[test]
fn a_secret_is_masked_without_the_lines_and_names_around_it() {
    let [in_yaml, in_python] = [password(), password()];
    let key = private_key();
    let token = github_token();
    let indented: String = key.lines().map(|line| format!("  {line}\n")).collect();
    let fx = Fixture::with_files(&[
        ("db.yaml", &format!("password: {in_yaml}\nkey: |\n{indented}")),
        ("conf.py", &format!("DB_PASSWORD = \"{in_python}\"\n")),
        ("deep/notes.txt", &format!("{token}\n")),
    ]);
    let secrets = [&in_yaml, &in_python, &token[4..], key.lines().nth(3).unwrap()];
    for line in [
        "head -1 db.yaml | cut -d' ' -f2",
        "cat *.yaml | sed -n 6p",
        "cat *.py | cut -d'\"' -f2",
        "grep -r --color=always ghp deep",
    ] {
        let shown = serve(&fx).run(line).ok();
        assert_eq!(masks(&shown).len(), 1, "{line}: {shown}");
        assert!(secrets.iter().all(|secret| !shown.contains(*secret)), "{line}: {shown}");
    }
}

#[test]
fn a_diff_does_not_show_the_password_that_an_edit_removed() {
    let old = password();
    let fx = Fixture::with_files(&[("app/db.py", &format!("DB_PASSWORD = \"{old}\"\n"))]);
    on_host(&fx, ".", "git init -q . && git add -A");
    let mut server = serve(&fx);
    let mask = masks(&server.content(read("app/db.py"))).remove(0);
    server.ok(replace("app/db.py", &mask, ""));
    let shown = server.run("git diff | sed s/DB_PASSWORD//").ok();
    assert!(!shown.contains(&old) && masks(&shown).len() == 1, "{shown}");
}

#[test]
fn a_copy_or_an_edit_by_a_command_unmasks_nothing() {
    let value = password();
    let text = format!("password: {value}\n");
    let fx = Fixture::with_files(&[("a.yaml", &text), ("b.yaml", &text), ("c.yaml", &text)]);
    let mut server = serve(&fx);
    server.run("sed -i s/^/db_/ c.yaml").ok();
    assert!(!fx.state.join("written-values.json").exists());
    server.run("cp a.yaml a.c").ok();
    server.run("sed -i s/password/pw/ b*").ok();
    server.close();
    for path in ["a.c", "b.yaml"] {
        assert!(fx.text(path).contains(&value));
        assert_eq!(masks(&serve(&fx).content(read(path))).len(), 1, "{path}");
    }
}

#[test]
fn a_password_that_is_an_everyday_word_does_not_spoil_later_output() {
    let fx = Fixture::with_files(&[(".env", "DB_PASSWORD=postgres\n"), ("postgres.py", "")]);
    let mut server = serve(&fx);
    run_approved(&fx, &mut server, &using(&[".env"], "cut -d= -f2 .env > run.log")).ok();
    assert_eq!(server.run("ls").ok(), "postgres.py\nrun.log\n");
    assert_eq!(masks(&server.run("cat run.log").ok()).len(), 1);
}
