//! Finding the file that an `import` or a `require` names, by Node's rules.

use std::sync::LazyLock;

use oxc_resolver::{ModuleType, ResolveError, ResolveOptions, Resolver};
use rquickjs::{Ctx, Exception, Object, Result};

static FOR_REQUIRE: LazyLock<Resolver> = LazyLock::new(|| Resolver::new(options("require")));
/// It shares the other's cache of what is on disk.
static FOR_IMPORT: LazyLock<Resolver> =
    LazyLock::new(|| FOR_REQUIRE.clone_with_options(options("import")));

fn options(condition: &str) -> ResolveOptions {
    let strings = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
    ResolveOptions {
        condition_names: strings(&["node", condition]),
        extensions: strings(&[".js", ".json", ".node", ".ts"]),
        // TypeScript has its authors import `./a.ts` as `./a.js`.
        extension_alias: vec![(".js".to_owned(), strings(&[".js", ".ts", ".js/index.js"]))],
        module_type: true,
        node_path: false,
        ..ResolveOptions::default()
    }
}

/// Gives the file's `path`, and its `format` if its name or its package states one.
pub(crate) fn resolve(
    ctx: Ctx<'_>,
    specifier: String,
    folder: String,
    is_import: bool,
) -> Result<Object<'_>> {
    let resolver = if is_import { &FOR_IMPORT } else { &FOR_REQUIRE };
    let resolution = match resolver.resolve(folder, &specifier) {
        Ok(resolution) => resolution,
        Err(error) => {
            let exception = Exception::from_message(ctx.clone(), &error.to_string())?;
            exception.set("code", error_code(&error))?;
            return Err(exception.throw());
        }
    };
    let format = resolution.module_type().map(|format| match format {
        ModuleType::Module => "module",
        ModuleType::CommonJs => "commonjs",
        ModuleType::Json => "json",
        ModuleType::Wasm => "wasm",
        ModuleType::Addon => "addon",
    });
    let found = Object::new(ctx)?;
    found.set("path", &*resolution.path().to_string_lossy())?;
    found.set("format", format)?;
    Ok(found)
}

fn error_code(error: &ResolveError) -> &'static str {
    match error {
        ResolveError::PackagePathNotExported { .. } => "ERR_PACKAGE_PATH_NOT_EXPORTED",
        ResolveError::PackageImportNotDefined(..) => "ERR_PACKAGE_IMPORT_NOT_DEFINED",
        ResolveError::Json(_) => "ERR_INVALID_PACKAGE_CONFIG",
        _ => "MODULE_NOT_FOUND",
    }
}

/// Frees what the resolvers remember of the disk, which would only make a snapshot larger.
pub(crate) fn forget_files() {
    FOR_REQUIRE.clear_cache();
}
