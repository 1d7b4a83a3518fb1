//! Works out the flags of the entry that `fsgate setup` writes.
//!
//! An entry keeps the settings that it has, since any of them may be a restriction.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::admin::doctor::why_no_commands;
use crate::admin::setup::KnownEntry;
use crate::base::failure::Error;
use crate::cli::args::{CommandLine, Flags, Transport, Variables};
use crate::cli::settings::{self, Settings, Sources};
use crate::cli::terminal::say;
use crate::trusted::host;

/// The flags that a later run replaces. It only adds to any other.
const REPLACED: [&str; 2] = ["--tools", "--replies"];

pub(super) struct EntryArgs<'a> {
    line: &'a CommandLine,
    pub words: Vec<String>,
    /// The entry's own. Those of the shell that runs `setup` will not be there.
    variables: Variables,
    /// Where the settings of the old entry came from.
    old_sources: Sources,
}

impl<'a> EntryArgs<'a> {
    pub(super) fn new(
        line: &'a CommandLine,
        folders: &[PathBuf],
        old: Option<&KnownEntry>,
        wants_text_replies: bool,
    ) -> Result<Self, Error> {
        let variables = old.into_iter().flat_map(|old| old.variables.clone());
        let mut args = Self {
            line,
            words: old.map(|old| old.args.clone()).unwrap_or_default(),
            variables: variables.map(|(name, value)| (name, value.into())).collect(),
            old_sources: Sources::default(),
        };
        args.old_sources = args.merged()?.1;
        args.add_given_settings()?;

        let converted_set = old.and_then(|old| old.server.tool_set);
        let mut sets = args.merged()?.0.tool_set_names();
        sets.extend(converted_set.filter(|_| sets.is_empty()).map(Into::into));
        for folder in folders {
            args.add_root(folder)?;
        }
        if args.merged()?.0.roots().is_empty() {
            match converted_set {
                // These two find their folders as they did before.
                Some("vs" | "markdown") => {}
                Some(_) => return Err(Error::new("that entry names no folder. Name one after the client.")),
                None if old.is_none() => args.add_current_folder()?,
                None => {}
            }
        }

        let (flags, sources) = args.merged()?;
        let implied = flags.tool_set_names();
        if flags.tools.is_empty() && old.is_none() && implied == ["fs"] && !flags.read_only {
            let settings = args.settings()?;
            match why_no_commands(&settings.gateway, &settings.caller) {
                None => args.add(["--tools", "fs,exec"])?,
                Some(cause) => say(&format!("The entry serves files but no commands: {cause}\n")),
            }
        } else if flags.tools.is_empty() && !sets.is_empty() && implied != sets {
            args.add(["--tools", &sets.join(",")])?;
        }
        let names_form = args.words.iter().any(|word| flag_of(word) == "--replies");
        if wants_text_replies && !names_form && sources.other_source_of("--replies").is_none() {
            args.add(["--replies", "text"])?;
        }
        Ok(args)
    }

    /// Fails if no server could start with them.
    pub(super) fn settings(&self) -> Result<Settings, Error> {
        let (flags, sources) = self.merged()?;
        if flags.network.transport != Transport::Stdio {
            return Err(Error::new(
                "a client speaks to the entry on stdio. Leave out --transport, and start a network server yourself.",
            ));
        }
        let settings = Settings::resolve(&flags, &sources);
        settings.gateway.check_sets_and_rules()?;
        Ok(settings)
    }

    fn add_given_settings(&mut self) -> Result<(), Error> {
        let given = self.line.portable_settings();
        for flag in REPLACED {
            if given.iter().flatten().any(|word| word == flag) {
                self.remove(flag);
            }
        }
        given.into_iter().try_for_each(|flag| self.add(flag))
    }

    fn add_current_folder(&mut self) -> Result<(), Error> {
        let folder = std::env::current_dir().ok().filter(|folder| !host::is_too_wide(folder));
        let unnamed = || Error::new("will not serve all of this folder unasked. Name a folder after the client.");
        self.add_root(&folder.ok_or_else(unnamed)?)
    }

    fn add_root(&mut self, folder: &Path) -> Result<(), Error> {
        match host::real_path(folder) {
            Ok(real) if host::is_folder(&real) => self.add([OsString::from("--lock-root"), real.into()]),
            _ => Err(Error::new(format!(
                "{} is not a folder. Check the path.",
                folder.display()
            ))),
        }
    }

    /// Adds one flag with its value, unless that is there.
    fn add(&mut self, flag: impl IntoIterator<Item = impl Into<OsString>>) -> Result<(), Error> {
        let words: Result<Vec<_>, _> = flag.into_iter().map(|word| word.into().into_string()).collect();
        let words = words.map_err(|word| {
            Error::new(format!(
                "{} is not UTF-8, so no config can hold it. Rename it.",
                word.display()
            ))
        })?;
        let Some(name) = words.first().map(|word| flag_of(word)) else {
            return Ok(());
        };
        if let Some(source) = self.old_sources.other_source_of(name) {
            return Err(Error::new(format!(
                "the entry takes {name} from {source}, and a flag would replace that. Change it there."
            )));
        }
        if !self.words.windows(words.len()).any(|present| present == words) {
            // What follows `--` is taken for folders.
            let end = self
                .words
                .iter()
                .position(|word| word == "--")
                .unwrap_or(self.words.len());
            self.words.splice(end..end, words);
        }
        Ok(())
    }

    /// `flag` must take one value.
    fn remove(&mut self, flag: &str) {
        let mut is_value = false;
        self.words.retain(|word| {
            let goes = is_value || flag_of(word) == flag;
            is_value = word == flag;
            !goes
        });
    }

    fn merged(&self) -> Result<(Flags, Sources), Error> {
        let line = self.line.of_server(&self.words, self.variables.clone()).map_err(|problem| {
            Error::new(format!(
                "fsgate would not start with the flags `{}`: {problem}. Change the entry by hand, or add another with \
                 --entry NAME.",
                self.words.join(" ")
            ))
        })?;
        settings::merge(&line)
    }
}

fn flag_of(word: &str) -> &str {
    word.split_once('=').map_or(word, |(flag, _)| flag)
}
