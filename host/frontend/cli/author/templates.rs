//! The files of a new project. Each that is built gets a copy of its SDK, since the SDKs are not published.

use super::language::Language;

/// One file of a new project, compiled into the program.
pub(super) struct Template {
    /// The file's path in a project, but for the changes that [`Self::path`] makes.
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
            "script.tool.ts" => format!("{name}.tool.ts"),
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
        Language::Typescript => TYPESCRIPT,
    }
}

/// Lists files by the folder that they are in here, and the folder that they get in a project.
///
/// Each is named where it really lies, since a checkout on Windows has no symlinks.
macro_rules! templates {
    ($($from:literal => $to:literal: [$($file:literal),* $(,)?])*) => {
        &[$($(Template {
            source: concat!($to, $file),
            text: include_str!(concat!("../../../../", $from, $file)),
        },)*)*]
    };
}

const RUST: &[Template] = templates! {
    "templates/rust/" => "": [
        "Cargo.toml.in",
        "gitignore",
        "manifest.yaml",
        "src/lib.rs",
    ]
    "sdk/" => "sdk/": [
        "rust-macros/Cargo.toml.in",
        "rust-macros/src/lib.rs",
        "rust/Cargo.toml.in",
        "rust/src/context.rs",
        "rust/src/dependency.rs",
        "rust/src/error.rs",
        "rust/src/host/native.rs",
        "rust/src/host/wasi.rs",
        "rust/src/http.rs",
        "rust/src/http/wasi.rs",
        "rust/src/key_value.rs",
        "rust/src/key_value/native.rs",
        "rust/src/key_value/wasi.rs",
        "rust/src/lib.rs",
        "rust/src/log.rs",
        "rust/src/output.rs",
        "rust/src/registry.rs",
        "rust/src/testing.rs",
    ]
    "sdk/" => "sdk/rust/": ["keyvalue.wit"]
    "wit/" => "sdk/rust/": ["tool.wit"]
};

const PYTHON: &[Template] = templates! {
    "templates/python/" => "": [
        "gitignore",
        "main.py",
        "manifest.yaml",
        "requirements.txt",
    ]
    "sdk/python/toolbay/" => "toolbay/": [
        "__init__.py",
        "_adapters/__init__.py",
        "_adapters/for_asyncio.py",
        "_adapters/for_http_client.py",
        "_adapters/for_httpx.py",
        "_adapters/for_requests.py",
        "_adapters/for_urllib3.py",
        "_adapters/for_urllib_request.py",
        "_adapters/for_zoneinfo.py",
        "_adapters/headers.py",
        "_archive.py",
        "_component.py",
        "_host.py",
        "_preload.py",
        "_tools.py",
        "_types.py",
        "_wasi_http.py",
        "_wasi_key_value.py",
        "_wasi_poll.py",
        "http.py",
        "key_value.py",
        "testing.py",
        "wit/deps/clocks.wit",
        "wit/deps/http.wit",
        "wit/deps/io.wit",
        "wit/world.wit",
    ]
    "sdk/" => "toolbay/wit/deps/": ["keyvalue.wit"]
    "wit/" => "toolbay/wit/deps/": ["tool.wit"]
};

const JAVASCRIPT: &[Template] = templates! {
    "templates/javascript/" => "": [
        "gitignore",
        "main.js",
        "manifest.yaml",
        "package.json",
    ]
    "sdk/javascript/toolbay/" => "toolbay/": [
        "bundle.config.js",
        "component.js",
        "host.js",
        "index.js",
        "key-value.js",
        "loading.js",
        "schemas.js",
        "testing.js",
        "tools.js",
        "wasi-store.js",
        "wit/world.wit",
    ]
    "sdk/" => "toolbay/wit/deps/": ["keyvalue.wit"]
    "wit/" => "toolbay/wit/deps/": ["tool.wit"]
};

const TYPESCRIPT: &[Template] = templates! {
    "templates/typescript/" => "": [
        "script.tool.ts",
        "toolbay.d.ts",
    ]
};
