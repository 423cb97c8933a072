//! The patterns of one host: which may be founded, whose turn it is, and when one is held.

use serde::{Deserialize, Deserializer, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::lane::{KINDS, Kind, LONG_RUN, Lane, LaneId};
use super::novelty::{Novelty, Verdict};
use super::outline::{FILTER_PARAMETERS, LEVELS, Outline, VALUES, family_of, parameters_in};

/// For each level but the last, how many patterns there may be before a link must do with a wider
/// one: on its host, under its first folder, and there with nothing new to show, if it is doubtful.
const ROOM: [[usize; 3]; 3] = [[160, 96, 8], [208, 128, 12], [255, 255, 255]];
const EXAMPLE_BYTES: usize = 256;

/// A host's waste is its count of dull pages, less up to this many for each page of new text.
const FORGIVEN: f32 = 25.0;
const MOST_WASTE: u16 = LONG_RUN + LONG_RUN / 2;
/// A trap may have many lanes. So while a host has wasted a long run's worth, a shorter dull run
/// holds a lane that is not trusted: this one, by its pattern's count of parameters. A lane of variants needs the last.
const SHORT_RUNS: [u16; 4] = [300, 150, 32, 8];
/// A lane with no more entries than this may be a listing, and the only way to what lies beyond.
const NARROW: u64 = 8;
const NARROW_RUN: u16 = 300;
/// How many lanes back new text is credited.
const CREDITED: usize = 3;

/// A value is idle once this many pages have shown it, and one that tells outweighs so many.
const IDLE_PROOFS: i8 = 3;
const TELLING_WEIGHT: i8 = 32;

/// What each parameter multiplies a pattern's cost by, and each kind of lane its own.
const PARAMETER_COST: f32 = 6.0;
const KIND_COSTS: [f32; KINDS.len()] = [1.0, 4.0, 16.0];
/// The weight of a lane that yields nothing, where one that yields in full has 1.
const LEAST_WEIGHT: f32 = 0.01;

/// A folder stores it as it is serialised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostPatterns {
    /// In the order in which they were founded.
    pub patterns: Vec<PatternState>,
    waste: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PatternState {
    /// Of its first lane.
    pub id: LaneId,
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text")]
    pub example: String,
    /// A hash of its first folder or script.
    family: u32,
    parameters: u8,
    pub done: u64,
    /// The pages among those that had new text.
    pub new: u64,
    pub lanes: [Lane; KINDS.len()],
    /// For each value of its URLs, the evidence that it makes no difference.
    idleness: [i8; VALUES],
    /// A bit for each that has ever made one.
    telling: u8,
    pub steering: Steering,
}

/// What a person has asked of a pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steering {
    pub cap: Option<u64>,
    pub is_first: bool,
    pub is_released: bool,
}

/// What a page that is done teaches its host.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lesson {
    pub lane: LaneId,
    /// It did not wait in that lane, and cannot count against it.
    pub is_pinned: bool,
    /// The page that led to it has proved new since, so it counts as if it had been trusted.
    pub is_vouched_for: bool,
    pub novelty: Novelty,
}

impl HostPatterns {
    /// A lane of the closest pattern that a URL has, or that may be founded. The widest always may.
    pub fn lane_for(&self, url: &[u8], group: &[u8], kind: Kind, may_found: bool) -> LaneId {
        let outline = Outline::of(url);
        let kind =
            if kind == Kind::Doubtful && outline.is_stacked() { Kind::Variant } else { kind };
        let mut id = LaneId::NONE;
        for level in LEVELS {
            let name = outline.name(level, group);
            id = LaneId::new(&name, level);
            if let Some(known) = self.patterns.iter().find(|known| known.id.is_named_as(id)) {
                return known.id.with(kind);
            } else if may_found && self.has_room(&name, level, kind) {
                break;
            }
        }
        id.with(kind)
    }

    fn has_room(&self, name: &str, level: u32, kind: Kind) -> bool {
        let Some(&[on_host, in_family, unproved]) = ROOM.get(level as usize) else { return true };
        let family = family_hash(name);
        let family = || self.patterns.iter().filter(|pattern| pattern.family == family);
        self.patterns.len() < on_host
            && family().count() < in_family
            && (kind == Kind::Trusted || family().filter(|it| it.new == 0).count() < unproved)
    }

