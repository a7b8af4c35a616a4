//! Gathering a script and all the code that it imports.
//!
//! The engine parses each file and resolves its imports by Node's rules, and runs none of it. The host decides
//! which files count as code, and reads them itself, so the digest is of the very bytes that will run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ScriptEntry;
use super::run::run_without_grant;
use crate::backend::Sandbox;
use crate::backend::javascript::{Event, Program};
use crate::backend::wasm::{Image, Instance, failed};
use crate::base::digest::Digest;
use crate::base::file::{decode, read_bounded};
use crate::base::paths::{absolute_from, resolved};
use crate::base::text::excerpt;
use crate::base::units::{MIB, Size};
use crate::model::{AssetFolder, CallError, Rights};

/// The name that the script's folder has in the engine. `engine/js/script/errors.js` knows it too.
const SCRIPT_PATH: &str = "/toolbay/script";
const CODE_EXTENSIONS: [&str; 6] = ["js", "mjs", "cjs", "ts", "mts", "cts"];
const PACKAGES_FOLDER: &str = "node_modules";

const MAX_FILES: usize = 20_000;
/// Each call reads the script's own modules anew.
const MAX_OWN_SIZE: Size = Size(8 * MIB);
const MAX_TOTAL_SIZE: Size = Size(48 * MIB);
const TIMEOUT: Duration = Duration::from_secs(60);

/// One file, in the form that `engine/js/loader/bundle.js` reads.
#[derive(Serialize, Deserialize)]
pub(super) struct Module {
    path: String,
    format: String,
    /// The engine gives this only for TypeScript.
    code: Option<String>,
    /// Traces the code back to that TypeScript.
    positions: Option<String>,
    imports: Vec<Import>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Import {
    specifier: String,
    /// It is an `import`, and not a `require`.
    is_import: bool,
    line: u32,
    /// The file that it leads to. If there is none, `refusal` says why.
    path: Option<String>,
    refusal: Option<String>,
}

/// All the code of one script.
pub(super) struct Bundle {
    /// The path of the first module, as the engine knows it.
    pub(super) entry: String,
    /// Of each file's path and bytes, and of where its imports lead.
    pub(super) digest: Digest,
    pub(super) own: Vec<Module>,
    /// The modules under any `node_modules`.
    pub(super) packages: Vec<Module>,
}

impl Bundle {
    /// The modules of packages that the script's own import, in the order in which it names them.
    pub(super) fn package_entries(&self) -> Vec<&str> {
        let imports = self.own.iter().flat_map(|module| &module.imports);
        let paths = imports.filter_map(|import| import.path.as_deref());
        paths.filter(|path| is_in_package(path)).collect()
    }
}

/// What linking has looked at. While none of it changes, linking again would give the same.
#[derive(Clone, Default)]
pub(super) struct Inputs {
    pub(super) files: BTreeMap<PathBuf, Digest>,
    /// The files and folders in which a change could mend what the script's own code lacks.
    pub(super) awaited: BTreeSet<PathBuf>,
    /// The same for the imports of packages, many of which are optional.
    pub(super) awaited_by_packages: BTreeSet<PathBuf>,
}

impl Inputs {
    /// Those of an attempt that ended before it could say what it had read. Any edit of `entry` is worth another.
    pub(super) fn unknown(entry: &ScriptEntry) -> Self {
        Self {
            awaited: [entry.file.clone()].into(),
            ..Self::default()
        }
    }
}

/// Links the script at `entry`. The inputs are given even if that fails.
pub(super) async fn link(
    sandbox: &Sandbox,
    booted: &Image,
    entry: &ScriptEntry,
) -> (Inputs, Result<Bundle, String>) {
    let folder = AssetFolder {
        guest_path: SCRIPT_PATH.parse().expect("the constant is a guest's path"),
        root: entry.root.clone(),
        // The files are hashed as they are read, and nothing asks for a digest of the whole folder.
        digest: Digest::of([]),
    };
    let rights = Rights {
        assets: vec![folder],
        ..Rights::default()
    };
    let mut linker = Linker {
        entry: entry.clone(),
        inputs: Inputs::default(),
        own_len: 0,
        total_len: 0,
    };
    let linking = async move |mut instance: Instance| {
        let bundle = linker.link(&mut instance).await;
        let bundle = bundle.map_err(|error| instance.invocation.real_cause(error).message);
        Ok((linker.inputs, bundle))
    };
    let linked = run_without_grant(sandbox, booted, Arc::new(rights), TIMEOUT, linking).await;
    linked.unwrap_or_else(|cause| (Inputs::unknown(entry), Err(cause)))
}

struct Linker {
    entry: ScriptEntry,
    inputs: Inputs,
    own_len: usize,
    total_len: usize,
}

impl Linker {
    async fn link(&mut self, instance: &mut Instance) -> Result<Bundle, CallError> {
        let mut program = Program::instantiate(instance).await?;
        let mut bundle = Bundle {
            entry: self.guest_path(&resolved(&self.entry.file))?,
            digest: Digest::of([]),
            own: Vec::new(),
            packages: Vec::new(),
        };
        let mut seen = HashSet::from([bundle.entry.clone()]);
        let mut waiting = vec![(bundle.entry.clone(), self.entry.file.clone())];
        while let Some((path, file)) = waiting.pop() {
            let (text, file_digest) = self.read(&path, file).await?;
            program.tell(&Event::Scan { path: &path }, text.clone().into_bytes());
            let answer = program.answer(instance, None).await?;
            let mut module: Module = serde_json::from_slice(&answer.json).map_err(|error| {
                failed(format!(
                    "the JavaScript engine has misread the file: {error}"
                ))
            })?;
            module.code.get_or_insert(text);

            for import in &mut module.imports {
                if let Some((target, file)) = self.follow(&path, import)
                    && seen.insert(target.clone())
                {
                    waiting.push((target, file));
                }
            }
            let targets: Vec<_> = module.imports.iter().map(|import| &import.path).collect();
            bundle.digest =
                Digest::of(json!([bundle.digest, path, file_digest, targets]).to_string());
            if seen.len() > MAX_FILES {
                return Err(failed(format!(
                    "the script imports more than {MAX_FILES} files: import fewer"
                )));
            }
            if is_in_package(&path) {
                bundle.packages.push(module);
            } else {
                bundle.own.push(module);
            }
        }
        Ok(bundle)
    }

