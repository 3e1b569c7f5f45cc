//! A bot races with rollback, and prints the state's hash once a second.
//!
//!     cargo run --example race -- meshnode host --players 2 --schema ../race.schema.json

use std::process::Command;
use std::time::Duration;

use meshnode_client::{json, Event, Game, Rollback, Sidecar, Tick};

const LAST_TICK: i64 = 300;

#[derive(Clone)]
struct Race([u64; 64]);

impl Game for Race {
    fn step(&mut self, tick: &Tick) {
        let mut random = tick.random();
        for input in tick.inputs.iter().filter(|input| input.controls["push"] == true) {
            self.0[input.player] += 1 + u64::from(random.below(6));
        }
    }

    fn checksum(&self, tick: u64) -> String {
        let hash = self.0.iter().fold(0, |sum, distance| (sum * 31 + distance) % 1_000_000_007);
        println!("tick {tick} hash {hash}");
        hash.to_string()
    }
}

fn main() -> std::io::Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let mut sidecar = Sidecar::start(Command::new(&args[1]).args(&args[2..]))?;
    let options = json!({"ignore": ["order", "status", "final"]});
    let mut rollback = Rollback::new(&mut sidecar, Race([0; 64]), options);
    let mut rollbacks = 0;
    loop {
        // A game with a frame loop calls `poll` until it gives nothing.
        match sidecar.wait(Duration::from_secs(1)) {
            Some(Event::Clock { next_tick, .. }) => {
                sidecar.input(json!({"push": next_tick % 7 < 3}));
                sidecar.advance();
            }
            Some(Event::Frame(frame)) => {
                rollbacks += u32::from(frame.rollback > 0);
                rollback.obey(&mut sidecar, &frame);
                if frame.final_tick >= LAST_TICK {
                    sidecar.leave();
                }
            }
            Some(Event::Lobby { code, .. }) => println!("lobby {code}"),
            Some(event @ (Event::Desync { .. } | Event::Error { .. })) => println!("{event:?}"),
            Some(Event::Ended { reason, .. }) => {
                println!("ended after {rollbacks} rollbacks: {reason}");
                return Ok(());
            }
            _ => {}
        }
    }
}