    fn place_of(&self, lane: LaneId) -> Option<usize> {
        let id = lane.with(Kind::Trusted);
        self.patterns.iter().position(|pattern| pattern.id == id)
    }

    /// Adds the pattern of a lane, which this URL is of.
    pub fn found(&mut self, lane: LaneId, url: &[u8], group: &[u8]) {
        let name = Outline::of(url).name(lane.level(), group);
        self.patterns.push(PatternState {
            id: lane.with(Kind::Trusted),
            family: family_hash(&name),
            parameters: parameters_in(&name),
            name,
            example: String::from_utf8_lossy(&url[..url.len().min(EXAMPLE_BYTES)]).into(),
            ..PatternState::default()
        });
    }

    pub fn steer(&mut self, lane: LaneId, steering: Steering) {
        if let Some(place) = self.place_of(lane) {
            self.patterns[place].steering = steering;
        }
    }

    pub fn is_steered(&self) -> bool {
        self.patterns.iter().any(|pattern| pattern.steering != Steering::default())
    }

    /// Whether nothing depends on its patterns.
    pub fn is_spent(&self) -> bool {
        let mut lanes = self.patterns.iter().flat_map(|pattern| &pattern.lanes);
        lanes.all(|lane| lane.pending == 0) && !self.is_steered()
    }

    /// Takes what another store has learned of each pattern, if that has done more of its pages.
    pub fn take_in(&mut self, theirs: Self) {
        self.waste = self.waste.max(theirs.waste);
        for mut pattern in theirs.patterns {
            let place = self.place_of(pattern.id);
            let own = place.map(|place| self.patterns[place].clone()).unwrap_or_default();
            for (lane, own) in pattern.lanes.iter_mut().zip(own.lanes) {
                (lane.pending, lane.leased) = (own.pending, own.leased);
            }
            let steering =
                if own.steering == Steering::default() { pattern.steering } else { own.steering };
            let kept =
                PatternState { steering, ..if own.done > pattern.done { own } else { pattern } };
            match place {
                Some(place) => self.patterns[place] = kept,
                None if self.patterns.len() <= ROOM[2][0] => self.patterns.push(kept),
                None => {}
            }
        }
    }

    /// `source` is the lane of the page that led to this one, if that is of the same host.
    pub fn learn(&mut self, lesson: Lesson, source: LaneId) {
        let Lesson { lane, is_pinned, is_vouched_for, novelty } = lesson;
        let Some((place, kind)) = self.place_of(lane).zip(lane.kind()) else { return };
        let pattern = &mut self.patterns[place];
        pattern.done = pattern.done.saturating_add(1);
        pattern.new = pattern
            .new
            .saturating_add(matches!(novelty.verdict, Verdict::New | Verdict::Plainer).into());
        pattern.telling |= novelty.telling_values;
        for (value, idleness) in pattern.idleness.iter_mut().enumerate() {
            let proof = (novelty.idle_values >> value & 1) as i8
                - (novelty.telling_values >> value & 1) as i8 * TELLING_WEIGHT;
            *idleness = idleness.saturating_add(proof).min(TELLING_WEIGHT);
        }
        // A shop's pages may differ only in the number that their URLs have too.
        let is_trusted =
            kind == Kind::Trusted || (is_vouched_for && pattern.parameters < FILTER_PARAMETERS);
        let is_excused = is_pinned || (is_trusted && novelty.verdict == Verdict::Alike);
        let own = &mut pattern.lanes[kind as usize];
        own.add_page(novelty, is_excused);
        if kind == Kind::Trusted && novelty.verdict == Verdict::Alike {
            own.dull_run = 0;
        }
        if source != lane && source != LaneId::NONE {
            own.source = source;
        }
        if novelty.is_fruitful() {
            return self.credit(source, novelty);
        }
        if !is_pinned && novelty.verdict != Verdict::Unknown {
            self.waste = self.waste.saturating_add(1).min(MOST_WASTE);
        }
        self.review_holds();
    }

