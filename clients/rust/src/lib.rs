//! A game's end of a meshnode sidecar: start one or attach to one, send ops, and poll for events.

mod events;
mod random;
mod rollback;
mod sidecar;

pub use events::*;
pub use random::Random;
pub use rollback::{Game, Rollback};
pub use serde_json::{json, Value};
pub use sidecar::Sidecar;
