//! What the vendored files expect to find under `crate::internal`.
//!
//! The names and signatures are theirs. Several serve only their module loader, and so do nothing here.

use rquickjs::Ctx;

/// Their files refuse all I/O during a snapshot. Ours is taken after the fact, so they need not.
pub(crate) fn is_wizer_active() -> bool {
    false
}

pub(crate) fn node_package_deprecation_warning_seen(_: &Ctx<'_>, _key: &str) -> bool {
    true
}

pub(crate) fn mark_node_package_deprecation_warning_seen(_: &Ctx<'_>, _key: String) {}

pub(crate) mod module_loading {
    pub(crate) fn preserved_file_url_identity_with_public(
        _: &rquickjs::Ctx<'_>,
        identity: &str,
        _public: &str,
        _realm: Option<&str>,
        _format: Option<&str>,
        _validated: bool,
    ) -> String {
        identity.to_owned()
    }
}

pub(crate) mod runtime_services {
    use std::cell::{Cell, RefCell};
    use std::collections::HashMap;
    use std::fs::File;
    use std::io;
    use std::path::{Component, Path, PathBuf};

    use rquickjs::JsLifetime;

    /// The descriptors below this one are stdin, stdout and stderr.
    const FIRST_DESCRIPTOR: i32 = 3;

    /// The state of `node:fs`, which lives in the context's user data.
    #[derive(Default, JsLifetime)]
    pub struct RuntimeServices {
        pub(crate) process: Paths,
        pub(crate) fs: RefCell<FsServices>,
        pub(crate) cjs_module_probe_session: NoCache,
        pub(crate) cjs_loader_realpath_cache: RefCell<HashMap<String, String>>,
        pub(crate) esm_loader_realpath_cache: RefCell<HashMap<String, String>>,
    }

    impl RuntimeServices {
        /// Sets the folder at which relative paths start.
        pub fn set_working_folder(&self, folder: String) {
            self.process.working_folder.replace(folder.into());
        }

        /// From now on, notes whether any path outside `folders` is used.
        pub fn watch_outside(&self, folders: Vec<String>) {
            self.process.unwatched.replace(Some(folders));
        }

        /// Whether a watched path was used, or any file is open.
        pub fn depends_on_files(&self) -> bool {
            self.process.has_used_watched.get() || !self.fs.borrow().files.is_empty()
        }
    }

    #[derive(Default)]
    pub(crate) struct Paths {
        working_folder: RefCell<PathBuf>,
        unwatched: RefCell<Option<Vec<String>>>,
        has_used_watched: Cell<bool>,
    }

    impl Paths {
        /// Makes `path` absolute, and takes out `.` and `..`. Every path of `node:fs` passes through here.
        pub(crate) fn resolve_path(&self, path: &Path) -> io::Result<PathBuf> {
            let mut resolved = PathBuf::from("/");
            for component in self.working_folder.borrow().join(path).components() {
                match component {
                    Component::Normal(name) => resolved.push(name),
                    Component::ParentDir => _ = resolved.pop(),
                    Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
                }
            }
            if let Some(unwatched) = &*self.unwatched.borrow()
                && !unwatched.iter().any(|folder| resolved.starts_with(folder))
            {
                self.has_used_watched.set(true);
            }
            Ok(resolved)
        }
    }

    /// The open files, and the permissions that the program believes it has set. WASI has none.
    #[derive(Default)]
    pub(crate) struct FsServices {
        pub(crate) files: HashMap<i32, File>,
        pub(crate) fd_paths: HashMap<i32, String>,
        pub(crate) fd_mode_overrides: HashMap<i32, u32>,
        pub(crate) path_mode_overrides: HashMap<String, u32>,
        files_opened: i32,
    }

    impl FsServices {
        pub(crate) fn insert_file(&mut self, file: File) -> i32 {
            let descriptor = FIRST_DESCRIPTOR + self.files_opened;
            self.files_opened += 1;
            self.files.insert(descriptor, file);
            descriptor
        }
    }

    #[derive(Default)]
    pub(crate) struct NoCache;

    impl NoCache {
        pub(crate) fn invalidate(&self) -> usize {
            0
        }
    }
}
