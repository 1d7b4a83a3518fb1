//! Tells the URLs that only make git talk to a server from those that can make it run something on this machine: a path,
//! whose hooks run at a push, a remote helper such as `ext::`, and anything that ssh could take for an option.

/// Whether `url` is a plain https or ssh URL. The latter may have the form `[user@]host:path`.
pub(super) fn is_plain_network_url(url: &str) -> bool {
    if let Some(rest) = url.strip_prefix("https://") {
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        return host_of(authority).is_some() && is_plain_path(&path.replace("%20", "_"));
    }
    let parts = match url.strip_prefix("ssh://") {
        Some(rest) => rest.split_once('/'),
        // Two slashes would make the first part a scheme.
        None => url.split_once(':').filter(|(_, path)| !path.starts_with("//")),
    };
    parts.is_some_and(|(authority, path)| {
        host_of(authority).is_some_and(is_other_machine) && !path.is_empty() && is_plain_path(path)
    })
}

/// Letters, digits and `._-`, with a letter or digit first.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric()) && has_only(name, "._-")
}

fn has_only(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

/// The host of `[user@]host[:port]`, if each part is plain.
fn host_of(authority: &str) -> Option<&str> {
    let (user, address) = authority.split_once('@').unwrap_or(("git", authority));
    let (host, port) = address.split_once(':').unwrap_or((address, "22"));
    let is_port = has_only(port, "") && port.parse::<u16>().is_ok();
    (is_plain_name(user) && is_plain_name(host) && is_port).then_some(host)
}

fn is_plain_path(path: &str) -> bool {
    !path.starts_with('-') && has_only(path, "._-/~+@")
}

/// Over ssh to this machine, a push runs the hooks of a folder that the agent may have made. Any address could be this
/// machine's, and a single letter is a drive on Windows.
fn is_other_machine(host: &str) -> bool {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let last_label = host.rsplit('.').next().unwrap_or_default();
    host.len() > 1
        && !last_label.starts_with(|first: char| first.is_ascii_digit())
        && !host.contains("localhost")
        && !host.contains("loopback")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_urls_that_forges_give_are_plain() {
        for url in [
            "https://example.com/a/b.git",
            "https://me@example.com:8443/My%20Team/_git/b",
            "ssh://git@example.com:2222/~me/b.git",
            "git@example.com:a/b.git",
            "work-alias:a/b",
        ] {
            assert!(is_plain_network_url(url), "{url}");
        }
    }

    #[test]
    fn nothing_else_is() {
        let urls = "../a /a a ./a:b C:/a c:a file:///a file://example.com/a http://example.com/a git://example.com/a \
                    ext::sh fd::3 https::a HTTPS://example.com/a https:///a https://a:b@example.com/c \
                    https://example.com/%0a https://example.com%0a/a ssh://-oProxyCommand=a/b -a:b -a@example.com:b \
                    a@-b:c example.com:-a ssh://example.com/-a ssh://example.com:-1/a ssh://example.com a@b@example.com:c \
                    ssh://a`b`/c example.com:a;b example.com: localhost:a ssh://LocalHost./a ssh://127.1/a 0x7f000001:a \
                    ssh://[::1]/a";
        for url in urls
            .split(' ')
            .chain(["", "example.com:a b", "https://example.com/a\n"])
        {
            assert!(!is_plain_network_url(url), "{url}");
        }
    }
}
