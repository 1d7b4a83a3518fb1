//! Reads the literal values of HCL, as in Terraform's variables, and of XML, as in Maven's settings.

use std::sync::LazyLock;

use regex::Regex;

use super::field::{Fields, Name};
use super::lines::unescape;
use super::trees::Tree;
use super::words::regex;

/// Returns `None` if the text is more than names and literals.
pub(super) fn read_hcl(text: &str, fields: &mut Fields) -> Option<()> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"^(?:(?:#|//).*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"|<<-?[A-Za-z0-9_]+\n|[A-Za-z0-9_.+-]+|[\[\]{}=:,])"#)
    });
    let mut tree = Tree::new(fields);
    tree.open(true);
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let token = TOKEN.find(rest)?.as_str();
        rest = rest.split_at(token.len()).1;
        match token {
            "{" | "[" => tree.open(token == "{"),
            "}" | "]" => tree.close()?,
            "=" | ":" | "," => {}
            "null" => tree.scalar(""),
            _ if token.starts_with(['#', '/']) => tree.fields.remark(token),
            // This is a block's label, as in `credentials "host" {`.
            _ if token.starts_with('"') && rest.trim_start_matches(' ').starts_with('{') => tree.fields.remark(token),
            _ if token.starts_with('"') => tree.scalar(&unescape(token.strip_prefix('"')?.strip_suffix('"')?)),
            _ if token.starts_with('<') => {
                let end = token.trim_matches(['<', '-', '\n']);
                let lines = rest.split_inclusive('\n').take_while(|line| line.trim() != end);
                let (body, after) = rest.split_at(lines.map(str::len).sum());
                tree.scalar(body.trim());
                rest = after.trim_start().strip_prefix(end)?;
            }
            _ => tree.scalar(token),
        }
        rest = rest.trim_start();
    }
    tree.close()?;
    tree.finish()
}

/// Takes each attribute for a value, and each text for the value of the element that it lies in.
pub(super) fn read_xml(text: &str, fields: &mut Fields) {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?s)<!--.*?(?:-->|$)|<!\[CDATA\[.*?(?:\]\]>|$)|<[^<>]*>?|[^<]+"));
    static ATTRIBUTE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"([A-Za-z0-9_:.-]+)[ \t\n]*=[ \t\n]*("[^"]*"|'[^']*')"#));
    let mut open: Vec<Name> = Vec::new();
    for token in TOKEN.find_iter(text).map(|token| token.as_str().trim()) {
        let parent = open.last().cloned().unwrap_or_default();
        if token.starts_with("<!--") {
            fields.remark(&token.replace("word>", "word=").replace("phrase>", "phrase="));
        } else if let Some(data) = token.strip_prefix("<![CDATA[") {
            fields.value(&parent, data.trim_end_matches("]]>"));
        } else if token.starts_with("</") {
            open.pop();
        } else if let Some(tag) = token.strip_prefix('<') {
            let element = fields.name(
                &parent,
                tag.split([' ', '\t', '\n', '/', '>']).next().unwrap_or_default(),
            );
            for (_, [name, quoted]) in ATTRIBUTE.captures_iter(tag).map(|attribute| attribute.extract()) {
                fields.value(&element.child(name), without_entities(quoted.trim_matches(['"', '\''])));
            }
            if !tag.ends_with("/>") && !tag.starts_with(['?', '!']) {
                open.push(element);
            }
        } else if open.is_empty() && !token.is_empty() {
            fields.unparsed(token);
        } else {
            fields.value(&parent, without_entities(token));
        }
    }
}

fn without_entities(text: &str) -> String {
    [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&apos;", "'"),
        ("&amp;", "&"),
    ]
    .iter()
    .fold(text.into(), |text: String, (entity, character)| {
        text.replace(entity, character)
    })
}
