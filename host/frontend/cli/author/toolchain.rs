//! Running each language's own build tools to make a component.
//!
//! These programs run outside the sandbox, with the user's rights. What they print is progress, so
//! it goes to stderr.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use serde::Deserialize;

use super::cannot;
use super::language::Toolchain;
use crate::api::authoring::Project;
use crate::base::paths::resolved;
use crate::frontend::cli::text::{SUCCESS, Text};
use crate::frontend::cli::{CommandError, CommandResult, output};

const RUST_TARGET: &str = "wasm32-wasip2";

// What to tell a user who lacks a program.
const GET_RUST: &str = "install Rust with rustup, then run `rustup target add wasm32-wasip2`";
const GET_PYTHON: &str =
    "install Python 3.11 or later with its venv module (Debian: `apt-get install python3-venv`)";
const GET_NODE: &str = "install Node.js 20.19 or later, with npm";
const GET_COMPONENTIZE_PY: &str = "list `componentize-py` in requirements.txt, and delete .venv";

const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const VENV_PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };

/// Builds the project, and leaves the component at [`Project::built_component`].
pub(super) fn build(project: &Project, toolchain: Toolchain) -> CommandResult {
    let folder = project.folder();
    let destination = project.built_component();
    let output_folder = destination.parent().unwrap_or(folder);
    fs::create_dir_all(output_folder).map_err(cannot("create", output_folder))?;

    // An interrupted build must not leave half a file that passes for a finished one.
    let scratch = tempfile::tempdir_in(output_folder).map_err(cannot("write in", output_folder))?;
    let component = scratch.path().join("component.wasm");
    match toolchain {
        Toolchain::Cargo => build_rust(folder, &component)?,
        Toolchain::ComponentizePy => build_python(folder, &component)?,
        Toolchain::Jco => build_javascript(folder, &component)?,
    }
    fs::rename(&component, &destination).map_err(cannot("write", &destination))
}

fn build_rust(folder: &Path, component: &Path) -> CommandResult {
    let target_libraries = Program::new(folder, "rustc", GET_RUST)
        .args(["--print", "target-libdir", "--target", RUST_TARGET])
        .read_stdout()?;
    if !Path::new(target_libraries.trim()).is_dir() {
        return Err(CommandError::usage(format_args!(
            "Rust's WebAssembly target is not installed: run `rustup target add {RUST_TARGET}`"
        )));
    }

    announce("Building", "with cargo");
    let messages = Program::new(folder, "cargo", GET_RUST)
        .args(["build", "--release", "--target", RUST_TARGET])
        .arg("--message-format=json-render-diagnostics")
        .read_stdout()?;
    let artifact = last_wasm_artifact(&messages).ok_or_else(|| {
        CommandError::usage(
            "cargo made no component: set `crate-type = [\"cdylib\"]` under `[lib]`",
        )
    })?;
    // On some systems `fs::copy` keeps the old modification time, and the build would look stale.
    let bytes = fs::read(&artifact).map_err(cannot("read", &artifact))?;
    fs::write(component, bytes).map_err(cannot("write", component))
}

/// Finds the project's component in cargo's JSON messages. A dependency may be a `cdylib` too, but
/// cargo reports the project's own artifact last.
fn last_wasm_artifact(messages: &str) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct ArtifactMessage {
        filenames: Vec<PathBuf>,
    }

    messages
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str::<ArtifactMessage>(line).ok())
        .flat_map(|message| message.filenames)
        .find(|file| file.extension() == Some(OsStr::new("wasm")))
}

fn build_python(folder: &Path, component: &Path) -> CommandResult {
    let sdk = find_sdk(folder, "_component.py")?;
    let venv = folder.join(".venv");
    let programs = venv.join(VENV_PROGRAMS);
    install_if_changed(folder, &["requirements.txt"], &venv, || {
        let created = Program::new(folder, PYTHON, GET_PYTHON)
            .args(["-m", "venv", ".venv"])
            .run();
        if created.is_err() {
            return Err(CommandError::usage(format_args!(
                "`{PYTHON} -m venv` could not be run: {GET_PYTHON}"
            )));
        }
        Program::new(folder, programs.join("python"), GET_PYTHON)
            .args(["-m", "pip", "install", "--disable-pip-version-check"])
            .option("--requirement", "requirements.txt")
            .run()
    })?;

    announce("Building", "with componentize-py");
    let mut componentize = Program::new(
        folder,
        programs.join("componentize-py"),
        GET_COMPONENTIZE_PY,
    )
    .env("VIRTUAL_ENV", &venv)
    .env("RUST_BACKTRACE", "0")
    .option("--wit-path", sdk.join("wit"))
    .arg("--quiet")
    .option("--world", "python-plugin")
    .args(["componentize", "toolbay._component"]);
    // componentize-py follows no link out of a folder, so a shared SDK needs a path of its own.
    if let Some(sdk_parent) = sdk.parent()
        && sdk_parent != resolved(folder)
    {
        componentize = componentize.option("--python-path", sdk_parent);
    }
    componentize
        .option("--python-path", ".")
        .option("--output", component)
        .run()
}

