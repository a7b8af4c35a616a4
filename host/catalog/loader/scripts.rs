//! Finding a manifest's script, and telling whether any file that it imports has changed.

use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::components::ComponentFinder;
use crate::backend::{Script, ScriptEntry, ScriptSpec};
use crate::base::digest::Digest;
use crate::base::paths::{absolute_from, resolved};
use crate::base::text::excerpt;

impl ComponentFinder<'_> {
    /// Looks for `name` in a manifest's `folder`, and then in the host's script folders. The error names no host path.
    pub(super) fn locate_script(&self, folder: &Path, name: &Path) -> Result<ScriptEntry, String> {
        let roots = iter::once(folder).chain(self.script_folders.iter().map(PathBuf::as_path));
        let mut cause = "is outside its manifest's folder: move it in";
        for root in roots {
            let file = absolute_from(root, name);
            let real_file = resolved(&file);
            if !file.starts_with(root) || !real_file.starts_with(root) {
                continue;
            }
            if real_file.is_file() {
                let root = root.to_owned();
                return Ok(ScriptEntry { root, file });
            }
            cause = "is missing: put it beside the manifest";
        }
        Err(format!("`{}` {cause}", excerpt(&name.to_string_lossy())))
    }

    /// The script of `spec`. That is `last` if neither the spec nor any of its files has changed.
    pub(super) fn find_script(
        &mut self,
        last: Option<&Arc<Script>>,
        spec: ScriptSpec,
    ) -> Arc<Script> {
        let sandbox = self.sandbox;
        let mut is_unchanged = |file: &Path, digest: Digest| self.digest_of(file) == Some(digest);
        let script = match last.filter(|last| last.is_current(&spec, &mut is_unchanged)) {
            Some(last) => last.clone(),
            None => Script::new(spec, sandbox, &mut is_unchanged),
        };
        self.folders.extend(script.awaited_folders());
        script
    }
}

/// What to tell a manifest whose `component` is missing, if a lone script of that stem lies in its place.
pub(super) fn advise_script(folder: &Path, component: &Path) -> Option<String> {
    let name = Path::new(component.file_name()?);
    let scripts = ["tool.ts", "tool.js"].map(|ending| name.with_extension(ending));
    let script = scripts
        .iter()
        .find(|script| folder.join(script).is_file())?;
    let advice = format!(
        "the manifest names no code: add `script: {}`",
        excerpt(&script.to_string_lossy())
    );
    (!folder.join(component).exists()).then_some(advice)
}
