//! A client that sends exactly the bytes that it is given.

use std::io::{Read as _, Write as _};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone)]
pub(super) struct Client {
    address: String,
    headers: Vec<(String, String)>,
}

impl Client {
    pub(super) fn new(address: &str) -> Self {
        Self {
            address: address.to_owned(),
            headers: Vec::new(),
        }
        .with("Host", address)
        .with("Connection", "close")
    }

    /// The same client, with this header in place of any of that name.
    pub(super) fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(known, _)| known != name);
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub(super) fn token(&self, token: &str) -> Self {
        self.with("Authorization", &format!("Bearer {token}"))
    }

    pub(super) fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(120)))
            .unwrap();
        stream
    }

    /// Sends a request's head. `framing` is the header that says how long its body is.
    pub(super) fn open(&self, method: &str, path: &str, framing: &str) -> Pending {
        let headers: String = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        Pending(self.connect()).write(format!(
            "{method} {path} HTTP/1.1\r\n{headers}{framing}\r\n\r\n"
        ))
    }

    pub(super) fn start(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Pending {
        self.open(
            method,
            path,
            &format!("Content-Length: {}", body.as_ref().len()),
        )
        .write(body)
    }

    pub(super) fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.start(method, path, body).reply()
    }

    pub(super) fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    pub(super) fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string())
    }

    pub(super) fn start_call(&self, call: Value) -> Pending {
        self.start("POST", "/v1/calls", call.to_string())
    }

    pub(super) fn call(&self, name: &str, arguments: Value) -> Reply {
        self.start_call(json!({ "name": name, "arguments": arguments }))
            .reply()
    }
}

/// A request whose answer has not been read. Dropping it hangs up.
pub(super) struct Pending(pub(super) TcpStream);

impl Pending {
    pub(super) fn write(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.write_all(bytes.as_ref()).unwrap();
        self
    }

    pub(super) fn reply(mut self) -> Reply {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        let (head, mut rest) = text.split_once("\r\n\r\n").expect("a whole response");
        let mut reply = Reply {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: String::new(),
        };
        if reply.header("transfer-encoding").is_none() {
            return Reply {
                body: rest.to_owned(),
                ..reply
            };
        }
        while rest != "0\r\n\r\n" {
            let (size, data) = rest.split_once("\r\n").expect("a whole body");
            let (chunk, after) = data.split_at(usize::from_str_radix(size, 16).unwrap());
            reply.body.push_str(chunk);
            rest = &after[2..];
        }
        reply
    }
}

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) status: u16,
    head: String,
    pub(super) body: String,
}

impl Reply {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub(super) fn json(&self) -> Value {
        assert_eq!(
            self.header("content-type"),
            Some("application/json"),
            "{self:?}"
        );
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub(super) fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.json()
    }

    /// Checks that this is that error, and gives its message.
    #[track_caller]
    pub(super) fn fails(&self, status: u16, code: &str) -> String {
        let json = self.json();
        assert_eq!(
            (self.status, &json["error"]["code"], &json["ok"]),
            (status, &json!(code), &json!(false)),
            "{json}"
        );
        json["error"]["message"].as_str().unwrap().to_owned()
    }
}

/// The field `key` of each item of an array.
pub(super) fn each(array: &Value, key: &str) -> Value {
    array
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].clone())
        .collect()
}
