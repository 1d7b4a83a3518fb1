//! The operator's settings for package managers reach a command, and their tokens do not.

use super::{SECRET, as_operator_with, assert_fails, assert_no_secret, confined, folder_of};
use crate::harness::exec::{User, command, on_host};
use crate::harness::{Fixture, assert_mentions, tree, utf8};

/// Makes the package `answer` in a folder outside the root, and returns that folder.
fn wheels(fx: &Fixture) -> String {
    let info = "../outside/source/answer-1.dist-info";
    fx.write("../outside/source/answer.py", "IS = 42");
    fx.write(
        format!("{info}/METADATA"),
        "Metadata-Version: 2.1\nName: answer\nVersion: 1\n",
    );
    fx.write(
        format!("{info}/WHEEL"),
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    fx.write(format!("{info}/RECORD"), "");
    on_host(
        fx,
        "../outside/source",
        "mkdir ../wheels; python3 -m zipfile -c ../wheels/answer-1-py3-none-any.whl *",
    );
    utf8(&fx.outside.join("wheels")).into()
}

#[test]
fn pip_and_uv_install_from_where_the_operator_does() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        let wheels = wheels(&fx);
        let index = format!("https://ada:{SECRET}@127.0.0.1:1/simple");
        let pip = format!(
            "\u{feff}[global]\r\n# {SECRET}\r\nNo_Index: true\r\nclient-cert =\r\n  {SECRET}\r\nindex-url = {index}\r\n\
             disable-pip-version-check = true\r\n[install]\r\nfind-links =\r\n  {wheels}\r\n"
        );
        fx.write(fx.home.join(".config/pip/pip.conf"), pip);
        let uv = format!("no-index = true\nfind-links = ['{wheels}']\n[pip]\nkeyring-provider = '{SECRET}'\n");
        fx.write(fx.home.join(".config/uv/uv.toml"), uv);
        let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &[&folder_of("uv")], &[]);
        server.run("pip install --target by-pip answer").ok();
        server.run("uv pip install --offline --target by-uv answer").ok();
        assert_eq!(
            [fx.text("by-pip/answer.py"), fx.text("by-uv/answer.py")],
            ["IS = 42"; 2]
        );
        assert_mentions(
            &server.run("pip config list").ok(),
            &["index-url='https://127.0.0.1:1/simple'"],
        );
        assert_fails(&mut server, "grep -r marked ~/.config");

        fx.write(fx.home.join(".config/uv/uv.toml"), "no-index = ");
        assert_mentions(
            server.run("uv pip install --offline answer").stderr(),
            &["uv.toml is not well formed"],
        );
    }
}

#[test]
fn npm_follows_the_operators_edits_until_the_agent_or_the_project_has_its_own_setting() {
    for (user, tier) in confined() {
        let fx = Fixture::with_files(&[
            ("own/package.json", "{}"),
            ("own/.npmrc", "registry=https://own.invalid/"),
        ]);
        let request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=ca -keyout ../outside/key";
        let certificate = format!("# Issuer: CN=ca\n{}", on_host(&fx, ".", request));
        let certificates = fx.write(fx.home.join("my certs/ca.pem"), &certificate);
        let neighbour = fx.write(fx.home.join("my certs/notes"), SECRET);
        let set_registry = |host: &str| {
            let text = format!(
                "registry = https://ada:{SECRET}@{host}/ ; {SECRET}\n//{host}/:_authToken={SECRET}\n_auth={SECRET}\n\
                 @corp:registry=\"https://corp.invalid/\"\ncafile=${{HOME}}/my certs/ca.pem\nupdate-notifier=false\n"
            );
            fx.write(fx.home.join(".npmrc"), text)
        };
        set_registry("a.invalid");
        let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &[&folder_of("npm")], &[]);
        let ran = server.run("npm config get registry @corp:registry cafile");
        assert_mentions(
            &ran.ok(),
            &["=https://a.invalid/", "=https://corp.invalid/", &certificates],
        );
        assert_eq!(server.run(&format!("cat '{certificates}'")).ok(), certificate);
        assert_fails(&mut server, &format!("cat '{neighbour}'"));
        assert_fails(&mut server, "grep marked ~/.npmrc");
        assert_eq!(
            server.run("cd own && npm config get registry").ok(),
            "https://own.invalid/\n"
        );

        std::fs::remove_file(set_registry("b.invalid")).unwrap();
        assert_fails(&mut server, "test -e ~/.npmrc");
        set_registry("b.invalid");
        assert_mentions(&server.run("cat ~/.npmrc").ok(), &["b.invalid"]);
        server.run("npm config set registry https://agent.invalid/").ok();
        set_registry("c.invalid");
        assert_eq!(server.run("npm config get registry").ok(), "https://agent.invalid/\n");
        server.run("rm ~/.npmrc").ok();
        assert_mentions(&server.run("cat ~/.npmrc").ok(), &["c.invalid"]);
    }
}

