//! Any bytes as the URLs and the texts of a site: no entry is lost, no text is new twice, and the
//! rule of a pattern refuses its example.

use std::sync::Arc;

use seenlog::internals::{SimClock, SimDisk};
use seenlog::{Completion, Options, Push};

use crate::harness::scenario::{STORE, Setup};

pub fn check(data: &[u8]) {
    let environment =
        Setup::from_seed(0).environment(&SimDisk::default(), &Arc::new(SimClock::at(1 << 41)));
    let store = Options::new().environment(environment).memory(1 << 20).open(STORE).unwrap();
    let parts = || data.split(|&byte| byte == 0).take(8).map(String::from_utf8_lossy);
    let links: Vec<_> = parts().map(|path| format!("http://site.example/{path}")).collect();
    let mut left = usize::from(store.push("http://site.example/").unwrap());
    for text in parts().cycle() {
        let Some(lease) = store.lease().unwrap() else { break };
        let (url, page) = (lease.url().to_vec(), Completion::new().text(&text));
        let enqueued = store.complete_with(lease, page.clone().links(&links)).unwrap();
        left = left + enqueued.into_iter().filter(|&is_new| is_new).count() - 1;
        store.push(Push::new(&url).force(true).priority(1)).unwrap();
        let again = store.complete_page(store.lease().unwrap().unwrap(), page).unwrap();
        assert_eq!(again.has_new_text, Some(false));
    }
    assert_eq!(left, 0);
    for pattern in store.patterns().unwrap().into_iter().filter(|it| it.example.len() < 256) {
        store.change_rules(pattern.rule.as_slice(), &[]).unwrap();
        assert_eq!(store.refusing_rule(&pattern.example, 0).unwrap(), pattern.rule);
        store.change_rules(&[], pattern.rule.as_slice()).unwrap();
    }
}
