//! Small stores with every kind of file and record. The fixtures were made from them.

use seenlog::internals::SimClock;
use seenlog::{Mode, Normalization, Options, Store};

use crate::support::{Contents, DAY, World, push, urls};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    Exact,
    /// It also normalises.
    Expiring,
    Bitmap,
}

impl Sample {
    pub const ALL: [Self; 3] = [Self::Exact, Self::Expiring, Self::Bitmap];

    pub fn settings(self, options: Options) -> Options {
        let rules = Normalization::new().sort_query(true).strip_param("utm_*");
        match self {
            Self::Exact => options,
            Self::Expiring => options.expire_after(30 * DAY).normalize(rules),
            Self::Bitmap => options.mode(Mode::Bitmap).capacity(500),
        }
    }

    pub fn open(self, world: &World, path: &str) -> Store {
        self.settings(world.options(path)).open(path).unwrap()
    }

    /// A new world that holds this sample, cleanly closed, at `/store`.
    pub fn world(self) -> World {
        let world = World::new();
        self.make(&world, "/store", 0);
        world
    }

    /// Makes a store that holds [`Self::contents`].
    pub fn make(self, world: &World, path: &str, first: usize) {
        let store = self.open(world, path);
        match self {
            Self::Bitmap => fill_bitmaps(&store, first),
            _ => fill_exact(&store, &world.clock, first),
        }
        store.close().unwrap();
    }

    pub fn contents(self, first: usize) -> Contents {
        if self == Self::Bitmap {
            return Contents { seen: (first..first + 66).collect(), ..Contents::default() };
        }
        let pending = [23].into_iter().chain(27..44).chain(60..63);
        Contents {
            seen: (first + 6..first + 66).collect(),
            pending: pending.map(|number| first + number).collect(),
            failed: vec![first + 22, first + 25],
        }
    }
}

fn fill_bitmaps(store: &Store, first: usize) {
    store.insert_many(&urls(first..first + 50)).unwrap();
    store.compact().unwrap();
    store.insert_many(&urls(first + 50..first + 60)).unwrap();
    store.insert_many(&urls(first + 60..first + 66)).unwrap();
}

/// With a table of 24 keys, each paragraph but the last ends in a checkpoint.
fn fill_exact(store: &Store, clock: &SimClock, first: usize) {
    let keys = |start, end| first + start..first + end;
    let lease = || store.lease().unwrap().unwrap();

    store.insert_many(&urls(keys(0, 20))).unwrap();
    clock.advance(10 * DAY);

    push(store, keys(20, 32));
    store.complete_all(vec![lease(), lease()]).unwrap();
    store.park(lease(), "status 404").unwrap();
    store.defer(lease(), 1000 * DAY).unwrap();
    store.forget_many(&urls(keys(0, 4))).unwrap();

    push(store, keys(32, 44));
    store.complete(lease(), &[]).unwrap();
    store.park(lease(), "status 500").unwrap();

    store.insert_many(&urls(keys(44, 60))).unwrap();
    store.forget_many(&urls(keys(4, 6))).unwrap();
    push(store, keys(60, 63));
    store.complete(lease(), &[]).unwrap();
    drop(lease());
    store.insert_many(&urls(keys(63, 66))).unwrap();
}

#[test]
fn the_samples_hold_what_they_say_in_every_kind_of_file() {
    for sample in Sample::ALL {
        let world = sample.world();
        assert_eq!(world.read_sound("/store"), sample.contents(0));
        let counts = ["journal", "snapshot", "run", "ledger", "bitmaps"]
            .map(|extension| world.paths("/store", extension).len());
        let expected = if sample == Sample::Bitmap { [1, 0, 0, 0, 1] } else { [1, 3, 2, 1, 0] };
        assert_eq!(counts, expected, "{sample:?}");
    }
}
