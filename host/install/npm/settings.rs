//! Which registry has which package, and with which credentials, as `.npmrc` says.

use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use data_encoding::BASE64;
use deno_npmrc::{NpmRc, NpmRegistryUrl, RegistryConfig, ResolvedNpmRc};
use http::HeaderValue;
use sys_traits::impls::RealSys;
use url::Url;

use crate::base::document::Document;
use crate::base::paths::is_absent;
use crate::base::units::{MIB, Size};
use crate::install::credentials::{basic_credentials, secret_header};

const MAX_FILE_SIZE: Size = Size(MIB);
const DAY: u64 = 24 * 60 * 60;

pub(super) struct Settings(ResolvedNpmRc);

impl Settings {
    /// Reads the user's `.npmrc`, and then that of the `manifests` folder, which wins.
    pub(super) fn read(manifests: &Path) -> Result<Self, String> {
        let user_file = variable("NPM_CONFIG_USERCONFIG")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".npmrc")));
        let files = user_file.into_iter().chain([manifests.join(".npmrc")]);
        let mut text = String::new();
        for file in files.filter(|file| !is_absent(file)) {
            let document =
                Document::read(&file, MAX_FILE_SIZE, "").map_err(|problem| problem.to_string())?;
            // The parser's error quotes the line, which may hold a token.
            if NpmRc::parse(&RealSys, &document.text).is_err() {
                return Err(format!(
                    "{} is malformed: give each line as `key=value`",
                    file.display()
                ));
            }
            text += &document.text;
            text.push('\n');
        }
        if let Some(registry) = variable("NPM_CONFIG_REGISTRY") {
            text += &format!("registry={registry}\n");
        }
        let parsed =
            NpmRc::parse(&RealSys, &text).map_err(|_| "`NPM_CONFIG_REGISTRY` is no address")?;
        let resolved = parsed.as_resolved(&NpmRegistryUrl::for_npm(&RealSys));
        resolved
            .map(Self)
            .map_err(|error| format!("{error}: mend that in `.npmrc`"))
    }

    pub(super) fn registry_of(&self, package: &str) -> &Url {
        self.0.get_registry_url(package)
    }

    /// Where to get a tarball that a registry says is at `url`. A mirror may give the public registry's address.
    pub(super) fn tarball_url(&self, url: Url, package: &str) -> Url {
        self.0.replace_tarball_url(url, package)
    }

    /// The credentials for a request about `package` to `url`.
    pub(super) fn authorization(
        &self,
        url: &Url,
        package: &str,
    ) -> Result<Option<HeaderValue>, String> {
        let config = self.0.tarball_config_for_package(url, package);
        let header = config.and_then(|config| credentials(config));
        header.map(|value| secret_header(&value)).transpose()
    }

    /// No version that was published after this may be chosen, if `min-release-age` is set.
    pub(super) fn published_before(&self) -> Option<SystemTime> {
        let days = self.0.min_release_age_days.filter(|days| *days > 0)?;
        let age = Duration::from_secs(days.saturating_mul(DAY));
        let before = SystemTime::now().checked_sub(age);
        before.max(Some(SystemTime::UNIX_EPOCH))
    }
}

fn credentials(config: &RegistryConfig) -> Option<String> {
    if let Some(token) = &config.auth_token {
        return Some(format!("Bearer {token}"));
    }
    if let Some(encoded) = &config.auth {
        return Some(format!("Basic {encoded}"));
    }
    let password = BASE64.decode(config.password.as_ref()?.as_bytes()).ok()?;
    let password = String::from_utf8_lossy(&password);
    Some(basic_credentials(config.username.as_ref()?, &password))
}

/// npm reads its variables in either case.
fn variable(name: &str) -> Option<String> {
    let value = env::var(name).or_else(|_| env::var(name.to_lowercase()));
    value.ok().filter(|value| !value.is_empty())
}
