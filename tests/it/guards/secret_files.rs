//! Which names the guards close, and for which contents.

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, assert_mentions};
use crate::secrets::{github_token, masks, private_key, random_word};

const ENV: &str = "secret-env-files";
const CREDENTIALS: &str = "secret-credentials";
const KEYS: &str = "secret-private-keys";
const BACKUPS: &str = "secret-backups";

#[test]
fn each_kind_of_secret_file_is_closed_until_it_is_harmless() {
    let word = random_word(24);
    let env = format!("PORT=3000\nSIGNER={word}\n");
    let json = format!(r#"{{"signer": "{word}"}}"#);
    let yaml = format!("signer: {word}\n");
    let key = private_key();
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for (path, text, guard) in [
        ("prod.env", &env, ENV),
        (".env-staging", &env, ENV),
        ("deploy/.ENV_old", &env, ENV),
        (".flaskenv", &env, ENV),
        (".dev.vars", &env, ENV),
        (".envs/.production/.django", &env, ENV),
        ("secrets.yaml", &yaml, CREDENTIALS),
        ("config/secrets.prod.yml", &yaml, CREDENTIALS),
        ("secrets/db_password.txt", &word, CREDENTIALS),
        ("terraform.tfstate", &json, CREDENTIALS),
        ("prod.auto.tfvars", &format!("signer = \"{word}\"\n"), CREDENTIALS),
        ("service-account.json", &json, CREDENTIALS),
        ("serviceAccountKey.json", &json, CREDENTIALS),
        ("credentials.json", &json, CREDENTIALS),
        ("kubeconfig", &yaml, CREDENTIALS),
        ("kubeconfig-prod.yaml", &yaml, CREDENTIALS),
        (".claude/.credentials.json", &json, CREDENTIALS),
        (".codex/auth.json", &json, CREDENTIALS),
        (".gemini/oauth_creds.json", &json, CREDENTIALS),
        (".config/gh/hosts.yml", &yaml, CREDENTIALS),
        (".npmrc", &format!("//npm.example/:_authToken={word}\n"), CREDENTIALS),
        ("id_ed25519_github", &key, KEYS),
        ("AuthKey_1.p8", &key, KEYS),
        ("cert.pem", &key, KEYS),
        ("vendor/acme/signing.key", &key, KEYS),
        ("config/master.key", &word, KEYS),
        ("release.keystore", &word, KEYS),
        ("server.key.bak", &key, BACKUPS),
        ("server.pem~", &key, BACKUPS),
        ("terraform.tfstate.backup", &json, BACKUPS),
        ("prod.env.2026-01-31", &env, BACKUPS),
    ] {
        fx.write(path, text);
        for call in [read(path), write(path, "x"), delete(path), move_file(path, "new")] {
            assert_mentions(&server.refused(call, DENIED).message, &[guard, "use_files"]);
        }
        fx.write(path, "");
        assert_eq!(server.content(read(path)), "", "{path}");
    }
}

#[test]
fn a_harmless_file_with_a_guarded_name_is_an_ordinary_one() {
    let certificate = private_key().replace("PRIVATE KEY", "CERTIFICATE");
    let files = [
        (".env.development", "# Local settings.\nPORT=3000\nAPI_KEY=\n"),
        ("prod.tfvars", "region = \"eu-west-1\"\n"),
        ("tls/server.pem", &certificate),
        (".npmrc", "ignore-scripts=true\n"),
    ];
    let fx = Fixture::with_files(&files);
    let mut server = Server::exec(&fx, User::Root, &[]);
    for (path, text) in files {
        assert_eq!(server.content(read(path)), text);
        assert_eq!(server.run(&format!("cat {path}")).ok(), text);
    }
    server.ok(append(".env.development", "DEBUG=true\n"));
    server.ok(delete("tls/server.pem"));
    for call in [append(".npmrc", "fund=false\n"), delete(".npmrc")] {
        assert_mentions(&server.refused(call, APPROVAL).message, &["code-tool-config"]);
    }
}

#[test]
fn a_keynote_deck_of_any_size_is_no_key() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for size in [100, 3 << 20] {
        fx.write("Talk.key", [&b"PK\x03\x04"[..], &vec![7; size]].concat());
        server.ok(copy_file("Talk.key", "deck.zip").overwriting());
        fx.write("other.key", vec![7; size]);
        server.refused(copy_file("other.key", "key.zip"), DENIED);
    }
}

