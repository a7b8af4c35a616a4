//! QuickJS as a component. The event loop, the module loader and HTTP are JavaScript, in `engine/js`.
//!
//! The engine never blocks, and holds no handle of the host's but its open files and folders. So between two
//! turns its whole state is its memory, and a copy of that memory is a snapshot.

mod commonjs;
mod imports;
mod modules;
mod native;
mod quickjs;
mod resolver;
mod snapshot;
mod typescript;

use std::cell::OnceCell;
use std::collections::HashMap;

use rquickjs::{CatchResultExt as _, Context, Ctx, Function, Persistent, Result, Runtime};

wit_bindgen::generate!({ path: "../../engine.wit", world: "engine" });

const STACK_BYTES: usize = match usize::from_str_radix(env!("STACK_BYTES"), 10) {
    Ok(bytes) => bytes,
    Err(_) => panic!("build.rs sets a number"),
};

struct Engine {
    context: Context,
    /// The function that `boot.js` gives.
    turn: Persistent<Function<'static>>,
}

thread_local! {
    static ENGINE: OnceCell<Engine> = const { OnceCell::new() };
}

struct Exports;

export!(Exports);

impl Guest for Exports {
    fn boot(sources: Vec<(String, String)>) {
        let runtime = Runtime::new().expect("there is memory for QuickJS");
        runtime.set_max_stack_size(STACK_BYTES / 3 * 2);
        runtime.set_loader(modules::Hooks, modules::Hooks);
        runtime.set_host_promise_rejection_tracker(Some(Box::new(native::track_rejection)));
        let context = Context::full(&runtime).expect("there is memory for QuickJS");
        let turn = context.with(|ctx| {
            let turn = or_crash(&ctx, run_boot_script(&ctx, sources.into_iter().collect()));
            Persistent::save(&ctx, turn)
        });
        ENGINE.with(|engine| _ = engine.set(Engine { context, turn }));
    }

    fn turn(events: Vec<Message>) -> Vec<Message> {
        with_engine(|ctx, engine| {
            snapshot::thaw_if_frozen(&ctx);
            let turn = engine.turn.clone().restore(&ctx);
            or_crash(&ctx, turn.and_then(|turn| turn.call((events,))))
        })
    }

    fn freeze() {
        with_engine(|ctx, _| quickjs::collect_garbage(&ctx));
        snapshot::freeze();
    }
}

fn with_engine<T>(work: impl FnOnce(Ctx<'_>, &Engine) -> T) -> T {
    ENGINE.with(|engine| {
        let engine = engine.get().expect("the host boots the engine first");
        engine.context.with(|ctx| work(ctx, engine))
    })
}

fn run_boot_script<'js>(ctx: &Ctx<'js>, sources: HashMap<String, String>) -> Result<Function<'js>> {
    ctx.store_userdata(node::RuntimeServices::default())?;
    let script = quickjs::evaluate_script(ctx, &sources["boot.js"], "engine/boot.js")?;
    script
        .get::<Function>()?
        .call((native::object(ctx)?, sources))
}

/// An exception that reaches this far is a fault of the engine's own JavaScript, or a lack of memory.
fn or_crash<T>(ctx: &Ctx<'_>, result: Result<T>) -> T {
    result.catch(ctx).unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(1)
    })
}
