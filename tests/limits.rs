//! What only a whole process can meet: running out of descriptors, and a fork. Each would upset a
//! test that ran beside it, so one test does both.
#![cfg(unix)]

use std::fs::File;

use rustix::process::{Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};
use seenlog::internals::{Background, Environment};
use seenlog::{Error, Options, Store};

#[test]
fn a_handle_outlasts_a_lack_of_descriptors_and_is_refused_after_a_fork() {
    let folder = tempfile::tempdir().unwrap();
    let environment = Environment { background: Background::Manual, ..Environment::default() };
    let store = Options::new().environment(environment).open(folder.path()).unwrap();
    run_out_of_descriptors(&store);
    wait_for_a_receipt_in_a_child(&store);
    store.close().unwrap();
    await_a_store_in_a_child(folder.path());
    assert!(seenlog::verify(folder.path()).unwrap().is_sound());
}

fn run_out_of_descriptors(store: &Store) {
    setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) })
        .unwrap();
    let mut failures = 0;
    for spare in 0..8 {
        assert!(store.push(format!("before {spare}")).unwrap());
        let mut hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
        hoard.truncate(hoard.len() - spare);
        failures += usize::from(store.compact().is_err());
        drop(hoard);
        assert!(store.push(format!("after {spare}")).unwrap());
        store.compact().unwrap();
    }
    assert!(failures > 2, "{failures}");
    assert_eq!(store.stats().unwrap().pending, 16);
}

fn wait_for_a_receipt_in_a_child(store: &Store) {
    let mut receipt = Some(store.batch(&["a"]).unwrap().submit(1).unwrap());
    assert_is_refused_in_a_child(|| receipt.take().unwrap().wait());
    receipt.unwrap().wait().unwrap();
}

fn await_a_store_in_a_child(path: &std::path::Path) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let store = runtime.block_on(seenlog::aio::Store::open(path, &Options::new())).unwrap();
    assert_is_refused_in_a_child(|| runtime.block_on(store.sync()));
    assert_is_refused_in_a_child(|| runtime.block_on(store.lease_blocking()).map(drop));
    runtime.block_on(store.close()).unwrap();
}

#[expect(unsafe_code, reason = "there is no safe way to fork")]
fn assert_is_refused_in_a_child(call: impl FnOnce() -> seenlog::Result<()>) {
    unsafe extern "C" {
        fn fork() -> i32;
        safe fn _exit(code: i32) -> !;
    }
    // SAFETY: the other threads are waiting, and hold no lock that the child takes.
    let child = unsafe { fork() };
    if child == 0 {
        _exit(if matches!(call(), Err(Error::Forked { .. })) { 0 } else { 1 });
    }
    let (_, status) =
        waitpid(rustix::process::Pid::from_raw(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0));
}
