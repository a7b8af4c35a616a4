//! Running each language's own tools to make a component.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use serde_json::Value;

use super::project::Project;
use super::{Language, cannot};
use crate::base::paths::resolved;
use crate::frontend::cli::text::{GOOD, Text};
use crate::frontend::cli::{Failure, Outcome, output};

const RUST_TARGET: &str = "wasm32-wasip2";
const GET_RUST: &str = "install Rust with rustup, then run `rustup target add wasm32-wasip2`";
const GET_PYTHON: &str =
    "install Python 3.11 or later with its venv module (Debian: `apt-get install python3-venv`)";
const GET_NODE: &str = "install Node.js 20.19 or later, with npm";
const GET_COMPONENTIZE_PY: &str = "list `componentize-py` in requirements.txt, and delete .venv";

const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const VENV_PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };

impl Language {
    /// The file that the tools are written in.
    pub(super) fn main_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "main.py",
            Self::Javascript => "main.js",
        }
    }

    /// The file that shows a folder to be a project in this language.
    pub(super) fn marker(self) -> &'static str {
        if self == Self::Rust {
            "Cargo.toml"
        } else {
            self.main_file()
        }
    }
}

/// Builds the project, and leaves the component at [`Project::built`].
pub(super) fn build(project: &Project, language: Language) -> Outcome {
    let (folder, built) = (&project.folder, project.built());
    let outputs = built.parent().unwrap_or(folder);
    fs::create_dir_all(outputs).map_err(cannot("create", outputs))?;
    // An interrupted build must not leave half a file that passes for the last one.
    let scratch = tempfile::tempdir_in(outputs).map_err(cannot("write in", outputs))?;
    let component = scratch.path().join("component.wasm");
    match language {
        Language::Rust => cargo(folder, &component),
        Language::Python => componentize_py(folder, &component),
        Language::Javascript => jco(folder, &component),
    }?;
    fs::rename(&component, &built).map_err(cannot("write", &built))
}

