//! What became of each URL.

use std::time::Duration;

use seenlog::{Completion, Error, Options, Push, Revisit, Rule, Status, UrlState};

use crate::support::*;

fn show(status: Status) -> String {
    let text = |bytes: Option<Vec<u8>>| String::from_utf8(bytes.unwrap_or(b"-".into())).unwrap();
    let Status { url, state, depth, attempts, via, reason, result, .. } = status;
    let texts = [Some(url), via, reason.map(Into::into), result].map(text);
    format!("{} {state} {depth:?} {attempts} {}", texts[0], texts[1..].join(" "))
}

fn listing(rig: &Rig) -> Vec<String> {
    rig.history().unwrap().map(Result::unwrap).map(show).collect()
}

fn state(rig: &Rig, url: &str) -> UrlState {
    rig.status(url).unwrap().state
}

#[test]
fn each_state_is_told_from_memory_from_the_journal_and_from_files() {
    let mut rig = Rig::new(Options::new());
    rig.change_rules(&[Rule::Block("trap*".into())], &[]).unwrap();
    rig.insert("marked").unwrap();
    rig.push("seed").unwrap();
    let links = ["bad", "gone", "out", "later", "trap"];
    let page = Completion::new().links(&links).refused(&["away", "seed"], "scope").result("200");
    rig.complete_with(rig.next(), page).unwrap();
    rig.park(rig.next(), "broken").unwrap();
    rig.drop_matching(|entry| entry.url() == b"gone").unwrap();
    let lease = rig.next();
    assert_eq!(state(&rig, "out"), UrlState::Leased);
    drop(lease);
    rig.complete_with(rig.next(), Completion::new().refused(&["away"], "nofollow")).unwrap();

    let expected = [
        "seed done Some(0) 0 - - 200",
        "trap refused Some(1) 0 seed block trap* -",
        "away refused Some(1) 0 seed scope -",
        "later pending Some(1) 0 seed - -",
        "bad failed Some(1) 1 seed broken -",
        "gone dropped Some(1) 0 seed - -",
        "out done Some(1) 0 seed - -",
    ];
    for step in [|_: &mut Rig| {}, Rig::kill, |rig: &mut Rig| rig.compact().unwrap(), Rig::reopen] {
        step(&mut rig);
        assert_eq!(listing(&rig), expected);
        for line in expected {
            assert_eq!(show(rig.status(line.split(' ').next().unwrap()).unwrap()), line);
        }
        assert_eq!(show(rig.status("marked").unwrap()), "marked seen None 0 - - -");
        assert_eq!(show(rig.status("other").unwrap()), "other new None 0 - - -");
    }
}

#[test]
fn a_refused_link_is_written_once_and_can_still_come_in() {
    let rig = Rig::new(Options::new());
    rig.push_all(&urls(0..3));
    let away = urls(100..1100);
    let mut growths = Vec::new();
    for page in 0..3 {
        let before = rig.stats().unwrap().journal_bytes;
        rig.complete_with(rig.next(), Completion::new().refused(&away, "scope")).unwrap();
        growths.push(rig.stats().unwrap().journal_bytes - before > 1000);
        if page == 1 {
            rig.compact().unwrap();
        }
    }
    assert_eq!(growths, [true, false, false]);
    assert!(rig.push(&away[0]).unwrap() && rig.insert(&away[1]).unwrap());
    assert_eq!([0, 1].map(|link| state(&rig, &away[link])), [UrlState::Pending, UrlState::Seen]);
}

#[test]
fn many_files_answer_as_one_and_visits_leave_one_event() {
    let (rig, urls) = (Rig::tuned(Options::new(), small()), urls(0..2000));
    for round in 0..8 {
        for some in urls.chunks(100) {
            rig.push_many(&some.iter().map(|url| Push::new(url).force(true)).collect::<Vec<_>>())
                .unwrap();
            let result = round.to_string();
            let done = |lease| (lease, Completion::new().result(&result));
            rig.complete_all(rig.lease_many(100).unwrap().into_iter().map(done).collect()).unwrap();
            rig.catch_up();
        }
        let mut listed = listing(&rig);
        listed.sort();
        let mut expected: Vec<_> =
            urls.iter().map(|url| format!("{url} done Some(0) 0 - - {round}")).collect();
        assert!(
            urls.iter().zip(&expected).all(|(url, line)| show(rig.status(url).unwrap()) == *line)
        );
        expected.sort();
        assert_eq!(listed, expected);
    }
    assert!(rig.bytes_on_disk() < 2000 * 300, "{}", rig.bytes_on_disk());
    rig.compact().unwrap();
    assert!(rig.bytes_on_disk() < 2000 * 80, "{}", rig.bytes_on_disk());
}

#[test]
fn a_page_is_done_until_its_revisit_is_due_even_if_that_is_dropped() {
    let rig = Rig::new(Options::new());
    rig.push("page").unwrap();
    rig.complete_with(rig.next(), Completion::new().revisit(Revisit::after(DAY))).unwrap();
    assert_eq!(state(&rig, "page"), UrlState::Done);
    assert_eq!(rig.drop_matching(|_| true).unwrap(), 1);
    assert_eq!(state(&rig, "page"), UrlState::Done);

    rig.push("moved").unwrap();
    let again = [Push::new("moved").force(true)];
    rig.complete_with(rig.next(), Completion::new().links(&again).replaced()).unwrap();
    assert_eq!(state(&rig, "moved"), UrlState::Pending);
}

#[test]
fn a_key_that_is_forgotten_or_has_expired_is_new_and_a_compaction_erases_its_url() {
    for expires in [false, true] {
        let options = if expires { Options::new().expire_after(DAY) } else { Options::new() };
        let mut rig = Rig::new(options);
        rig.push("secret").unwrap();
        rig.drain();
        rig.compact().unwrap();
        match expires {
            true => rig.clock.advance(DAY + Duration::from_secs(1)),
            false => assert!(rig.forget("secret").unwrap()),
        }
        assert_eq!((state(&rig, "secret"), listing(&rig)), (UrlState::New, Vec::new()));
        rig.compact().unwrap();
        rig.reopen_after(|files| {
            let mut contents = files.iter().flat_map(std::fs::read);
            assert!(contents.all(|bytes| memchr::memmem::find(&bytes, b"secret").is_none()));
        });
    }
}

#[test]
fn it_can_be_turned_off_and_a_result_has_a_limit() {
    let rig = Rig::new(Options::new().history(false));
    rig.push("page").unwrap();
    let long = rig.complete_with(rig.next(), Completion::new().result(&[0; 4097]));
    assert!(matches!(long, Err(Error::TooLarge { .. })), "{long:?}");
    assert_eq!(state(&rig, "page"), UrlState::Seen);
    assert!(matches!(rig.history(), Err(Error::Unsupported { .. })));
}
