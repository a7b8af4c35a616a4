//! Sizes the stack that lies at the start of the memory.

/// QuickJS may use two thirds of it. The rest is for the Rust that JavaScript calls.
const STACK_BYTES: usize = 3 << 20;

fn main() {
    println!("cargo::rustc-link-arg=-zstack-size={STACK_BYTES}");
    println!("cargo::rustc-env=STACK_BYTES={STACK_BYTES}");
}
