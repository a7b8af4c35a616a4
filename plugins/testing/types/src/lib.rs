//! A plain component with a function for each kind of WIT type.
#![cfg(target_os = "wasi")]

use exports::test::types::{geometry, tallies};
use wasi::config0_2_0_draft::store as draft;
use wasi::config0_2_0_rc_1::store as rc;

wit_bindgen::generate!({ world: "types", generate_all });

struct Types;

export!(Types);

macro_rules! echo {
    ($($name:ident: $type:ty,)*) => {
        $(fn $name(value: $type) -> $type { value })*
    };
}

impl Guest for Types {
    echo! {
        echo_bool: bool,
        echo_u8: u8,
        echo_u16: u16,
        echo_u32: u32,
        echo_u64: u64,
        echo_s8: i8,
        echo_s16: i16,
        echo_s32: i32,
        echo_s64: i64,
        echo_f32: f32,
        echo_f64: f64,
        echo_char: char,
        echo_string: String,
        echo_bytes: Vec<u8>,
        echo_list: Vec<i32>,
        echo_tuple: (String, u32, bool),
        echo_record: Person,
        echo_enum: Color,
        echo_flags: Permissions,
        echo_variant: Shape,
        echo_option: Option<u32>,
        echo_nested_option: Option<Option<u32>>,
        echo_results: Vec<Result<u32, String>>,
    }

    fn greet(first_name: String, last_name: Option<String>) -> String {
        match last_name {
            Some(last_name) => format!("Hello, {first_name} {last_name}!"),
            None => format!("Hello, {first_name}!"),
        }
    }

    fn divide(dividend: f64, divisor: f64) -> Result<f64, String> {
        match divisor {
            0.0 => Err("division by zero".into()),
            _ => Ok(dividend / divisor),
        }
    }

    fn check(pass: bool) -> Result<(), Problem> {
        pass.then_some(()).ok_or_else(|| Problem {
            error_code: 7,
            reason: "asked to fail".into(),
        })
    }

    fn nothing() {}

    fn not_a_number() -> f64 {
        f64::NAN
    }

    fn config_draft(key: String) -> Result<Option<String>, String> {
        draft::get(&key).map_err(|error| error.to_string())
    }

    fn config_rc(key: String) -> Result<Option<String>, String> {
        rc::get(&key).map_err(|error| error.to_string())
    }

    fn config_all_draft() -> Result<Vec<(String, String)>, String> {
        draft::get_all().map_err(|error| error.to_string())
    }

    fn config_all_rc() -> Result<Vec<(String, String)>, String> {
        rc::get_all().map_err(|error| error.to_string())
    }
}

impl geometry::Guest for Types {
    fn area(size: geometry::Size) -> f64 {
        size.width * size.height
    }
}

impl tallies::Guest for Types {
    type Tally = Self;

    fn is_tally(_: tallies::TallyBorrow<'_>) -> bool {
        true
    }

    fn beside_resource() -> String {
        "no resource needed".into()
    }
}

impl tallies::GuestTally for Types {
    fn new() -> Self {
        Self
    }
}
