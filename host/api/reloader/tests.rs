//! A withdrawal does not wait for a scan. Holding the scanner's lock stands for a scan that never ends.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::api::Host;
use crate::backend::NativeTool;

/// A watching host on `home`, with the native tools `first`, `second` and `third`.
async fn host_in(home: &Path) -> Host {
    let builder = Host::builder()
        .manifests(home.join("manifests"))
        .config(home.join("toolbay.yaml"))
        .state(home.join("state"))
        .cache(home.join("cache"));
    let host = builder.watch(true).open().await.unwrap();
    for name in ["first", "second", "third"] {
        let tool = NativeTool::new(name, "Give 1.", json!({}), |_| async { Ok(json!(1)) });
        host.register(tool).unwrap();
    }
    host
}

#[tokio::test]
async fn a_withdrawal_does_not_wait_for_a_scan() {
    let home = tempfile::tempdir().unwrap();
    let operator_file = home.path().join("toolbay.yaml");
    fs::create_dir(home.path().join("manifests")).unwrap();
    fs::write(&operator_file, "{}").unwrap();
    let server = host_in(home.path()).await;
    let other_process = host_in(home.path()).await;

    let _scan = server.0.reloader.scanner.lock();
    server.disable("first").unwrap();
    other_process.disable("second").unwrap();
    fs::write(&operator_file, "plugins: { third: { enabled: false } }").unwrap();

    let deadline = Instant::now() + Duration::from_secs(60);
    while server.stats().unwrap().enabled_tools > 0 {
        assert!(Instant::now() < deadline, "a tool is still enabled");
        std::thread::sleep(Duration::from_millis(10));
    }
}
