//! Times messages from `send_message` until they are final, and prints the median.
//!
//!     cargo run --example ping -- COUNT meshnode run solo.toml --key me.key
//!     cargo run --example ping -- COUNT attach PORT TOKEN

use std::process::Command;
use std::time::{Duration, Instant};

use meshnode_client::{Event, Sidecar};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let mut sidecar = match args[2].as_str() {
        "attach" => Sidecar::attach(args[3].parse()?, &args[4], 0)?,
        command => Sidecar::start(Command::new(command).args(&args[3..]))?,
    };
    let mut times = Vec::new();
    for number in 0..args[1].parse::<u32>()? {
        std::thread::sleep(Duration::from_millis(2));
        let data = format!("{number:<128}").into_bytes();
        let sent = Instant::now();
        sidecar.send_message(&data);
        loop {
            match sidecar.wait(Duration::from_secs(1)) {
                Some(Event::Message(message)) if message.data == data => break,
                Some(Event::Ended { reason, .. }) => return Err(reason.into()),
                _ => {}
            }
        }
        times.push(sent.elapsed());
    }
    sidecar.leave();
    times.sort();
    println!("median {} us", times[times.len() / 2].as_micros());
    Ok(())
}
