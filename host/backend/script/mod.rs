//! Scripts: tools in TypeScript or JavaScript, which run on the JavaScript engine with no build.
//!
//! `link` gathers the code that a script imports, without running any. From then on the script needs none of its
//! files, so it can read nothing beside it, and its last good version outlives a broken edit. Its own modules run
//! anew in each call. Its npm packages are far larger, so `packages` loads those once into a snapshot.

mod link;
mod packages;
mod run;
mod source;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::source::Build;
pub(crate) use self::source::{Script, ScriptEntry, ScriptProgress, ScriptSpec};
use super::description::exports_in_description;
use super::{Backend, Export, Exports, Outcome, RefusedKey, RunRequest, WasmSource};
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::config::{Manifest, ToolKeys};
use crate::model::{InstanceMode, PluginKind};

pub(super) struct ScriptBackend {
    script: Arc<Script>,
    /// What had come of loading the script when the plugin was made.
    loaded: Option<Result<Arc<Build>, String>>,
    /// For each tool, the name that `buildTool` was given.
    script_names: BTreeMap<Name, Arc<str>>,
}

impl ScriptBackend {
    pub(super) fn new(script: Arc<Script>) -> Self {
        Self {
            loaded: script.loaded(),
            script,
            script_names: BTreeMap::new(),
        }
    }

    fn build(&self) -> Option<&Arc<Build>> {
        self.loaded.as_ref()?.as_ref().ok()
    }
}

impl Backend for ScriptBackend {
    fn kind(&self) -> PluginKind {
        PluginKind::Script
    }

    fn exports(&self, _: &Manifest) -> Result<Option<Exports>, String> {
        let Some(build) = self.loaded.clone().transpose()? else {
            return Ok(None);
        };
        let exports = exports_in_description(&build.description, "script")?;
        Ok(Some(exports.of_script()))
    }

    fn set_instance_mode(&mut self, mode: Option<InstanceMode>) -> Result<bool, String> {
        Ok(mode == Some(InstanceMode::Kept))
    }

    fn bind(
        &mut self,
        tool: &Name,
        export: &Export,
        written: &ToolKeys,
    ) -> Result<Option<String>, RefusedKey> {
        RefusedKey::check_not_a_command(written)?;
        self.script_names
            .insert(tool.clone(), export.name.as_str().into());
        Ok(Some(format!("Script({:?})", export.name)))
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let build = self.build().expect("only a loaded script has tools");
        let name = self.script_names[request.tool].clone();
        Box::pin(run::call(&self.script, build.clone(), name, request))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        None
    }

    fn describe(&self) -> Option<BoxFuture<'static, ()>> {
        self.script.load()
    }

    fn digest(&self) -> Option<Digest> {
        self.build().map(|build| build.digest)
    }

    fn source_files(&self) -> Vec<std::path::PathBuf> {
        self.script.files()
    }

    fn is_prepared(&self) -> bool {
        self.script.has_image()
    }

    fn prepare(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async { self.script.image().await.map(drop) })
    }

    fn prepare_ahead(&self) -> Option<BoxFuture<'static, Result<(), String>>> {
        self.script.prepare_ahead()
    }
}
