//! What counts as a secret, what is left alone, and the operator's own rules.
//!
//! In a case, `«` and `»` enclose what must be masked, and `<a36>` stands for 36 characters drawn from an alphabet.

use std::cell::Cell;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::{Captures, Regex};

use super::{github_token, masks, random_word};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions, refused_start};

const ANY_FORMAT: &str = "a.txt a.py a.yaml a.json a.sh a.c";

/// Draws the same characters on every run.
fn filled(case: &str) -> String {
    thread_local!(static STATE: Cell<u64> = const { Cell::new(1) });
    let draw = |alphabet: &str| {
        STATE.set(STATE.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        char::from(alphabet.as_bytes()[(STATE.get() >> 33) as usize % alphabet.len()])
    };
    let fill = |found: &Captures| -> String {
        let alphabet = match &found[1] {
            "a" => "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789",
            "d" => "0123456789",
            "h" => "0123456789abcdef",
            "s" => "abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)",
            _ => "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
        };
        (0..found[2].parse().unwrap()).map(|_| draw(alphabet)).collect()
    };
    Regex::new("<([adhsU])([0-9]+)>")
        .unwrap()
        .replace_all(case, fill)
        .into()
}

/// Reads each case under each of `names`.
#[track_caller]
fn check(names: &str, cases: &[impl AsRef<str>]) {
    let fx = Fixture::new();
    let mut server = Server::with_flags(&fx, &[]);
    let marked = Regex::new("«[^»]*»").unwrap();
    let mut wrong = Vec::new();
    for case in cases {
        let case = filled(case.as_ref());
        for name in names.split(' ') {
            fx.write(name, case.replace(['«', '»'], ""));
            let shown = server.content(read(name));
            let shown = masks(&shown)
                .iter()
                .fold(shown.clone(), |text, mask| text.replace(mask, "#"));
            let expected = marked.replace_all(&case, "#");
            if shown.trim_start_matches('\u{feff}') != expected.trim_start_matches('\u{feff}') {
                wrong.push(format!("{name}: {case:?} is shown as {shown:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn key(label: &str, line_start: &str, line_end: &str) -> String {
    let edge = |edge| format!("-----{edge} {label}-----");
    let lines = [&edge("BEGIN"), "«<a64>»", "«<a64>»", "«<a10>==»", &edge("END")];
    lines.map(|line| format!("{line_start}{line}{line_end}")).concat()
}

#[test]
fn tokens_are_known_by_their_shape_in_any_file() {
    let cases = [
        "«ghp_<a36>» «github_pat_<a22>_<a59>» «glpat-<a20>» «npm_<a36>»",
        "«sk-<a48>» «sk-proj-<a100>» «sk-ant-api03-<a93>AA» «hf_<a34>» «AIza<a35>»",
        "«sk_live_<a24>» «xoxb-<d12>-<d13>-<a24>» «SG.<a22>.<a43>» «<d10>:AA<a33>»",
        "«eyJ<a20>.eyJ<a60>.<a43>» «AGE-SECRET-KEY-1<U58>»",
        "https://hooks.slack.com/services/T<U8>/B<U8>/«<a24>»",
        "«AKIA<U16>»,«<a18>/<a21>»",
        "new Datadog('«<h32>»')",
        "glued«ghp_<a36>» \\n«AKIA<U16>» %3D«AKIA<U16>» \x1b[31m«AKIA<U16>»",
    ];
    check(ANY_FORMAT, &cases);
}

#[test]
fn the_body_of_a_private_key_is_masked_however_it_is_embedded() {
    let rsa = "RSA PRIVATE KEY";
    let plain = filled(&key(rsa, "", "\n")).replace(['«', '»'], "");
    let cases = [
        key("PRIVATE KEY", "", "\n"),
        key("OPENSSH PRIVATE KEY", "    ", "\r\n"),
        key("PGP PRIVATE KEY BLOCK", "", "\r"),
        key(rsa, "", "\\n"),
        key(rsa, "", " "),
        key(rsa, "  \"", "\\n\" +\n"),
        key(rsa, "+", "\n"),
        key(rsa, "-", "\n"),
        key(rsa, "keys/id.pem:12:", "\n"),
        key(rsa, "    ", "\n").split_once('\n').unwrap().1.into(),
        format!("client-key-data: «{}»\n", STANDARD.encode(plain)),
        "Private-Lines: 2\n«<a64>»\n«<a12>»\nPrivate-MAC: <h40>\n".into(),
        r#"{"kty":"EC","x":"<a43>","d":"«<a43>»"}"#.into(),
        key("CERTIFICATE", "", "\n").replace(['«', '»'], ""),
        format!(
            "if text.startswith('-----BEGIN {rsa}-----'):\n    return load_private_key_from_the_file_system(text)\n"
        ),
    ];
    check(ANY_FORMAT, &cases);
}

#[test]
fn passwords_are_known_in_urls_headers_and_connection_strings() {
    let basic = format!("\"Authorization\": \"Basic «{}»\"", STANDARD.encode("bob:hunter2"));
    let cases = [
        "postgres://app:«hunter2»@db:5432/app redis://:«p@ssw0rd9Q»@cache",
        "https://«<h40>»@github.com/a/b https://host/x?access_token=«<a32>»&page=2",
        "bob:«hunter2»@tcp(db)/app",
        "curl -H \"Authorization: Bearer «<a30>»\" -H 'X-Api-Key: «<a30>»' -u bob:«hunter2» host",
        &basic,
        "Cookie: theme=dark; sid=«<a32>»; lang=en",
        "mysql -u root -p«hunter2» app",
        "app --password=«hunter22» -v",
        r#"["CMD","mysqladmin","ping","-p«hunter2»"] docker run --name mysql -p3306:3306"#,
        "[\"--api-key\",\"«<a32>»\",\n  \"--token\",\n  \"«<a32>»\"]",
        "get(url, auth=(\"bob\", \"«<a20>»\"))",
        "\"Server=db;Database=app;User Id=sa;Password=«Tr0ub4dor»;\"",
        "\"jdbc:mysql://db/app?user=a&password=«swordfish»&x=1\"",
        "\"host=db user=a password=«swordfish» dbname=app\"",
    ];
    check(ANY_FORMAT, &cases);
}

#[test]
fn settings_are_known_in_their_own_format_and_where_they_are_quoted() {
    let yaml = [
        "\u{feff}password: «swordfish»\r\nport: 80\r\n",
        "db:\r  Password: «<a6>é<a6>» # old\r",
        "  - DB_PASSWORD=«swordfish»\n",
        "- name: DB_PASSWORD\n  value: «hunter2»\n",
        "token: «<h32>»",
        "api_keys:\n  - «<a24>»\n  - \"«<a24>»\"\nsecrets:\n  - db_password\n",
        "args:\n  - --api-key\n  - «<a24>»\n",
        "password: |\n  «<a20>»\nport: 80\n",
        "url: ${DB_PASSWORD:-«hunter2»}",
        "DB_PASSWORD: \"${PW:-«hunter2»}\"\nsecretKey: postgres-password\n",
        "data:\n  a: «<a8>»\n  b: \"«<a8>»\"\nkind: Secret\n---\nkind: ConfigMap\ndata:\n  a: <a8>\n",
        "---\ntitle: Notes\napi_key: «<a24>»\n---\n",
    ];
    check("a.yaml a.yaml.bak a.md a.txt", &yaml);
    check(
        "a.yaml",
        &[
            "password: «correct horse battery staple»",
            "db: {user: a, password: «swordfish»}",
        ],
    );
    check(
        "a.ini a.properties a.txt",
        &["password = «hunter2»", "db.password=«swordfish»"],
    );
    check("redis.conf a.txt", &["port 6379\nrequirepass «swordfish»\n"]);
    let shell = [
        "DB_PASSWORD=«x7$Kp!2m@Qz#9&Lw»\n",
        "export API_KEY=\"«abc9xyz77»\"",
        "PGPASSWORD=«hunter2» psql -h db",
        "ENV API_TOKEN «<a20>»",
        "STRIPE_KEY=«<a30>»",
    ];
    check("a.sh Dockerfile a.txt", &shell);
    let json = [
        r#"{"password": "«swordfish»", "apiKey":"«<a20>»"}"#,
        r#"{\"password\":\"«hunter2»\"}"#,
        r#"{"Jwt":{"Key":"«<a40>»"}}"#,
        r#"{"data":{"a":"«<a8>»"},"kind":"Secret"}"#,
    ];
    check("a.json a.txt", &json);
    let xml = [
        "<password>«hunter2»</password>",
        r#"<add key="DbPassword" value="«hunter2»"/>"#,
        "<key>API_KEY</key>\n<string>«<a24>»</string>",
    ];
    check("a.xml a.txt", &xml);
    let variable = "variable \"db_password\" {\n  type = string\n  default = \"«hunter2»\"\n}";
    check("a.tf a.toml", &["password = \"«swordfish»\"", variable]);
    let output = [
        "conf/a.yaml:3:  password: «swordfish»\na.py:3:    password = something\n",
        "-  password: «swordfish»\n+  password: «hunter2»\n",
        "3:SECRET_KEY = '«<s34>»\n4:DEBUG = True\n",
        "     3\tpassword: «swordfish»",
        "machine host login bob password «swordfish»",
    ];
    check("a.txt", &output);
}

#[test]
fn in_code_only_a_literal_that_is_plainly_a_secret_is_masked() {
    let cases = [
        "SECRET_KEY = '«django-insecure-<s50>»'",
        "api_key: str = \"«<a30>»\"",
        "os.getenv(\"SECRET_KEY\", \"«<a30>»\")",
        "SECRET_KEY = env(\"DJANGO_SECRET_KEY\", default=\"«<s50>»\")",
        "SECRET_KEY = config(\n    'KEY',\n    default='«<s50>»',\n)",
        "A_PASSWORD = os.environ.get('EMAIL_PW', '«Gr4f4naAdm1nc»')",
        "  password: process.env.DB_PW || '«Gr4f4naAdm1nc»',\n  secret: env['S'] ?? \"«<a30>»\",",
        "db_password: str = Field(default=\"«Gr4f4naAdm1nc»\")",
        "password = os.getenv('PW', '')\npassword = ask('pw', 'Try2again')\ntoken = args.token or 'none'",
        "#define API_KEY \"«<a32>»\"",
        "password = \"«Tr0ub4dor&3»\"",
        "password = args.password\nself.password = password\n    password: str\ntoken = get_token()",
        "connect(host=h, password=pw)\nprint(\"password=\" + pw + \"&\")",
        "auth = f\"{user}:{password}\"\nshow(ok ? \"PASS\" : \"FAILED\")\n.setkey = crc32c_setkey,",
        "PASSWORD_FIELD = \"password\"\ntoken = \"identifier\"",
    ];
    check("a.py a.js a.txt", &cases);
}

#[test]
fn references_placeholders_hashes_and_ordinary_output_are_left_alone() {
    let blanked = format!("ghp_{} AKIA<U9>EXAMPLE", "x".repeat(36));
    let cases = [
        "password: changeme\napi_key: \"your-key-here\"\ntoken: <token>\nsecret: xxxxxxxx",
        "password: \"${PASSWORD}\"\npassword: {{ password }}\npassword = os.environ[\"PASSWORD\"]",
        "postgres://user:password@localhost/db postgres://u:${PW}@db https://registry.test:443/@babel/core",
        r#"{"gen:secret":"openssl rand -hex 32", "confirmPassword":"Confirm"}"#,
        "change_password: users#change\nreset_password = app.cli:reset\nsecret: my-tls-secret",
        "Authorization: Bearer $TOKEN\nsecret: \"app-${ENV}-${REGION}\"",
        &blanked,
        "sha256 = \"<h64>\"\nid: <h8>-<h4>-<h4>-<h4>-<h12>\nuses: datadog/action@<h40>\npublic_key: <a44>",
        "password_file: /run/secrets/db\nmax_tokens: 4096\nid-token: write\nPWD=/home/bob",
        r#"{"password": "Password", "forgotPassword": "Forgot your password?", "auth-token": "^1.0.2"}"#,
        "# pass 1234\nerror: invalid token: expired\ndocker run -u 1000:1000 -p 80:80",
    ];
    check(ANY_FORMAT, &cases);
    check("a.txt", &["--- PASS: TestLogin2 (0.00s)\nPASS: test1\n"]);
    check(
        "a.js",
        &[r#"{"pass": "ドキュメントには少なくとも1つのmainランドマークがあります"}"#],
    );
    check("locales/de.json", &[r#"{"password": "Geheimwort"}"#]);
    let lock = r#"{"resolved": "https://ci:«<a20>»@host/a.tgz", "integrity": "sha512-<a86>==", "token": "<a30>"}"#;
    check("package-lock.json yarn.lock", &[lock]);
}

const OWN_RULES: &str = "\
[acme-token]
pattern = 'acme_[A-Za-z0-9]{8}'

[door-code]
pattern = 'code (?<secret>[0-9]{4})'
near = ['Door']
";

#[test]
fn an_operator_adds_rules_in_a_file_that_no_agent_can_touch() {
    let text = format!("acme_{}\nexit code 1234\nDOOR: code 4711\n", random_word(8));
    let fx = Fixture::with_files(&[("a.txt", &text)]);
    let rules = fx.write("rules.toml", format!("\u{feff}{}", OWN_RULES.replace('\n', "\r\n")));
    let mut server = Server::with_flags(&fx, &["--secret-rules", &rules]);
    let shown = server.content(read("a.txt"));
    assert_eq!(masks(&shown).len(), 2, "{shown}");
    assert_mentions(
        &shown,
        &["[secret:acme-token:", "exit code 1234", "code [secret:door-code:"],
    );
    server.refused(write("rules.toml", "#"), DENIED);
    server.refused(delete("rules.toml"), DENIED);
}

#[test]
fn a_rule_that_is_switched_off_finds_nothing_and_the_start_says_so() {
    let token = github_token();
    let text = format!("{token}\npassword: hunter2\npostgres://app:swordfish@db\n");
    let fx = Fixture::with_files(&[("a.yaml", &text)]);
    let config = fx.write(
        fx.base.join("config.json"),
        r#"{"without_secret_rule": ["GitHub-Token", "password"]}"#,
    );
    let mut server = Server::with_flags(&fx, &["--config", &config]);
    assert_mentions(
        &server.content(read("a.yaml")),
        &[&token, "hunter2", "[secret:url-password:"],
    );
    assert_mentions(&server.stderr(), &["secret rules are off: github-token, password"]);

    let said = refused_start(fx.command(&["--without-secret-rule", "github"]));
    assert_mentions(&said, &["no secret rule \"github\"", "github-token"]);
}

#[test]
fn a_bad_rule_stops_the_start_with_its_line_and_the_next_step() {
    let fx = Fixture::new();
    for (rule, line, next_step) in [
        ("[a]\npattern = \"\\w+\"", 8, "single quotes"),
        ("[a]\npattern = \"\\babcd\"", 8, "single quotes"),
        ("[a]\npatern = 'abcd'", 8, "expected one of `pattern`"),
        ("[a]\npattern = 'abcd('", 8, "unclosed group"),
        ("[a]\npattern = 'a*'", 8, "least length"),
        ("[a]\npattern = '^abcd$'", 8, "(?mR)"),
        ("[a]\npattern = '(?<value>abcd)'", 8, "\"secret\""),
        ("[My_Rule]\npattern = 'abcd'", 7, "a-z"),
        ("[jwt]\npattern = 'abcd'", 7, "--without-secret-rule jwt"),
    ] {
        let rules = fx.write(fx.base.join("rules.toml"), format!("{OWN_RULES}{rule}"));
        let said = refused_start(fx.command(&["--secret-rules", &rules]));
        assert_mentions(&said, &[&format!("{rules}:{line}: "), next_step]);
    }
    let empty = fx.write(fx.base.join("rules.toml"), "");
    assert_mentions(
        &refused_start(fx.command(&["--secret-rules", &empty])),
        &["has no rules"],
    );
    let said = refused_start(fx.command(&["--secret-rules", "missing.toml"]));
    assert_mentions(&said, &["missing.toml", "Name a TOML file"]);
}

#[test]
fn a_generated_password_with_a_space_is_no_sentence() {
    let cases = ["password: '«a #<a24>»'\n", "password: \"«x <a16> <a16>»\"\n"];
    check("a.yaml", &[cases; 20].concat());
    check("a.yaml", &["password: 'must be 8-20 characters (a-z, 0-9)'\n"]);
}
