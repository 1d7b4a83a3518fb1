//! The library: the gateway's router inside an application's own.

use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use fsgate::{Gateway, Http};

use super::{records, scene};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Caller, Way};

#[test]
fn a_nested_router_guards_its_own_routes_and_closes_with_the_gateway() {
    let (fx, runtime) = (scene(), tokio::runtime::Runtime::new().unwrap());
    let gateway = Gateway::builder().root(&fx.root).state_dir(&fx.state).build().unwrap();
    // The library cannot see what the application listens on, so it does not assume loopback.
    assert!(
        gateway
            .router(&Http::new())
            .unwrap_err()
            .to_string()
            .contains("fsgate token create")
    );
    let token = fx.token("alice");
    let app = Router::new()
        .route("/", get("An application"))
        .nest("/files", gateway.router(&Http::new()).unwrap());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).into_future());

    let application = Caller::new(address, "", Way::Session)
        .request("GET", "/")
        .header("Host", "other.example");
    let stranger = Caller::new(address, "/files", Way::Session);
    stranger.knock().send().expect(401);
    stranger
        .with(&token)
        .knock()
        .header("Host", "other.example")
        .send()
        .expect(403);
    let mut client = stranger.with(&token).connect();
    assert_eq!(client.call(read("f")).ok()["content"], "x");
    client.call(write(".ssh/config", "x")).refused(DENIED);
    let call = &records(&fx, "call")[0];
    assert_eq!([&call["agent"], &call["peer"]], ["alice", "127.0.0.1"]);

    let mut stream = client.stream();
    runtime.block_on(gateway.close()).unwrap();
    assert_eq!(stream.message(), None);
    assert_eq!(
        (client.status(), stranger.request("GET", "/readyz").send().status),
        (503, 503)
    );
    assert_eq!(application.send().expect(200).text(), "An application");
    fx.assert_log_verifies(&["--strict"]);
}
