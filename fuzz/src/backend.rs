//! The target for a command's templates, which are visible only within a module of this name.

#[path = "../../host/backend/stdio/template.rs"]
mod template;

use self::template::{Allowance, Template};

/// Takes arguments on the first line, and a template on the rest. A text with no placeholder must stay as it is.
pub fn template(text: &str) {
    let Some((arguments, source)) = crate::json_and_rest(text) else {
        return;
    };
    let template = Template::parse(source);
    let filled = template.fill(&arguments, None, &mut Allowance::new());
    if template.keys().next().is_none() {
        assert_eq!(filled.as_deref(), Ok(source));
    }
}