fn build_javascript(folder: &Path, component: &Path) -> CommandResult {
    let sdk = find_sdk(folder, "component.js")?;
    let modules = folder.join("node_modules");
    install_if_changed(
        folder,
        &["package.json", "package-lock.json"],
        &modules,
        || {
            Program::new(folder, NPM, GET_NODE)
                .args(["install", "--include=dev", "--no-audit", "--no-fund"])
                .run()
        },
    )?;
    if !modules.join("@bytecodealliance/jco").is_dir() {
        return Err(CommandError::usage(
            "the project lacks jco: run `npm install --save-dev @bytecodealliance/jco`",
        ));
    }

    announce("Building", "with jco");
    // jco edits the WIT world that it is given, to add what Node's modules need, so it gets a copy.
    let scratch = component.parent().unwrap_or(folder);
    copy_world(&sdk, scratch)?;
    Program::new(folder, NPM, GET_NODE)
        .args([
            "exec",
            "--no",
            "--",
            "jco",
            "componentize",
            "toolbay/component.js",
        ])
        .option("--world-name", "plugin")
        .arg("--bundle")
        .option("--bundle-config", "toolbay/bundle.config.js")
        .option("--disable", "fetch-event")
        .option("--wit", scratch)
        .option("--out", component)
        .run()
}

/// Copies the WIT of the JavaScript SDK. A project from the first release has one file in place of the folder.
fn copy_world(sdk: &Path, destination: &Path) -> CommandResult {
    let folder = sdk.join("wit");
    let (source, files) = if folder.is_dir() {
        (
            &*folder,
            &["world.wit", "deps/tool.wit", "deps/keyvalue.wit"][..],
        )
    } else {
        (sdk, &["tool.wit"][..])
    };
    let dependencies = destination.join("deps");
    fs::create_dir_all(&dependencies).map_err(cannot("create", &dependencies))?;
    for file in files {
        let original = source.join(file);
        fs::copy(&original, destination.join(file)).map_err(cannot("copy", &original))?;
    }
    Ok(())
}

/// The real path of the project's copy of the SDK, which must hold `entry_file`.
fn find_sdk(folder: &Path, entry_file: &str) -> CommandResult<PathBuf> {
    let sdk = resolved(&folder.join("toolbay"));
    if !sdk.join(entry_file).is_file() {
        return Err(CommandError::usage(format_args!(
            "{} does not hold the SDK: copy that folder from a project made by `toolbay new`",
            sdk.display()
        )));
    }
    Ok(sdk)
}

/// Runs `install`, unless the files that list the project's packages are as they were when it last
/// ran. A stamp file in `packages_folder` keeps their contents for the comparison.
fn install_if_changed(
    folder: &Path,
    package_lists: &[&str],
    packages_folder: &Path,
    install: impl FnOnce() -> CommandResult,
) -> CommandResult {
    let read_lists = || -> Vec<u8> {
        let read = |list| fs::read(folder.join(list)).unwrap_or_default();
        package_lists.iter().flat_map(read).collect()
    };
    let stamp = packages_folder.join(".toolbay-installed");
    if fs::read(&stamp).is_ok_and(|installed| installed == read_lists()) {
        return Ok(());
    }
    announce(
        "Installing",
        format_args!("what {} lists", package_lists[0]),
    );
    install()?;
    // The lists are read again because npm writes its lock file. If the stamp cannot be written,
    // the only cost is that the next build installs again.
    _ = fs::write(&stamp, read_lists());
    Ok(())
}

fn announce(verb: &str, detail: impl Display) {
    output::eprint(
        Text::new()
            .styled(SUCCESS.bold(), verb)
            .plain(" ")
            .message(detail),
    );
}

/// A program to run in the project's folder.
struct Program {
    command: Command,
    /// What the user should do if the program is not installed.
    how_to_get: &'static str,
}

impl Program {
    fn new(folder: &Path, program: impl AsRef<OsStr>, how_to_get: &'static str) -> Self {
        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .stdin(Stdio::null())
            .stderr(Stdio::inherit());
        Self {
            command,
            how_to_get,
        }
    }

    fn arg(self, arg: &str) -> Self {
        self.args([arg])
    }

    fn args<const N: usize>(mut self, args: [&str; N]) -> Self {
        self.command.args(args);
        self
    }

    fn option(mut self, flag: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.arg(flag).arg(value);
        self
    }

    fn env(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(variable, value);
        self
    }

    /// Runs the program with its stdout sent to stderr.
    fn run(mut self) -> CommandResult {
        self.command.stdout(io::stderr());
        self.read_stdout().map(drop)
    }

    /// Runs the program, and returns what it wrote to stdout.
    fn read_stdout(mut self) -> CommandResult<String> {
        let output = self.command.output();
        let name = Path::new(self.command.get_program())
            .file_name()
            .unwrap_or_default()
            .display();
        let output = output.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                CommandError::usage(format_args!("`{name}` was not found: {}", self.how_to_get))
            }
            _ => CommandError::usage(format_args!("cannot run `{name}`: {error}")),
        })?;
        if !output.status.success() {
            return Err(CommandError::failed(format_args!(
                "`{name}` failed ({}): see above",
                output.status
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
