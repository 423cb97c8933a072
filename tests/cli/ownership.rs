//! Who may read a store, and what a command leaves as it found it.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use crate::support::{Ran, Sandbox, urls};

/// Nobody's, where the tests run as root. Anyone else can give files only to themselves.
fn service_user() -> (u32, u32) {
    match rustix::process::geteuid().as_raw() {
        0 => (65534, 65534),
        own => (own, rustix::process::getegid().as_raw()),
    }
}

fn run_under(sandbox: &Sandbox, umask: &str, args: &str) {
    sandbox.write("urls", urls(0..100));
    Ran(sandbox.command_after(&format!("umask {umask}"), args).output().unwrap()).succeeds();
}

fn files_of(store: &Path) -> Vec<PathBuf> {
    fs::read_dir(store).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn make_folder(sandbox: &Sandbox, name: &str, mode: u32) {
    fs::create_dir(sandbox.path(name)).unwrap();
    set_mode(&sandbox.path(name), mode);
}

/// The folder's mode, and then each mode that a file has.
fn modes(sandbox: &Sandbox, store: &str) -> String {
    let mode = |path: &PathBuf| format!("{:o}", path.metadata().unwrap().mode() & 0o7777);
    let files = BTreeSet::from_iter(files_of(&sandbox.path(store)).iter().map(mode));
    format!("{} {}", mode(&sandbox.path(store)), Vec::from_iter(files).join(" "))
}

fn owners(store: &Path) -> BTreeSet<(u32, u32)> {
    let paths = files_of(store).into_iter().chain([store.into()]);
    paths.map(|path| path.metadata().unwrap()).map(|it| (it.uid(), it.gid())).collect()
}

#[test]
fn a_new_store_is_private_and_hidden_from_git() {
    let sandbox = Sandbox::new();
    let lines =
        ["push a/s urls", "compact a/s", "backup a/s b", "repair a/s --into r", "merge m b"];
    lines.into_iter().for_each(|line| run_under(&sandbox, "022", line));
    for store in ["a/s", "b", "r", "m"] {
        assert_eq!(modes(&sandbox, store), "700 600", "{store}");
        assert_eq!(sandbox.read(&format!("{store}/.gitignore")), "*\n");
    }
    assert_eq!(sandbox.path("a").metadata().unwrap().mode() & 0o777, 0o755);
}

#[test]
fn a_folder_that_was_there_keeps_its_mode_and_its_gitignore() {
    for (folder, umask, expected) in
        [(0o770, "077", "770 660"), (0o750, "022", "750 640"), (0o755, "077", "755 600")]
    {
        let sandbox = Sandbox::new();
        make_folder(&sandbox, "s", folder);
        run_under(&sandbox, umask, "push s urls");
        run_under(&sandbox, "000", "compact s");
        run_under(&sandbox, "027", "backup s copy");
        assert_eq!([modes(&sandbox, "s"), modes(&sandbox, "copy")], [expected; 2]);
    }
    let sandbox = Sandbox::new();
    make_folder(&sandbox, "s", 0o755);
    sandbox.write("s/.gitignore", "mine\n");
    sandbox.run("push s").succeeds();
    assert_eq!(sandbox.read("s/.gitignore"), "mine\n");
}

#[test]
fn a_backup_into_an_open_folder_lets_in_nobody_whom_the_store_kept_out() {
    let sandbox = Sandbox::new();
    make_folder(&sandbox, "s", 0o755);
    make_folder(&sandbox, "copy", 0o755);
    run_under(&sandbox, "022", "push s urls");
    set_mode(&sandbox.path("s"), 0o700);
    run_under(&sandbox, "022", "backup s copy");
    assert_eq!([modes(&sandbox, "s"), modes(&sandbox, "copy")], ["700 644", "755 600"]);
}

#[test]
fn another_users_commands_leave_the_store_to_its_owner() {
    let (sandbox, (user, group)) = (Sandbox::new(), service_user());
    make_folder(&sandbox, "s", 0o750);
    chown(sandbox.path("s"), Some(user), Some(group)).unwrap();
    run_under(&sandbox, "027", "push s urls");
    // As in a store that was copied without them.
    ["s/LOCK", "s/RESERVE"].iter().for_each(|name| fs::remove_file(sandbox.path(name)).unwrap());
    run_under(&sandbox, "077", "compact s");
    run_under(&sandbox, "077", "backup s copy");
    for store in ["s", "copy"] {
        assert_eq!(modes(&sandbox, store), "750 640");
        assert_eq!(owners(&sandbox.path(store)), [(user, group)].into());
    }
}

#[test]
fn only_a_change_upgrades_the_format_and_it_says_so() {
    for fixture in ["exact", "killed"] {
        let sandbox = Sandbox::new();
        make_folder(&sandbox, "s", 0o755);
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
        for file in files_of(&fixtures.join(fixture)) {
            fs::copy(&file, sandbox.path("s").join(file.file_name().unwrap())).unwrap();
        }
        let format = || fs::read(sandbox.path("s/MANIFEST")).unwrap()[8];
        let seen = sandbox.run("pending s").stdout();
        for line in ["retry s nothing", "drop s nothing", "forget s", "push s", "dedup s"] {
            sandbox.pipe(if line == "forget s" { "never seen" } else { "" }, line).exits(0, &[]);
            assert_eq!(format(), 1, "{line}");
        }
        assert_eq!(sandbox.run("pending s").stdout(), seen);
        sandbox.pipe("https://new.example/", "push s").exits(0, &["upgraded from format 1 to 3"]);
        assert_eq!(format(), 3);
        sandbox.pipe("https://newer.example/", "push s").succeeds();
    }
}
