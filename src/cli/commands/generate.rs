//! `fsgate generate`: the man page and shell completions, from the definitions behind `--help`.

use std::io::{self, ErrorKind, Write};

use clap::{Args, Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

use super::Answer;
use crate::base::failure::Error;

const NAME: &str = "fsgate";
const FILES: &str = r#".SH FILES
.TP
.I ~/.local/state/fsgate
The state folder, with the signing key, tokens and approvals. XDG_STATE_HOME or \-\-state\-dir moves it.
.TP
.I ~/.local/state/fsgate/audit
The audit log. It moves with the state folder, or by \-\-audit\-dir.
.TP
.IR ./config.json ", " ~/config.json
The first that exists fills in the vs set's flags. No other set reads them.
"#;
const EXIT_STATUS: &str =
    ".SH \"EXIT STATUS\"\n0 if all is well, 1 if the answer is no, 2 if fsgate could not answer.\n";

#[derive(Args)]
pub(crate) struct GenerateFlags {
    /// The man page, or the shell to complete for
    #[arg(ignore_case = true)]
    what: What,
}

#[derive(Clone, Copy, ValueEnum)]
enum What {
    Man,
    Bash,
    Zsh,
    Fish,
    Powershell,
}

pub(super) fn run(root: &Command, flags: &GenerateFlags) -> Result<Answer, Error> {
    let text = match flags.what {
        What::Man => man_page(root),
        What::Bash => Ok(completions(root, Shell::Bash)),
        What::Zsh => Ok(completions(root, Shell::Zsh)),
        What::Fish => Ok(completions(root, Shell::Fish)),
        What::Powershell => Ok(completions(root, Shell::PowerShell)),
    };
    match text.and_then(|text| io::stdout().write_all(&text)) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::new(format!("cannot write it: {error}"))),
        _ => Ok(Answer::Yes),
    }
}

fn completions(root: &Command, shell: Shell) -> Vec<u8> {
    // With `DIR...` left in, zsh would look for a subcommand only after a folder.
    let mut command = Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_subcommand(true)
        .args(root.get_arguments().filter(|arg| !arg.is_positional()))
        .subcommands(root.get_subcommands());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, NAME, &mut script);
    script
}

/// One page. clap_mangen's own would refer to another for each subcommand.
fn man_page(command: &Command) -> io::Result<Vec<u8>> {
    let usage = format!("{NAME} [FLAGS] [DIR]...\n{NAME} SUBCOMMAND [FLAGS]");
    let man = Man::new(command.clone().override_usage(usage));
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    page.extend(b".SH DESCRIPTION\nWithout a subcommand, fsgate serves MCP. ");
    writeln!(page, "{}", command.get_after_help().cloned().unwrap_or_default())?;
    man.render_options_section(&mut page)?;
    page.extend(b".SH SUBCOMMANDS\nEach also takes those flags above that its \\-\\-help lists.\n");
    for subcommand in command.get_subcommands() {
        describe(subcommand, NAME, &mut page)?;
    }
    write!(page, "{EXIT_STATUS}{FILES}")?;
    Ok(page)
}

/// Taken by itself, a subcommand has only its own flags.
fn describe(command: &Command, parent: &str, page: &mut Vec<u8>) -> io::Result<()> {
    let name = format!("{parent} {}", command.get_name());
    let man = Man::new(command.clone().disable_help_flag(true));
    let mut parts = Vec::new();
    man.render_description_section(&mut parts)?;
    man.render_options_section(&mut parts)?;
    writeln!(page, ".SS \"{name}\"")?;
    for line in String::from_utf8_lossy(&parts)
        .lines()
        .filter(|line| !line.starts_with(".SH"))
    {
        writeln!(page, "{line}")?;
    }
    command
        .get_subcommands()
        .try_for_each(|inner| describe(inner, &name, page))
}
