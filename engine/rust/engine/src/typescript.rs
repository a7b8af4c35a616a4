//! Turning TypeScript into JavaScript. Types are dropped, and never checked.

use std::path::Path;

use oxc_allocator::Allocator;
use oxc_codegen::{Codegen, CodegenOptions};
use oxc_diagnostics::Diagnostics;
use oxc_parser::Parser;
use oxc_semantic::SemanticBuilder;
use oxc_span::SourceType;
use oxc_transformer::{TransformOptions, Transformer};
use rquickjs::{Ctx, Exception, Object, Result};

/// Gives the JavaScript as `code`, and `positions` by which a place in that is traced to `source`.
///
/// Each four numbers there are a line and a column of the code, and then of the source. They count from zero.
pub(crate) fn strip_types(ctx: Ctx<'_>, source: String, path: String) -> Result<Object<'_>> {
    let check = |diagnostics: &Diagnostics| {
        let Some(error) = diagnostics.errors().next() else {
            return Ok(());
        };
        // Any other label marks what the error refers back to, such as an opening brace.
        let primary = error.labels.iter().find(|label| label.primary());
        let label = primary.or(error.labels.last());
        let offset = label.map_or(0, |label| label.offset() as usize);
        let (line, column) = line_and_column(&source, offset);
        let message = format!("{} ({path}:{line}:{column})", error.message);
        Err(Exception::throw_syntax(&ctx, &message))
    };

    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, &source, SourceType::ts()).parse();
    check(&parsed.diagnostics)?;
    let mut program = parsed.program;
    let analysed = SemanticBuilder::new().with_enum_eval(true).build(&program);
    let scoping = analysed.semantic.into_scoping();
    let transformer = Transformer::new(&allocator, Path::new(&path), &TransformOptions::default());
    check(
        &transformer
            .build_with_scoping(scoping, &mut program)
            .diagnostics,
    )?;

    let options = CodegenOptions {
        source_map_path: Some(path.clone().into()),
        ..CodegenOptions::default()
    };
    let generated = Codegen::new().with_options(options).build(&program);
    let tokens = generated.map.iter().flat_map(|map| map.get_tokens());
    let positions: Vec<u32> = tokens
        .flat_map(|at| {
            [
                at.get_dst_line(),
                at.get_dst_col(),
                at.get_src_line(),
                at.get_src_col(),
            ]
        })
        .collect();

    let stripped = Object::new(ctx.clone())?;
    stripped.set("code", generated.code.as_str())?;
    stripped.set(
        "positions",
        rquickjs::TypedArray::<u32>::new(ctx.clone(), positions)?,
    )?;
    Ok(stripped)
}

/// Both count from one, as in an editor.
fn line_and_column(source: &str, offset: usize) -> (usize, usize) {
    let before = source.get(..offset).unwrap_or(source);
    let line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, line.chars().count() + 1)
}
