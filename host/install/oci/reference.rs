//! The address of an artifact: `oci://REGISTRY/REPOSITORY[:TAG][@DIGEST]`.

use std::fmt;
use std::str::FromStr;

use crate::base::digest::Digest;
use crate::base::origin::Origin;
use crate::base::text::excerpt;

const MAX_TAG_LEN: usize = 128;

#[derive(Clone, Debug)]
pub(crate) struct Reference {
    /// The registry over HTTPS. Its name is in one spelling, so that `trust` cannot be passed by another.
    pub(super) registry: Origin,
    pub(crate) repository: String,
    tag: Option<String>,
    pub(crate) digest: Option<Digest>,
}

impl Reference {
    /// The reference with no tag or digest.
    pub(crate) fn repository_name(&self) -> String {
        format!("oci://{}/{}", self.registry.authority(), self.repository)
    }

    pub(crate) fn tag(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    /// The tag, if it is an exact version. Such a tag is not expected to move.
    pub(crate) fn exact_version(&self) -> Option<&str> {
        let tag = self.tag.as_deref()?;
        let version = tag.strip_prefix('v').unwrap_or(tag);
        version
            .parse::<semver::Version>()
            .is_ok()
            .then_some(version)
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!(
                "`{}` is not an OCI reference: write it in lower case, like `oci://registry.example.com/tools/add:1.0.0`",
                excerpt(text)
            )
        };
        let rest = text.strip_prefix("oci://").ok_or_else(invalid)?;
        let (host, rest) = rest.split_once('/').ok_or_else(invalid)?;
        if host.contains('@') {
            return Err("the reference holds a password: use `docker login` instead".to_owned());
        }
        let (rest, digest) = match rest.split_once('@') {
            Some((rest, digest)) => (rest, Some(digest.parse()?)),
            None => (rest, None),
        };
        let (repository, tag) = match rest.split_once(':') {
            Some((repository, tag)) => (repository, Some(tag)),
            None => (rest, None),
        };
        let is_lower_case = !repository.contains(char::is_uppercase);
        let is_valid_tag = |tag: &str| is_plain(tag) && tag.len() <= MAX_TAG_LEN;
        if !(is_lower_case && repository.split('/').all(is_plain) && tag.is_none_or(is_valid_tag)) {
            return Err(invalid());
        }
        Ok(Self {
            registry: format!("https://{host}").parse().map_err(|_| invalid())?,
            repository: repository.to_owned(),
            tag: tag.map(str::to_owned),
            digest,
        })
    }
}

fn is_plain(part: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    part.starts_with(is_word) && part.chars().all(|c| is_word(c) || c == '.' || c == '-')
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository_name())?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@sha256:{digest}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_survives_printing_and_cannot_climb_out_of_its_repository() {
        let pinned = format!("oci://r.example/a:1@sha256:{}", Digest::of(""));
        for good in [
            "oci://r.example/a",
            "oci://127.0.0.1:5000/a/b:v1.2",
            "oci://[::1]:5000/a",
            &pinned,
        ] {
            assert_eq!(good.parse::<Reference>().unwrap().to_string(), good);
        }
        for bad in [
            "r.example/a",
            "oci://r.example",
            "oci://r.example/tools/../a",
            "oci://r.example/A",
            "oci://r.example/a:",
            "oci://r.example/a?x",
            "oci://r.example/a@sha256:1",
        ] {
            assert!(bad.parse::<Reference>().is_err(), "{bad}");
        }
    }
}
