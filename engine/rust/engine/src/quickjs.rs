//! The parts of QuickJS that rquickjs does not wrap, and those that `patches/rquickjs-sys.patch` adds.

use std::ffi::CString;
use std::mem::MaybeUninit;

use rquickjs::qjs::{self, JSContext, JSValue};
use rquickjs::{Ctx, Error, Result, Value};

/// The least that is allocated between a snapshot and the first search for cycles in a copy of it.
/// That search touches every object, and so makes the host copy every page.
const ALLOCATION_BEFORE_COLLECTING: usize = 16 << 20;

unsafe extern "C" {
    fn JS_GetAsyncContext(ctx: *mut JSContext) -> JSValue;
    fn JS_SwapAsyncContext(ctx: *mut JSContext, context: JSValue) -> JSValue;
    fn JS_SeedRandom(ctx: *mut JSContext, seed: u64);
}

/// Runs `source` as a sloppy script. Unlike rquickjs's own `eval`, this takes text that has a NUL in it.
pub(crate) fn evaluate_script<'js>(ctx: &Ctx<'js>, source: &str, name: &str) -> Result<Value<'js>> {
    let flags = qjs::JS_EVAL_TYPE_GLOBAL as i32;
    let terminated = [source.as_bytes(), b"\0"].concat();
    let name = CString::new(name)?;
    // SAFETY: both texts end with a NUL, and the result is a value that we own.
    unsafe {
        let text = terminated.as_ptr().cast();
        let raw = ctx.as_raw().as_ptr();
        let result = qjs::JS_Eval(raw, text, source.len() as _, name.as_ptr(), flags);
        if qjs::JS_IsException(result) {
            return Err(Error::Exception);
        }
        Ok(Value::from_raw(ctx.clone(), result))
    }
}

/// Runs promise jobs until there are none. If one throws, the rest stay queued.
pub(crate) fn run_jobs(ctx: Ctx<'_>) -> Result<()> {
    let mut job_context = MaybeUninit::uninit();
    loop {
        // SAFETY: the context is alive. It is the only one, so a job's exception is left in it.
        let status = unsafe { qjs::JS_ExecutePendingJob(runtime(&ctx), job_context.as_mut_ptr()) };
        match status {
            0 => return Ok(()),
            1 => {}
            _ => return Err(Error::Exception),
        }
    }
}

pub(crate) fn async_context(ctx: Ctx<'_>) -> Value<'_> {
    // SAFETY: the context is alive, and the function gives a new reference.
    unsafe { Value::from_raw(ctx.clone(), JS_GetAsyncContext(ctx.as_raw().as_ptr())) }
}

/// Sets the async context, and gives the one that it replaces.
pub(crate) fn swap_async_context<'js>(ctx: Ctx<'js>, context: Value<'js>) -> Value<'js> {
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: the function takes over the reference that is made here, and gives up its own to the old context.
    unsafe {
        let previous = JS_SwapAsyncContext(raw, qjs::JS_DupValue(raw, context.as_raw()));
        Value::from_raw(ctx, previous)
    }
}

pub(crate) fn seed_random(ctx: &Ctx<'_>, seed: u64) {
    // SAFETY: the context is alive, and the seed is not zero.
    unsafe { JS_SeedRandom(ctx.as_raw().as_ptr(), seed | 1) }
}

/// Frees cycles now, and puts the next search for them off.
pub(crate) fn collect_garbage(ctx: &Ctx<'_>) {
    ctx.run_gc();
    postpone_collection(ctx, heap_bytes(ctx.clone()) + ALLOCATION_BEFORE_COLLECTING);
}

/// Makes no search for cycles until the heap has `bytes`.
pub(crate) fn postpone_collection(ctx: &Ctx<'_>, bytes: usize) {
    // SAFETY: the runtime is alive.
    unsafe { qjs::JS_SetGCThreshold(runtime(ctx), bytes as _) }
}

pub(crate) fn heap_bytes(ctx: Ctx<'_>) -> usize {
    let mut usage = MaybeUninit::uninit();
    // SAFETY: the runtime is alive, and the function fills in the whole struct.
    unsafe {
        qjs::JS_ComputeMemoryUsage(runtime(&ctx), usage.as_mut_ptr());
        usage.assume_init().malloc_size as usize
    }
}

fn runtime(ctx: &Ctx<'_>) -> *mut qjs::JSRuntime {
    // SAFETY: the context is alive.
    unsafe { qjs::JS_GetRuntime(ctx.as_raw().as_ptr()) }
}
