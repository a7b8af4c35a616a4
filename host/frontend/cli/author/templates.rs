//! The files of a new project. Each project gets a copy of its SDK, since the SDKs are not published.

use super::language::Language;

/// One file of a new project, compiled into the program.
pub(super) struct Template {
    /// The file's path under `templates/LANGUAGE/`.
    source: &'static str,
    text: &'static str,
}

impl Template {
    /// The file's path in a project called `name`.
    pub(super) fn path(&self, name: &str) -> String {
        // Under their real names, `.gitignore` and `Cargo.toml` would act on Toolbay's own
        // repository and package.
        match self.source {
            "manifest.yaml" => format!("{name}.yaml"),
            "gitignore" => ".gitignore".to_owned(),
            source => source.trim_end_matches(".in").to_owned(),
        }
    }

    /// The file's text in a project called `name`.
    pub(super) fn text(&self, name: &str) -> String {
        self.text.replace("{{name}}", name)
    }
}

/// The files of a new project in `language`.
pub(super) fn for_language(language: Language) -> &'static [Template] {
    match language {
        Language::Rust => RUST,
        Language::Python => PYTHON,
        Language::Javascript => JAVASCRIPT,
    }
}

macro_rules! templates {
    ($folder:literal: $($source:literal,)*) => {
        &[$(Template {
            source: $source,
            text: include_str!(concat!("../../../../templates/", $folder, "/", $source)),
        }),*]
    };
}

const RUST: &[Template] = templates! { "rust":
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

const PYTHON: &[Template] = templates! { "python":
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

const JAVASCRIPT: &[Template] = templates! { "javascript":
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
