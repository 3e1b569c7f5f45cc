use std::collections::HashMap;

use serde_json::{json, Value};

use crate::{Frame, Request, Sidecar, Tick};

/// The state of a deterministic game. A clone must share nothing that `step` changes.
pub trait Game: Clone {
    fn step(&mut self, tick: &Tick);

    /// Called only with states that are final.
    fn checksum(&self, tick: u64) -> String;

    /// Read what another player's game gave in a `snapshot` op.
    fn restore(&mut self, _data: &[u8]) {
        panic!("the match goes on from a snapshot, but the game has no restore");
    }
}

/// Obeys the sidecar's requests. Each frame: give an input, call `Sidecar::advance`, and `obey` the `Frame`.
pub struct Rollback<G> {
    pub state: G,
    slots: HashMap<usize, G>,
}

impl<G: Game> Rollback<G> {
    /// `options` holds the fields of the `rollback` op, and may be `json!({})`.
    pub fn new(sidecar: &mut Sidecar, state: G, mut options: Value) -> Self {
        options["op"] = json!("rollback");
        sidecar.send(&options);
        Rollback { state, slots: HashMap::new() }
    }

    pub fn obey(&mut self, sidecar: &mut Sidecar, frame: &Frame) {
        for request in &frame.requests {
            match request {
                Request::Advance(tick) => self.state.step(tick),
                Request::Save { slot } => drop(self.slots.insert(*slot, self.state.clone())),
                Request::Load { slot } => self.state.clone_from(&self.slots[slot]),
                Request::Checksum { slot, tick } => {
                    let value = self.slots[slot].checksum(*tick);
                    sidecar.send(&json!({"op": "checksum", "tick": tick, "value": value}));
                }
                Request::Restore { data } => self.state.restore(data),
            }
        }
    }
}
