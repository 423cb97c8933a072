//! `verify`, `backup`, `repair` and `merge`, and what the other commands make of damage.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Sandbox, assert_same_lines, url, urls};

/// Keys 0 to 3000 in `store`, with entries from 1000 on, in every kind of file.
fn crawl() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.pipe(urls(0..1000), "dedup store").succeeds();
    sandbox.pipe(urls(1000..2900), "push store").succeeds();
    sandbox.run("compact store").succeeds();
    sandbox.pipe(urls(2900..3000), "push store").succeeds();
    sandbox
}

fn file_of(sandbox: &Sandbox, extension: &str) -> PathBuf {
    let mut paths = sandbox.contents("store").into_keys();
    paths.find(|path| path.extension().is_some_and(|found| found == extension)).unwrap()
}

fn flip_middle(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn damage_gives_right_answers_or_exit_4_naming_the_file() {
    let sandbox = crawl();
    sandbox.write("all.txt", urls(0..3000));
    let report = sandbox.run("verify store").succeeds();
    assert!(
        report.starts_with("ok: 3,000 keys, 2,000 pending and 0 failed in 8 files"),
        "{report}"
    );
    for (path, bytes) in sandbox.contents("store") {
        let name = path.file_name().unwrap().to_str().unwrap();
        let harms: [&dyn Fn(); 3] = [
            &|| flip_middle(&path),
            &|| fs::write(&path, &bytes[..bytes.len() / 2]).unwrap(),
            &|| fs::remove_file(&path).unwrap(),
        ];
        for harm in harms.into_iter().filter(|_| !["LOCK", "RESERVE", ".gitignore"].contains(&name))
        {
            harm();
            let damaged = sandbox.contents("store");
            sandbox.run("verify store").exits(4, &[name, "repair"]);
            sandbox.run("backup store copy").exits(4, &[name]);
            assert!(!sandbox.path("copy").exists());
            for command in ["check store --new all.txt", "dedup store all.txt"] {
                let ran = sandbox.run(command);
                let printed =
                    if ran.0.status.success() { ran.succeeds() } else { ran.exits(4, &[name]) };
                assert_eq!(printed, "", "{command}, {name}");
            }
            assert!(sandbox.contents("store") == damaged, "{name}");
            fs::write(&path, &bytes).unwrap();
        }
    }
}

#[test]
fn repair_says_what_was_lost_and_lost_entries_can_be_pushed_again() {
    let sandbox = crawl();
    let run = file_of(&sandbox, "run");
    flip_middle(&run);
    let damaged = sandbox.contents("store");
    let report = sandbox.run("repair store --into new").succeeds();
    assert!(report.contains(run.file_name().unwrap().to_str().unwrap()), "{report}");
    assert!(report.contains("and forgot their keys"), "{report}");
    assert!(sandbox.contents("store") == damaged);

    assert!(sandbox.stats("new")["pending"].as_u64() < Some(2000));
    sandbox.pipe(urls(0..3000), "push new").succeeds();
    assert_eq!(sorted(&sandbox.run("pending new").succeeds()), sorted(&urls(1000..3000)));
    sandbox.run("repair store --into new").exits(1, &["new", "not empty"]);
}

#[test]
fn repair_exits_4_where_it_cannot_tell_which_entries_were_lost() {
    let sandbox = crawl();
    fs::remove_file(file_of(&sandbox, "run")).unwrap();
    let report = sandbox.run("repair store --into new").exits(4, &["cannot tell which keys"]);
    assert!(report.contains("saved 3,000 keys, 100 pending"), "{report}");
    sandbox.run("verify new").succeeds();
}

#[test]
fn verify_and_backup_work_beside_a_writer_and_merge_into_it_is_locked_out() {
    let sandbox = Sandbox::new();
    sandbox.pipe(urls(0..100), "dedup store").succeeds();
    let mut writer = sandbox.start("dedup store");
    writer.send(&url(100));
    assert_eq!(writer.next_line(), url(100));
    sandbox.run("verify store").succeeds();
    sandbox.run("backup store copy").succeeds();
    assert_eq!(sandbox.pipe(urls(0..100), "dedup copy").succeeds(), "");
    sandbox.run("merge copy store").succeeds();
    sandbox.run("merge store copy").exits(3, &[&writer.child.id().to_string()]);
}

#[test]
fn merge_unites_stores_into_a_new_one_or_an_old_one() {
    let sandbox = crawl();
    sandbox.pipe(urls(2500..4000), "push other --no-normalize").succeeds();
    for command in ["merge all store other", "merge store other", "merge store other store"] {
        assert_eq!(sandbox.run(command).succeeds(), "");
        let store = command.split(' ').nth(1).unwrap();
        assert_eq!(sandbox.stats(store)["keys"], 4000);
        let new = sandbox.pipe(urls(0..4100), &format!("check {store} --new")).succeeds();
        assert_same_lines(&new, &urls(4000..4100));
        let pending = sandbox.run(&format!("pending {store}")).succeeds();
        assert_same_lines(&pending, &urls(1000..4000));
    }
}

#[test]
fn merge_refuses_before_it_creates_anything() {
    let sandbox = Sandbox::new();
    sandbox.pipe(url(0), "dedup plain").succeeds();
    sandbox.pipe(url(0), "dedup tidy --normalize").succeeds();
    sandbox.run("merge all plain tidy").exits(1, &["plain", "tidy", "normalize"]);
    sandbox.run("merge all plain typo").exits(1, &["no store", "typo"]);
    sandbox.run("merge all plain --capacity 1M").exits(2, &["--capacity"]);
    sandbox.run("merge all").exits(2, &["OTHER"]);
    assert!(!sandbox.path("all").exists());
}

/// The folder as a writer left it that ran on while `restored` was copied into its place.
fn mix_up(sandbox: &Sandbox, restored: &str) {
    let manifest = fs::read(sandbox.path("store/MANIFEST")).unwrap();
    fs::remove_dir_all(sandbox.path("store")).unwrap();
    fs::rename(sandbox.path(restored), sandbox.path("store")).unwrap();
    sandbox.write("store/MANIFEST", manifest);
}

#[test]
fn repair_names_the_sound_files_that_the_manifest_does_not_and_saves_them_when_asked() {
    for is_own_backup in [false, true] {
        let sandbox = crawl();
        sandbox.run("backup store restored").succeeds();
        if !is_own_backup {
            fs::remove_dir_all(sandbox.path("store")).unwrap();
        }
        sandbox.pipe(url(5000), "push store").succeeds();
        sandbox.run("compact store").succeeds();
        mix_up(&sandbox, "restored");

        let repair = sandbox.run("repair store --into saved");
        repair.exits(4, &["left sound files behind"]);
        let report = repair.stdout();
        assert!(report.contains(".snapshot is sound, and was not saved"), "{report}");
        let id = report.split("--store-id ").nth(1).unwrap().split(' ').next().unwrap();
        sandbox.run(&format!("repair store --store-id {id} --into other")).succeeds();
        assert_eq!(sandbox.stats("other")["keys"], 3000);
        assert_eq!(sorted(&sandbox.run("pending other").succeeds()), sorted(&urls(1000..3000)));
        sandbox.run("repair store --store-id 1 --into none").exits(2, &["holds no file of store"]);
    }
}

#[test]
fn a_merge_that_meets_damage_says_so_once_and_names_the_file_and_repair() {
    let sandbox = crawl();
    let run = file_of(&sandbox, "run");
    flip_middle(&run);
    let pushed = sandbox.pipe(urls(3000..60_000), "push store --memory 1MiB");
    pushed.exits(0, &["seenlog repair", run.file_name().unwrap().to_str().unwrap()]);
    let message = pushed.stderr();
    assert_eq!(message.lines().count(), 1, "{message}");
    assert_eq!(sandbox.stats("store")["pending"], 59_000);
}
