//! What stands in for `model` in a build without the feature `search-model`.

use std::path::Path;

use crate::base::digest::Digest;

/// Nothing is downloaded, since it could not be used.
pub(crate) const MODEL_FILES: [&str; 0] = [];

pub(crate) enum SentenceModel {}

impl SentenceModel {
    pub(crate) fn load(_: &Path) -> Result<Self, String> {
        Err("this program was built without the feature `search-model`".to_owned())
    }

    pub(super) fn digest(&self) -> Digest {
        match *self {}
    }

    pub(super) fn dimensions(&self) -> usize {
        match *self {}
    }

    pub(super) fn embed(&self, _: &[&str]) -> Result<Vec<Vec<f32>>, String> {
        match *self {}
    }
}
