//! An empty schema for each test, on the server that `TOOLBAY_TEST_POSTGRES` names.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::PostgresStore;
use super::database::Mode;
use crate::base::database_url::DatabaseUrl;
use crate::store::{Store, block_on};

pub(in crate::store) struct TestSchema {
    url: DatabaseUrl,
    folder: TempDir,
}

impl TestSchema {
    pub(in crate::store) fn new() -> Self {
        let server = std::env::var("TOOLBAY_TEST_POSTGRES")
            .expect("tests/external/run starts a server, and sets this");
        let parse = |url: &str| DatabaseUrl::in_place_of(Path::new(url)).unwrap().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        let create = format!("CREATE SCHEMA {name}");
        let admin = PostgresStore::open(&parse(&server), folder.path()).unwrap();
        block_on(admin.run(
            Mode::Statements,
            |db| async move { db.batch(&create).await },
        ))
        .unwrap();
        Self {
            url: parse(&format!("{server}?options=-csearch_path%3D{name}")),
            folder,
        }
    }

    pub(in crate::store) fn open(&self) -> Arc<dyn Store> {
        Arc::new(PostgresStore::open(&self.url, self.folder.path()).unwrap())
    }
}
