//! Chooses how a file is read and how strictly it is judged, by its name or else by how it begins.

use std::path::Path;

use super::field::{Field, Fields};
use super::judge::Strictness;
use super::names::{folded_name, folded_path, is_env_name, is_like};
use super::{lines, markup, pem, trees};

/// The paths of files that are mostly a tool's settings.
const SETTINGS: [&str; 14] = [
    "*.tfvars*",
    "*/.npmrc*",
    "*/.pypirc*",
    "*terraform*rc",
    "*kubeconfig*",
    "*/.kube/*",
    "*/.docker/config.json*",
    "*/hosts.yml",
    "*/settings.xml",
    "*/gradle.properties",
    "*/.my.cnf",
    "*/.s3cfg",
    "*/.boto",
    "*/rclone.conf",
];

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Env,
    Envrc,
    Ini,
    Json,
    Yaml,
    Toml,
    Hcl,
    Xml,
    Netrc,
    Pgpass,
    /// Keys, certificates, and text with no structure.
    Opaque,
}

pub(super) struct Layout {
    syntax: Syntax,
    strictness: Strictness,
}

impl Layout {
    pub(super) fn of(path: &Path, text: &str) -> Self {
        let name = folded_name(path);
        let path = folded_path(path);
        let named = Syntax::by_name(&name);
        let is_env = matches!(named, Some(Syntax::Env | Syntax::Envrc));
        let is_script = named.is_none() && text.starts_with("#!/");
        // A folder named `secrets` may be a package of source code.
        let is_among_sources = path.contains("/secrets/")
            && [
                "makefile",
                "dockerfile",
                "build",
                "owners",
                "license",
                "readme",
                "cmakelists.txt",
                "requirements.txt",
            ]
            .contains(&name.as_str());
        let strictness = if is_script || is_among_sources {
            Strictness::FindingsOnly
        } else if name.contains(".tfstate") {
            Strictness::State
        } else if !is_env && !name.contains("secret") && SETTINGS.iter().any(|pattern| is_like(&path, pattern)) {
            Strictness::Settings
        } else {
            Strictness::Secrets
        };
        Self {
            syntax: named.unwrap_or_else(|| Syntax::by_start(text)),
            strictness,
        }
    }

    pub(super) fn read(&self, text: &str) -> Vec<Field> {
        let mut fields = Fields::default();
        if self.syntax.read(text, &mut fields).is_none() {
            // The file is secret, and its lines still give most of its values.
            fields.unparsed("");
            lines::read_ini(text, &mut fields);
        }
        fields.0
    }

    /// A JSON Schema and a Kubernetes manifest say what they are. A schema, or an `ExternalSecret`, only names secrets.
    pub(super) fn strictness(&self, fields: &[Field]) -> Strictness {
        let values_of = |wanted: &'static str| {
            fields.iter().filter_map(move |field| match field {
                Field::Value { name, text } if &*name.text == wanted => Some(text.as_str()),
                _ => None,
            })
        };
        let only_names_secrets = |kind: &str| {
            ["ExternalSecret", "SealedSecret", "SecretStore", "SecretProviderClass"]
                .iter()
                .any(|known| kind.ends_with(known))
        };
        let has_properties = fields.contains(&Field::Remark("properties".into()));
        if has_properties && values_of("type").any(|name| name == "object") {
            Strictness::FindingsOnly
        } else if values_of("apiVersion").next().is_none() || values_of("kind").next().is_none() {
            self.strictness
        } else if values_of("kind").all(only_names_secrets) {
            Strictness::FindingsOnly
        } else if values_of("kind").all(|kind| matches!(kind, "Secret" | "Config")) {
            Strictness::Settings
        } else {
            self.strictness
        }
    }
}

impl Syntax {
    /// The last part of the name that says something counts, so a backup is read like its original.
    fn by_name(name: &str) -> Option<Self> {
        let by_part = |part: &str| match part {
            "json" | "tfstate" | "dockercfg" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            "toml" => Some(Self::Toml),
            "tfvars" | "hcl" | "terraformrc" | "tfrc" => Some(Self::Hcl),
            "xml" => Some(Self::Xml),
            "netrc" | "_netrc" => Some(Self::Netrc),
            "pgpass" => Some(Self::Pgpass),
            "envrc" => Some(Self::Envrc),
            "env" => Some(Self::Env),
            "npmrc" | "ini" | "properties" => Some(Self::Ini),
            "pem" | "key" | "p8" | "pk8" | "p12" | "pfx" | "jks" | "keystore" | "ppk" => Some(Self::Opaque),
            _ if part.starts_with("id_") || part.starts_with("vault_pass") => Some(Self::Opaque),
            _ => None,
        };
        let syntax = name.trim_end_matches('~').rsplit('.').find_map(by_part);
        syntax.or_else(|| is_env_name(name).then_some(Self::Env))
    }

    fn by_start(text: &str) -> Self {
        let text = text.trim();
        if text.starts_with('{') {
            Self::Json
        } else if text.starts_with('<') {
            Self::Xml
        } else if text.starts_with("-----BEGIN") || !text.contains(char::is_whitespace) && !text.contains('=') {
            Self::Opaque
        } else if text.starts_with("---") || text.lines().any(|line| line.starts_with("apiVersion:")) {
            Self::Yaml
        } else {
            Self::Ini
        }
    }

    /// Returns `None` if the text does not parse as a whole.
    fn read(self, text: &str, fields: &mut Fields) -> Option<()> {
        match self {
            Self::Json => return trees::read_json(text, fields),
            Self::Yaml => return trees::read_yaml(text, fields),
            Self::Toml => return trees::read_toml(text, fields),
            Self::Hcl => return markup::read_hcl(text, fields),
            Self::Xml => markup::read_xml(text, fields),
            Self::Env => lines::read_env(text, fields),
            Self::Envrc => lines::read_envrc(text, fields),
            Self::Ini => lines::read_ini(text, fields),
            Self::Netrc => lines::read_netrc(text, fields),
            Self::Pgpass => lines::read_pgpass(text, fields),
            Self::Opaque => pem::read(text, fields),
        }
        Some(())
    }
}
