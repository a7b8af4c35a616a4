//! The smallest Toolbay plugin.

use toolbay_sdk::tool;

/// Add two numbers.
#[tool(read_only, concurrency_safe, search_hints = ["sum", "plus", "arithmetic"])]
fn add(a: f64, b: f64) -> Result<f64, &'static str> {
    let sum = a + b;
    // JSON has no infinity.
    sum.is_finite()
        .then_some(sum)
        .ok_or("the sum is too large for a 64-bit float")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_is_an_error() {
        assert_eq!(add(f64::MAX, -1.0), Ok(f64::MAX));
        assert!(add(f64::MAX, f64::MAX).is_err());
    }

    #[test]
    fn the_manifest_is_true_to_the_source() {
        checks::assert_manifest_matches_tools("manifests/add.yaml");
        checks::assert_examples_hold("manifests/add.yaml");
    }
}
