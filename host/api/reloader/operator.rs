//! Following the operator file and the token files that it names.
//!
//! Nothing here waits for the store or for a scan, so that neither can delay the removal of a token or a
//! grant.

use std::path::Path;
use std::sync::Arc;

use super::Reloader;
use crate::base::error::Problem;
use crate::base::secret::SecretSource;
use crate::base::stamp::Stamp;
use crate::config::OperatorFile;

/// The stamps of the operator file and of its token files. A file that is missing has none.
pub(in crate::api) type OperatorStamps = Vec<Option<Stamp>>;

impl Reloader {
    /// Something that changes whenever the operator file or a token file does, and is cheap to poll.
    pub(in crate::api) fn operator_stamps(&self) -> OperatorStamps {
        let stamp = |file: &Path| file.metadata().ok().map(|metadata| Stamp::of(&metadata));
        let mut stamps = vec![self.executor.places.config.as_deref().and_then(stamp)];
        let operator = self.executor.catalog.current().operator.clone();
        for principal in operator.principals.values() {
            if let Some(SecretSource::File(file)) = &principal.token {
                stamps.push(stamp(file));
            }
        }
        stamps
    }

    /// Reads the operator file and its tokens again, and publishes a snapshot with the last scan.
    pub(in crate::api) fn reload_operator_file(&self) {
        self.read_operator_file();
        self.publish(&self.sources.lock());
    }

    /// Takes up the operator file as it now stands. If it has a problem, the last good version stays.
    pub(super) fn read_operator_file(&self) {
        let _reading = self.reading_operator_file.lock();
        let last = self.sources.lock().operator.clone();
        let loaded = self.load_operator_file(&last);

        let mut sources = self.sources.lock();
        sources.operator_problem = None;
        match loaded {
            Ok(operator) if operator == *last => {}
            Ok(operator) => sources.operator = Arc::new(operator),
            Err(mut problem) => {
                problem
                    .message
                    .push_str(" (the last good version is in use)");
                sources.operator_problem = Some(problem);
            }
        }
    }

    fn load_operator_file(&self, last: &OperatorFile) -> Result<OperatorFile, Problem> {
        let places = &self.executor.places;
        let operator = OperatorFile::load(places)?;
        // A file that is gone or empty is most likely being saved, and must not lift its restrictions.
        if let Some(file) = &places.config
            && operator != *last
            && operator == OperatorFile::default()
            && !file.metadata().is_ok_and(|found| found.len() > 0)
        {
            let message = "the file is gone or empty: to drop all its settings, write `{}` in it";
            return Err(Problem::error(file, message));
        }
        Ok(operator)
    }
}
