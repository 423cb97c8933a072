//! An import that dies at any call.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use seenlog::internals::{PowerCut, verify_with};
use seenlog::{Completion, Error, Revisit, Rule, Store};

use crate::harness::scenario::STORE;
use crate::rig::Rig;

fn export(store: &Store) -> Vec<u8> {
    let mut lines = Vec::new();
    store.export(&mut lines).unwrap();
    lines
}

/// `None` if there is no store.
fn contents(rig: &Rig) -> Option<Vec<String>> {
    let store = match rig.options().read_only(true).open(STORE) {
        Err(Error::NotFound { .. }) => return None,
        opened => opened.unwrap(),
    };
    assert!(verify_with(STORE.as_ref(), rig.options().setup()).unwrap().is_sound());
    let mut lines =
        Vec::from_iter(String::from_utf8(export(&store)).unwrap().lines().map(Into::into));
    lines.sort();
    Some(lines)
}

#[test]
fn an_import_that_dies_anywhere_has_added_all_or_nothing_and_can_be_run_again() {
    let source = Rig::new();
    let store = source.open();
    store.change_rules(&[Rule::Block("*.pdf".into())], &[]).unwrap();
    store.insert("bare").unwrap();
    store.push_many(&["http://a/1", "http://a/2", "http://b/1", "http://b/x.pdf"]).unwrap();
    let page = Completion::new().revisit(Revisit::after(Duration::from_secs(9))).result("200");
    store.complete_with(store.lease().unwrap().unwrap(), page.links(&["http://c/"])).unwrap();
    store.park(store.lease().unwrap().unwrap(), "404").unwrap();
    let lines = export(&store);

    let (empty, used) = (Rig::new(), Rig::new());
    empty.open().close().unwrap();
    used.open().push_many(&["http://a/2", "http://own/"]).unwrap();
    for (target, has_store) in [(Rig::new(), false), (used, true)] {
        let import = |rig: &Rig| rig.options().memory(1 << 20).import(STORE, &lines[..]).unwrap();
        let (before, crashes) = (contents(&target), Arc::new(Mutex::new(Vec::new())));
        let (rig, log) = (target.clone(), crashes.clone());
        target.disk.set_hook(move |call| {
            if call.kind.changes_disk() {
                let seed = log.lock().len() as u64;
                log.lock().extend([rig.killed(), rig.cut(PowerCut::Random(seed))]);
            }
            None
        });
        import(&target);
        target.disk.clear_hook();
        let after = contents(&target);
        assert!(has_store || after == contents(&source));
        assert_eq!(contents(&target.cut(PowerCut::LoseAll)), after);

        let crashes = std::mem::take(&mut *crashes.lock());
        assert!(crashes.len() > 80 && before != after, "{}", crashes.len());
        for crash in crashes {
            let found = contents(&crash);
            assert!(found == before || found == after || !has_store && found == contents(&empty));
            import(&crash);
            assert_eq!(contents(&crash), after);
            assert!(crash.disk.files().keys().all(|path| path.parent() == Some(STORE.as_ref())));
        }
    }
}