#[test]
fn the_files_of_yarn_pnpm_go_and_cargo_lose_their_tokens() {
    let fx = Fixture::new();
    let certificates = fx.write("../outside/ca.crt", "certificates");
    let yarn = format!(
        "npmAuthToken: {SECRET}\nnpmRegistryServer: 'https://{SECRET}@a.invalid'\nnpmRegistries:\n  //a: {{npmAuthIdent: {SECRET}}}\n\
         npmScopes:\n  corp:\n    npmAuthToken: {SECRET}\n    npmRegistryServer: https://b.invalid\n"
    );
    for (place, text) in [
        (".yarnrc.yml", yarn),
        (
            ".yarnrc",
            format!("\"@corp:registry\" \"https://{SECRET}@c.invalid\"\n_authToken {SECRET}\n"),
        ),
        (".config/pnpm/rc", format!("registry=https://d.invalid?key={SECRET}\n")),
        (
            ".config/go/env",
            format!("GOPROXY=https://ada:{SECRET}@e.invalid,direct\nGOAUTH={SECRET}\n"),
        ),
        (
            ".cargo/config.toml",
            format!("[http]\nproxy = 'ada:{SECRET}@f.invalid:1'\ncainfo = '{certificates}'\n"),
        ),
    ] {
        fx.write(fx.home.join(place), text);
    }
    let mut server = as_operator_with(&fx, User::Root, &[], &[&folder_of("cargo")], &[]);
    let yarn: serde_json::Value = serde_json::from_str(&server.run("cat ~/.yarnrc.yml").ok()).unwrap();
    let scopes = serde_json::json!({"corp": {"npmRegistryServer": "https://b.invalid"}});
    assert_eq!(
        yarn,
        serde_json::json!({"npmRegistryServer": "https://a.invalid", "npmScopes": scopes})
    );
    assert_eq!(
        server.run("cat ~/.yarnrc ~/.config/{pnpm/rc,go/env}").ok(),
        "\"@corp:registry\" \"https://c.invalid\"\nregistry=https://d.invalid\nGOPROXY=https://e.invalid,direct\n"
    );
    let ran = server.run(&format!("cat $CARGO_HOME/config.toml {certificates}"));
    assert_mentions(&ran.ok(), &["proxy = \"f.invalid:1\"", "\ncertificates"]);
}

#[test]
fn variables_for_an_index_or_certificates_pass_and_a_proxy_only_with_the_network() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        let certificates = fx.write("../outside/ca.crt", "certificates");
        let url = format!("https://ada:{SECRET}@127.0.0.1:1/");
        let options = format!("-Dhttps.proxyPort=1 -Dhttps.proxyPassword={SECRET}");
        let passed = [
            "PIP_INDEX_URL",
            "UV_DEFAULT_INDEX",
            "npm_config_registry",
            "GOPROXY",
            "CARGO_REGISTRIES_A_INDEX",
        ];
        let withheld = [
            "NPM_TOKEN",
            "UV_INDEX_A_PASSWORD",
            "npm_config__auth",
            "CARGO_REGISTRIES_A_TOKEN",
        ];
        let mut variables = vec![
            ("https_proxy", &*url),
            ("SSL_CERT_FILE", &certificates),
            ("MAVEN_OPTS", &options),
        ];
        variables.extend(passed.map(|name| (name, &*url)));
        variables.extend(withheld.map(|name| (name, SECRET)));
        let flags = ["--sandbox", tier, "--policy", "builtin:allow-all"];
        let mut server = as_operator_with(&fx, user, &flags, &[], &variables);
        let ran = server.run("env");
        for name in passed {
            assert_mentions(&ran.ok(), &[&format!("{name}=https://127.0.0.1:1/\n")]);
        }
        assert_mentions(&ran.ok(), &["MAVEN_OPTS=-Dhttps.proxyPort=1"]);
        assert!(!ran.stdout().contains("https_proxy=https://127.0.0.1:1/"));
        assert_no_secret(&ran);
        let with_network = command("printenv https_proxy").with("network", true);
        assert_eq!(server.execute(&with_network).ok(), "https://127.0.0.1:1/\n");
        assert_eq!(server.run("cat $SSL_CERT_FILE").ok(), "certificates");
    }
}

#[test]
fn a_link_in_the_kept_home_leads_no_copy_out_of_it() {
    let fx = Fixture::with_files(&[("../outside/f", "kept")]);
    let before = tree::snapshot(&fx.outside);
    let mut server = as_operator_with(&fx, User::Root, &[], &[], &[]);
    server
        .run(&format!(
            "ln -s {0} ~/.config && ln -s {0}/f ~/.npmrc",
            fx.outside.display()
        ))
        .ok();
    fx.write(fx.home.join(".npmrc"), "fund=false");
    fx.write(fx.home.join(".config/go/env"), "GOPROXY=off");
    server.run("rm ~/.config ~/.npmrc").ok();
    assert_eq!(tree::snapshot(&fx.outside), before);
    assert_eq!(
        server.run("cat ~/.npmrc ~/.config/go/env").ok(),
        "fund=false\nGOPROXY=off\n"
    );
}
