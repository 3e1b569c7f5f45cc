//! Times messages from `send_message` until they are final, and prints the median.
//!
//!     cargo run --example ping -- COUNT BYTES meshnode run solo.toml --key me.key
//!     cargo run --example ping -- COUNT BYTES attach PORT TOKEN

use std::process::Command;
use std::time::{Duration, Instant};

use meshnode_client::{Event, Sidecar};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let mut sidecar = match args[3].as_str() {
        "attach" => Sidecar::attach(args[4].parse()?, &args[5], 0)?,
        command => Sidecar::start(Command::new(command).args(&args[4..]))?,
    };
    let mut times = Vec::new();
    for number in 0..args[1].parse::<u32>()? {
        std::thread::sleep(Duration::from_millis(2));
        let mut data = number.to_string().into_bytes();
        data.resize(args[2].parse()?, b' ');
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
