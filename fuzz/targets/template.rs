#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| toolbay_fuzz::template(input));
