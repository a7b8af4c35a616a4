//! Reading lines of UTF-8 or UTF-16 as they arrive, with a limit on their length.
//!
//! `encoding_rs` turns the input into UTF-8, and tokio-util's codec splits it. The codec is driven
//! here and not by `FramedRead`, which ends its stream at an error: a bad line must not cost the
//! lines after it.

use std::io::{self, BufRead, Read as _};

use bytes::{BufMut as _, BytesMut};
use encoding_rs::{DecoderResult, UTF_8, UTF_16BE, UTF_16LE};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder as _};

use crate::base::file::decode;
use crate::base::units::Size;

/// A byte that UTF-8 never holds. It stands in for malformed input, so that its line is refused.
const INVALID_UTF8: u8 = 0xff;

/// The text of a line, or the reason why it is refused.
pub(super) type Line = Result<String, String>;

/// Reads one line at a time, and holds little more than the limit in memory.
pub(super) struct Lines<R> {
    input: io::Chain<io::Cursor<Vec<u8>>, R>,
    has_input_ended: bool,
    transcoder: encoding_rs::Decoder,
    /// UTF-8 that has not been split into lines yet.
    pending: BytesMut,
    splitter: AnyDelimiterCodec,
    limit: Size,
}

impl<R: BufRead> Lines<R> {
    /// Waits for the first two bytes, which tell the encoding.
    pub(super) fn new(mut input: R, limit: Size) -> io::Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(2).read_to_end(&mut start)?;
        // `encoding_rs` recognises UTF-16 only by a byte-order mark, which overrides this choice.
        // Without a mark, the zero byte of the first ASCII character gives UTF-16 away.
        let encoding = match start[..] {
            [1..=0x7f, 0] => UTF_16LE,
            [0, 1..=0x7f] => UTF_16BE,
            _ => UTF_8,
        };
        Ok(Self {
            input: io::Cursor::new(start).chain(input),
            has_input_ended: false,
            transcoder: encoding.new_decoder(),
            pending: BytesMut::new(),
            splitter: AnyDelimiterCodec::new_with_max_length(
                vec![b'\n'],
                Vec::new(),
                limit.bytes(),
            ),
            limit,
        })
    }

    /// The next line without its line ending, or `None` at the end of the input.
    pub(super) fn next_line(&mut self) -> io::Result<Option<Line>> {
        let line = loop {
            let split = if self.has_input_ended {
                self.splitter.decode_eof(&mut self.pending)
            } else {
                self.splitter.decode(&mut self.pending)
            };
            match split {
                Ok(Some(bytes)) => break decode(bytes.into()),
                Ok(None) if self.has_input_ended => return Ok(None),
                Ok(None) => self.read_more()?,
                Err(AnyDelimiterCodecError::Io(error)) => return Err(error),
                Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                    let limit = self.limit;
                    break Err(format!(
                        "it is longer than {limit}: send less, or raise `limits.arguments`"
                    ));
                }
            }
        };
        Ok(Some(line.map(|text| {
            text.trim_matches(['\u{feff}', '\r']).to_owned()
        })))
    }

    /// Waits for more input, and adds it to `pending` as UTF-8.
    fn read_more(&mut self) -> io::Result<()> {
        let chunk = self.input.fill_buf()?;
        self.has_input_ended = chunk.is_empty();
        let mut utf8 = [0; 4096];
        let (result, read, written) = self.transcoder.decode_to_utf8_without_replacement(
            chunk,
            &mut utf8,
            self.has_input_ended,
        );
        self.input.consume(read);
        self.pending.extend_from_slice(&utf8[..written]);
        if let DecoderResult::Malformed(..) = result {
            self.pending.put_u8(INVALID_UTF8);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_line_is_refused_and_the_next_is_read() {
        let lone_surrogate: Vec<u8> = [0xfeff, 0xd800, 0x0a, 0x61]
            .into_iter()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [&b"caf\xe9\na"[..], &lone_surrogate] {
            let mut lines = Lines::new(bytes, Size(64)).unwrap();
            let refusal = lines.next_line().unwrap().unwrap().unwrap_err();
            assert!(refusal.contains("save it as UTF-8"), "{refusal}");
            assert_eq!(lines.next_line().unwrap(), Some(Ok("a".to_owned())));
            assert_eq!(lines.next_line().unwrap(), None);
        }
    }

    #[test]
    fn every_encoding_gives_the_same_lines() {
        // In UTF-16, `ਊ` and `上` hold the byte of a line feed.
        let text = format!("a ਊ上😀\r\n\n{}\nlast", "x".repeat(100));
        for mark in ["", "\u{feff}"] {
            let text = format!("{mark}{text}");
            let utf16 = |bytes_of: fn(u16) -> [u8; 2]| {
                text.encode_utf16().flat_map(bytes_of).collect::<Vec<_>>()
            };
            for bytes in [
                text.clone().into_bytes(),
                utf16(u16::to_le_bytes),
                utf16(u16::to_be_bytes),
            ] {
                let mut lines =
                    Lines::new(io::BufReader::with_capacity(3, &bytes[..]), Size(64)).unwrap();
                let read: Vec<_> = std::iter::from_fn(|| lines.next_line().unwrap()).collect();
                let read: Vec<_> = read.iter().map(|line| line.as_deref().ok()).collect();
                assert_eq!(read, [Some("a ਊ上😀"), Some(""), None, Some("last")]);
            }
        }
    }
}
