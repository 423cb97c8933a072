//! What a catalog has learned about patterns: to and from records.

use super::catalog::{Catalog, Touched};
use crate::folder::format::v3::Learning;
use crate::model::pattern::LaneId;
use crate::model::{Queue, queue_of};

impl Catalog {
    pub fn learn(&mut self, learning: Learning) -> Touched {
        let hosts = &mut self.hosts;
        let key_of = |id: Queue| hosts.find(id).map(|slot| (slot, hosts.record(slot).id));
        match learning {
            Learning::Texts(keys) => hosts.patterns.texts.add(keys),
            Learning::TextBlock(number, bytes) => hosts.patterns.texts.add_stored(number, bytes),
            Learning::Lesson { host, lesson, source, url } => {
                let Some(host) = key_of(host) else { return Touched::Nobody };
                if lesson.is_pinned {
                    let group = hosts.name(host.0).to_vec();
                    hosts.patterns.enter(host, lesson.lane, url, &group);
                }
                let source = hosts.patterns.lane(source);
                let id_of = |lane| hosts.patterns.pattern(lane).id.with(lane.kind);
                let (slot, lane) = source.map_or((host.0, LaneId::NONE), |it| (it.host, id_of(it)));
                let own_source = if slot == host.0 { lane } else { LaneId::NONE };
                hosts.patterns.change(host, |own| own.learn(lesson, own_source));
                if slot != host.0 && lesson.novelty.is_fruitful() {
                    let other = (slot, hosts.record(slot).id);
                    hosts.patterns.change(other, |other| other.credit(lane, lesson.novelty));
                }
                return Touched::Lanes([host.0, slot]);
            }
            Learning::Steer { host, lane, steering } => {
                let Some(host) = key_of(host) else { return Touched::Nobody };
                hosts.patterns.change(host, |own| own.steer(lane, steering));
                return Touched::Lanes([host.0; 2]);
            }
            Learning::ReleaseAll(is_released) => {
                hosts.patterns.is_released = is_released;
                return Touched::Everybody;
            }
            Learning::Forget(host) => {
                if let Some(host) = key_of(host).filter(|&host| hosts.patterns.forget(host)) {
                    return Touched::Lanes([host.0; 2]);
                }
            }
            Learning::Host { name, patterns, is_own } => {
                let slot = hosts.enter(queue_of(name, hosts.store_id), || name);
                let (host, done) = ((slot, hosts.record(slot).id), hosts.record(slot).done);
                let is_known = hosts.patterns.of_host(slot).is_some();
                if is_own && !is_known {
                    hosts.patterns.change(host, |own| *own = patterns);
                } else if is_known || patterns.is_steered() || hosts.patterns.has_room(done) {
                    hosts.patterns.change(host, |own| own.take_in(patterns));
                    return Touched::Lanes([slot; 2]);
                }
            }
        }
        Touched::Nobody
    }

    /// Records that make it all again. The text that was met comes last, as it is the least loss.
    pub fn learned(&self, is_own: bool, mut take: impl FnMut(Learning)) {
        let table = &self.hosts.patterns;
        if table.is_released {
            take(Learning::ReleaseAll(true));
        }
        for (host, patterns) in table.hosts() {
            take(Learning::Host {
                name: self.hosts.name(host),
                patterns: patterns.clone(),
                is_own,
            });
        }
        table.texts.stored().for_each(|(number, bytes)| take(Learning::TextBlock(number, &bytes)));
    }
}
