//! Tells the policy whose program a line names. An agent's own is decided as a shell line, so it passes no allow-list.
//!
//! The roots may change between this look and the start of the command. That gains an agent nothing: a line that was
//! decided as a plain program starts the operator's program or none.

use std::path::PathBuf;

use super::home;
use super::line::Line;
use super::runner::Sandbox;
use super::search_path::{HOME_PROGRAMS, Owner, SearchPath, holds_program};
use super::tier::Tier;
use crate::workspace::Access;

impl Sandbox {
    /// Also returns a sentence for a refusal, if only the place of its program makes it a shell line.
    pub(crate) fn parse_line(&self, access: &Access, text: &str) -> (Line, Option<String>) {
        let line = Line::parse(text);
        if line.for_policy.shell {
            return (line, None);
        }
        let program = &line.for_policy.program;
        let folder = match SearchPath::of_operator(access).owner_of(program, access) {
            Some(Owner::Agent(folder)) => folder,
            None if self.kept_home_holds(access, program) => PathBuf::from("~").join(HOME_PROGRAMS),
            Some(Owner::Operator) | None => return (line, None),
        };
        let cause = format!(
            " The line counts as a shell line, because an agent can change the '{program}' in {}.",
            folder.display()
        );
        (Line::for_shell(text), Some(cause))
    }

    fn kept_home_holds(&self, access: &Access, program: &str) -> bool {
        let home = home::agent_folder_path(access, &self.state).join("home");
        self.settings.tier != Tier::Off && holds_program(&home, &home.join(HOME_PROGRAMS), program)
    }
}
