//! Where a plugin comes from, as the operator spells it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::npm::NpmSpec;
use super::oci::Reference;
use crate::base::name::Name;
use crate::base::paths::absolute;
use crate::base::text::excerpt;
use crate::config::ServerUrl;

/// Parts of a package's name that say only that it is an MCP server.
const GENERIC_WORDS: [&str; 4] = ["mcp", "server", "api", "www"];

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Npm(NpmSpec),
    Oci(Reference),
    /// An MCP server on the network.
    Remote(ServerUrl),
    /// A manifest, a project's folder, a script or a `.wasm` file. The path is absolute.
    Local(PathBuf),
}

impl Source {
    /// The source without its version, tag or query. All versions of one plugin share it.
    pub(crate) fn identity(&self) -> String {
        match self {
            Self::Npm(spec) => format!("npm:{}", spec.name()),
            Self::Oci(reference) => reference.repository_name(),
            Self::Remote(server) => format!("{}{}", server.origin, server.url.path()),
            Self::Local(path) => path.display().to_string(),
        }
    }

    /// Names for a plugin that brings none, the shortest first.
    pub(crate) fn suggested_names(&self) -> Vec<Name> {
        let parts: Vec<&str> = match self {
            Self::Npm(spec) => spec.name().rsplit('/').collect(),
            Self::Oci(reference) => reference.repository.rsplit('/').collect(),
            Self::Remote(server) => server.url.domain().unwrap_or("remote").split('.').collect(),
            Self::Local(path) => Vec::from_iter(path.file_stem().and_then(|stem| stem.to_str())),
        };
        let short = parts.iter().find_map(|part| {
            let words = part.split(['-', '_']);
            let telling: Vec<&str> = words.filter(|word| !GENERIC_WORDS.contains(word)).collect();
            Name::nearest(&telling.join("-"))
        });
        let whole = parts.first().and_then(|part| Name::nearest(part));
        short.into_iter().chain(whole).collect()
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(spec) = text.strip_prefix("npm:") {
            return spec.parse().map(Self::Npm);
        }
        match text.split_once("://") {
            Some(("oci", _)) => text.parse().map(Self::Oci),
            Some(("http" | "https", _)) => text.parse().map(Self::Remote),
            Some((scheme, _)) => Err(format!(
                "Toolbay cannot install from `{}://`: give `npm:PACKAGE`, `oci://REFERENCE`, an MCP server's URL or a file",
                excerpt(scheme)
            )),
            None => absolute(Path::new(text))
                .map(Self::Local)
                .map_err(|error| error.to_string()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Npm(spec) => write!(f, "npm:{spec}"),
            Self::Oci(reference) => reference.fmt(f),
            Self::Remote(server) => server.fmt(f),
            Self::Local(path) => path.display().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_is_named_after_the_telling_part_of_its_source() {
        for (source, expected) in [
            (
                "npm:@modelcontextprotocol/server-memory@^1",
                "memory server-memory",
            ),
            ("npm:@sentry/mcp-server", "sentry mcp-server"),
            ("npm:time-mcp", "time time-mcp"),
            (
                "oci://registry.example.com/tools/qr.code:1",
                "qr_code qr_code",
            ),
            ("https://mcp.example.com/mcp?key=1", "example mcp"),
            ("http://127.0.0.1:3000/mcp", "remote remote"),
        ] {
            let names = source.parse::<Source>().unwrap().suggested_names();
            assert_eq!(names.join(" "), expected, "{source}");
        }
    }
}
