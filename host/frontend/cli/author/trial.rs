//! A throwaway host. It shares only its limits and its cache of compiled code with the user's own.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::cannot;
use super::pair::Pair;
use crate::api::Host;
use crate::base::document::Document;
use crate::base::error::{Problem, Severity};
use crate::base::paths::resolved;
use crate::config;
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::{Failure, Outcome, output, problems, progress};
use crate::model::{ToolFilter, ToolInfo};

pub(super) struct Trial {
    pub(super) host: Host,
    /// Each pair's folder here, and the file that it came from.
    origins: Vec<(PathBuf, PathBuf)>,
    // Last, so that it outlives the host's open files.
    home: TempDir,
}

impl Trial {
    /// Opens a host on `pairs`, and waits until their tools are known.
    pub(super) async fn open(places: &PlaceFlags, pairs: &[&Pair]) -> Result<Self, Failure> {
        let home = tempfile::tempdir().map_err(cannot("write in", &std::env::temp_dir()))?;
        let root = resolved(home.path());
        let (manifests, config) = (root.join("manifests"), root.join("toolbay.yaml"));
        fs::write(&config, limits_only(places)?.to_string()).map_err(cannot("write", &config))?;

        let mut origins = Vec::new();
        for (index, pair) in pairs.iter().enumerate() {
            let folder = manifests.join(index.to_string());
            fs::create_dir_all(&folder).map_err(cannot("create", &folder))?;
            pair.write_into(&folder)?;
            origins.push((folder, pair.origin.clone()));
        }
        let builder = places
            .builder()
            .manifests(manifests)
            .config(config)
            .state(root.join("state"));
        let host = builder.open().await?;
        progress::showing(&host, host.loaded()).await;
        Ok(Self {
            host,
            origins,
            home,
        })
    }

    /// Compiles the components, and shows what is wrong with the pairs. Fails if one cannot be used.
    pub(super) async fn check(&self) -> Outcome {
        progress::showing(&self.host, self.host.compile_all()).await;
        let problems = self.problems();
        problems
            .iter()
            .for_each(|problem| output::tell(&problems::render(problem)));
        let is_broken = problems
            .iter()
            .any(|problem| problem.severity == Severity::Error);
        if is_broken {
            Err(Failure::Reported)
        } else {
            Ok(())
        }
    }

    /// The host's problems, against the files that the pairs came from.
    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut problems = self.host.problems();
        for problem in &mut problems {
            if let Some((_, origin)) = self
                .origins
                .iter()
                .find(|(folder, _)| problem.file.starts_with(folder))
            {
                problem.file.clone_from(origin);
            }
        }
        problems
    }

    /// A new, empty folder that goes when the trial does.
    pub(super) fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf, Failure> {
        let folder = self.home.path().join("folders").join(name);
        fs::create_dir_all(&folder).map_err(cannot("create", &folder))?;
        Ok(folder)
    }
}

/// The user's operator file, without its grants, its principals or anything else but limits.
fn limits_only(places: &PlaceFlags) -> Result<Value, Failure> {
    let Some(file) = places
        .builder()
        .places()?
        .config
        .filter(|file| file.exists())
    else {
        return Ok(json!({}));
    };
    let document = Document::read(&file, config::MAX_FILE_SIZE, "").map_err(Failure::usage)?;
    let settings: Value = document.parse().map_err(Failure::usage)?;
    Ok(
        json!({ "host": settings["host"], "limits": settings["limits"], "ceilings": settings["ceilings"] }),
    )
}

pub(super) fn tools_of(host: &Host, plugin: &str) -> Result<Vec<ToolInfo>, Failure> {
    let mut tools = host.list(&ToolFilter::all())?;
    tools.retain(|tool| tool.plugin == plugin);
    Ok(tools)
}
