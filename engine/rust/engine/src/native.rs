//! The functions that the engine's JavaScript is given. `js/native.js` says what each is for.

use node::RuntimeServices;
use rquickjs::prelude::{Func, Opt};
use rquickjs::runtime::UserDataGuard;
use rquickjs::{Ctx, FromJs, Function, IntoJs, JsLifetime, Object, Result, TypedArray, Value};

use crate::{Message, commonjs, imports, modules, quickjs, resolver, typescript};

/// The object on which JavaScript puts the functions that QuickJS calls back.
#[derive(JsLifetime)]
struct HookTable<'js>(Object<'js>);

pub(crate) fn object<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    let hooks = Object::new(ctx.clone())?;
    ctx.store_userdata(HookTable(hooks.clone()))?;

    let native = Object::new(ctx.clone())?;
    native.set("hooks", hooks)?;
    native.set("ask", Func::from(|question: Message| crate::ask(&question)))?;
    native.set(
        "builtinSource",
        Func::from(|path: String| node::source(&path)),
    )?;

    native.set("resolve", Func::from(resolver::resolve))?;
    native.set("forgetFiles", Func::from(resolver::forget_files))?;
    native.set("scan", Func::from(commonjs::scan))?;
    native.set("findImports", Func::from(imports::find))?;
    native.set("stripTypes", Func::from(typescript::strip_types))?;
    native.set("compileModule", Func::from(modules::compile))?;
    native.set("evaluateModule", Func::from(modules::evaluate))?;
    native.set("evaluateScript", Func::from(evaluate_script))?;

    native.set("runJobs", Func::from(quickjs::run_jobs))?;
    native.set("asyncContext", Func::from(quickjs::async_context))?;
    native.set("swapAsyncContext", Func::from(quickjs::swap_async_context))?;
    native.set("heapBytes", Func::from(quickjs::heap_bytes))?;
    native.set("postponeCollection", Func::from(postpone_collection))?;

    native.set("encodeUtf8", Func::from(encode_utf8))?;
    native.set("decodeUtf8", Func::from(decode_utf8))?;

    native.set("setWorkingFolder", Func::from(set_working_folder))?;
    native.set("watchOutside", Func::from(watch_outside))?;
    native.set("dependsOnFiles", Func::from(depends_on_files))?;
    Ok(native)
}

pub(crate) fn hook<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
    let hooks = ctx
        .userdata::<HookTable>()
        .expect("booting stores the hooks");
    hooks.0.get(name)
}

/// QuickJS calls this when a promise is rejected with no handler, and again if it gets one.
pub(crate) fn track_rejection<'js>(
    ctx: Ctx<'js>,
    promise: Value<'js>,
    reason: Value<'js>,
    is_handled: bool,
) {
    let tracked = hook(&ctx, "trackRejection")
        .and_then(|track| track.call::<_, ()>((promise, reason, is_handled)));
    if tracked.is_err() {
        // There is no caller to throw to.
        ctx.catch();
    }
}

fn evaluate_script<'js>(ctx: Ctx<'js>, source: String, name: String) -> Result<Value<'js>> {
    quickjs::evaluate_script(&ctx, &source, &name)
}

fn postpone_collection(ctx: Ctx<'_>, bytes: usize) {
    quickjs::postpone_collection(&ctx, bytes);
}

fn encode_utf8<'js>(ctx: Ctx<'js>, text: rquickjs::CString<'js>) -> Result<TypedArray<'js, u8>> {
    TypedArray::new_copy(ctx, text.as_bytes())
}

fn decode_utf8<'js>(
    ctx: Ctx<'js>,
    array: TypedArray<'js, u8>,
    Opt(start): Opt<usize>,
    Opt(end): Opt<usize>,
) -> Result<rquickjs::String<'js>> {
    let bytes = bytes_of(&array);
    let range = start.unwrap_or(0)..end.unwrap_or(bytes.len());
    let text = String::from_utf8_lossy(bytes.get(range).unwrap_or_default());
    rquickjs::String::from_str(ctx, &text)
}

fn set_working_folder(ctx: Ctx<'_>, folder: String) {
    services(&ctx).set_working_folder(folder);
}

fn watch_outside(ctx: Ctx<'_>, folders: Vec<String>) {
    services(&ctx).watch_outside(folders);
}

fn depends_on_files(ctx: Ctx<'_>) -> bool {
    services(&ctx).depends_on_files()
}

fn services<'a>(ctx: &'a Ctx<'_>) -> UserDataGuard<'a, RuntimeServices> {
    ctx.userdata().expect("booting stores the services")
}

/// A detached array has no bytes.
fn bytes_of<'a>(array: &'a TypedArray<'_, u8>) -> &'a [u8] {
    // SAFETY: each caller is done with the bytes before any JavaScript runs, which alone could detach them.
    unsafe { array.as_bytes() }.unwrap_or_default()
}

/// In JavaScript a message is one object: the fields of its head, and `body` if it has any bytes.
impl<'js> IntoJs<'js> for Message {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        let message: Object = ctx.json_parse(self.head)?.get()?;
        if !self.body.is_empty() {
            message.set("body", TypedArray::<u8>::new_copy(ctx.clone(), self.body)?)?;
        }
        Ok(message.into_value())
    }
}

/// JavaScript gives a message as its head, already JSON, and perhaps its body.
impl<'js> FromJs<'js> for Message {
    fn from_js(_: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let message: Object = value.get()?;
        let body: Option<TypedArray<u8>> = message.get("body")?;
        Ok(Self {
            head: message.get("head")?,
            body: body
                .map(|body| bytes_of(&body).to_vec())
                .unwrap_or_default(),
        })
    }
}
