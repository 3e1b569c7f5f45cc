use base64::prelude::{Engine, BASE64_STANDARD};
use serde::{de::Error, Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::Random;

/// What the sidecar says. Keys, hashes and seeds are hex. The last event is always `Ended`.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Lobby {
        code: String,
        players: Vec<LobbyPlayer>,
    },
    Started {
        session: String,
        you: Option<usize>,
        players: Vec<String>,
        mode: String,
        tick_rate: u32,
    },
    Clock {
        next_tick: u64,
        due_in_us: i64,
    },
    /// Provisional: the final tick may differ.
    Input {
        tick: u64,
        #[serde(flatten)]
        input: PlayerInput,
    },
    Seed {
        tick: u64,
        seed: String,
    },
    Tick(Tick),
    Message(Message),
    Draw(Draw),
    Frame(Frame),
    Desync {
        tick: u64,
        players: Vec<usize>,
    },
    Error {
        message: String,
    },
    Ended {
        reason: String,
        last_tick: Option<i64>,
    },
    /// Any other event, such as `status`, as it came.
    #[serde(untagged)]
    Other(Value),
}

#[derive(Clone, Debug, Deserialize)]
pub struct LobbyPlayer {
    pub key: String,
    pub name: String,
}

/// A final tick, or one to step under rollback. Fields that the sidecar leaves out are empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Tick {
    #[serde(rename = "tick")]
    pub number: u64,
    pub time_ns: u64,
    pub seed: String,
    pub hash: String,
    pub inputs: Vec<PlayerInput>,
    pub order: Vec<usize>,
    pub joined: Vec<usize>,
    pub left: Vec<usize>,
    /// This and the fields below are for rollback only. Otherwise messages and draws are events.
    #[serde(rename = "final")]
    pub is_final: bool,
    pub resimulating: bool,
    pub messages: Vec<Message>,
    pub draws: Vec<Draw>,
}

impl Tick {
    /// A generator at the start of this tick's numbers. Make one for each step.
    pub fn random(&self) -> Random {
        Random::new(&self.seed)
    }
}

/// Has `controls` and `commands` where the sidecar decodes inputs, and `payload` otherwise.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PlayerInput {
    pub player: usize,
    pub local: u8,
    pub status: Option<Status>,
    /// An object. A control that is not set reads as null.
    pub controls: Value,
    pub commands: Vec<Command>,
    #[serde(deserialize_with = "from_base64")]
    pub payload: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Fresh,
    Repeated,
    Missing,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Command {
    pub name: String,
    pub args: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Message {
    pub index: u64,
    pub from: usize,
    pub tick: Option<u64>,
    pub time_ns: u64,
    #[serde(deserialize_with = "from_base64")]
    pub data: Vec<u8>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Draw {
    pub id: String,
    pub from: usize,
    pub tick: Option<u64>,
    pub value: String,
}

/// The answer to one `advance`. Tick -1 is the initial state.
#[derive(Clone, Debug, Deserialize)]
pub struct Frame {
    pub predicted_tick: i64,
    pub final_tick: i64,
    pub rollback: u32,
    pub speed: f64,
    pub requests: Vec<Request>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum Request {
    Save {
        slot: usize,
    },
    Load {
        slot: usize,
    },
    Advance(Box<Tick>),
    Checksum {
        slot: usize,
        tick: u64,
    },
    Restore {
        #[serde(deserialize_with = "from_base64")]
        data: Vec<u8>,
    },
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(Error::custom)
}
