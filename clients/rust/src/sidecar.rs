use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{sync_channel, Receiver};
use std::thread;
use std::time::Duration;

use base64::prelude::{Engine, BASE64_STANDARD};
use serde_json::{json, Value};

use crate::Event;

/// Past this the sidecar holds them, on disk.
const MAX_UNREAD_EVENTS: usize = 4096;

enum Link {
    Child(Child),
    Socket(TcpStream),
}

/// Dropping it makes a sidecar that it started leave, and waits for that. An attached one is only detached.
pub struct Sidecar {
    link: Link,
    events: Receiver<Event>,
    has_left: bool,
}

impl Sidecar {
    /// Run a command such as `meshnode join CODE`.
    pub fn start(command: &mut Command) -> io::Result<Sidecar> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let events = read_events(child.stdout.take().expect("it was piped"));
        Ok(Sidecar { link: Link::Child(child), events, has_left: false })
    }

    /// Attach to a sidecar that runs with `--listen`. The match so far comes first, from `from_tick` on.
    pub fn attach(port: u16, token: &str, from_tick: u64) -> io::Result<Sidecar> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        let events = read_events(socket.try_clone()?);
        let mut sidecar = Sidecar { link: Link::Socket(socket), events, has_left: false };
        sidecar.send(&json!({"op": "attach", "token": token, "from_tick": from_tick}));
        Ok(sidecar)
    }

    /// The next event, if one has come. Never waits.
    pub fn poll(&self) -> Option<Event> {
        self.events.try_recv().ok()
    }

    /// The next event, or none if none comes in time or the match has ended.
    pub fn wait(&self, timeout: Duration) -> Option<Event> {
        self.events.recv_timeout(timeout).ok()
    }

    /// Send any op. Waits only while the match is full of this game's messages.
    pub fn send(&mut self, op: &Value) {
        if self.has_left {
            return;
        }
        self.has_left = op["op"] == "leave";
        let line = format!("{op}\n");
        // A write fails when the sidecar has gone, which `Event::Ended` reports.
        let _ = match &mut self.link {
            Link::Child(child) => child.stdin.as_mut().expect("it was piped").write_all(line.as_bytes()),
            Link::Socket(socket) => socket.write_all(line.as_bytes()),
        };
    }

    /// The whole state of the controls, for the next tick.
    pub fn input(&mut self, controls: Value) {
        self.send(&json!({"op": "input", "controls": controls}));
    }

    /// An input from the generated `encode`, or any bytes if there is no schema.
    pub fn input_payload(&mut self, payload: &[u8]) {
        self.send(&json!({"op": "input", "payload": BASE64_STANDARD.encode(payload)}));
    }

    pub fn send_message(&mut self, data: &[u8]) {
        self.send(&json!({"op": "send", "data": BASE64_STANDARD.encode(data)}));
    }

    /// Under rollback, ask for the next `Frame`.
    pub fn advance(&mut self) {
        self.send(&json!({"op": "advance"}));
    }

    /// Leave the match. Later ops are dropped, and events go on until `Ended`.
    pub fn leave(&mut self) {
        self.send(&json!({"op": "leave"}));
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        match &mut self.link {
            Link::Child(child) => {
                drop(child.stdin.take());
                self.events.iter().for_each(drop);
                let _ = child.wait();
            }
            Link::Socket(socket) => drop(socket.shutdown(Shutdown::Both)),
        }
    }
}

fn read_events(output: impl Read + Send + 'static) -> Receiver<Event> {
    let (sender, receiver) = sync_channel(MAX_UNREAD_EVENTS);
    thread::spawn(move || {
        let lines = BufReader::new(output).lines().map_while(Result::ok);
        let lost = Event::Ended { reason: "the sidecar has gone".into(), last_tick: None };
        for event in lines.map_while(|line| serde_json::from_str(&line).ok()).chain([lost]) {
            let is_last = matches!(event, Event::Ended { .. });
            if sender.send(event).is_err() || is_last {
                break;
            }
        }
    });
    receiver
}
