//! Appends a WIT package's comments to a component as a `package-docs` section, which the Rust
//! toolchain does not write.

use std::error::Error;
use std::{env, fs};

use wasm_encoder::{CustomSection, Section};
use wit_parser::{PackageMetadata, Resolve};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [wit, component] = arguments.as_slice() else {
        return Err("usage: embed-docs WIT COMPONENT".into());
    };
    let mut resolve = Resolve::new();
    let (package, _) = resolve.push_path(wit)?;
    let section = CustomSection {
        name: PackageMetadata::SECTION_NAME.into(),
        data: PackageMetadata::extract(&resolve, package).encode()?.into(),
    };
    let mut bytes = fs::read(component)?;
    section.append_to(&mut bytes);
    Ok(fs::write(component, bytes)?)
}