    fn guest_path(&self, file: &Path) -> Result<String, CallError> {
        let within = file
            .strip_prefix(&self.entry.root)
            .ok()
            .filter(|within| is_code(within));
        let within = within
            .ok_or_else(|| failed("a script's name must end in `.ts` or `.js`: rename the file"))?;
        let names = within
            .iter()
            .map(|name| format!("/{}", name.to_string_lossy()));
        Ok(SCRIPT_PATH.to_owned() + &names.collect::<String>())
    }

    /// The file on the host that the engine calls `path`, if that is in the script's folder.
    fn host_path(&self, path: &str) -> Option<PathBuf> {
        let within = Path::new(path).strip_prefix(SCRIPT_PATH).ok()?;
        Some(absolute_from(&self.entry.root, within))
            .filter(|file| file.starts_with(&self.entry.root))
    }

    async fn read(&mut self, path: &str, file: PathBuf) -> Result<(String, Digest), CallError> {
        let about_file = |cause: String| failed(format!("{}: {cause}", shown(path)));
        let to_read = file.clone();
        let reading = tokio::task::spawn_blocking(move || read_bounded(&to_read, MAX_OWN_SIZE, ""));
        let bytes = reading.await.unwrap_or_else(|error| Err(error.into()));
        let bytes = bytes.map_err(|error| {
            self.inputs.awaited.insert(file.clone());
            about_file(error.to_string())
        })?;
        let digest = Digest::of(&bytes);
        self.inputs.files.insert(file, digest);

        self.total_len += bytes.len();
        if !is_in_package(path) {
            self.own_len += bytes.len();
        }
        for (len, limit, what) in [
            (self.own_len, MAX_OWN_SIZE, "own files"),
            (self.total_len, MAX_TOTAL_SIZE, "files and packages"),
        ] {
            if len > limit.bytes() {
                return Err(failed(format!(
                    "the script's {what} come to more than {limit}: import less"
                )));
            }
        }
        Ok((decode(bytes).map_err(about_file)?, digest))
    }

    /// The file that `import` of the module at `importer` leads to, by both its paths. An import that leads to
    /// no code is given its refusal, which is thrown only if the program really makes that import.
    fn follow(&mut self, importer: &str, import: &mut Import) -> Option<(String, PathBuf)> {
        let specifier = excerpt(&import.specifier);
        let cause = match import.path.take() {
            Some(path) => match self.host_path(&path).filter(|file| resolved(file) == *file) {
                Some(file) if is_code(Path::new(&path)) || is_package_data(&path) => {
                    import.path = Some(path.clone());
                    return Some((path, file));
                }
                _ => format!(
                    "`{specifier}` is not JavaScript or TypeScript: put data under `assets`, and read it with `node:fs`"
                ),
            },
            None => self.explain_missing(importer, &import.specifier),
        };
        import.refusal = Some(format!("{cause} ({}:{})", shown(importer), import.line));
        None
    }

    /// Says why `specifier` was not found, and notes the folders in which it could yet appear.
    fn explain_missing(&mut self, importer: &str, specifier: &str) -> String {
        let root = &self.entry.root;
        let importing_file = self.host_path(importer).unwrap_or_default();
        let folder = importing_file.parent().unwrap_or(root);
        let awaited = if is_in_package(importer) {
            &mut self.inputs.awaited_by_packages
        } else {
            &mut self.inputs.awaited
        };
        let is_within = |folder: &&Path| folder.starts_with(root);
        let shown = excerpt(specifier);

        if !specifier.starts_with(['.', '/']) {
            for folder in folder.ancestors().filter(is_within) {
                awaited.extend([folder.to_owned(), folder.join(PACKAGES_FOLDER)]);
            }
            return format!(
                "cannot find the module `{shown}`: install its package with npm, beside the script"
            );
        }
        let wanted = absolute_from(folder, Path::new(specifier));
        if !wanted.starts_with(root) {
            return format!("`{shown}` is outside the script's folder: move it in");
        }
        awaited.extend(wanted.ancestors().filter(is_within).map(Path::to_owned));
        format!("cannot find the file `{shown}`: check its name")
    }
}

fn is_code(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    CODE_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// Any other JSON beside a script may be a manifest, or the operator's.
fn is_package_data(path: &str) -> bool {
    is_in_package(path) && path.ends_with(".json")
}

fn is_in_package(path: &str) -> bool {
    path.split('/').any(|name| name == PACKAGES_FOLDER)
}

/// A module's path as its author knows it.
fn shown(path: &str) -> &str {
    path.trim_start_matches(SCRIPT_PATH).trim_start_matches('/')
}
