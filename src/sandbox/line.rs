//! Parses a command line. One of plain words runs directly, and any other is passed to a shell.

use crate::policy::CommandLine;

pub(super) const SHELL: &str = if cfg!(windows) { "cmd" } else { "/bin/sh" };
pub(super) const SHELL_FLAGS: &str = if cfg!(windows) { "/d /s /c" } else { "-c" };

/// Words that mean something only to bash or a POSIX shell. `echo`, `test` and the like are programs too.
const SHELL_WORDS: &str = "! . : [[ ]] alias bg bind break builtin caller case cd command compgen complete compopt \
    continue coproc declare dirs disown do done elif else enable esac eval exec exit export fc fg fi for function getopts \
    hash help history if in jobs let local logout mapfile popd pushd read readarray readonly return select set shift \
    shopt source suspend then time times trap type typeset ulimit umask unalias unset until wait while { }";

/// The commands that are built into cmd, and are no programs.
const CMD_WORDS: &str = "assoc break call cd chdir cls color copy date del dir echo endlocal erase exit for ftype goto if \
    md mkdir mklink move path pause popd prompt pushd rd rem ren rename rmdir set setlocal shift start time title type \
    ver verify vol";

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
        let direct = match cfg!(windows) {
            true => plain_words_for_cmd(line),
            false => plain_words(line).filter(|words| words.first().is_some_and(names_a_program)),
        };
        direct.map_or_else(|| Self::for_shell(line), |words| Self::plain(line, words))
    }

    /// The policy sees `sh` and `-c`, whichever shell will run it.
    pub(super) fn for_shell(line: &str) -> Self {
        let mut parsed = Self::plain(line, [SHELL, SHELL_FLAGS, line].map(Into::into).into());
        parsed.for_policy.shell = true;
        parsed.for_policy.program = SHELL.trim_start_matches("/bin/").into();
        parsed
    }

    fn plain(line: &str, words: Vec<String>) -> Self {
        let word = |at| words.get(at).cloned().unwrap_or_default();
        Self {
            for_policy: CommandLine {
                line: line.into(),
                shell: false,
                program: word(0),
                first_arg: word(1),
            },
            words,
        }
    }
}

/// The words as bash or a POSIX shell would find them, unless either would do more than remove quotes.
fn plain_words(line: &str) -> Option<Vec<String>> {
    let mut characters = line.trim_start_matches([' ', '\t', '\n']).chars();
    let mut words = Vec::new();
    let mut word = None::<String>;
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
            '\\' => word
                .get_or_insert_default()
                .push(characters.next().filter(|escaped| *escaped != '\n')?),
            '#' | '~' if word.is_none() => return None,
            '~' if word.as_deref().is_some_and(awaits_assigned_path) => return None,
            // Bash expands {a,b} and {1..3}, but not HEAD@{1}.
            '{' if characters.as_str().split('}').next()?.contains([',', '.']) => return None,
            // It also expands {a}b,c}.
            '}' if word.as_deref().is_some_and(has_comma_after_brace) => return None,
            '|' | '&' | ';' | '<' | '>' | '(' | ')' | '$' | '`' | '*' | '?' | '[' | '\n' => return None,
            plain => word.get_or_insert_default().push(plain),
        }
    }
    words.extend(word);
    Some(words)
}

/// Bash expands the `~` in an argument that looks like an assignment, as in `make PREFIX=~/opt`.
fn awaits_assigned_path(word: &str) -> bool {
    word.contains('=') && word.ends_with(['=', ':']) && !word.starts_with('-')
}

fn has_comma_after_brace(word: &str) -> bool {
    word.split_once('{').is_some_and(|(_, rest)| rest.contains(','))
}

/// The words as a Windows program would find them, unless cmd would do more than start it.
fn plain_words_for_cmd(line: &str) -> Option<Vec<String>> {
    let line = line.trim_ascii();
    // Programs disagree on the last two.
    if line.contains(['%', '\r', '\n']) || line.contains(r#"\""#) || line.contains(r#""""#) {
        return None;
    }
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut is_quoted = false;
    for character in line.chars() {
        match character {
            '"' => is_quoted = !is_quoted,
            ' ' | '\t' if !is_quoted => words.extend(word.take()),
            '|' | '&' | '<' | '>' | '(' | ')' | '^' if !is_quoted => return None,
            plain => word.get_or_insert_default().push(plain),
        }
    }
    words.extend(word);
    let first = words
        .first()
        .filter(|first| !first.contains(['/', '\\', ':', '=', '@']))?;
    // `cd..` and `echo.` are built in too.
    let stem = first.split('.').next()?;
    (!is_quoted && !CMD_WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(stem))).then_some(words)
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

    #[test]
    fn a_windows_line_runs_directly_unless_it_needs_cmd() {
        let words = plain_words_for_cmd("dotnet  build src\\App.sln -p:Name=\"a & b\" it's\r\n").unwrap();
        assert_eq!(words, ["dotnet", "build", r"src\App.sln", "-p:Name=a & b", "it's"]);
        let built_in = ["DIR /b", "cd..", "@git", r".\run.exe", "C:run", ""];
        for line in [
            "a & b",
            "a > b",
            "a \"%PATH%\"",
            "a ^b",
            "a\nb",
            "a \"b",
            r#"a "b\" c""#,
        ]
        .iter()
        .chain(&built_in)
        {
            assert_eq!(plain_words_for_cmd(line), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

        #[test]
        #[expect(clippy::disallowed_types, reason = "the shell is the oracle")]
        fn plain_words_are_the_shells_own(line in r#"([ab é]|[ab '"\\]|[-=:#~{},.!$*;\t]){1,10}"#) {
            if let Some(words) = plain_words(&line) {
                let script = format!("printf '[%s]' start {line}");
                let expected: String = words.iter().map(|word| format!("[{word}]")).collect();
                for shell in [SHELL, "bash"] {
                    let printed = std::process::Command::new(shell).args(["-c", &script]).output().unwrap().stdout;
                    prop_assert_eq!(String::from_utf8(printed).unwrap(), format!("[start]{expected}"));
                }
            }
        }
    }
}
