//! Addresses that are slightly wrong, or given where only a folder will do.

use seenlog::{Options, Store};

use super::server::Server;
use super::{assert_says, feed, seenlog, stderr};

/// Each with the words that name its fault.
fn near_misses(server: &Server) -> Vec<(String, &'static str)> {
    let rest = format!(":hunter2@127.0.0.1:{}/0#test", server.port);
    vec![
        (format!("\"redis://{rest}\""), "quote"),
        (format!("'redis://{rest}'"), "quote"),
        (format!(" redis://{rest}"), "blank"),
        (format!("redis://{rest} "), "blank"),
        (format!("\u{feff}redis://{rest}"), "invisible"),
        (format!("STORE=redis://{rest}"), "before the scheme"),
        (format!("./redis://{rest}"), "before the scheme"),
        (format!("redis:/{rest}"), "two slashes"),
        (format!("redis//{rest}"), "two slashes"),
        (format!("redis:{rest}"), "two slashes"),
        (format!("reddis://{rest}"), "scheme is unknown"),
        (rest, "redis://"),
    ]
}

#[test]
fn the_command_makes_no_folder_of_a_near_miss_and_shows_no_password() {
    let server = Server::start(&["--requirepass", "hunter2"]);
    let folder = tempfile::tempdir().unwrap();
    Store::open(folder.path().join("local")).unwrap().close().unwrap();
    let refusal = |args: &[&str]| {
        let mut command = seenlog(args);
        command.current_dir(&folder);
        let said = stderr(&feed(command, "a\n").failure().stdout(""));
        assert!(!said.contains("hunter2"), "{args:?}: {said}");
        said
    };
    for (address, fault) in &near_misses(&server) {
        for command in ["dedup", "push", "stats"] {
            assert_says(refusal(&[command, address]), fault);
        }
        assert_says(refusal(&["merge", address, "local"]), fault);
        refusal(&["merge", "local", address]);
        refusal(&["backup", "local", address]);
        refusal(&["repair", "local", "--into", address]);
        refusal(&["dedup", "local", address]);
        refusal(&["stats", "local", address]);
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "an address became a folder");
}

#[test]
fn the_library_takes_no_address_for_a_folder() {
    let (server, folder) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let store = Store::open(folder.path().join("local")).unwrap();
    for scheme in ["redis://", "redis:/", "'rediss://"] {
        // Under the test's folder, so that a fault leaves nothing behind.
        let path = folder.path().join(format!("{scheme}:hunter2@127.0.0.1:{}/0#test", server.port));
        for error in [
            Store::open(&path).unwrap_err(),
            Store::open_read_only(&path).unwrap_err(),
            Options::new().open(&path).unwrap_err(),
            Options::new().shared(true).open(&path).err().unwrap(),
            seenlog::verify(&path).unwrap_err(),
            seenlog::backup(store.path(), &path).unwrap_err(),
            store.merge_from(&[&path]).unwrap_err(),
        ] {
            assert_says(&error, "fleet");
            assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
        }
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "an address became a folder");
    assert_eq!(Store::open(server.address()).unwrap().stats().unwrap().keys, 0);
}
