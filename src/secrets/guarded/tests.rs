use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cedar_policy::{Authorizer, Context, Decision, Entities, PolicySet, Request};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;

/// Letters and digits that depend only on `seed`.
fn made_up(seed: usize, length: usize) -> String {
    let blocks = (0..).map(|block| STANDARD.encode(Sha256::digest(format!("{seed} {block}"))));
    let characters = blocks.flat_map(String::into_bytes).filter(u8::is_ascii_alphanumeric);
    characters.take(length).map(char::from).collect()
}

fn block(label: &str) -> String {
    let body = [1, 2].map(|seed| made_up(seed, 64)).join("\n");
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
}

/// `RANDOM` stands for a made-up word.
fn filled(text: &str) -> String {
    text.replace("RANDOM", &made_up(0, 24))
}

fn is_closed(name: &str, bytes: &[u8]) -> bool {
    is_secret(&Detector::default(), &Path::new("/w").join(name), bytes, &[])
}

#[track_caller]
fn assert_judged(name: &str, open: &[&str], closed: &[&str]) {
    let mut wrong = Vec::from_iter(open.iter().filter(|text| is_closed(name, filled(text).as_bytes())));
    wrong.extend(closed.iter().filter(|text| !is_closed(name, filled(text).as_bytes())));
    assert!(wrong.is_empty(), "{name}: {wrong:#?}");
}

fn values(name: &str, text: &str) -> Vec<String> {
    let path = Path::new("/w").join(name);
    let values = secret_values(&Detector::default(), &path, filled(text).as_bytes(), &[]);
    let shown = |value| String::from_utf8(value).unwrap().replace(&filled("RANDOM"), "RANDOM");
    values.into_iter().map(shown).collect()
}

#[test]
fn options_counts_and_public_names_are_no_secrets() {
    let open = [
        "NODE_OPTIONS=--max-old-space-size=4096",
        "MAX_TOKENS=4096",
        "COMPOSE_PROFILES=dev,web",
        "RUST_LOG=info,sqlx=warn",
    ];
    assert_judged(".env", &open, &["JAVA_OPTS=-Ddb.password=hunter2", "MAX_TOKENS=RANDOM"]);
    let public = "S3_BUCKET=assets-RANDOM\nNEXT_PUBLIC_STRIPE_KEY=pk_test_RANDOM\n";
    assert_eq!(values(".env", public), [""; 0]);
    assert!(!has_guarded_name(Path::new("/w/.environment.md")));
}

