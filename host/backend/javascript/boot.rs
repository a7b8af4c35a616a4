//! The engine's first snapshot, in which Node's built-in modules are ready and no program has been loaded.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::Serialize;

use super::Program;
use crate::backend::wasm::{Image, Memory};
use crate::backend::{GuestContext, Invocation, Sandbox};
use crate::base::digest::Digest;

/// Booting takes a fraction of a second. Only a machine that is nearly stopped meets this.
const TIMEOUT: Duration = Duration::from_secs(120);

macro_rules! sources {
    ($($path:literal)*; sdk: $($sdk_file:literal)*) => {
        &[
            $(($path, include_str!(concat!("../../../engine/js/", $path))),)*
            $((concat!("sdk/", $sdk_file), include_str!(concat!("../../../sdk/javascript/toolbay/", $sdk_file))),)*
        ]
    };
}

/// Each file in `engine/js`, after its path there. They see the JavaScript SDK in `sdk/`.
const SOURCES: &[(&str, &str)] = sources!(
    "boot.js" "globals.js" "host.js" "main.js" "native.js" "network.js" "program.js" "tasks.js"
    "timers.js"
    "loader/builtins.js" "loader/bundle.js" "loader/commonjs.js" "loader/entry.js"
    "loader/evaluate.js" "loader/files.js" "loader/modules.js" "loader/preload.js"
    "loader/typescript.js"
    "node/async_hooks.js" "node/bytes.js" "node/child_process.js" "node/crypto.js"
    "node/descriptors.js" "node/http.js" "node/http2.js" "node/http_client.js" "node/https.js"
    "node/os.js" "node/process.js" "node/readline.js" "node/sockets.js" "node/supplements.js"
    "node/system.js" "node/timers_promises.js" "node/tls.js" "node/undici.js" "node/vm.js"
    "script/errors.js" "script/events.js" "script/host.js"
    "web/body.js" "web/compression.js" "web/fetch.js" "web/headers.js" "web/locale.js"
    "web/request.js" "web/response.js";
    sdk: "host.js" "index.js" "key-value.js" "schemas.js" "tools.js"
);

static VERSION: LazyLock<Digest> = LazyLock::new(|| {
    let mut whole = Sandbox::ENGINE_VERSION.to_owned();
    whole.extend(SOURCES.iter().flat_map(|(path, text)| [*path, *text]));
    Digest::of(whole)
});

/// The key in the cache for a snapshot of this engine. `inputs` is all else that went into it.
pub(in crate::backend) fn image_key(inputs: impl Serialize) -> Digest {
    Digest::of(serde_json::json!([*VERSION, inputs]).to_string())
}

pub(in crate::backend) async fn booted_engine(
    sandbox: &Arc<Sandbox>,
) -> Result<Arc<Image>, String> {
    let booting = async {
        let unbooted = sandbox
            .engine_code()?
            .new_image(Memory::initial(), None)
            .await?;
        let _turn = sandbox.turn_outside_calls().await;
        boot(&unbooted).await
    };
    sandbox.shared_image(image_key("booted"), booting).await
}

async fn boot(unbooted: &Image) -> Result<Memory, String> {
    let invocation = Arc::new(Invocation::new(GuestContext::for_describing(TIMEOUT)));
    let booting = unbooted.run(invocation, Box::new(()), async |mut instance| {
        let mut program = Program::instantiate(&mut instance).await?;
        program.boot(&mut instance, SOURCES).await?;
        program.freeze(&mut instance).await
    });
    let booted = booting.await;
    booted.map_err(|error| format!("the JavaScript engine does not start: {}", error.message))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn count_files(folder: &Path) -> usize {
        let entries = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        entries
            .map(|path| if path.is_dir() { count_files(&path) } else { 1 })
            .sum()
    }

    #[test]
    fn every_file_of_the_engine_is_listed() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("engine/js");
        let own = SOURCES.iter().filter(|(path, _)| !path.starts_with("sdk/"));
        assert_eq!(own.count(), count_files(&folder));
    }
}
