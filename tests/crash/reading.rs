//! Calls that must not read the queue, however long it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use seenlog::internals::CallKind;
use seenlog::{Push, Rule};

use crate::rig::Rig;

#[test]
fn a_rule_that_holds_no_entry_changes_without_a_pass_over_those_that_are_held() {
    let (rig, reads) = (Rig::new(), Arc::new(AtomicUsize::new(0)));
    let (store, trap) = (rig.open(), [Rule::Block("*trap*".into())]);
    let urls: Vec<_> = (0..100).map(|number| format!("https://a.example/trap/{number}")).collect();
    store.push_many(&urls.iter().map(Push::new).collect::<Vec<_>>()).unwrap();
    store.change_rules(&trap, &[]).unwrap();
    assert!(store.lease().unwrap().is_none());
    store.compact().unwrap();

    let counter = reads.clone();
    rig.disk.set_hook(move |call| {
        counter.fetch_add((call.kind == CallKind::Read).into(), Relaxed);
        None
    });
    let others = [Rule::Block("*x".into()), Rule::Allow("https:*".into()), Rule::MaxDepth(9)];
    let reads_for_a_round = || {
        store.change_rules(&others, &[]).unwrap();
        store.change_rules(&[], &others).unwrap();
        reads.swap(0, Relaxed)
    };
    // One pass shows a new handle which rules hold entries.
    assert!(reads_for_a_round() > 0);
    assert_eq!(reads_for_a_round(), 0);
    store.change_rules(&[], &trap).unwrap();
    assert_eq!(store.lease_many(200).unwrap().len(), 100);
}
