//! A cache that is damaged, cannot be written, or is too small.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::support::{Bay, Ran};
use crate::tiny::{answer, self_describing};

fn bay() -> Bay {
    let bay = Bay::new();
    bay.write("manifests/tool.wasm", self_describing());
    bay.write("manifests/tool.yaml", "name: tool");
    bay
}

#[track_caller]
fn call_with(bay: &Bay, cache: &str) -> Ran {
    let ran = bay.run(&["call", "tool", "--cache", cache]).exits(0);
    assert_eq!(ran.json()["output"], 7);
    ran
}

fn entries(bay: &Bay, kind: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(bay.path("cache"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|found| found == kind))
        .collect()
}

fn damages(whole: &[u8]) -> [Vec<u8>; 4] {
    let mut flipped = whole.to_vec();
    flipped[whole.len() / 2] ^= 1;
    [
        Vec::new(),
        whole[..whole.len() / 2].to_vec(),
        vec![0; whole.len()],
        flipped,
    ]
}

#[test]
fn a_damaged_entry_is_made_again() {
    let bay = bay();
    call_with(&bay, "cache");
    for kind in ["code", "interface", "description"] {
        let [entry] = &entries(&bay, kind)[..] else {
            panic!("there is not one {kind} entry")
        };
        let whole = fs::read(entry).unwrap();
        for damaged in damages(&whole) {
            fs::write(entry, &damaged).unwrap();
            call_with(&bay, "cache");
            let made = fs::read(entry).unwrap();
            assert!(made != damaged && made.len() == whole.len(), "{kind}");
        }
    }
}

#[tokio::test]
async fn a_damaged_copy_of_a_component_is_not_compiled() {
    for damage in 0..4 {
        let bay = Bay::new();
        let host = bay
            .pair("manifests/tool", "tool", 7)
            .builder()
            .cache(bay.path("cache"))
            .open()
            .await
            .unwrap();
        let copy = &entries(&bay, "bytes")[0];
        fs::write(copy, &damages(&fs::read(copy).unwrap())[damage]).unwrap();
        assert_eq!(answer(&host, "tool").await, Some(7.into()));
    }
}

#[test]
fn one_components_code_is_not_taken_for_anothers() {
    let bay = Bay::new();
    bay.pair("manifests/tool", "tool", 7)
        .pair("manifests/other", "other", 8);
    bay.run(&["check", "--compile", "--cache", "cache"])
        .exits(0);
    let code = entries(&bay, "code");
    let contents: Vec<_> = code.iter().map(|entry| fs::read(entry).unwrap()).collect();
    code.iter()
        .zip([&contents[1], &contents[0]])
        .for_each(|(entry, content)| fs::write(entry, content).unwrap());
    call_with(&bay, "cache");
}

#[test]
fn without_a_usable_cache_calls_work_and_warn() {
    let bay = bay();
    bay.write("file", "");
    assert!(
        call_with(&bay, "file/cache")
            .stderr
            .contains("the cache cannot be used")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_cache_that_nobody_or_everybody_can_write_to_is_done_without() {
    use std::os::unix::fs::PermissionsExt as _;

    let bay = bay();
    fs::create_dir(bay.path("cache")).unwrap();
    for (mode, cause) in [
        (0o500, "Permission denied"),
        (0o777, "other users can write"),
    ] {
        fs::set_permissions(bay.path("cache"), fs::Permissions::from_mode(mode)).unwrap();
        let mut command = super::unprivileged(bay.command(&["call", "tool"]));
        let ran = Ran::from(
            command
                .env("TOOLBAY_CACHE", bay.path("cache"))
                .output()
                .unwrap(),
        )
        .exits(0);
        assert!(
            ran.json()["output"] == 7 && ran.stderr.contains(cause),
            "{ran:#?}"
        );
        assert_eq!(fs::read_dir(bay.path("cache")).unwrap().count(), 0);
    }
}

#[test]
fn a_full_cache_sheds_its_own_old_files_and_no_others() {
    let bay = bay();
    let old_digest = "0".repeat(64);
    let names = [
        &format!("{old_digest}.1.code"),
        &format!("{old_digest}.1.interface"),
        ".toolbay-draft-1",
        "mine.code",
    ];
    let paths = names.map(|name| bay.write(&format!("cache/{name}"), vec![0; 2 << 20]));
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    paths.iter().for_each(|path| {
        File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_modified(yesterday)
            .unwrap()
    });

    call_with(bay.operator("host: { cache: 1MiB }"), "cache");
    assert_eq!(
        paths.each_ref().map(|path| Path::exists(path)),
        [false, false, false, true]
    );
    assert_eq!(entries(&bay, "interface").len(), 1);
}
