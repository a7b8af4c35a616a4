//! The benchmark's tool, as an ACT component.

use act_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Terms {
    a: f64,
    b: f64,
}

#[act_component]
mod component {
    use super::*;

    #[act_tool(description = "Add two numbers.", read_only)]
    fn add(args: Terms) -> ActResult<String> {
        Ok((args.a + args.b).to_string())
    }
}
