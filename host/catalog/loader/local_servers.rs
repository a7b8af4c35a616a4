//! The plugins of the operator file's `servers`, from scan to scan.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::components::ComponentFinder;
use super::{Scan, ScannedPlugin};
use crate::backend::{Code, McpServer, Plugin, ServerSpec, load_local_server};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::config::LocalServer;
use crate::model::{ManifestPath, ServerTools};

#[derive(Default)]
pub(super) struct LocalServers(BTreeMap<Name, Loaded>);

struct Loaded {
    server: Arc<McpServer>,
    /// The recorded tools that `plugin` was made from.
    tools: Option<ServerTools>,
    plugin: Arc<Plugin>,
    problems: Vec<Problem>,
}

impl LocalServers {
    /// Adds a plugin to `scan` for each of `entries`, which are from `file`. A server whose entry is as it was
    /// keeps its process, and any other is stopped.
    pub(super) fn refresh(
        &mut self,
        entries: &BTreeMap<Name, LocalServer>,
        file: &Path,
        finder: &ComponentFinder<'_>,
        scan: &mut Scan,
    ) {
        let mut previous = std::mem::take(&mut self.0);
        for (name, entry) in entries {
            // No manifest's path is like this, so the names of the server's tools are its own.
            let path = ManifestPath {
                key: format!("`servers.{name}` in the operator file"),
                file: file.to_owned(),
            };
            let last = previous.remove(name);
            let spec = ServerSpec::Local(entry.clone());
            let server =
                finder.find_server(last.as_ref().map(|last| &last.server), name, &spec, &[]);
            let record = server.record();
            let tools = record.as_ref().map(|record| record.accepted.clone());
            let loaded = match last {
                Some(last) if Arc::ptr_eq(&last.server, &server) && last.tools == tools => last,
                _ => {
                    let (plugin, problems) =
                        load_local_server(name, entry, &path, Code::Server(server.clone(), record));
                    Loaded {
                        server,
                        tools,
                        plugin: Arc::new(plugin),
                        problems,
                    }
                }
            };
            scan.manifests.insert(path.key);
            scan.problems.extend_from_slice(&loaded.problems);
            scan.plugins
                .push(ScannedPlugin::current(loaded.plugin.clone()));
            self.0.insert(name.clone(), loaded);
        }
    }
}