#[test]
fn the_guarded_names_are_those_that_cedar_closes() {
    let rules: PolicySet = names::DEFAULT_POLICY.parse().unwrap();
    let is_denied = |path: &str| {
        let attributes = json!({"folded": path.to_lowercase(), "secret": true});
        let entry = json!([{"uid": {"type": "Entry", "id": "e"}, "attrs": attributes, "parents": []}]);
        let context = Context::from_json_value(json!({"approved": false, "for_command": false}), None).unwrap();
        let [agent, action, resource] =
            [r#"Agent::"a""#, r#"Action::"read""#, r#"Entry::"e""#].map(|uid| uid.parse().unwrap());
        let request = Request::new(agent, action, resource, context, None).unwrap();
        let entities = Entities::from_json_value(entry, None).unwrap();
        let response = stacker::grow(64 << 20, || {
            Authorizer::new().is_authorized(&request, &rules, &entities)
        });
        assert_eq!(response.diagnostics().errors().count(), 0);
        response.decision() == Decision::Deny
    };
    let secret_rules = names::DEFAULT_POLICY.split("@id(\"code-").next().unwrap();
    let patterns = secret_rules
        .split(" like \"")
        .skip(1)
        .filter_map(|rest| rest.split('"').next());
    let mut counts = HashMap::new();
    for pattern in patterns.collect::<BTreeSet<_>>() {
        let bare = pattern.replace('*', "");
        let variants = [
            format!("{bare}.bak"),
            format!("{bare}/.env"),
            format!("/a.key.{bare}"),
            pattern.replace('*', "X/y"),
            bare,
        ];
        for path in variants.map(|path| format!("/{}", path.trim_start_matches('/'))) {
            let is_guarded = has_guarded_name(path.as_ref());
            assert_eq!(is_guarded, is_denied(&path), "{path}");
            *counts.entry(is_guarded).or_insert(0) += 1;
        }
    }
    assert!(counts[&true] > 100 && counts[&false] > 100, "{counts:?}");
    assert!(has_guarded_name("terraform.tf\u{17f}tate".as_ref()));
}

#[test]
fn an_env_file_is_open_only_if_each_line_is_plainly_harmless() {
    let open = [
        "",
        "PORT=3000\nDEBUG=true\nNODE_ENV=development\nWORKERS = 4\n",
        "# Get an API key from the dashboard.\nAPI_KEY=\nSECRET=''\nTOKEN= # ask the team\n",
        "# Generate the secret with: openssl rand -base64 32\n# PORT=8080\n",
        "export API=http://localhost:8080/api/v1 # the backend\nREDIS_URL=redis://127.0.0.1:6379/0",
        "API_KEY=your-api-key-here\nDB_PASSWORD=changeme\nTOKEN=<token>\nOPENAI_KEY=sk-...",
        "TOKEN=${CI_TOKEN}\nPASSWORD=$DB_PASSWORD\nPORT=${PORT:-3000}\nDB_URL=postgres://${U}:${P}@localhost/app",
        "FLASK_APP=app.py\nAPP_NAME=\"My Shop\"\nTOKEN_TTL=3600\nAWS_REGION=eu-west-1\nPYTHONDONTWRITEBYTECODE=1",
        "VITE_API_URL=https://api.example.com/v2\nUSE_AUTH=false\nTLS_KEY_PATH=./certs/server.key",
    ];
    let closed = [
        "API_KEY=abc",
        "SECRET=1",
        "KEY=1",
        "DB_PASSWORD=hunter2",
        "PASSWORD_DB=hunter2",
        "FOO=hunter2",
        "PASSWORD=test",
        "PASSWORD=change-RANDOM",
        "FOO=RANDOM",
        "APP_NAME=RANDOM",
        "secret",
        "RANDOM=",
        "PORT=3000\nthis line does not parse",
        "PORT=3000 TOKEN=abc",
        "PORT=\"3000\" TOKEN=abc",
        "NAME=\"never closed\nPORT=1",
        "# API_KEY=abc",
        "PORT=3000 # password: hunter2",
        "# the password is hunter2",
        "# RANDOM",
        "PASSWORD=#abc",
        "PASSWORD=$ecret9",
        "PASSWORD=${PASSWORD:-hunter2}",
        "DATABASE_URL=postgres://app:hunter2@localhost/app",
        "API_URL=http://localhost/?token=abc",
        "SENTRY_URL=https://RANDOM@sentry.example.com/1",
        "WEBHOOK_URL=https://chat.internal/a/b",
        "NOTE=\"one\nRANDOM\"",
    ];
    assert_judged(".env", &open, &closed);
    let direnv = "use flake\nlayout python3\nPATH_add bin\nexport PATH=$PWD/bin:$PATH\ndotenv_if_exists\n";
    assert_judged(
        ".envrc",
        &[direnv],
        &["use flake\nexport TOKEN=abc", "if true; then export TOKEN=abc; fi"],
    );
}

#[test]
fn a_random_value_is_doubted_under_any_name() {
    let missed = (0..2000).filter(|seed| !words::is_random(&made_up(*seed, 20)));
    assert_eq!(missed.count(), 0);
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let saved = |text: &str| {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        [
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.replace('\n', "\r").into_bytes(),
            marked.into_bytes(),
        ]
    };
    for bytes in saved("PORT=3000\n# A note.\nDEBUG=1\n") {
        assert!(!is_closed(".env", &bytes), "{bytes:?}");
    }
    let values = |bytes: &[u8]| secret_values(&Detector::default(), "/w/.env".as_ref(), bytes, &[]);
    for bytes in saved("# A note.\nPASSWORD=hunter2\nPORT=1\n") {
        assert_eq!(values(&bytes), [b"hunter2"]);
    }
    assert!(values(b"PASSWORD=caf\xe9-noir\n").contains(&b"caf\xe9-noir".into()));
}

#[test]
fn a_line_of_an_example_is_harmless() {
    let example = [b"DB_PASSWORD=hunter2\r\nodd line\r\n".to_vec()];
    let is_closed = |text: &str| is_secret(&Detector::default(), "/w/.env".as_ref(), text.as_bytes(), &example);
    assert!(!is_closed("odd line\nexport DB_PASSWORD=\"hunter2\"\nPORT=1\n"));
    assert!(is_closed("DB_PASSWORD=hunter3\n"));
    assert!(is_closed("ROOT_PASSWORD=hunter2\n"));
    for name in [".env.local", "prod.env", "terraform.tfvars"] {
        let examples = example_names(&Path::new("/w").join(name));
        assert!(examples.contains(&format!("{name}.example")));
        assert!(examples.iter().all(|example| is_example(example.as_ref())));
    }
}

#[test]
fn a_key_file_is_open_only_if_all_of_it_is_public() {
    let certificate = block("CERTIFICATE");
    let bundle =
        format!("# Label: \"Private Root 2\"\n# Serial: 48357032784597\nA Root\n======\n{certificate}\n{certificate}");
    let open = [
        "",
        &bundle,
        &block("CERTIFICATE REQUEST"),
        &block("PUBLIC KEY"),
        "ssh-ed25519 AAAARANDOM me@host\n",
    ];
    let closed = [
        block("PRIVATE KEY"),
        certificate.clone() + &block("EC PRIVATE KEY"),
        certificate.clone() + "RANDOM\n",
        certificate.replace("END", "EN"),
        "# x".into(),
    ];
    assert_judged("server.pem", &open, &closed.each_ref().map(String::as_str));
    assert_judged(
        "Talk.key",
        &["PK\x03\x04\x14\0Index/Document.iwa"],
        &["RANDOM", "\x01\x02\x03", "A=1"],
    );
    assert_judged("store.p12", &[], &["PK\x03\x04"]);
}

#[test]
fn a_tools_settings_are_judged_by_their_values() {
    let npmrc = "ignore-scripts=true\nalways-auth=true\n@acme:registry=https://npm.acme.dev/\nnode-linker=hoisted\n\
                 public-hoist-pattern[]=*eslint*\nsave-prefix=~\n; A note.\n//npm.acme.dev/:_authToken=${NPM_TOKEN}\n";
    assert_judged(
        ".npmrc",
        &[npmrc],
        &[
            "//npm.acme.dev/:_authToken=abc",
            "registry=https://npm.acme.dev/RANDOM/",
        ],
    );
    assert_judged(
        ".pypirc",
        &["[pypi]\nusername = __token__\n"],
        &["[pypi]\npassword: hunter2\n"],
    );
    let variables = "region = \"eu-west-1\" // A note.\nsizes = [\"t3.micro\", 2]\ntags = { Team = \"web\" }\n";
    let closed = [
        "db_password = \"abc\"",
        "passwords = { alice = \"abc\" }",
        "a = <<E\nRANDOM\nE\n",
        "a = \"open",
    ];
    assert_judged("prod.tfvars", &[variables], &closed);
    let state = r#"{"version": 4, "lineage": "", "outputs": {}, "resources": [], "check_results": null}"#;
    assert_judged(
        "terraform.tfstate",
        &[state],
        &[r#"{"outputs": {"a": {"value": "abc"}}}"#, "{"],
    );
    let maven = |password: &str| {
        format!(
            "<?xml version=\"1.0\"?><settings><server><id>a</id><password>{password}</password></server></settings>"
        )
    };
    assert_judged(".m2/settings.xml", &[&maven("${env.PASSWORD}")], &[&maven("abc")]);
    let kubeconfig = |user: &str| {
        let authority = STANDARD.encode(block("CERTIFICATE"));
        let cluster = format!("{{server: 'https://k8s.acme.dev:6443', certificate-authority-data: {authority}}}");
        format!("apiVersion: v1\nkind: Config\nclusters:\n- cluster: {cluster}\nusers:\n- user: {user}\n")
    };
    let closed = [
        "{token: abc}",
        "{exec: {args: [--client-secret, abc]}}",
        "{exec: {env: [{name: PASSWORD, value: abc}]}}",
    ];
    let closed = closed.map(kubeconfig);
    let open = kubeconfig("{exec: {command: aws, args: [eks, get-token]}}");
    assert_judged("kubeconfig", &[&open], &closed.each_ref().map(String::as_str));
}

#[test]
fn a_file_of_secrets_is_judged_by_its_values() {
    let chart = "{{- if .Values.on }}\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ include \"app.name\" . }}\n\
                 data:\n  db: {{ .Values.db | b64enc }}\n{{- end }}\n";
    let external = "apiVersion: v1\nkind: ExternalSecret\nspec:\n  data:\n  - secretKey: db\n";
    let closed = [
        "wifi: open sesame",
        "a: [",
        "# token: abc",
        "hunter2",
        &chart.replace(".Values.db", "\"abc\""),
    ];
    assert_judged(
        "secrets.yaml",
        &["---\n", "password:\nport: 1\n", chart, external],
        &closed,
    );
    let closed = [
        r#"{"token": "abc", "token": ""}"#,
        r#"{"RANDOM": 1}"#,
        &"[".repeat(100_000),
    ];
    assert_judged(
        "credentials.json",
        &["{}", r#"{"password": null} // Fill in."#],
        &closed,
    );
    let closed = ["[db]\npassword = 'abc'", &format!("a = {}", "[".repeat(100_000))];
    assert_judged("secrets.toml", &["[db]\nport = 5432"], &closed);
    let schema = "type: object\nproperties:\n  password: {type: string, description: What the user typed}\n";
    assert_judged("UserCredentials.yaml", &[schema], &[]);
    assert_judged("secrets/db_password", &[], &["hunter2", "#hunter2"]);
    assert_judged("secrets/Makefile", &["all:\n\tcc a.c\n"], &[]);
}

#[test]
fn the_values_are_what_a_program_gets() {
    let pair = STANDARD.encode("me:hunter2");
    for (name, text, expected) in [
        (
            ".env",
            "export A='hunter2' # A note.\nPORT=1\nB=RANDOM",
            &["RANDOM", "hunter2"][..],
        ),
        (".env", r#"PASSWORD="a\"b""#, &["a\"b"]),
        (
            ".env",
            "DB_URL=pg://me:p%40ss@db/app",
            &["p%40ss", "p@ss", "pg://me:p%40ss@db/app"],
        ),
        (".env", "AUTH=\"Bearer RANDOM\"", &["RANDOM"]),
        ("a.json", r#"{"password": "caf\u00e9"}"#, &["café"]),
        (
            ".docker/config.json",
            &format!(r#"{{"auths": {{"a": {{"auth": "{pair}"}}}}}}"#),
            &[&pair, "hunter2"],
        ),
        (".netrc", "machine a.example login me password hunter2", &["hunter2"]),
        (".pgpass", r"db:5432:*:me:a\:b", &["a:b"]),
        (
            ".aws/credentials",
            "[default]\naws_secret_access_key = RANDOM\n",
            &["RANDOM"],
        ),
        ("token", "RANDOM\n", &["RANDOM"]),
        (".vault_pass", "open sesame\n", &["open sesame"]),
    ] {
        let values = values(name, text);
        assert!(
            expected.iter().all(|value| values.iter().any(|found| found == value)),
            "{text}: {values:?}"
        );
    }
    let key = block("PRIVATE KEY");
    let body = BTreeSet::from([made_up(1, 64), made_up(2, 64)]);
    for (name, text) in [
        ("deploy", key.clone()),
        (".env", format!("KEY=\"{key}\"")),
        ("a.json", json!({"key": key}).to_string()),
    ] {
        assert_eq!(BTreeSet::from_iter(values(name, &text)), body, "{name}");
    }
}

#[test]
fn names_hosts_and_ids_are_no_values() {
    let env = "DB_HOST=db.internal\nPEER=a1b2c3d4e5.example.com\nCLIENT_ID=RANDOM\nROLE=arn:aws:iam::123456789012:role/app\nPIN=4711";
    assert_eq!(values(".env", env), ["4711"]);
    let attributes = json!({"id": "RANDOM", "bucket": "acme-assets", "acl": "private", "password": "hunter2"});
    let state = json!({"resources": [{"type": "aws_s3_bucket", "name": "assets", "attributes": attributes}]});
    assert_eq!(values("terraform.tfstate", &state.to_string()), ["hunter2"]);
}

#[test]
fn the_ids_of_resources_are_no_values() {
    let ami = format!("ami-{}", &hex::encode(Sha256::digest("ami"))[..17]);
    assert_judged(
        "a.tfvars",
        &[&format!("ami = \"{ami}\"")],
        &[&format!("token = \"{ami}\"")],
    );
    let ids = format!("BASE={ami}\nPRO=price_1{}\nIMAGE_TAG=v2-RANDOM\n", made_up(1, 23));
    assert_eq!(values(".env", &ids), [""; 0]);
}

#[test]
fn the_part_of_a_value_that_a_shell_would_run_is_a_value() {
    assert_eq!(values(".env", "DB_PASSWORD=ab&RANDOM"), ["ab&RANDOM", "RANDOM"]);
}
