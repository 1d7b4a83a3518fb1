//! What differs between the MCP clients that `fsgate setup` knows.

use std::path::PathBuf;

use clap::ValueEnum;
use etcetera::BaseStrategy;

use super::config_text::Syntax;
use crate::trusted::host;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    Codex,
}

impl Client {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Codex => "Codex",
        }
    }

    /// The config that applies to all of this user's projects.
    pub(super) fn config_file(self) -> Option<PathBuf> {
        let of_application = |name: &str| {
            let folders = etcetera::base_strategy::choose_native_strategy().ok()?;
            let is_apple = cfg!(target_os = "macos");
            Some(
                if is_apple {
                    folders.data_dir()
                } else {
                    folders.config_dir()
                }
                .join(name),
            )
        };
        let in_named = |variable, name| Some(host::named_by(variable)?.join(name));
        match self {
            Self::ClaudeDesktop => of_application("Claude/claude_desktop_config.json"),
            Self::ClaudeCode => in_named("CLAUDE_CONFIG_DIR", ".claude.json").or_else(|| host::in_home(".claude.json")),
            Self::Cursor => host::in_home(".cursor/mcp.json"),
            Self::VsCode => of_application("Code/User/mcp.json"),
            Self::Codex => in_named("CODEX_HOME", "config.toml").or_else(|| host::in_home(".codex/config.toml")),
        }
    }

    pub(super) fn syntax(self) -> Syntax {
        match self {
            Self::ClaudeDesktop | Self::Cursor => Syntax::Json { names_type: false },
            Self::ClaudeCode | Self::VsCode => Syntax::Json { names_type: true },
            Self::Codex => Syntax::Toml,
        }
    }

    /// The keys that lead to each list of servers in its config. A new entry goes into the first, and an entry of a later
    /// one hides it.
    pub(super) fn server_lists(self) -> Vec<Vec<String>> {
        let key = match self {
            Self::ClaudeDesktop | Self::ClaudeCode | Self::Cursor => "mcpServers",
            Self::VsCode => "servers",
            Self::Codex => "mcp_servers",
        };
        let project = std::env::current_dir().ok().filter(|_| self == Self::ClaudeCode);
        let of_project = project.map(|folder| vec!["projects".into(), folder.to_string_lossy().into(), key.into()]);
        [vec![key.into()]].into_iter().chain(of_project).collect()
    }

    /// The others show the model a result's structured content in place of its text.
    pub(super) fn shows_text(self) -> bool {
        matches!(self, Self::ClaudeDesktop | Self::Cursor)
    }

    /// How to turn off the client's own ways to files and the shell.
    pub(crate) fn own_tools_advice(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => {
                "Under Settings > Extensions, turn off Filesystem and any other that reaches files or a shell.\n\
                 Its Code and Cowork tabs have tools of their own, so work in Chat."
            }
            Self::ClaudeCode => {
                "Add this to ~/.claude/settings.json:\n  \
                 \"permissions\": { \"deny\": [\"Bash\", \"PowerShell\", \"Monitor\", \"Read\", \"Glob\", \"Grep\", \
                 \"Edit\", \"Write\", \"NotebookEdit\"] }"
            }
            Self::Cursor => {
                "For its command line, add this to ~/.cursor/cli-config.json:\n  \
                 \"permissions\": { \"deny\": [\"Shell(*)\", \"Read(**)\", \"Write(**)\"] }\n\
                 In the editor, deny them with the hooks beforeShellExecution, beforeReadFile and preToolUse in \
                 ~/.cursor/hooks.json."
            }
            Self::VsCode => {
                "In the Chat view, choose Configure Tools, and clear the built-in tools that read, search, edit and \
                 execute."
            }
            Self::Codex => {
                "In its config.toml, put this before the first table, so that its own edits are refused:\n  \
                 sandbox_mode = \"read-only\"\n\
                 Then run: codex features disable shell_tool; codex features disable view_image"
            }
        }
    }
}
