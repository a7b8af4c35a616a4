//! `new`: writes a project that works as it is.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};

use super::language::Language;
use super::{cannot, templates};
use crate::base::name::Name;
use crate::base::paths::resolved;
use crate::base::places::Places;
use crate::base::text::shell_word;
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::text::Text;
use crate::frontend::cli::{CommandError, CommandResult, output};

/// Start a plugin's project
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay new greet --lang typescript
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
    pub(super) fn run(self, places: &PlaceFlags) -> CommandResult {
        let places = places.builder().places()?;
        let name = self.plugin_name()?;
        self.write_files(&name)?;

        let main_file = self.folder.join(self.lang.main_file(&name));
        let mut text = Text::new();
        text.message(format_args!(
            "Created `{name}`. Its tool is in {}. Next:",
            main_file.display()
        ));
        for step in self.steps_to_install(&places) {
            text.block(2, step);
        }
        text.block(2, places.command(&format!("call {name} name=Ada")));
        output::print(&text)
    }

    /// The commands that test the new project, and put it into the manifests folder.
    fn steps_to_install(&self, places: &Places) -> Vec<String> {
        let quoted = |path: &Path| shell_word(&path.to_string_lossy()).into_owned();
        let folder = quoted(&self.folder);
        if self.lang != Language::Typescript {
            return vec![
                format!("cd {folder}"),
                places.command("build"),
                places.command("test"),
            ];
        }
        let mut steps = vec![places.command(&format!("test {folder}"))];
        let is_in_place = self
            .folder
            .canonicalize()
            .is_ok_and(|real| real.starts_with(resolved(&places.manifests)));
        if !is_in_place {
            let manifests = quoted(&places.manifests);
            steps.push(format!("mkdir -p {manifests} && mv {folder} {manifests}"));
        }
        steps
    }

    fn plugin_name(&self) -> CommandResult<Name> {
        let folder_name = self.folder.file_name().unwrap_or(self.folder.as_os_str());
        folder_name
            .to_string_lossy()
            .parse()
            .and_then(Name::unreserved)
            .map_err(CommandError::usage)
    }

    fn write_files(&self, name: &str) -> CommandResult {
        if self.folder.symlink_metadata().is_ok() && !is_empty_folder(&self.folder) {
            return Err(CommandError::usage(format_args!(
                "{} exists already: choose another name",
                self.folder.display()
            )));
        }
        for template in templates::for_language(self.lang) {
            let file = self.folder.join(template.path(name));
            let folder = file.parent().unwrap_or(&self.folder);
            fs::create_dir_all(folder).map_err(cannot("create", folder))?;
            fs::write(&file, template.text(name)).map_err(cannot("write", &file))?;
        }
        Ok(())
    }
}

fn is_empty_folder(path: &Path) -> bool {
    fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}
