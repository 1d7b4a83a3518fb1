//! HTTP over bare sockets, so that a test can send what no library would and stop wherever it likes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::assert_mentions;

const PATIENCE: Duration = Duration::from_secs(90);

#[must_use]
pub struct Request {
    address: SocketAddr,
    line: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    pub(super) fn new(address: SocketAddr, method: &str, path: &str) -> Self {
        Self {
            address,
            line: format!("{method} {path} HTTP/1.1"),
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| other != name);
        self
    }

    /// Adds a header, or replaces one.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self = self.without(name);
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        let length = self.body.len().to_string();
        self.header("Content-Type", "application/json")
            .header("Content-Length", &length)
    }

    pub fn chunked(mut self) -> Self {
        let frame = |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        self.body = self.body.chunks(1000).chain([&[][..]]).flat_map(frame).collect();
        self.without("Content-Length").header("Transfer-Encoding", "chunked")
    }

    pub fn bytes(&self) -> Vec<u8> {
        let headers: String = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        [format!("{}\r\n{headers}\r\n", self.line).as_bytes(), &self.body].concat()
    }

    /// Writes all but the last `withheld` bytes, and reads nothing.
    pub fn write(&self, withheld: usize) -> io::Result<TcpStream> {
        let (mut socket, bytes) = (open(self.address)?, self.bytes());
        socket.write_all(&bytes[..bytes.len() - withheld])?;
        Ok(socket)
    }

    pub fn try_send(&self) -> io::Result<Response> {
        Response::read(self.write(0)?)
    }

    #[track_caller]
    pub fn send(&self) -> Response {
        self.try_send().unwrap()
    }
}

pub fn open(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    Ok(socket)
}

/// A response whose head has been read.
pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    body: Box<dyn BufRead>,
    /// Keep-alives would hold a read timeout off for ever.
    deadline: Instant,
}

impl Response {
    pub fn read(socket: impl Read + 'static) -> io::Result<Self> {
        let mut input = BufReader::new(socket);
        let first = line(&mut input)?;
        let status = first
            .split(' ')
            .nth(1)
            .and_then(|code| code.parse().ok())
            .ok_or(io::ErrorKind::InvalidData)?;
        let mut headers = Vec::new();
        while let Some((name, value)) = line(&mut input)?.split_once(':') {
            headers.push((name.to_owned(), value.trim().to_owned()));
        }
        let mut response = Self {
            status,
            headers,
            body: Box::new(io::empty()),
            deadline: Instant::now() + PATIENCE,
        };
        response.body = match response.header("Content-Length") {
            Some(length) => Box::new(input.take(length.parse().unwrap())),
            None => Box::new(BufReader::new(Chunks { input, left: Some(0) })),
        };
        Ok(response)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    #[track_caller]
    pub fn expect(mut self, status: u16) -> Self {
        if self.status != status {
            let text = self.text();
            panic!("expected {status}, got {}: {text:.600}", self.status);
        }
        self
    }

    /// Checks that this is a JSON-RPC error whose message says `hint`, and returns it.
    #[track_caller]
    pub fn refused(self, status: u16, hint: &str) -> Value {
        let body = self.expect(status).message().unwrap();
        assert_mentions(body["error"]["message"].as_str().unwrap(), &[hint]);
        body
    }

    #[track_caller]
    fn next_line(&mut self) -> Option<String> {
        assert!(Instant::now() < self.deadline, "the response never ends");
        let mut line = String::new();
        (self.body.read_line(&mut line).unwrap() > 0).then_some(line)
    }

    pub fn skip(&mut self, bytes: u64) {
        assert_eq!(
            io::copy(&mut self.body.by_ref().take(bytes), &mut io::sink()).unwrap(),
            bytes
        );
    }

    /// The rest of the body, which must end in good order.
    #[track_caller]
    pub fn text(&mut self) -> String {
        std::iter::from_fn(|| self.next_line()).collect()
    }

    /// The data of the next event that has any.
    #[track_caller]
    pub fn event(&mut self) -> Option<String> {
        let data = |line: String| Some(line.strip_prefix("data:")?.trim().to_owned());
        std::iter::from_fn(|| self.next_line())
            .filter_map(data)
            .find(|data| !data.is_empty())
    }

    /// The next message, from an event stream or a JSON body.
    #[track_caller]
    pub fn message(&mut self) -> Option<Value> {
        let is_stream = self.header("Content-Type") == Some("text/event-stream");
        let text = if is_stream {
            self.event()
        } else {
            Some(self.text()).filter(|text| !text.is_empty())
        }?;
        Some(serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text:.600}")))
    }
}

fn line(input: &mut impl BufRead) -> io::Result<String> {
    input.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

struct Chunks<R> {
    input: R,
    /// Of this chunk; `None` after the last.
    left: Option<usize>,
}

impl<R: BufRead> Read for Chunks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left == Some(0) {
            let size = line(&mut self.input)?;
            if !size.is_empty() {
                self.left = Some(usize::from_str_radix(&size, 16).unwrap()).filter(|size| *size > 0);
            }
        }
        let Some(left) = self.left else { return Ok(0) };
        let count = self.input.by_ref().take(left as u64).read(buffer)?;
        self.left = Some(left - count);
        if count == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(count)
        }
    }
}
