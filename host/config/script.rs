//! Lone scripts: a file such as `greet.tool.ts` is a plugin with no manifest.

use std::ffi::OsStr;
use std::path::Path;

use serde_json::json;

use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::model::Runtime;

const ENDINGS: [&str; 2] = [".tool.ts", ".tool.js"];

/// The start of `file_name`, if the rest makes it a lone script.
fn stem(file_name: &OsStr) -> Option<String> {
    let name = file_name.to_string_lossy();
    let (stem, ending) = name.split_at_checked(name.len().checked_sub(ENDINGS[0].len())?)?;
    let is_script = ENDINGS
        .iter()
        .any(|known| ending.eq_ignore_ascii_case(known));
    is_script.then(|| stem.to_owned())
}

pub(crate) fn is_lone_script(file: &Path) -> bool {
    file.file_name().and_then(stem).is_some()
}

/// The manifest that `file` stands for, if it is a lone script.
pub(crate) fn implied_manifest(file: &Path) -> Option<Result<Document, Problem>> {
    let name = stem(file.file_name()?)?.parse().and_then(Name::unreserved);
    let is_typescript = file.extension()?.eq_ignore_ascii_case("ts");
    let runtime = if is_typescript {
        Runtime::Typescript
    } else {
        Runtime::Javascript
    };
    Some(match name {
        Ok(name) => Ok(Document {
            file: file.to_owned(),
            text: json!({ "name": name, "runtime": runtime }).to_string(),
        }),
        Err(cause) => Err(Problem::error(
            file,
            format!("the plugin is named after this file, so rename the file: {cause}"),
        )),
    })
}
