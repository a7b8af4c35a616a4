//! ES modules. QuickJS asks where each one is and what it says, and JavaScript gives the answers.

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::object::Filter;
use rquickjs::prelude::List;
use rquickjs::{Ctx, Module, Object, Promise, Result, Value};

use crate::native::hook;

pub(crate) struct Hooks;

impl Resolver for Hooks {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        hook(ctx, "resolve")?.call((specifier, importer))
    }
}

impl Loader for Hooks {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        if let Some(module) = node::declare_native(ctx, name) {
            return module;
        }
        let loaded: Object = hook(ctx, "load")?.call((name,))?;
        let module = declare(ctx, name, &loaded.get::<_, String>("source")?)?;
        let meta = module.meta()?;
        let properties: Object = loaded.get("meta")?;
        for property in properties.own_props::<String, Value>(Filter::default()) {
            let (key, value) = property?;
            meta.set(key, value)?;
        }
        Ok(module)
    }
}

fn declare<'js>(ctx: &Ctx<'js>, name: &str, source: &str) -> Result<Module<'js>> {
    // rquickjs passes the source as a C string. A NUL can only be in a literal or a comment, so it is escaped.
    Module::declare(ctx.clone(), name, source.replace('\0', "\\x00"))
}

/// Compiles the module `name` and all that it imports. Nothing runs.
pub(crate) fn compile(ctx: Ctx<'_>, name: String) -> Result<()> {
    importer_of(&ctx, &name).map(drop)
}

/// Runs the module `name` as far as it goes without waiting.
///
/// It gives the promise of the module's end, and an object whose `namespace` has the module's exports.
pub(crate) fn evaluate<'js>(
    ctx: Ctx<'js>,
    name: String,
) -> Result<List<(Promise<'js>, Object<'js>)>> {
    let (importer, finished) = importer_of(&ctx, &name)?.eval()?;
    Ok(List((finished, importer.namespace()?)))
}

/// QuickJS has no way to look a module up, so a module is made that only imports it.
fn importer_of<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Module<'js>> {
    let literal = ctx
        .json_stringify(name)?
        .expect("a string is JSON")
        .to_string()?;
    let source = format!("export * as namespace from {literal};");
    declare(ctx, "engine/importer", &source)
}
