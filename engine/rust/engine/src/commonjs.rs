//! What a CommonJS file exports, found without running it. An ES module needs those names before anything runs.
//!
//! This knows the forms that Node knows. A name too many does no harm, since its value is merely undefined.

use oxc_allocator::Allocator;
use oxc_ast::ast::{
    AssignmentExpression, CallExpression, Expression, MemberExpression, ObjectPropertyKind,
    VariableDeclarator,
};
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_span::SourceType;
use rquickjs::{Ctx, Object, Result};

/// Gives `isModule`, the `names` that `source` exports, and the specifiers whose exports it passes on as `reexports`.
pub(crate) fn scan(ctx: Ctx<'_>, source: String) -> Result<Object<'_>> {
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, &source, SourceType::unambiguous()).parse();
    let mut exports = Exports::default();
    exports.visit_program(&parsed.program);

    let found = Object::new(ctx)?;
    found.set("isModule", parsed.program.source_type.is_module())?;
    found.set("names", exports.names)?;
    found.set("reexports", exports.reexports)?;
    Ok(found)
}

#[derive(Default)]
struct Exports {
    names: Vec<String>,
    reexports: Vec<String>,
    /// Each variable that holds a required module, with that module's specifier.
    required: Vec<(String, String)>,
}

impl<'a> Visit<'a> for Exports {
    fn visit_assignment_expression(&mut self, assignment: &AssignmentExpression<'a>) {
        match assignment.left.as_member_expression() {
            Some(target) if is_module_exports(target) => self.add_all_of(&assignment.right),
            Some(target) if is_exports(target.object()) => {
                self.names
                    .extend(target.static_property_name().map(str::to_owned));
            }
            _ => {}
        }
        walk::walk_assignment_expression(self, assignment);
    }

    fn visit_variable_declarator(&mut self, declarator: &VariableDeclarator<'a>) {
        let name = declarator.id.get_identifier_name();
        let specifier = declarator.init.as_ref().and_then(required_specifier);
        if let (Some(name), Some(specifier)) = (name, specifier) {
            self.required.push((name.to_string(), specifier));
        }
        walk::walk_variable_declarator(self, declarator);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        let argument = |index: usize| call.arguments.get(index)?.as_expression();
        match (call.callee_name(), argument(0), argument(1)) {
            (Some("defineProperty"), Some(target), Some(Expression::StringLiteral(name)))
                if is_exports(target) =>
            {
                self.names.push(name.value.to_string());
            }
            // TypeScript's form of `export * from`.
            (Some("__exportStar" | "__export"), Some(source), _) => {
                self.reexports.extend(required_specifier(source));
            }
            // Babel's form of it: `Object.keys(_source).forEach(...)`.
            (Some("keys"), Some(Expression::Identifier(source)), None) => {
                let held = self
                    .required
                    .iter()
                    .find(|(name, _)| source.name == name.as_str());
                self.reexports
                    .extend(held.map(|(_, specifier)| specifier.clone()));
            }
            _ => {}
        }
        walk::walk_call_expression(self, call);
    }
}

impl Exports {
    /// Adds the exports of `module.exports = value`.
    fn add_all_of(&mut self, value: &Expression<'_>) {
        let Expression::ObjectExpression(object) = value else {
            self.reexports.extend(required_specifier(value));
            return;
        };
        for property in &object.properties {
            match property {
                ObjectPropertyKind::ObjectProperty(property) => {
                    self.names
                        .extend(property.key.static_name().map(String::from));
                }
                ObjectPropertyKind::SpreadProperty(spread) => self.add_all_of(&spread.argument),
            }
        }
    }
}

fn is_module_exports(member: &MemberExpression<'_>) -> bool {
    member.is_specific_member_access("module", "exports")
}

fn is_exports(expression: &Expression<'_>) -> bool {
    expression.is_specific_id("exports")
        || expression
            .as_member_expression()
            .is_some_and(is_module_exports)
}

/// The specifier in `require("specifier")`.
fn required_specifier(expression: &Expression<'_>) -> Option<String> {
    let Expression::CallExpression(call) = expression else {
        return None;
    };
    Some(call.common_js_require()?.value.to_string())
}
