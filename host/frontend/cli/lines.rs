//! Lines of text as they arrive, however they were saved.

use std::io::{self, BufRead, Read as _};

use crate::base::file::decode;
use crate::base::units::Size;

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

/// Each line, or why it cannot be read. A bad line does not spoil the next.
pub(super) struct Lines<R> {
    input: io::Chain<io::Cursor<Vec<u8>>, R>,
    encoding: Encoding,
    limit: Size,
}

impl<R: BufRead> Lines<R> {
    /// Waits for the first two bytes, which tell the encoding.
    pub(super) fn new(mut input: R, limit: Size) -> io::Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(2).read_to_end(&mut start)?;
        let encoding = match start[..] {
            [0xff, 0xfe] | [1..=0x7f, 0] => Encoding::Utf16Le,
            [0xfe, 0xff] | [0, 1..=0x7f] => Encoding::Utf16Be,
            _ => Encoding::Utf8,
        };
        Ok(Self {
            input: io::Cursor::new(start).chain(input),
            encoding,
            limit,
        })
    }

    pub(super) fn next_line(&mut self) -> io::Result<Option<Result<String, String>>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let line = match self.encoding {
            Encoding::Utf8 => self.read_utf8()?,
            Encoding::Utf16Le => self.read_utf16(u16::to_le_bytes)?,
            Encoding::Utf16Be => self.read_utf16(u16::to_be_bytes)?,
        };
        if line.len() > self.limit.bytes() {
            let limit = self.limit;
            return Ok(Some(Err(format!(
                "it is longer than {limit}: send less, or raise `limits.arguments`"
            ))));
        }
        Ok(Some(decode(line).map(|line| {
            line.trim_matches(['\u{feff}', '\r', '\n']).to_owned()
        })))
    }

    /// Keeps little more than the limit, and passes over the rest of the line.
    fn read_utf8(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.input
            .by_ref()
            .take(self.limit.0 + 1)
            .read_until(b'\n', &mut line)?;
        if line.len() > self.limit.bytes() && !line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        Ok(line)
    }

    /// As [`Self::read_utf8`]. The line gets a byte-order mark, so that it can be decoded alone.
    fn read_utf16(&mut self, bytes_of: fn(u16) -> [u8; 2]) -> io::Result<Vec<u8>> {
        let (mut line, mut unit) = (bytes_of(0xfeff).to_vec(), [0; 2]);
        while unit != bytes_of(b'\n'.into()) {
            match self.input.read_exact(&mut unit) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                read => read?,
            }
            if line.len() <= self.limit.bytes() {
                line.extend(unit);
            }
        }
        Ok(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
