//! How much of the statistics a killed server takes with it.

use std::time::Instant;

use serde_json::Value;

use crate::bay::Bay;
use crate::client::Client;
use crate::{ROUNDS, millis, percentile};

pub(crate) fn run() {
    let mut rng = fastrand::Rng::with_seed(1);
    let losses = (0..ROUNDS).map(|_| {
        let bay = Bay::new().warm();
        let mut client = Client::start(bay.command(&["serve"]));
        let (start, life_ms, mut answered) = (Instant::now(), rng.u128(1500..2000), Vec::new());
        while start.elapsed().as_millis() < life_ms {
            client.add();
            answered.push(Instant::now());
        }
        let killed = Instant::now();
        drop(client);

        let stats = bay.command(&["stats", "--json"]).output().unwrap().stdout;
        let counted = serde_json::from_slice::<Value>(&stats).unwrap()["totalCalls"]
            .as_u64()
            .unwrap();
        answered
            .get(counted as usize)
            .map_or(0.0, |first_lost| millis(killed - *first_lost))
    });
    println!(
        "{ROUNDS} kills under load lost the counts of the last {:.0} ms at worst",
        percentile(losses, 100)
    );
}
