//! The input is a request's URL, its headers and a body, in lines. The request that the proxy passes on must name only
//! the host that was decided. Taken as a response, the input must lose a credential wherever it is cut into pieces.

use std::sync::LazyLock;

use axum::body::Body;
use hyper::header::{CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TRANSFER_ENCODING, UPGRADE};
use hyper::{Request, Uri};
use parking_lot::Mutex;

use crate::base::hosts::{HTTP_PORT, Hosts};
use crate::sandbox::proxy::messages::{Target, address, host_of};
use crate::sandbox::proxy::substitution::{Scrubber, Swap, with_values};

/// It begins again inside itself, and has characters that JSON and URLs escape.
const VALUE: &str = "ab/ab\"ab";

static SWAP: LazyLock<Swap> = LazyLock::new(|| Swap {
    stand_in: "~~".into(),
    value: VALUE.into(),
});
static SCRUBBER: LazyLock<Mutex<Scrubber>> = LazyLock::new(|| Scrubber::new([&*SWAP].into_iter()).unwrap().into());

/// Checks one input.
pub fn check(input: &[u8]) {
    check_scrubbing(input);
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let url = lines.next().unwrap_or_default();
    let headers = lines.map_while(|line| line.split_once(": "));
    let request = headers.fold(Request::get(url), |request, (name, value)| request.header(name, value));
    if let Ok(request) = request.body(Body::empty()) {
        for header in request.headers().values() {
            assert_ne!(with_values(header, &[&SWAP]).as_ref(), Some(header));
        }
        check_addressing(request);
    }
}

fn check_addressing(mut request: Request<Body>) {
    let Ok(host) = host_of(request.uri(), HTTP_PORT) else {
        return;
    };
    assert_eq!(host.to_string().parse::<Hosts>().as_ref(), Ok(&host));
    assert!(!host.is_wildcard());
    let target = Target {
        host: &host,
        is_tls: false,
        proxy: None,
        allows_websocket: false,
    };
    if address(&mut request, &target).is_err() {
        return;
    }
    assert_eq!(request.uri().authority(), None);
    let headers = request.headers();
    let named = headers.get_all(HOST).iter().map(|name| {
        let url: Uri = format!("http://{}/", name.to_str().unwrap()).parse().unwrap();
        host_of(&url, HTTP_PORT).ok()
    });
    assert_eq!(Vec::from_iter(named), [Some(host)]);
    assert!(!headers.contains_key(UPGRADE) && !headers.contains_key(PROXY_AUTHORIZATION));
    assert!(!(headers.contains_key(TRANSFER_ENCODING) && headers.contains_key(CONTENT_LENGTH)));
}

fn check_scrubbing(response: &[u8]) {
    let mut scrubber = SCRUBBER.lock();
    let [whole, cut @ ..] = [usize::MAX, 1, 7].map(|size| {
        let pieces = response.chunks(size).map(Some).chain([None]);
        Vec::from_iter(pieces.flat_map(|piece| scrubber.push(piece)))
    });
    assert!(memchr::memmem::find(&whole, VALUE.as_bytes()).is_none());
    assert!(cut.iter().all(|text| *text == whole));
}

#[test]
fn the_seeds_pass() {
    super::seeds("proxy").iter().for_each(|seed| check(seed));
}
