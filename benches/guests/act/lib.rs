//! The benchmark's tool, as an ACT component.

use act_sdk::prelude::*;

#[act_component]
mod component {
    use super::*;

    #[act_tool(description = "Add two numbers.", read_only)]
    fn add(a: f64, b: f64) -> ActResult<String> {
        Ok((a + b).to_string())
    }
}
