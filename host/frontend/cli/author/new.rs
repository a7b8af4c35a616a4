//! `new`: a project that builds as it is.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};

use super::{Language, cannot, templates};
use crate::base::name::Name;
use crate::base::text::shell_word;
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::text::Text;
use crate::frontend::cli::{Failure, Outcome, output};

/// Start a plugin's project
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay new weather --lang python
  toolbay new tools/weather --lang rust")]
pub(in crate::frontend::cli) struct New {
    /// The folder to make. Its name becomes the plugin's
    #[arg(value_name = "NAME", value_hint = ValueHint::DirPath)]
    folder: PathBuf,
    /// The language to write it in
    #[arg(long, value_name = "LANGUAGE", ignore_case = true)]
    lang: Language,
}

impl New {
    pub(super) fn run(self, places: &PlaceFlags) -> Outcome {
        let places = places.builder().places()?;
        let name = self
            .folder
            .file_name()
            .unwrap_or(self.folder.as_os_str())
            .to_string_lossy();
        let name = name
            .parse()
            .and_then(Name::unreserved)
            .map_err(Failure::usage)?;
        self.write_files(&name)?;

        let source = self.folder.join(self.lang.main_file());
        let mut text = Text::new();
        text.message(format_args!(
            "Created `{name}`. Its tool is in {}. Next:",
            source.display()
        ));
        text.block(
            2,
            format_args!("cd {}", shell_word(&self.folder.to_string_lossy())),
        );
        for words in ["build", "test", &format!("call {name} name=Ada")] {
            text.block(2, places.command(words));
        }
        output::print(&text)
    }

    fn write_files(&self, name: &str) -> Outcome {
        let is_empty =
            |folder: &Path| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        if self.folder.symlink_metadata().is_ok() && !is_empty(&self.folder) {
            let folder = self.folder.display();
            return Err(Failure::usage(format_args!(
                "{folder} exists already: choose another name"
            )));
        }
        templates::files(self.lang, name).try_for_each(|(path, text)| {
            let file = self.folder.join(path);
            let folder = file.parent().unwrap_or(&self.folder);
            fs::create_dir_all(folder).map_err(cannot("create", folder))?;
            fs::write(&file, text).map_err(cannot("write", &file))
        })
    }
}
