//! Mounts the gateway in an application's own axum router.
//!
//!     cargo run --example mount -- ROOT STATE_DIR [PORT]
//!
//! Callers need a token from `fsgate token create NAME --state-dir STATE_DIR`.

use std::io::Write;
use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use fsgate::{Gateway, Http};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (root, state) = args
        .next()
        .zip(args.next())
        .ok_or("usage: mount ROOT STATE_DIR [PORT]")?;
    let port = args.next().map_or(Ok(8000), |port| port.parse())?;

    let gateway = Gateway::builder().root(root).state_dir(state).build()?;
    let app = Router::new()
        .route("/", get("An application"))
        .nest("/files", gateway.router(&Http::new())?);

    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    writeln!(
        std::io::stderr(),
        "serving at http://{}/files/mcp",
        listener.local_addr()?
    )?;
    let server = axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>());
    tokio::select! {
        failed = server.into_future() => failed?,
        stopped = tokio::signal::ctrl_c() => stopped?,
    }
    Ok(gateway.close().await?)
}
