//! Finding the operator file, and the places that it names.

use std::path::Path;

use super::OperatorFile;
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::places::{PlaceChoices, Places};

/// Settles the places, reading the operator file if it has a say in them.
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
        let is_own_folder = match &operator.manifests {
            Some(folder) => *folder == places.manifests,
            None => places.has_default_manifests(),
        };
        // The per-user file must not hand its grants to whatever folder a command is pointed at.
        if !places.is_config_chosen() && !is_own_folder {
            operator.plugins.clear();
        }
        Ok(operator)
    }
}

fn read_if_present(file: Option<&Path>, is_required: bool) -> Result<OperatorFile, Problem> {
    match file {
        Some(file) if file.symlink_metadata().is_ok() => OperatorFile::read(file),
        Some(file) if is_required => OperatorFile::read(file).map_err(|problem| Problem {
            message: format!(
                "{}: create this operator file, or choose another with `--config FILE`",
                problem.message
            ),
            ..problem
        }),
        _ => Ok(OperatorFile::default()),
    }
}
