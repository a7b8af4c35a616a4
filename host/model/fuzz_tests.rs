//! Seeded mutations of the text that the model's own types parse.

use super::Dependency;
use crate::base::fuzz::{self, survives_printing};

#[test]
fn dependencies_survive_printing() {
    let samples = ["files", "files@^1.2", "a@>=1, <2.0.0-rc.1"];
    fuzz::run("dependencies", 1500, |rng| {
        survives_printing::<Dependency>(rng, &samples)
    });
}
