//! Tells a line of plain words, which runs directly, from one that needs a shell.

use crate::policy::CommandLine;

pub(super) const SHELL: &str = "/bin/sh";

/// Words that mean something only to a shell. `echo`, `test` and the like are programs too.
const SHELL_WORDS: &str = "! . : [[ alias bg break builtin case cd command continue declare do done elif else esac eval \
    exec exit export fc fg fi for function getopts hash if jobs let local popd pushd read readonly return select set \
    shift source then time times trap type typeset ulimit umask unalias unset until wait while { }";

pub(crate) struct Line {
    pub for_policy: CommandLine,
    /// The program and its arguments.
    pub words: Vec<String>,
}

impl Line {
    pub(crate) fn parse(line: &str) -> Self {
        let names_a_program = |first: &String| {
            !first.is_empty() && !first.contains(['/', '=']) && !SHELL_WORDS.split(' ').any(|word| word == first)
        };
        let direct = plain_words(line).filter(|words| words.first().is_some_and(names_a_program));
        let shell = direct.is_none();
        let words = direct.unwrap_or_else(|| [SHELL, "-c", line].map(Into::into).into());
        let word = |at| words.get(at).cloned().unwrap_or_default();
        let program = if shell { "sh".into() } else { word(0) };
        Self { for_policy: CommandLine { line: line.into(), shell, program, first_arg: word(1) }, words }
    }
}

/// The words as a POSIX shell would find them, unless it would do more than remove quotes.
fn plain_words(line: &str) -> Option<Vec<String>> {
    let mut characters = line.trim_start_matches([' ', '\t', '\n']).chars();
    let (mut words, mut word) = (Vec::new(), None::<String>);
    while let Some(character) = characters.next() {
        match character {
            ' ' | '\t' => words.extend(word.take()),
            '\r' | '\n' if characters.as_str().trim_ascii().is_empty() => break,
            '\'' => {
                let (quoted, rest) = characters.as_str().split_once('\'')?;
                word.get_or_insert_default().push_str(quoted);
                characters = rest.chars();
            }
            '"' => double_quoted(&mut characters, word.get_or_insert_default())?,
            '\\' => word.get_or_insert_default().push(characters.next().filter(|escaped| *escaped != '\n')?),
            '#' | '~' if word.is_none() => return None,
            // Some shells expand {a,b} and {1..3}, but none HEAD@{1}.
            '{' if characters.as_str().split('}').next()?.contains([',', '.']) => return None,
            '|' | '&' | ';' | '<' | '>' | '(' | ')' | '$' | '`' | '*' | '?' | '[' | '\n' => return None,
            plain => word.get_or_insert_default().push(plain),
        }
    }
    words.extend(word);
    Some(words)
}

fn double_quoted(characters: &mut std::str::Chars, word: &mut String) -> Option<()> {
    loop {
        match characters.next()? {
            '"' => return Some(()),
            '$' | '`' => return None,
            '\\' => match characters.next()? {
                '\n' => {}
                escaped @ ('"' | '\\' | '$' | '`') => word.push(escaped),
                other => word.extend(['\\', other]),
            },
            plain => word.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

        #[test]
        fn plain_words_are_the_shells_own(line in r#"([ab é]|[ab '"\\]|[-=#~{},.!$*;\t]){1,10}"#) {
            if let Some(words) = plain_words(&line) {
                let script = format!("printf '[%s]' start {line}");
                let printed = std::process::Command::new(SHELL).args(["-c", &script]).output().unwrap().stdout;
                let expected: String = words.iter().map(|word| format!("[{word}]")).collect();
                prop_assert_eq!(String::from_utf8(printed).unwrap(), format!("[start]{expected}"));
            }
        }
    }
}
