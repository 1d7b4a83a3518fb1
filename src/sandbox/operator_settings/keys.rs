//! The settings of each package manager that reach a command. None of them is for a secret, or names a program.

/// Names separated by spaces.
#[derive(Clone, Copy)]
pub(super) struct Keys(pub &'static str);

impl Keys {
    /// Letter case, `-` and `_` do not count, so that one list serves a tool's file and its variables.
    pub(super) fn has(self, key: &str) -> bool {
        self.0.split(' ').any(|listed| letters(listed).eq(letters(key)))
    }
}

fn letters(key: &str) -> impl Iterator<Item = u8> {
    key.bytes()
        .filter(|byte| !b"-_".contains(byte))
        .map(|byte| byte.to_ascii_lowercase())
}

pub(super) const PIP: Keys = Keys(
    "index-url extra-index-url index no-index find-links trusted-host proxy cert timeout default-timeout retries \
     only-binary prefer-binary require-virtualenv disable-pip-version-check uploaded-prior-to",
);

/// With the keys of `[[index]]` and `[pip]`.
pub(super) const UV: Keys = Keys(
    "index default-index index-url extra-index-url no-index find-links index-strategy allow-insecure-host insecure-host \
     native-tls system-certs http-proxy https-proxy no-proxy http-timeout http-retries exclude-newer python-preference \
     python-downloads python-install-mirror pypy-install-mirror pip name url default explicit format",
);

/// Also for pnpm and Yarn 1. A scope's registry passes as well.
pub(super) const NPM: Keys = Keys(
    "registry proxy http-proxy https-proxy noproxy ca ca[] cafile strict-ssl fetch-retries fetch-timeout network-timeout \
     prefer-offline replace-registry-host omit-lockfile-registry-resolved disturl nodedir ignore-scripts before \
     min-release-age minimum-release-age engine-strict legacy-peer-deps save-exact save-prefix audit fund update-notifier",
);

/// From Yarn 2 on.
pub(super) const YARN: Keys = Keys(
    "npmRegistryServer npmScopes httpProxy httpsProxy caFilePath httpsCaFilePath enableStrictSsl unsafeHttpWhitelist \
     httpTimeout httpRetry networkSettings enableNetwork enableScripts enableTelemetry npmMinimalAgeGate",
);

/// Those of its keys that map names of the operator's choice to further settings.
pub(super) const YARN_BY_NAME: Keys = Keys("npmScopes networkSettings");

pub(super) const GO: Keys = Keys("GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE GOVCS GOTOOLCHAIN");

/// The elements of `settings.xml`. `servers`, `properties`, `username` and `password` are not among them.
pub(super) const MAVEN: Keys = Keys(
    "settings offline pluginGroups pluginGroup mirrors mirror mirrorOf mirrorOfLayouts blocked id name url layout proxies \
     proxy active protocol host port nonProxyHosts activeProfiles activeProfile profiles profile activation \
     activeByDefault jdk repositories repository pluginRepositories pluginRepository releases snapshots enabled \
     updatePolicy checksumPolicy",
);

/// The properties in `MAVEN_OPTS`.
pub(super) const JAVA: Keys = Keys(
    "http.proxyHost http.proxyPort https.proxyHost https.proxyPort http.nonProxyHosts javax.net.ssl.trustStore \
     javax.net.ssl.trustStoreType",
);
