//! `fsgate console`.

use clap::Args;
use tokio::runtime;

use super::Answer;
use crate::base::failure::Error;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, say};
use crate::console::LocalConsole;
use crate::platform;

#[derive(Args)]
pub(crate) struct ConsoleFlags {
    /// The port of the loopback to listen on [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

pub(super) fn run(settings: &Settings, flags: &ConsoleFlags) -> Result<Answer, Error> {
    let cannot_start = |error| Error::new(format!("cannot start: {error}"));
    let state = settings.gateway.state_folder()?;
    let runtime = runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(cannot_start)?.block_on(async {
        let stop = platform::stop_signal().map_err(cannot_start)?;
        let console = LocalConsole::bind(settings.gateway.clone(), flags.port.unwrap_or(0)).await?;
        complain(&format!(
            "The console for {} is at this link, which logs in once. Ctrl-C ends it.",
            state.display()
        ));
        say(&console.link);
        console.serve(stop).await.map(|()| Answer::Yes)
    })
}
