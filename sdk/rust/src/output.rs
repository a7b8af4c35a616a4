//! From what a function returns to what the host receives.

use std::io;

use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, Serializer};

use crate::{Error, Result};

/// A tool's output, for when messages or media go with it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// The output, as JSON.
    pub data: String,
    /// Remarks for the model.
    pub messages: Vec<String>,
    /// Images, sounds and files.
    pub media: Vec<Media>,
}

/// An image, a sound or a file that goes with the output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Media {
    /// Such as `image/png`.
    pub mime_type: String,
    /// The content, not encoded.
    pub bytes: Vec<u8>,
    /// Names a file or other resource.
    pub uri: Option<String>,
}

impl Output {
    /// Encodes `value` as JSON. A float with a whole value becomes `5`, not `5.0`.
    pub fn new(value: impl Serialize) -> Result<Self> {
        let mut json = Vec::new();
        value
            .serialize(&mut Serializer::with_formatter(&mut json, WholeFloats))
            .map_err(|error| format!("the tool's output is not JSON: {error}"))?;
        Ok(Self::from_json(String::from_utf8(json)?))
    }

    /// Takes text that is JSON already. The host checks that it is.
    pub fn from_json(json: impl Into<String>) -> Self {
        Self {
            data: json.into(),
            messages: Vec::new(),
            media: Vec::new(),
        }
    }

    /// Adds a remark for the model, such as that a list was cut short.
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.messages.push(message.into());
        self
    }

    /// Adds an image, a sound or a file.
    pub fn with_media(mut self, media: Media) -> Self {
        self.media.push(media);
        self
    }
}

/// The integer that `value` stands for, if it stands for exactly one.
pub(crate) fn whole(value: f64) -> Option<i64> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    (value.fract() == 0.0 && value.abs() < EXACT_BELOW).then_some(value as i64)
}

struct WholeFloats;

impl Formatter for WholeFloats {
    fn write_f32<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f32) -> io::Result<()> {
        match whole(value.into()) {
            Some(integer) => self.write_i64(writer, integer),
            None => CompactFormatter.write_f32(writer, value),
        }
    }

    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        match whole(value) {
            Some(integer) => self.write_i64(writer, integer),
            None => CompactFormatter.write_f64(writer, value),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return a type that is `Serialize`, an `Output`, or a `Result` of either"
)]
#[doc(hidden)]
pub trait IntoOutput {
    fn into_output(self) -> Result<Output>;
}

impl IntoOutput for Output {
    fn into_output(self) -> Result<Output> {
        Ok(self)
    }
}

impl<T: Serialize> IntoOutput for T {
    fn into_output(self) -> Result<Output> {
        Output::new(self)
    }
}

/// Tells a `Result` from a plain value, which one trait cannot, since a `Result` is `Serialize`
/// too. The inherent `into_result` wins where it applies; [`Infallible`] takes the rest.
#[doc(hidden)]
pub struct Returned<T>(pub T);

#[doc(hidden)]
impl<T, E> Returned<Result<T, E>> {
    pub fn into_result(self) -> Result<T>
    where
        E: Into<Error>,
    {
        self.0.map_err(Into::into)
    }
}

#[doc(hidden)]
pub trait Infallible<T> {
    fn into_result(self) -> Result<T>;
}

impl<T> Infallible<T> for Returned<T> {
    fn into_result(self) -> Result<T> {
        Ok(self.0)
    }
}
