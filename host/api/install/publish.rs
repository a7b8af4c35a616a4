//! Gathering a plugin from its author's folder, and pushing it to a registry.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cannot;
use crate::api::HostBuilder;
use crate::api::authoring::{Project, ScratchHost, read_component};
use crate::backend;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::base::paths::is_absent;
use crate::install::local::{LocalCode, copy_component, copy_plugin};
use crate::install::oci::{Reference, Repository};
use crate::install::{Downloader, Progress, Staging};

/// Pushes the plugin at `path`, and gives the reference that names exactly what was pushed.
pub(crate) async fn publish(
    builder: &HostBuilder,
    path: &Path,
    reference: &str,
    progress: Arc<Progress>,
) -> Result<String, Error> {
    let reference: Reference = reference
        .parse()
        .map_err(|cause| ErrorKind::Invalid.because(cause))?;
    if reference.digest.is_some() {
        return Err(ErrorKind::Invalid.because("publishing makes the digest: give a tag instead"));
    }
    let push = async {
        let scratch = tempfile::tempdir()
            .map_err(|error| format!("cannot use a temporary folder: {error}"))?;
        let staging = Staging::create(scratch.path())?;
        progress.begin(format_args!("reading {}", path.display()));
        gather_local(builder, path, &staging.incoming()).await?;
        let downloader = Downloader::new(scratch.path(), progress);
        Repository::to_push(&downloader, &reference)
            .await?
            .push(&staging.incoming())
            .await
    };
    let digest: Digest = push.await.map_err(cannot("publish", &path.display()))?;
    Ok(format!("{}@sha256:{digest}", reference.repository_name()))
}

/// Copies into `folder` the plugin at `path`: a `.wasm` file, a manifest, a lone script or a project's folder.
pub(super) async fn gather_local(
    builder: &HostBuilder,
    path: &Path,
    folder: &Path,
) -> Result<(), String> {
    if is_absent(path) {
        return Err("there is no such file. A package is written `npm:NAME`, and an artifact `oci://REFERENCE`".to_owned());
    }
    if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"))
    {
        check_component(builder, path)?;
        return copy_component(path, folder);
    }
    let project = Project::open(path).map_err(|error| error.to_string())?;
    let code = if project.is_script() {
        LocalCode::Script(script_files(builder, &project).await?)
    } else if project.manifest.mcp.is_some() {
        LocalCode::Server
    } else {
        let file = component_of(&project)?;
        check_component(builder, &file)?;
        LocalCode::Component(file)
    };
    copy_plugin(&project.document, &code, folder)
}

/// The component that the manifest names, or else the project's last build.
fn component_of(project: &Project) -> Result<PathBuf, String> {
    let declared = project.declared_component();
    if declared.exists() {
        Ok(declared)
    } else if project.is_up_to_date() {
        Ok(project.built_component())
    } else {
        Err(format!(
            "{} is missing, and there is no build of the present sources: run `toolbay build`",
            declared.display()
        ))
    }
}

/// Makes sure that only WebAssembly is taken for a component, whichever file a manifest names.
fn check_component(builder: &HostBuilder, file: &Path) -> Result<(), String> {
    let component = read_component(builder, file).map_err(|error| error.to_string())?;
    backend::inspect(&component)
        .map(drop)
        .map_err(|cause| format!("{}: {cause}", file.display()))
}

/// The files that a script imports, which are known only once it has been loaded.
async fn script_files(builder: &HostBuilder, project: &Project) -> Result<Vec<PathBuf>, String> {
    let files = project.script_files().map_err(|error| error.to_string())?;
    let scratch = ScratchHost::open(builder.clone(), &[files]).await;
    let scratch = scratch.map_err(|error| error.to_string())?;
    scratch.host().loaded().await;
    let snapshot = scratch.host().snapshot();
    let loaded = snapshot
        .plugins
        .get(project.name())
        .and_then(|resolved| resolved.plugin.backend());
    loaded.map(|backend| backend.source_files()).ok_or_else(|| {
        let problems: Vec<String> = scratch.problems().iter().map(ToString::to_string).collect();
        format!("it does not load: {}", problems.join("; "))
    })
}
