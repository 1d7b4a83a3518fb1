//! `fsgate` with no subcommand: build the gateway and serve until told to stop.

use std::sync::Arc;

use tokio::runtime;
use tokio_util::sync::CancellationToken;

use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::cli::diagnostics::{self, URL_TARGET};
use crate::cli::settings::{Endpoint, NetworkSettings, ServerSettings};
use crate::gateway::{Builder, Gateway};
use crate::transport::{CheckedHttp, Listener};
use crate::{console, platform};

pub(crate) const HOW_TO_BEGIN: &str = r#"fsgate is an MCP server: your client starts it. To add it to a client's config, run:

  fsgate setup claude-desktop|claude-code|cursor|vscode|codex DIR

or write the entry yourself:

  { "mcpServers": { "fsgate": { "command": "fsgate", "args": ["--lock-root", "/path/to/project"] } } }

The agent can then work in that folder, but cannot touch secrets such as .env.

  fsgate --help          all flags
  fsgate audit verify    check the record of what agents did"#;

pub(crate) fn run(settings: ServerSettings) -> Result<(), Error> {
    let cannot_start = |error| Error::new(format!("cannot start: {error}"));
    platform::keep_freed_memory();
    let mut runtime = match settings.endpoint {
        // One client needs no pool of threads, and is answered sooner without one.
        Endpoint::Stdio(_) => runtime::Builder::new_current_thread(),
        Endpoint::Network(_) => runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime
        .max_blocking_threads(settings.gateway.limits.calls + 8)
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
        match settings.endpoint {
            Endpoint::Stdio(caller) => serve_stdio(settings.gateway, caller, &settings.sources, stop).await,
            Endpoint::Network(network) => serve_network(settings.gateway, &network, &settings.sources, stop).await,
        }
    })
}

fn start(builder: Builder) -> Result<Gateway, Error> {
    let gateway = builder.build()?;
    diagnostics::mask_with(gateway.0.secrecy());
    gateway.reload_on_hangup()?;
    Ok(gateway)
}

async fn serve_stdio(builder: Builder, caller: Caller, sources: &str, stop: CancellationToken) -> Result<(), Error> {
    let gateway = start(builder)?;
    tracing::info!(agent = caller.agent, settings = sources, "serving on stdio");
    gateway.serve_stdio_as(caller, stop).await
}

async fn serve_network(
    mut builder: Builder,
    network: &NetworkSettings,
    sources: &str,
    stop: CancellationToken,
) -> Result<(), Error> {
    let mut http = network.http.clone();
    if network.has_console {
        let gateway = builder.clone();
        http.console = Some(Arc::new(move |approvers| {
            console::on_gateway(gateway.clone(), approvers)
        }));
    }
    // The login settings are checked before the port opens, and the port is opened before an audit stream begins.
    let checked = CheckedHttp::new(&http, &builder.state_folder()?)?;
    let listener = Listener::bind(network.address, network.port, network.tls.as_ref()).await?;
    if network.tls.is_none() && !network.address.is_loopback() && network.http.trusted_proxies.is_empty() {
        tracing::warn!("tokens and files cross the network unencrypted. Use --tls-cert, or a proxy that does TLS.");
    }
    let console_url = network.has_console.then(|| format!("{}/console", listener.url));
    // On every address, or behind a proxy, the server does not know under which name people reach it.
    if !network.address.is_unspecified() && http.trusted_proxies.is_empty() {
        builder.console_url = builder.console_url.or(console_url.clone());
    }
    platform::raise_descriptor_limit();
    let gateway = start(builder)?;
    let router = gateway.whole_router(checked);
    tracing::info!(settings = sources, "accepting connections");
    tracing::info!(target: URL_TARGET, "serving at {}{}", listener.url, network.http.transport.path());
    if let Some(url) = console_url {
        tracing::info!(target: URL_TARGET, "the console is at {url}/");
    }
    listener.serve(&gateway, router, stop).await
}
