//! What to run: a kind of store and a list of operations, from a seed or from a fuzzer's bytes.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use seenlog::internals::{Background, Environment, Fault, SimClock, SimDisk, Step, Tuning};
use seenlog::{Durability, Mode, Options, Order};

/// Two levels deep, so that creation has a parent to make as well.
pub const STORE: &str = "/crawls/store";
pub const START_MS: u64 = 1_000_000;
pub const LIFETIME_MS: u64 = 90_000;
pub const LEASE_TIMEOUT_MS: u64 = 30_000;
pub const MAX_ATTEMPTS: u32 = 2;

/// What befalls consecutive calls.
pub const FAULTS: [&[Fault]; 5] = [
    &[Fault::Io],
    &[Fault::NoSpace],
    &[Fault::Short],
    &[Fault::Short, Fault::NoSpace],
    &[Fault::Io, Fault::Io, Fault::Io],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Exact,
    Bitmap,
    Frontier,
    /// A frontier whose keys expire.
    Expiring,
}

impl Flavour {
    pub const ALL: [Self; 4] = [Self::Exact, Self::Bitmap, Self::Frontier, Self::Expiring];
}

/// A kind of store, tuned to checkpoint and merge within a few operations.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub flavour: Flavour,
    pub durability: Durability,
    /// Decides the store's id, its order and its sizes.
    pub seed: u64,
}

impl Setup {
    /// The seed's lowest three bits choose the flavour and the durability.
    pub fn from_seed(seed: u64) -> Self {
        let durability = [Durability::Sync, Durability::Process][(seed >> 2) as usize % 2];
        Self { flavour: Flavour::ALL[seed as usize % 4], durability, seed }
    }

    pub fn environment(&self, disk: &SimDisk, clock: &Arc<SimClock>) -> Environment {
        let mut rng = Rng::with_seed(self.seed);
        Environment {
            disk: Arc::new(disk.clone()),
            clock: clock.clone(),
            store_id: Some(rng.u128(..)),
            background: Background::Manual,
            tuning: Tuning {
                journal_limit_bytes: rng.u64(600..4000),
                table_keys: Some(rng.usize(6..24)),
                section_marks: rng.usize(4..40),
                chunk_bytes: rng.usize(400..3000),
                compaction_width: rng.usize(2..4),
                padding_bytes: [0, 1500, 4096][rng.usize(..3)],
                reserve_limit_bytes: [0, 2000, 1 << 20][rng.usize(..3)],
                saved_hosts: Some(rng.usize(..2)),
            },
        }
    }

