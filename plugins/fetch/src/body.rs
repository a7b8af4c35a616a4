//! Reads a response's body, up to a bound that also holds after decompressing.
//!
//! The host counts the bytes on the wire, and gzip can make a thousand of each.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;

const MAX_BODY_BYTES: u64 = 5 << 20;
/// Real text shrinks to a fifth or a twentieth. What fills the bound from less than this is a bomb.
const MAX_EXPANSION: u64 = 100;

/// The start of a body. An error is a phrase that follows the URL.
pub struct Body {
    pub bytes: Vec<u8>,
    /// There is more than `bytes`.
    pub is_cut: bool,
}

impl Body {
    pub fn plain(source: impl Read) -> Result<Self, String> {
        Self::read(source, MAX_BODY_BYTES).map_err(broke_off)
    }

    /// `transfer_limit` is what the operator lets the call download.
    pub fn gzip(source: impl Read, transfer_limit: Option<u64>) -> Result<Self, String> {
        // Taking all of it is a way to count how much is used.
        let mut compressed = BufReader::new(source).take(u64::MAX);
        if compressed.fill_buf().map_err(broke_off)?.is_empty() {
            return Self::plain(io::empty());
        }
        let limit = transfer_limit.map_or(MAX_BODY_BYTES, |limit| limit.min(MAX_BODY_BYTES));
        let body =
            Self::read(MultiGzDecoder::new(&mut compressed), limit).map_err(|error| match error
                .kind()
            {
                ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof => {
                    format!("says that it is gzip, but cannot be decompressed: {error}")
                }
                _ => broke_off(error),
            })?;

        let compressed_len = u64::MAX - compressed.limit();
        if body.is_cut && compressed_len < limit / MAX_EXPANSION {
            return Err(format!(
                "is refused as a decompression bomb: {compressed_len} bytes of gzip expand to more than {limit}"
            ));
        }
        if body.is_cut && limit < MAX_BODY_BYTES {
            return Err(format!(
                "expands past the `transfer` limit of {limit} bytes: have the operator raise `limits.transfer`"
            ));
        }
        Ok(body)
    }

    fn read(source: impl Read, limit: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        source.take(limit + 1).read_to_end(&mut bytes)?;
        let is_cut = bytes.len() as u64 > limit;
        bytes.truncate(limit as usize);
        Ok(Self { bytes, is_cut })
    }
}

fn broke_off(error: io::Error) -> String {
    format!("broke off: {error}")
}