#[test]
fn a_source_file_that_is_named_for_secrets_is_masked_and_stays_open() {
    let token = github_token();
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for path in [
        "secrets.py",
        "src/credentials.ts",
        "src/environment.ts",
        "src/secrets/mod.rs",
        "src/api.key.ts",
        "id_generator.py",
        "service-account-tool/package.json",
        "pkg/kubeconfig/testdata/pod.yaml",
        ".env.example",
        ".env/bin/activate",
        ".env-py3/pyvenv.cfg",
    ] {
        fx.write(path, format!("call {token}\n"));
        assert_eq!(masks(&server.content(read(path))).len(), 1, "{path}");
        server.ok(append(path, "more\n"));
    }
}

#[test]
fn a_folder_of_credentials_is_shut_whatever_it_holds() {
    let fx = Fixture::with_files(&[
        (".ssh/config", ""),
        (".aws/config.example", ""),
        (".ssh/id.pub", "public"),
    ]);
    let mut server = Server::start(&fx);
    for call in [
        read(".ssh/config"),
        read(".aws/config.example"),
        create(".ssh/authorized_keys"),
    ] {
        assert_mentions(&server.refused(call, DENIED).message, &[CREDENTIALS]);
    }
    assert_eq!(server.content(read(".ssh/id.pub")), "public");
}

#[test]
fn what_a_dependency_ships_loads_and_can_be_removed_and_installed_again() {
    let fx = Fixture::new();
    for package in ["node_modules/pkg", ".venv/lib/python3/site-packages/pkg"] {
        fx.write(format!("{package}/.env"), format!("TOKEN={}\n", github_token()));
        fx.write(format!("{package}/.npmrc"), "_authToken=abc\n");
        fx.write(format!("{package}/test/server.key"), private_key());
        fx.write(format!("{package}/test/server.key.orig"), private_key());
    }
    let before = fx.names();
    let mut server = Server::exec(&fx, User::Root, &[]);
    assert_eq!(masks(&server.content(read("node_modules/pkg/.env"))).len(), 1);
    server
        .run("tar cf all.tar node_modules .venv && rm -rf node_modules .venv")
        .ok();
    assert_eq!(fx.names(), ["all.tar"]);
    server.run("tar xf all.tar && rm all.tar").ok();
    assert_eq!(fx.names(), before);
}

#[test]
fn a_secret_cannot_be_moved_to_where_the_guards_do_not_look() {
    let fx = Fixture::with_files(&[("app/.env", "TOKEN=abc\n"), ("node_modules/a", "")]);
    let mut server = Server::start(&fx);
    for call in [
        move_dir("app", "node_modules/app"),
        copy_dir("app", "node_modules/app"),
        move_file("app/.env", "app/.env.example"),
    ] {
        server.refused(call, DENIED);
    }
}

#[test]
fn a_link_neither_opens_a_secret_nor_makes_an_example_of_it() {
    let fx = Fixture::with_files(&[(".env", "TOKEN=abc\n"), ("shared/settings", "TOKEN=abc\n")]);
    fx.link("app/.env", "../shared/settings");
    let mut server = Server::exec(&fx, User::Root, &[]);
    server.run("ln -s .env .env.example && ln -s .env plain").ok();
    for path in [".env", ".env.example", "plain", "app/.env"] {
        server.refused(read(path), DENIED);
    }
    server.run("ln -s shared/settings .npmrc").refused(APPROVAL);
}
