//! Hosts as arguments, flags and results write them: `NAME[:PORT]`. Nothing here resolves a name.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

/// The name by which a command reaches the loopback of the gateway's machine.
pub(crate) const HOST_LOOPBACK: &str = "host.fsgate.internal";
pub(crate) const HTTPS_PORT: u16 = 443;
pub(crate) const HTTP_PORT: u16 = 80;
const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// One host, or all below a domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hosts {
    /// As [`host_name`] gives it, perhaps after `*.`.
    pub name: String,
    /// Without one: those of HTTPS and HTTP.
    pub port: Option<u16>,
}

/// The one spelling of a name or an address, so that no other spelling gets past a rule.
pub(crate) fn host_name(text: &str) -> Result<String, &'static str> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    if let Ok(address) = bare.unwrap_or(&name).parse::<IpAddr>() {
        return Ok(address.to_canonical().to_string());
    }
    if !name.is_ascii() {
        return Err("write an international name in its xn-- form");
    }
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        (1..=MAX_LABEL_BYTES).contains(&label.len()) && label.bytes().all(is_allowed)
    };
    if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_label) {
        return Err("write a host as NAME or NAME:PORT, such as pypi.org, with no scheme and no path");
    }
    // A resolver takes `2130706433` and `0x7f.1` for addresses.
    let last = name.rsplit('.').next().unwrap_or_default();
    if last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err("write an address as four decimal numbers");
    }
    Ok(name)
}

impl Hosts {
    pub(crate) fn one(name: &str, port: u16) -> Self {
        Self {
            name: name.into(),
            port: Some(port),
        }
    }

    pub(crate) fn is_wildcard(&self) -> bool {
        self.name.starts_with('*')
    }

    pub(crate) fn covers_name(&self, name: &str) -> bool {
        match self.name.strip_prefix('*') {
            Some(domain) => name.ends_with(domain) && name != HOST_LOOPBACK,
            None => name == self.name,
        }
    }

    /// Whether each of `other` is one of these.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let is_web = matches!(other.port, Some(HTTPS_PORT | HTTP_PORT));
        self.covers_name(&other.name) && (self.port == other.port || (self.port.is_none() && is_web))
    }
}

impl FromStr for Hosts {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let with_port = text
            .rsplit_once(':')
            .filter(|_| !text.contains('/') && !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err());
        let port = |(_, port): (_, &str)| port.parse().ok().filter(|port| *port > 0);
        let port = with_port.map(|parts| port(parts).ok_or("a port is a number from 1 to 65535"));
        let name = with_port.map_or(text, |(name, _)| name);
        let name = match name.strip_prefix("*.").map(host_name).transpose()? {
            Some(domain) if domain.parse::<IpAddr>().is_ok() => return Err("`*.` goes only before a domain"),
            Some(domain) => format!("*.{domain}"),
            None => host_name(name)?,
        };
        Ok(Self {
            name,
            port: port.transpose()?,
        })
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.name.contains(':') {
            true => write!(out, "[{}]", self.name)?,
            false => write!(out, "{}", self.name)?,
        }
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_one_spelling() {
        for (given, spelled) in [
            (" PyPI.org. ", "pypi.org"),
            ("pypi.org.:443", "pypi.org:443"),
            ("*.Example.com:8443", "*.example.com:8443"),
            ("[::FFFF:10.0.0.1]:80", "10.0.0.1:80"),
            ("2001:DB8:0::1", "[2001:db8::1]"),
            ("[2001:db8::1]", "[2001:db8::1]"),
        ] {
            assert_eq!(given.parse::<Hosts>().unwrap().to_string(), spelled);
        }
        let bad = "* *. *.1.2.3.4 a..b a*.b https://a.b a.b/c u@a.b a.b:0 a.b:x a.b:65536 127.1 0x7f000001 010.0.0.1 é.fr [a.b]";
        for text in bad.split(' ').chain(["", "a b"]) {
            assert!(text.parse::<Hosts>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_wildcard_covers_only_what_lies_below_it_and_no_port_means_the_web() {
        for (wide, narrow, expected) in [
            ("*.a.test", "b.c.a.test:443", true),
            ("*.a.test", "*.b.a.test", true),
            ("*.a.test", "a.test", false),
            ("*.a.test", "xa.test", false),
            ("*.internal", HOST_LOOPBACK, false),
            ("a.test", "a.test:80", true),
            ("a.test", "a.test:22", false),
            ("a.test:443", "a.test", false),
        ] {
            let [wide, narrow] = [wide, narrow].map(|text| text.parse::<Hosts>().unwrap());
            assert_eq!(wide.includes(&narrow), expected, "{wide} {narrow}");
        }
    }
}