    /// Notes that a page of this lane has led to new text.
    pub fn credit(&mut self, mut lane: LaneId, novelty: Novelty) {
        self.waste = self.waste.saturating_sub((FORGIVEN * novelty.worth()).ceil() as u16);
        for _ in 0..CREDITED {
            let Some((place, kind)) = self.place_of(lane).zip(lane.kind()) else { break };
            let credited = &mut self.patterns[place].lanes[kind as usize];
            credited.credit(novelty);
            lane = credited.source;
        }
        self.review_holds();
    }

    fn review_holds(&mut self) {
        for pattern in &mut self.patterns {
            for kind in KINDS {
                let is_hurried = self.waste >= LONG_RUN && kind != Kind::Trusted;
                let run = if is_hurried { pattern.short_run(kind) } else { LONG_RUN };
                let lane = &mut pattern.lanes[kind as usize];
                lane.is_held = lane.dull_run >= run;
            }
        }
    }
}

impl PatternState {
    /// A lane whose new pages have come far apart is given longer.
    fn short_run(&self, kind: Kind) -> u16 {
        let (lane, [.., shortest]) = (&self.lanes[kind as usize], SHORT_RUNS);
        let least = match kind {
            Kind::Variant => shortest,
            Kind::Doubtful if lane.pending <= NARROW && self.parameters < 3 => NARROW_RUN,
            _ => SHORT_RUNS.get(usize::from(self.parameters)).copied().unwrap_or(shortest),
        };
        least.saturating_add(lane.longest_gap.saturating_mul(2)).min(LONG_RUN)
    }

    /// A bit for each value of its URLs that makes no difference: whatever it is, and if it is a token.
    ///
    /// An id that finds nothing looks like a session. So a value that is no token counts only once
    /// the pattern's pages have differed, and for trusted links only if they never did by it.
    pub fn idle_values(&self, kind: Kind) -> [u8; 2] {
        let bits = self.idleness.iter().enumerate();
        let idle =
            bits.fold(0, |all, (value, &proofs)| all | u8::from(proofs >= IDLE_PROOFS) << value);
        match kind {
            _ if self.new < 2 => [0, idle],
            Kind::Trusted => [idle & !self.telling; 2],
            _ => [idle; 2],
        }
    }

    /// Whether no wait will free a lane's entries. `is_released` is for every pattern.
    pub fn is_held(&self, kind: Kind, is_released: bool) -> bool {
        let Steering { cap, is_first, is_released: is_own_released } = self.steering;
        let is_trap = self.lanes[kind as usize].is_held;
        cap.is_some_and(|cap| self.done >= cap)
            || (is_trap && !(is_released || is_own_released || is_first))
    }

    /// Whether a lane may have a lease now.
    pub fn is_open(&self, kind: Kind, is_released: bool) -> bool {
        let leased = || self.lanes.iter().map(|lane| u64::from(lane.leased)).sum();
        !self.is_held(kind, is_released)
            && self.steering.cap.is_none_or(|cap| self.done.saturating_add(leased()) < cap)
    }

    /// Among the lanes of a host and a priority, the one of least cost goes next. So each is fetched
    /// from in proportion to the square of its yield, and a poor one is still sampled. Fewer
    /// parameters go first, since the plain spelling of a page is most often the real one.
    pub fn cost(&self, kind: Kind) -> f32 {
        let lane = &self.lanes[kind as usize];
        let turns = lane.done as f32 + lane.leased as f32 + 1.0;
        let spelling: f32 = (0..self.parameters.min(8)).map(|_| PARAMETER_COST).product();
        let weight = lane.mean_yield() * lane.mean_yield() + LEAST_WEIGHT;
        turns * KIND_COSTS[kind as usize] * spelling / weight
    }
}

fn family_hash(name: &str) -> u32 {
    xxh3_64(family_of(name).as_bytes()) as u32
}

/// `bincode` would allocate a `String` at the length that it claims.
fn text<'a, D: Deserializer<'a>>(bytes: D) -> Result<String, D::Error> {
    <&str>::deserialize(bytes).map(str::to_owned)
}
