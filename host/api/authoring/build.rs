//! Putting a project's build into the manifests folder, without harm to the plugins already there.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::project::{manifest_file_of, read_valid_manifest};
use super::{AuthoringError, Project, ScratchHost, read_component};
use crate::api::{Host, HostBuilder};
use crate::base::error::{Error, ErrorKind};
use crate::base::paths::resolved;
use crate::base::text::excerpt;
use crate::install::PluginFiles;

/// A project's manifest and the component of its last build, ready to be installed.
pub(crate) struct BuiltPlugin<'a> {
    project: &'a Project,
    files: PluginFiles,
}

impl<'a> BuiltPlugin<'a> {
    /// Reads the last build of `project`.
    pub(crate) fn read(project: &'a Project, builder: &HostBuilder) -> Result<Self, Error> {
        let files = project.files(Some(read_component(builder, &project.built_component())?));
        if !files.has_plain_component_name() {
            return Err(ErrorKind::Invalid.because(format_args!(
                "`component` is `{}`: make it a plain file name, or leave it out",
                excerpt(&files.component_name.to_string_lossy())
            )));
        }
        Ok(Self { project, files })
    }

    /// Opens a host that holds this plugin alone, to see whether it loads.
    pub(crate) async fn try_out(
        &self,
        builder: HostBuilder,
    ) -> Result<ScratchHost, AuthoringError> {
        let mut files = self.files.clone();
        // Loading calls none of its dependencies, and that host has none of them.
        if self.project.has_dependencies() {
            files.manifest_text = self.project.manifest_with("dependencies", json!([]))?;
        }
        Ok(ScratchHost::open(builder, &[files]).await?)
    }

    /// Writes the plugin into the manifests folder of `host`, and returns its manifest's path.
    ///
    /// A plugin that is there already is updated where it lies, because its name and its grant
    /// belong to that path.
    pub(crate) fn install(mut self, host: &Host) -> Result<PathBuf, Error> {
        let name = self.project.name();
        let manifest_file = manifest_file_of(host, name)
            .unwrap_or_else(|| host.places().manifests.join(&self.files.manifest_name));
        let folder = manifest_file.parent().unwrap_or(&manifest_file);
        self.files.manifest_name = manifest_file.file_name().unwrap_or_default().into();
        self.files.component_name = self.project.manifest.component_name(&manifest_file);

        let component_file = folder.join(&self.files.component_name);
        if let Some(other) = overwritten_plugin(host, name, &manifest_file, &component_file) {
            return Err(ErrorKind::Refused.because(format_args!(
                "`{name}` would overwrite a file of the plugin `{other}` in {}: rename one of them",
                folder.display()
            )));
        }
        // Replacing a whole folder could destroy files that are not this plugin's.
        let mut assets = self.files.assets.iter();
        if let Some(missing) = assets.find(|path| !folder.join(path).is_dir()) {
            return Err(ErrorKind::Refused.because(format_args!(
                "a build does not install assets: copy `{}` into {} first",
                excerpt(&missing.to_string_lossy()),
                folder.display()
            )));
        }
        self.files.write_into(folder)?;
        host.reload();
        Ok(manifest_file)
    }
}

/// The name of another plugin that would lose a file if `plugin` were written to these two paths.
fn overwritten_plugin(
    host: &Host,
    plugin: &str,
    manifest_file: &Path,
    component_file: &Path,
) -> Option<String> {
    let real_manifest = resolved(manifest_file);
    let real_component = resolved(component_file);
    let uses_component = |manifest: &Path| component_of(manifest).as_ref() == Some(&real_component);
    // Manifests may share a component by design, so a plugin that uses it already may replace it.
    let may_replace_component = uses_component(manifest_file);

    for (name, other) in &host.snapshot().plugins {
        if **name == *plugin {
            continue;
        }
        let Some(other_manifest) = &other.plugin.manifest else {
            continue;
        };
        if resolved(&other_manifest.file) == real_manifest
            || (!may_replace_component && uses_component(&other_manifest.file))
        {
            return Some(name.to_string());
        }
    }
    None
}

/// The real path of the component that the manifest in `manifest_file` names.
fn component_of(manifest_file: &Path) -> Option<PathBuf> {
    let name = read_valid_manifest(manifest_file)?.component_name(manifest_file);
    Some(resolved(&manifest_file.with_file_name(name)))
}
