//! The modules that a file names, found without running it.

use oxc_allocator::Allocator;
use oxc_ast::ast::{CallExpression, Expression, ImportExpression};
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_span::SourceType;
use rquickjs::{Ctx, Object, Result};

/// Gives `isModule`, and the specifiers that `source` has spelt out, as `imported` and `required`.
pub(crate) fn find(ctx: Ctx<'_>, source: String) -> Result<Object<'_>> {
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, &source, SourceType::unambiguous()).parse();
    let mut declared: Vec<_> = parsed.module_record.requested_modules.iter().collect();
    declared.sort_by_key(|(_, places)| places.first().map(|place| place.span.start));
    let mut specifiers = Specifiers {
        imported: declared.iter().map(|(name, _)| name.to_string()).collect(),
        required: Vec::new(),
    };
    specifiers.visit_program(&parsed.program);

    let found = Object::new(ctx)?;
    found.set("isModule", parsed.program.source_type.is_module())?;
    found.set("imported", specifiers.imported)?;
    found.set("required", specifiers.required)?;
    Ok(found)
}

struct Specifiers {
    imported: Vec<String>,
    required: Vec<String>,
}

impl<'a> Visit<'a> for Specifiers {
    fn visit_import_expression(&mut self, import: &ImportExpression<'a>) {
        self.imported.extend(literal_text(&import.source));
        walk::walk_import_expression(self, import);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        // Bundlers rename it to `__require`, `require$1` and the like.
        let is_require =
            matches!(&call.callee, Expression::Identifier(id) if id.name.contains("require"));
        if is_require && let [only] = &call.arguments[..] {
            self.required
                .extend(only.as_expression().and_then(literal_text));
        }
        walk::walk_call_expression(self, call);
    }
}

fn literal_text(expression: &Expression<'_>) -> Option<String> {
    match expression {
        Expression::StringLiteral(literal) => Some(literal.value.to_string()),
        Expression::TemplateLiteral(template) => Some(template.single_quasi()?.to_string()),
        _ => None,
    }
}