    pub fn options(&self, disk: &SimDisk, clock: &Arc<SimClock>) -> Options {
        let options = Options::new()
            .environment(self.environment(disk, clock))
            .durability(self.durability)
            .rest_after_failures(0)
            .max_attempts(MAX_ATTEMPTS)
            .lease_timeout(Duration::from_millis(LEASE_TIMEOUT_MS));
        let order = [Order::Fifo, Order::Lifo][(self.seed >> 3) as usize % 2];
        match self.flavour {
            Flavour::Exact => options,
            // At this size none of the model's keys can be mistaken for seen.
            Flavour::Bitmap => options.mode(Mode::Bitmap).capacity(300),
            Flavour::Frontier => options.order(order),
            Flavour::Expiring => {
                options.order(order).expire_after(Duration::from_millis(LIFETIME_MS))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Insert,
    /// Asks about a batch and submits a prefix, without waiting for its sync.
    Submit,
    Forget,
    Push,
    Lease,
    Complete,
    Fail,
    Park,
    Defer,
    Throttle,
    DropLease,
    SetHost,
    SetValue,
    /// Blocks a host, or lets it in again.
    ChangeRules,
    RetryFailed,
    DropMatching,
    Sync,
    Compact,
    /// A background step, with other operations in the middle of it.
    Step(Step),
    /// A read-only open, with the writer at work in the middle of it.
    Read,
    PassTime,
    /// Closes the store and opens it again.
    Reopen,
    /// After this many more calls, the process or the power dies. The run goes on from there.
    Crash {
        after_calls: usize,
    },
    /// After this many more calls, these go wrong.
    Fault {
        after_calls: usize,
        faults: &'static [Fault],
    },
    FillDisk,
    FreeDisk,
}

/// An action, and the seed of its details.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub action: Action,
    pub seed: u64,
}

impl Op {
    /// Any three bytes are an operation that suits the flavour.
    pub fn from_bytes(flavour: Flavour, [choice, low, high]: [u8; 3]) -> Self {
        let seed = u16::from_le_bytes([low, high]).into();
        let after_calls = usize::from(low % 40);
        let faults = FAULTS[usize::from(high) % FAULTS.len()];
        let exact = usize::from(flavour != Flavour::Bitmap);
        let frontier = usize::from(matches!(flavour, Flavour::Frontier | Flavour::Expiring));
        let weighted = [
            (Action::Insert, 24 - 20 * frontier),
            (Action::Submit, 10 - 7 * frontier),
            (Action::Forget, (12 - 8 * frontier) * exact),
            (Action::Push, 14 * frontier),
            (Action::Lease, 12 * frontier),
            (Action::Complete, 8 * frontier),
            (Action::Fail, 4 * frontier),
            (Action::Park, 2 * frontier),
            (Action::Defer, 2 * frontier),
            (Action::Throttle, 2 * frontier),
            (Action::SetHost, 3 * frontier),
            (Action::SetValue, 2 * frontier),
            (Action::ChangeRules, 3 * frontier),
            (Action::DropLease, 2 * frontier),
            (Action::RetryFailed, 2 * frontier),
            (Action::DropMatching, 2 * frontier),
            (Action::PassTime, 5 * frontier),
            (Action::Sync, 2),
            (Action::Compact, 1),
            (Action::Step(Step::Sync), 3),
            (Action::Step(Step::Checkpoint), 7),
            (Action::Step(Step::Compaction), 6 * exact),
            (Action::Read, 2),
            (Action::Reopen, 2),
            (Action::Crash { after_calls }, 3),
            (Action::Fault { after_calls, faults }, 3),
            (Action::FillDisk, 1),
            (Action::FreeDisk, 3),
        ];
        let lots =
            || weighted.iter().flat_map(|&(action, weight)| std::iter::repeat_n(action, weight));
        let action = lots().nth(usize::from(choice) * lots().count() / 256).unwrap();
        Self { action, seed }
    }

    pub fn random(flavour: Flavour, rng: &mut Rng) -> Self {
        Self::from_bytes(flavour, [(); 3].map(|()| rng.u8(..)))
    }
}

/// Which of a run's moments are crashed and checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    Never,
    EveryCall,
    OneCallIn(u32),
    /// A sample of those from the first fault on, and the last of all.
    AfterFault,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub setup: Setup,
    /// Those that only arm a crash or a fault, if they come first, apply to the creation too.
    pub ops: Vec<Op>,
    pub checks: Checks,
}

impl Scenario {
    /// A workload of `length` operations, drawn from those that `allow` lets through.
    pub fn from_seed(seed: u64, length: usize, allow: impl Fn(Action) -> bool) -> Self {
        let (setup, mut rng) = (Setup::from_seed(seed), Rng::with_seed(!seed));
        let ops = std::iter::repeat_with(|| Op::random(setup.flavour, &mut rng));
        let ops = ops.filter(|op| allow(op.action)).take(length).collect();
        Self { setup, ops, checks: Checks::EveryCall }
    }
}

impl Action {
    /// Whether the disk goes on working.
    pub fn is_faultless(self) -> bool {
        !matches!(self, Self::Fault { .. } | Self::FillDisk | Self::FreeDisk)
    }

    /// Whether it is an ordinary call on the open store, which may be made in the midst of others.
    pub fn is_foreground(self) -> bool {
        use Action::*;
        matches!(self, Insert | Submit | Forget | Sync | Push | Lease | Complete)
            || matches!(self, Fail | Park | Defer | DropLease | RetryFailed | DropMatching)
            || matches!(self, Throttle | SetHost | SetValue)
    }
}
