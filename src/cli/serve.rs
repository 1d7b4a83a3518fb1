//! `fsgate` with no subcommand: build the gateway and serve until told to stop.

use std::io::IsTerminal;
use std::path::PathBuf;

use tokio::runtime;
use tokio_util::sync::CancellationToken;

use super::flags::Flags;
use super::layers::Origins;
use super::network::Transport;
use super::terminal;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::platform;
use crate::trusted::host;

const HOW_TO_BEGIN: &str = r#"fsgate is an MCP server: your client starts it. Add this to the client's config:

  { "mcpServers": { "fsgate": { "command": "fsgate", "args": ["--lock-root", "/path/to/project"] } } }

The agent can then work in that folder, but cannot touch secrets such as .env.

  fsgate --help          all flags
  fsgate audit verify    check the record of what agents did"#;

pub(super) fn run(flags: &Flags, origins: &Origins) -> Result<(), Error> {
    if origins.used.is_empty() && std::io::stdin().is_terminal() {
        terminal::say(HOW_TO_BEGIN);
        return Ok(());
    }
    let mut builder = flags.shared.builder();
    builder.limits = flags.limits.limits();
    builder.own_files.extend(flags.network.own_files());
    let is_stdio = flags.network.transport == Transport::Stdio;
    if builder.roots.is_empty() {
        builder.roots.push(current_folder(is_stdio)?);
    }
    if is_stdio && flags.network.is_configured() {
        tracing::warn!("the network settings have no effect on stdio. To use them, add --transport http.");
    } else if !is_stdio && (flags.shared.agent != Caller::LOCAL || !flags.shared.group.is_empty()) {
        tracing::warn!("--agent and --group have no effect on a network, where a caller's token names both");
    }
    let settings = if origins.used.is_empty() {
        "defaults".into()
    } else {
        origins.used.join(", ")
    };

    let cannot_start = |error| Error::new(format!("cannot start: {error}"));
    // One client needs no pool of threads, and is answered sooner without one.
    let mut runtime = if is_stdio {
        runtime::Builder::new_current_thread()
    } else {
        runtime::Builder::new_multi_thread()
    };
    let runtime = runtime
        .max_blocking_threads(builder.limits.calls + 8)
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    runtime.block_on(async {
        let signal = platform::stop_signal().map_err(cannot_start)?;
        let stop = CancellationToken::new();
        let stopper = stop.clone();
        tokio::spawn(async move {
            signal.await;
            stopper.cancel();
        });
        if !is_stdio {
            return flags.network.serve(builder, &settings, stop).await;
        }
        let gateway = builder.build()?;
        let shared = &flags.shared;
        gateway.reload_on_hangup()?;
        tracing::info!(agent = shared.agent, settings, "serving on stdio");
        gateway.serve_stdio_as(shared.caller(), stop).await
    })
}

pub(super) fn current_folder(is_stdio: bool) -> Result<PathBuf, Error> {
    let next_step = "Name the folder to serve with --lock-root DIR.";
    if !is_stdio {
        return Err(Error::new(format!(
            "will not put the current folder on the network unasked. {next_step}"
        )));
    }
    let folder = std::env::current_dir()
        .map_err(|error| Error::new(format!("the current folder is unusable: {error}. {next_step}")))?;
    if host::is_too_wide(&folder) {
        return Err(Error::new(format!(
            "will not serve all of {} unasked. {next_step}",
            folder.display()
        )));
    }
    Ok(folder)
}
