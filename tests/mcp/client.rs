//! A bare JSON-RPC client of the real binary, on either transport and in either era.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Bay;

const TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const SESSION_ERA: &str = "2025-11-25";
pub(super) const STATELESS_ERA: &str = "2026-07-28";

/// The transport and the era in which a client speaks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mode {
    pub(super) is_http: bool,
    pub(super) era: &'static str,
}

impl Mode {
    pub(super) fn has_session(self) -> bool {
        self.era == SESSION_ERA
    }
}

/// A running `toolbay serve`, which is killed when this is dropped.
pub(super) struct Server {
    pub(super) process: Child,
    /// Its host and port, if it serves HTTP.
    pub(super) address: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub(super) fn serve_stdio(mut command: Command) -> Server {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    Server {
        process: command.spawn().unwrap(),
        address: String::new(),
    }
}

pub(super) fn serve_http(bay: &Bay) -> Server {
    serve_http_with(bay, &[])
}

pub(super) fn serve_http_with(bay: &Bay, flags: &[&str]) -> Server {
    let mut command = bay.command(&["serve", "--http", "127.0.0.1:0"]);
    command.args(flags);
    let mut server = serve_stdio(command);
    let url = BufReader::new(server.process.stdout.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    server.address = url
        .trim_start_matches("http://")
        .trim_end_matches('/')
        .to_owned();
    server
}

/// What a principal's token file holds.
pub(super) fn token(principal: &str) -> String {
    format!("{principal}-0123456789abcdef0123456789abcdef")
}

/// Sends one request, which accepts both JSON and events.
pub(super) fn http(
    address: &str,
    method: &str,
    headers: &[(String, String)],
    body: &str,
) -> TcpStream {
    let accept = (
        "accept".to_owned(),
        "application/json, text/event-stream".to_owned(),
    );
    bare_http(address, method, &[headers, &[accept]].concat(), body)
}

/// Sends one request. It is HTTP/1.0, so that the body of the response is not chunked.
pub(super) fn bare_http(
    address: &str,
    method: &str,
    headers: &[(String, String)],
    body: &str,
) -> TcpStream {
    let headers: String = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let request = format!(
        "{method} /mcp HTTP/1.0\r\nhost: {address}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    socket
}

pub(super) struct Response {
    head: Vec<String>,
    body: BufReader<TcpStream>,
}

impl Response {
    pub(super) fn read(socket: TcpStream) -> Self {
        let mut body = BufReader::new(socket);
        let head = (&mut body)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        Self { head, body }
    }

    pub(super) fn status(&self) -> u16 {
        self.head[0].split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.head
            .iter()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(super) fn messages(self) -> impl Iterator<Item = Value> {
        let lines = self.body.lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok())
    }
}

pub(super) fn initialize(capabilities: &Value) -> Value {
    let client = json!({ "name": "test", "version": "1" });
    let params = json!({ "protocolVersion": SESSION_ERA, "capabilities": capabilities, "clientInfo": client });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
}

pub(super) struct Client {
    pub(super) mode: Mode,
    pub(super) server: Server,
    /// Sent with every HTTP request.
    pub(super) headers: Vec<(String, String)>,
    /// What came from the server and has not been asked for.
    pub(super) unread: Vec<Value>,
    capabilities: Value,
    stdin: Option<ChildStdin>,
    sockets: Vec<TcpStream>,
    inbox: (Sender<Value>, Receiver<Value>),
    last_id: u64,
}

impl Client {
    pub(super) fn connect(bay: &Bay, mode: Mode, principal: &str, capabilities: Value) -> Self {
        let server = if mode.is_http {
            serve_http(bay)
        } else {
            serve_stdio(bay.command(&["serve", "--as", principal]))
        };
        Self::attach(server, mode, principal, capabilities)
    }

    pub(super) fn attach(
        mut server: Server,
        mode: Mode,
        principal: &str,
        capabilities: Value,
    ) -> Self {
        let stdin = server.process.stdin.take();
        let mut client = Self {
            mode,
            server,
            headers: Vec::new(),
            unread: Vec::new(),
            capabilities,
            stdin,
            sockets: Vec::new(),
            inbox: channel(),
            last_id: 0,
        };
        client.header("authorization", &format!("Bearer {}", token(principal)));
        client.header("mcp-protocol-version", mode.era);
        if let Some(stdout) = client.server.process.stdout.take_if(|_| !mode.is_http) {
            let lines = BufReader::new(stdout).lines().map_while(Result::ok);
            client.receive_from(|| lines.map(|line| serde_json::from_str(&line).unwrap()));
        }
        if mode.has_session() {
            client.open_session();
        }
        client
    }

    fn open_session(&mut self) {
        let initialize = initialize(&self.capabilities);
        if self.mode.is_http {
            let response = Response::read(http(
                &self.server.address,
                "POST",
                &self.headers,
                &initialize.to_string(),
            ));
            self.header("mcp-session-id", response.header("mcp-session-id").unwrap());
            self.unread.extend(response.messages());
        } else {
            self.write(initialize);
        }
        assert_eq!(self.reply(0)["result"]["protocolVersion"], SESSION_ERA);
        self.write(json!({ "method": "notifications/initialized" }));
    }

    fn receive_from<I: Iterator<Item = Value>>(
        &self,
        messages: impl FnOnce() -> I + Send + 'static,
    ) {
        let inbox = self.inbox.0.clone();
        thread::spawn(move || messages().try_for_each(|message| inbox.send(message)));
    }

    pub(super) fn header(&mut self, name: &str, value: &str) {
        self.headers.retain(|(known, _)| known != name);
        self.headers.push((name.to_owned(), value.to_owned()));
    }

    pub(super) fn write_line(&mut self, line: &[u8]) {
        self.stdin
            .as_ref()
            .unwrap()
            .write_all(&[line, b"\n"].concat())
            .unwrap();
    }

    pub(super) fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        if !self.mode.is_http {
            return self.write_line(message.to_string().as_bytes());
        }
        let mut headers = self.headers.clone();
        for (name, pointer) in [("mcp-method", "/method"), ("mcp-name", "/params/name")] {
            if let Some(value) = message.pointer(pointer).and_then(Value::as_str) {
                headers.push((name.to_owned(), value.to_owned()));
            }
        }
        let socket = http(&self.server.address, "POST", &headers, &message.to_string());
        self.sockets.push(socket.try_clone().unwrap());
        self.receive_from(|| Response::read(socket).messages());
    }

    /// Sends any JSON as it is.
    pub(super) fn write_raw(&mut self, json: &Value) {
        if !self.mode.is_http {
            return self.write_line(json.to_string().as_bytes());
        }
        let socket = http(
            &self.server.address,
            "POST",
            &self.headers,
            &json.to_string(),
        );
        self.receive_from(|| Response::read(socket).messages());
    }

    pub(super) fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if !self.mode.has_session() {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = self.mode.era.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
        }
        self.last_id += 1;
        self.write(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// Takes the first message that fits, waiting for it if need be.
    #[track_caller]
    pub(super) fn take(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(position) = self.unread.iter().position(&fits) {
                return self.unread.remove(position);
            }
            match self.inbox.1.recv_timeout(TIMEOUT) {
                Ok(message) => self.unread.push(message),
                Err(_) => panic!("the message did not come; these did: {:#?}", self.unread),
            }
        }
    }

    #[track_caller]
    pub(super) fn reply(&mut self, id: u64) -> Value {
        self.take(|message| message["id"] == id && message.get("method").is_none())
    }

    #[track_caller]
    pub(super) fn heard(&mut self, method: &str) -> Value {
        self.take(|message| message["method"] == method)
    }

    #[track_caller]
    pub(super) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    #[track_caller]
    pub(super) fn call(&mut self, name: &str, arguments: Value) -> Value {
        let reply = self.request(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        );
        reply.get("result").unwrap_or(&reply).clone()
    }

    pub(super) fn tool_names(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", json!({}));
        let tools = listed["result"]["tools"]
            .as_array()
            .unwrap_or_else(|| panic!("{listed}"));
        tools
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Does what it takes to hear of changes to the list.
    pub(super) fn listen(&mut self) {
        if !self.mode.has_session() {
            self.send(
                "subscriptions/listen",
                json!({ "notifications": { "toolsListChanged": true } }),
            );
            self.heard("notifications/subscriptions/acknowledged");
        } else if self.mode.is_http {
            let response = Response::read(http(&self.server.address, "GET", &self.headers, ""));
            assert_eq!(response.status(), 200);
            self.receive_from(|| response.messages());
        }
    }

    pub(super) fn cancel(&mut self, id: u64) {
        if self.mode.is_http && !self.mode.has_session() {
            return self.disconnect();
        }
        self.write(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    }

    pub(super) fn disconnect(&mut self) {
        self.stdin = None;
        for socket in self.sockets.drain(..) {
            _ = socket.shutdown(Shutdown::Both);
        }
    }
}