fn cargo(folder: &Path, component: &Path) -> Outcome {
    let mut query = Step::new(folder, "rustc", GET_RUST);
    let libraries = query
        .args(["--print", "target-libdir", "--target", RUST_TARGET])
        .read()?;
    if !Path::new(libraries.trim()).is_dir() {
        return Err(Failure::usage(format_args!(
            "Rust's WebAssembly target is not installed: run `rustup target add {RUST_TARGET}`"
        )));
    }

    announce("Building", "with cargo");
    let mut cargo = Step::new(folder, "cargo", GET_RUST);
    cargo.args([
        "build",
        "--release",
        "--target",
        RUST_TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    let messages = cargo.read()?;
    // A dependency may be a cdylib too, and cargo reports the project's own last.
    let artifact = (messages.lines().rev())
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter_map(|mut message| {
            serde_json::from_value::<Vec<PathBuf>>(message.get_mut("filenames")?.take()).ok()
        })
        .flatten()
        .find(|file| {
            file.extension()
                .is_some_and(|extension| extension == "wasm")
        })
        .ok_or_else(|| {
            Failure::usage("cargo made no component: set `crate-type = [\"cdylib\"]` under `[lib]`")
        })?;
    // Not `fs::copy`, which on some systems keeps the old time of modification.
    fs::write(
        component,
        fs::read(&artifact).map_err(cannot("read", &artifact))?,
    )
    .map_err(cannot("write", component))
}

fn componentize_py(folder: &Path, component: &Path) -> Outcome {
    let (sdk, venv) = (sdk(folder, "_component.py")?, folder.join(".venv"));
    let programs = venv.join(VENV_PROGRAMS);
    install_if_changed(folder, &["requirements.txt"], &venv, || {
        Step::new(folder, PYTHON, GET_PYTHON)
            .args(["-m", "venv", ".venv"])
            .run()
            .map_err(|_| {
                Failure::usage(format_args!(
                    "`{PYTHON} -m venv` could not be run: {GET_PYTHON}"
                ))
            })?;
        let mut pip = Step::new(folder, programs.join("python"), GET_PYTHON);
        pip.args([
            "-m",
            "pip",
            "install",
            "--disable-pip-version-check",
            "--requirement",
            "requirements.txt",
        ])
        .run()
    })?;

    announce("Building", "with componentize-py");
    let mut step = Step::new(
        folder,
        programs.join("componentize-py"),
        GET_COMPONENTIZE_PY,
    );
    step.command
        .env("VIRTUAL_ENV", &venv)
        .env("RUST_BACKTRACE", "0")
        .arg("--wit-path")
        .arg(sdk.join("wit"));
    step.args([
        "--quiet",
        "--world",
        "python-plugin",
        "componentize",
        "toolbay._component",
    ]);
    // componentize-py follows no link out of a folder, so a shared SDK needs an entry of its own.
    if let Some(shared) = sdk.parent().filter(|parent| *parent != resolved(folder)) {
        step.command.arg("--python-path").arg(shared);
    }
    step.args(["--python-path", ".", "--output"])
        .command
        .arg(component);
    step.run()
}

fn jco(folder: &Path, component: &Path) -> Outcome {
    let sdk = sdk(folder, "component.js")?;
    install_if_changed(
        folder,
        &["package.json", "package-lock.json"],
        &folder.join("node_modules"),
        || {
            Step::new(folder, NPM, GET_NODE)
                .args(["install", "--include=dev", "--no-audit", "--no-fund"])
                .run()
        },
    )?;
    if !folder.join("node_modules/@bytecodealliance/jco").is_dir() {
        return Err(Failure::usage(
            "the project lacks jco: run `npm install --save-dev @bytecodealliance/jco`",
        ));
    }

    announce("Building", "with jco");
    // jco edits the world that it is given, to add what Node's modules need.
    let (world, copy) = (sdk.join("tool.wit"), component.with_file_name("tool.wit"));
    fs::copy(&world, &copy).map_err(cannot("copy", &world))?;
    let mut step = Step::new(folder, NPM, GET_NODE);
    step.args([
        "exec",
        "--no",
        "--",
        "jco",
        "componentize",
        "toolbay/component.js",
        "--world-name",
        "plugin",
    ]);
    step.args([
        "--bundle",
        "--bundle-config",
        "toolbay/bundle.config.js",
        "--disable",
        "fetch-event",
    ]);
    step.command
        .arg("--wit")
        .arg(copy.parent().unwrap_or(folder))
        .arg("--out")
        .arg(component);
    step.run()
}

/// The real path of the project's copy of the SDK.
fn sdk(folder: &Path, entry: &str) -> Result<PathBuf, Failure> {
    let sdk = resolved(&folder.join("toolbay"));
    if !sdk.join(entry).is_file() {
        return Err(Failure::usage(format_args!(
            "{} does not hold the SDK: copy that folder from a project made by `toolbay new`",
            sdk.display()
        )));
    }
    Ok(sdk)
}

/// Runs `install` unless `packages` was filled from these very `lists`.
fn install_if_changed(
    folder: &Path,
    lists: &[&str],
    packages: &Path,
    install: impl FnOnce() -> Outcome,
) -> Outcome {
    let wanted = || {
        lists
            .iter()
            .flat_map(|list| fs::read(folder.join(list)).unwrap_or_default())
            .collect::<Vec<_>>()
    };
    let stamp = packages.join(".toolbay-installed");
    if fs::read(&stamp).is_ok_and(|installed| installed == wanted()) {
        return Ok(());
    }
    announce("Installing", format_args!("what {} lists", lists[0]));
    install()?;
    // Read again, since npm writes its lock file. Without the stamp, the next build merely installs again.
    _ = fs::write(&stamp, wanted());
    Ok(())
}

fn announce(verb: &str, detail: impl Display) {
    output::tell(
        Text::new()
            .styled(GOOD.bold(), verb)
            .plain(" ")
            .message(detail),
    );
}

/// A program to run in the project, and what to do if it is not there.
struct Step {
    command: Command,
    remedy: &'static str,
}

impl Step {
    fn new(folder: &Path, program: impl AsRef<OsStr>, remedy: &'static str) -> Self {
        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .stdin(Stdio::null())
            .stderr(Stdio::inherit());
        Self { command, remedy }
    }

    fn args<const N: usize>(&mut self, args: [&str; N]) -> &mut Self {
        self.command.args(args);
        self
    }

    /// Runs it with all that it prints going to stderr, since that is progress and no result.
    fn run(&mut self) -> Outcome {
        self.command.stdout(io::stderr());
        self.read().map(drop)
    }

    /// Runs it, and gives what it wrote to stdout.
    fn read(&mut self) -> Result<String, Failure> {
        let program = Path::new(self.command.get_program())
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        match self.command.output() {
            Ok(done) if done.status.success() => {
                Ok(String::from_utf8_lossy(&done.stdout).into_owned())
            }
            Ok(done) => Err(Failure::failed(format_args!(
                "`{program}` failed ({}): see above",
                done.status
            ))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Failure::usage(
                format_args!("`{program}` was not found: {}", self.remedy),
            )),
            Err(error) => Err(Failure::usage(format_args!(
                "cannot run `{program}`: {error}"
            ))),
        }
    }
}
