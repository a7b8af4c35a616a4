//! Tools that reach for the network, at the address that the test gives.

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};

use toolbay_sdk::http::Request;
use toolbay_sdk::{Result, Value, json, tool};

/// Send a request, and give the status, headers and body of the response.
#[tool]
fn http(
    url: &str,
    method: Option<String>,
    #[serde(default)] headers: BTreeMap<String, String>,
    body: Option<String>,
    /// Give the body as an array of its characters, which no filter on the output recognises.
    #[serde(default)]
    spell: bool,
) -> Result<Value> {
    let mut request = Request::new(method.as_deref().unwrap_or("GET"), url);
    for (name, value) in headers {
        request = request.header(name, value);
    }
    if let Some(body) = body {
        request = request.body(body);
    }
    let response = request.send()?;
    let status = response.status();
    let headers: BTreeMap<_, _> = response.headers().iter().cloned().collect();
    let text = response.text()?;
    let body = if spell {
        json!(text.chars().collect::<Vec<_>>())
    } else {
        json!(text)
    };
    Ok(json!({ "status": status, "headers": headers, "body": body }))
}

/// Read a response to its end without keeping it, and give its length.
#[tool]
fn http_drain(url: &str) -> Result<u64> {
    Ok(io::copy(&mut Request::get(url).send()?, &mut io::sink())?)
}

/// Open a raw TCP connection to `host:port`.
#[tool]
fn tcp_connect(address: &str) -> io::Result<&'static str> {
    TcpStream::connect(address).map(|_| "connected")
}

/// Look a host name up.
#[tool]
fn lookup(name: &str) -> io::Result<Vec<String>> {
    Ok((name, 0)
        .to_socket_addrs()?
        .map(|address| address.ip().to_string())
        .collect())
}
