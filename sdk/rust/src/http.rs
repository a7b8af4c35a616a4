//! Blocking HTTP requests to the origins that the operator has granted.
//!
//! ```no_run
//! use toolbay_sdk::{Result, Value, http::Request};
//!
//! fn issue(id: u32) -> Result<Value> {
//!     let response = Request::get(format!("https://api.example.com/issues/{id}")).send()?;
//!     Ok(response.error_for_status()?.json()?)
//! }
//! ```
//!
//! The host adds secrets and follows no redirects. A plugin that sends no request does not import
//! `wasi:http`.

use std::fmt;
use std::io::{self, Read};

use serde::de::DeserializeOwned;
use serde_json::Value;

#[cfg(target_os = "wasi")]
mod wasi;

/// Why a request got no answer, or not the one wanted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// A request that has not been sent yet.
#[derive(Debug, Clone)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
}

impl Request {
    /// Starts a request with any method.
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self {
            method: method.to_ascii_uppercase(),
            url: url.into(),
            headers: Vec::new(),
            body: None,
        }
    }

    /// Starts a GET request.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// Starts a POST request.
    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json")
            .body(body.to_string())
    }

    /// Sends the request and waits for the response's headers. Any status is a response.
    pub fn send(self) -> Result<Response, Error> {
        #[cfg(target_os = "wasi")]
        let sent = wasi::send(&self);
        #[cfg(not(target_os = "wasi"))]
        let sent = Err("requests can be sent only inside Toolbay; try `toolbay test`");
        sent.map_err(|reason| Error(format!("{} {} failed: {reason}", self.method, self.url)))
    }
}

/// A response. Its body streams through [`Read`].
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    body: Box<dyn Read>,
}

impl Response {
    /// The status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The first header of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self
            .headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// Fails unless the status is 2xx.
    pub fn error_for_status(self) -> Result<Self, Error> {
        match self.status {
            200..300 => Ok(self),
            status => Err(Error(format!("the server answered with status {status}"))),
        }
    }

    /// Reads the whole body.
    pub fn bytes(mut self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        match self.read_to_end(&mut bytes) {
            Ok(_) => Ok(bytes),
            Err(error) => Err(Error(format!("the response broke off: {error}"))),
        }
    }

    /// Reads the whole body as UTF-8, replacing what is not.
    pub fn text(self) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// Reads the whole body as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T, Error> {
        serde_json::from_slice(&self.bytes()?)
            .map_err(|error| Error(format!("the response is not the JSON expected: {error}")))
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("headers", &self.headers)
            .finish_non_exhaustive()
    }
}
