//! Finding the operator file, and the places that it names.

use std::path::Path;

use super::OperatorFile;
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::paths::is_absent;
use crate::base::places::{PlaceChoices, Places};

/// Decides where the manifests and the state are. The operator file is read if it may name the manifests folder.
pub(crate) fn resolve_places(chosen: PlaceChoices) -> Result<Places, Error> {
    Places::resolve(chosen, |file, is_required| {
        let operator = read_if_present(file, is_required)
            .map_err(|problem| ErrorKind::Setup.because(problem))?;
        Ok(operator.manifests)
    })
}

impl OperatorFile {
    /// Reads the operator file of `places`, as it applies to their manifests folder.
    pub(crate) fn load(places: &Places) -> Result<Self, Problem> {
        let mut operator = read_if_present(places.config.as_deref(), places.is_config_chosen())?;
        let is_for_this_folder = match &operator.manifests {
            Some(folder) => places.is_manifests_folder(folder),
            None => places.has_default_manifests(),
        };
        // The per-user file must not hand its grants to whatever folder a command is pointed at.
        if !places.is_config_chosen() && !is_for_this_folder {
            operator.plugins.clear();
        }
        Ok(operator)
    }
}

/// Reads `file`. One that does not exist counts as empty, unless the user chose it and so `is_required`.
fn read_if_present(file: Option<&Path>, is_required: bool) -> Result<OperatorFile, Problem> {
    let Some(file) = file else {
        return Ok(OperatorFile::default());
    };
    if !is_absent(file) {
        return OperatorFile::read(file);
    }
    if !is_required {
        return Ok(OperatorFile::default());
    }
    OperatorFile::read(file).map_err(|mut problem| {
        problem.message += ": create this operator file, or choose another with `--config FILE`";
        problem
    })
}
