//! The files of a new project. Each holds a copy of its SDK, since the SDKs are not published.

use super::Language;

/// Each file's path in the template, and its text.
type Template = &'static [(&'static str, &'static str)];

macro_rules! template {
    ($folder:literal: $($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../../../../templates/", $folder, "/", $path)))),*]
    };
}

const RUST: Template = template! { "rust":
    "Cargo.toml.in",
    "gitignore",
    "manifest.yaml",
    "sdk/rust-macros/Cargo.toml.in",
    "sdk/rust-macros/src/lib.rs",
    "sdk/rust/Cargo.toml.in",
    "sdk/rust/src/context.rs",
    "sdk/rust/src/dependency.rs",
    "sdk/rust/src/error.rs",
    "sdk/rust/src/host/native.rs",
    "sdk/rust/src/host/wasi.rs",
    "sdk/rust/src/http.rs",
    "sdk/rust/src/http/wasi.rs",
    "sdk/rust/src/lib.rs",
    "sdk/rust/src/log.rs",
    "sdk/rust/src/output.rs",
    "sdk/rust/src/registry.rs",
    "sdk/rust/src/testing.rs",
    "sdk/rust/tool.wit",
    "src/lib.rs",
};

const PYTHON: Template = template! { "python":
    "gitignore",
    "main.py",
    "manifest.yaml",
    "requirements.txt",
    "toolbay/__init__.py",
    "toolbay/_component.py",
    "toolbay/_host.py",
    "toolbay/_tools.py",
    "toolbay/_types.py",
    "toolbay/_wasi_http.py",
    "toolbay/http.py",
    "toolbay/testing.py",
    "toolbay/wit/deps/http.wit",
    "toolbay/wit/deps/io.wit",
    "toolbay/wit/deps/tool.wit",
    "toolbay/wit/world.wit",
};

const JAVASCRIPT: Template = template! { "javascript":
    "gitignore",
    "main.js",
    "manifest.yaml",
    "package.json",
    "toolbay/bundle.config.js",
    "toolbay/component.js",
    "toolbay/host.js",
    "toolbay/index.js",
    "toolbay/loading.js",
    "toolbay/testing.js",
    "toolbay/tool.wit",
    "toolbay/tools.js",
};

/// The path and the text of each file of a project called `name`.
pub(super) fn files(language: Language, name: &str) -> impl Iterator<Item = (String, String)> {
    let template = match language {
        Language::Rust => RUST,
        Language::Python => PYTHON,
        Language::Javascript => JAVASCRIPT,
    };
    template.iter().map(move |&(path, text)| {
        // Under their real names, these would act on Toolbay's own repository and package.
        let path = match path {
            "manifest.yaml" => format!("{name}.yaml"),
            "gitignore" => ".gitignore".to_owned(),
            path => path.trim_end_matches(".in").to_owned(),
        };
        (path, text.replace("{{name}}", name))
    })
}
