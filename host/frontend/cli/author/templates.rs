//! The files of a new project. Each that is built gets a copy of its SDK, since the SDKs are not published.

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
    "sdk/rust/keyvalue.wit",
    "sdk/rust/src/context.rs",
    "sdk/rust/src/dependency.rs",
    "sdk/rust/src/error.rs",
    "sdk/rust/src/host/native.rs",
    "sdk/rust/src/host/wasi.rs",
    "sdk/rust/src/http.rs",
    "sdk/rust/src/http/wasi.rs",
    "sdk/rust/src/key_value.rs",
    "sdk/rust/src/key_value/native.rs",
    "sdk/rust/src/key_value/wasi.rs",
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
    "toolbay/_adapters/__init__.py",
    "toolbay/_adapters/for_asyncio.py",
    "toolbay/_adapters/for_http_client.py",
    "toolbay/_adapters/for_httpx.py",
    "toolbay/_adapters/for_requests.py",
    "toolbay/_adapters/for_urllib3.py",
    "toolbay/_adapters/for_urllib_request.py",
    "toolbay/_adapters/for_zoneinfo.py",
    "toolbay/_adapters/headers.py",
    "toolbay/_archive.py",
    "toolbay/_component.py",
    "toolbay/_host.py",
    "toolbay/_preload.py",
    "toolbay/_tools.py",
    "toolbay/_types.py",
    "toolbay/_wasi_http.py",
    "toolbay/_wasi_key_value.py",
    "toolbay/_wasi_poll.py",
    "toolbay/http.py",
    "toolbay/key_value.py",
    "toolbay/testing.py",
    "toolbay/wit/deps/clocks.wit",
    "toolbay/wit/deps/http.wit",
    "toolbay/wit/deps/io.wit",
    "toolbay/wit/deps/keyvalue.wit",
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
    "toolbay/key-value.js",
    "toolbay/loading.js",
    "toolbay/schemas.js",
    "toolbay/testing.js",
    "toolbay/tools.js",
    "toolbay/wasi-store.js",
    "toolbay/wit/deps/keyvalue.wit",
    "toolbay/wit/deps/tool.wit",
    "toolbay/wit/world.wit",
};

const TYPESCRIPT: &[Template] = templates! { "typescript":
    "script.tool.ts",
    "toolbay.d.ts",
};
