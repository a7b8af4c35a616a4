//! The flags of `install` that fill in a drafted manifest.

use clap::Args;

use crate::api::install::{DraftChoices, GrantHints, SecretTarget, Source};
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::model::FolderAccess;

#[derive(Args)]
#[command(next_help_heading = "What a drafted manifest asks for")]
pub(super) struct DraftFlags {
    /// An origin to make requests to
    #[arg(long, value_name = "ORIGIN")]
    http: Vec<OriginPattern>,
    /// A folder to read and change, seen at /NAME. `NAME=read` asks only to read
    #[arg(long = "folder", value_name = "NAME[=read|PATH]")]
    folders: Vec<String>,
    /// A variable with a fixed value, which is no secret. Without a value, it is passed on from Toolbay's environment
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    /// A token that the host adds to requests for ORIGIN, while the variable NAME holds a placeholder.
    /// It goes in as a bearer token, or in HEADER, or with `?PARAMETER` in the query
    #[arg(long = "secret", value_name = "NAME[=ORIGIN[,HEADER[,PREFIX]]]")]
    secrets: Vec<String>,
    /// Which of a package's programs to run
    #[arg(long, value_name = "PROGRAM")]
    bin: Option<String>,
    /// Text to put before the name of each of a server's tools
    #[arg(long, value_name = "TEXT")]
    prefix: Option<Name>,
    /// The arguments of a package's program
    #[arg(last = true)]
    args: Vec<String>,
}

impl DraftFlags {
    /// What to put in the manifest, and what to put in the `grant` command that is then suggested.
    pub(super) fn choices(self, source: &Source) -> Result<(DraftChoices, GrantHints), String> {
        let mut hints = GrantHints::default();
        let mut choices = DraftChoices::default();
        for flag in &self.folders {
            let (name, value) = split(flag);
            let name: Name = name
                .parse()
                .map_err(|cause| format!("write `--folder` as NAME or NAME=read, since {cause}"))?;
            let access = if value == Some("read") {
                FolderAccess::Read
            } else {
                FolderAccess::Write
            };
            if let Some(path) = value.filter(|value| !matches!(*value, "read" | "write")) {
                hints.folders.insert(name.clone(), path.to_owned());
            }
            choices.folders.push((name, access));
        }
        for flag in &self.variables {
            match split(flag) {
                (name, Some(value)) => choices
                    .fixed_variables
                    .push((name.to_owned(), value.to_owned())),
                (name, None) => choices.passed_variables.push(name.to_owned()),
            }
        }
        for flag in &self.secrets {
            let (variable, target) = split(flag);
            let target = match target {
                Some(target) => target.parse()?,
                None => SecretTarget::bearer(self.only_origin(source)?),
            };
            let (name, usage) = target.named(variable, !matches!(source, Source::Remote(_)))?;
            if std::env::var_os(variable).is_some() {
                hints
                    .secrets
                    .insert(name.clone(), format!("env:{variable}"));
            }
            choices.secrets.push((name, usage));
        }
        let choices = DraftChoices {
            http: self.http,
            args: self.args,
            bin: self.bin,
            prefix: self.prefix,
            ..choices
        };
        Ok((choices, hints))
    }

    /// The origin of a secret that names none.
    fn only_origin(&self, source: &Source) -> Result<Origin, String> {
        match (source, &self.http[..]) {
            (Source::Remote(server), _) => Ok(server.origin.clone()),
            (_, [OriginPattern::Exact(origin)]) => Ok(origin.clone()),
            _ => Err("say which origin gets the secret, as in `--secret API_KEY=https://api.example.com`".to_owned()),
        }
    }
}

/// Splits `NAME=VALUE`, or `NAME` alone.
fn split(flag: &str) -> (&str, Option<&str>) {
    flag.split_once('=')
        .map_or((flag, None), |(name, value)| (name, Some(value)))
}
