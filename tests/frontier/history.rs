//! What became of each URL.

use std::time::Duration;

use seenlog::{Completion, Digest, Error, Options, Push, Revisit, Rule, Status, UrlState};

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

#[test]
fn a_url_comes_back_as_it_was_pushed_whatever_its_key() {
    let mut rig = Rig::new(Options::new());
    let link = |url| Push::new(url).priority(-3).payload("note").group("club").exempt(true);
    let large = Push::new("large").payload(&[0; 17 << 10]).priority(-4);
    let (links, away) = ([link("own").key("its key"), large], [link("away")]);
    rig.push("seed").unwrap();
    rig.complete_with(rig.next(), Completion::new().links(&links).refused(&away, "scope")).unwrap();
    assert_eq!(rig.drain(), ["own", "large"]);
    rig.compact().unwrap();
    rig.kill();

    assert_eq!(rig.push_again(UrlState::Done, |page| page.url != b"seed").unwrap(), 1);
    assert_eq!(rig.push_again(UrlState::Refused, |_| true).unwrap(), 1);
    assert_eq!(rig.push_again(UrlState::Refused, |_| true).unwrap(), 0);
    for key in ["its key", "away"] {
        let back = rig.next();
        assert_eq!((back.digest(), back.depth(), back.priority()), (Digest::of(key), 1, -3));
        assert_eq!(
            [back.payload(), &back.group(), back.via().unwrap()],
            [b"note", b"club", b"seed"]
        );
        assert!(back.is_exempt());
        rig.complete(back, &[]).unwrap();
    }
    assert!(rig.push_again(UrlState::Pending, |_| true).is_err());
}

#[test]
fn a_refusal_keeps_the_reason_whose_lifting_lets_it_in() {
    let rig = Rig::new(Options::new());
    let rules = [Rule::Block("far".into()), Rule::MaxDepth(0)];
    rig.change_rules(&rules, &[]).unwrap();
    rig.push_all(&urls(0..3));
    let reason = || rig.status("far").unwrap().reason.unwrap_or_default();
    for (given, kept) in [("nofollow", "nofollow"), ("scope", "scope"), ("other", "scope")] {
        rig.complete_with(rig.next(), Completion::new().refused(&["far"], given)).unwrap();
        assert_eq!(reason(), kept);
    }
    assert_eq!(rig.push_again(UrlState::Refused, |_| true).unwrap(), 0);
    for rule in rules {
        assert_eq!(reason(), rule.to_string());
        rig.change_rules(&[], &[rule]).unwrap();
    }
    assert_eq!((rig.drain(), rig.values("").count()), (vec!["far".into()], 0));
}

#[test]
fn a_refused_link_is_erased_when_it_is_forgotten_or_has_expired() {
    for expires in [false, true] {
        let options = if expires { Options::new().expire_after(DAY) } else { Options::new() };
        let mut rig = Rig::new(options);
        rig.change_rules(&[Rule::MaxLength(3)], &[]).unwrap();
        rig.push("secret").unwrap();
        rig.compact().unwrap();
        match expires {
            true => rig.clock.advance(DAY + SECOND),
            false => assert!(!rig.forget("secret").unwrap()),
        }
        rig.compact().unwrap();
        assert_eq!(state(&rig, "secret"), UrlState::New);
        rig.reopen_after(|files| {
            let mut contents = files.iter().flat_map(std::fs::read);
            assert!(contents.all(|bytes| memchr::memmem::find(&bytes, b"secret").is_none()));
        });
    }
}

#[test]
fn a_refusal_expires_with_no_compaction_and_is_noted_again_when_its_link_is_met() {
    let (rig, rule) = (Rig::new(Options::new().expire_after(DAY)), [Rule::MaxLength(3)]);
    let urls = ["marked", "met again", "met once"];
    rig.change_rules(&rule, &[]).unwrap();
    rig.push_many(&urls.map(Push::new)).unwrap();
    rig.insert("marked").unwrap();
    rig.clock.advance(DAY - SECOND);
    assert_eq!(
        urls.map(|url| state(&rig, url)),
        [UrlState::Seen, UrlState::Refused, UrlState::Refused]
    );
    rig.clock.advance(SECOND);
    assert_eq!((urls.map(|url| state(&rig, url)), listing(&rig)), ([UrlState::New; 3], vec![]));

    rig.push("met again").unwrap();
    assert_eq!(state(&rig, "met again"), UrlState::Refused);
    rig.change_rules(&[], &rule).unwrap();
    assert_eq!(rig.drain(), ["met again"]);
}

#[test]
fn a_shorter_path_leaves_an_entry_its_turn_and_a_priority_moves_it() {
    for keeps_history in [true, false] {
        let mut rig = Rig::new(Options::new().history(keeps_history));
        rig.push_many(&["a", "b", "c", "d"].map(|url| Push::new(url).depth(300))).unwrap();
        rig.push(Push::new("b").depth(299)).unwrap();
        let out = rig.next();
        let changed = ["a", "d", "e"].map(|url| rig.set_priority(url, 1).unwrap());
        assert_eq!(changed, [false, true, false]);
        drop(out);
        rig.compact().unwrap();
        rig.kill();
        let depths = Vec::from_iter(entries(rig.pending()).iter().map(|entry| entry.depth()));
        assert_eq!(depths, [300, 300, if keeps_history { 299 } else { 300 }, 300]);
        assert_eq!(rig.drain(), ["d", "a", "b", "c"]);
    }
}

#[test]
fn keys_that_share_their_first_bytes_are_found() {
    let rig = Rig::new(Options::new());
    let is_alike = |url: &String| Digest::of(url).to_bytes()[0] == 0;
    let (alike, others): (Vec<_>, _) = urls(0..100_000).into_iter().partition(is_alike);
    rig.push_all(&alike[1..]);
    rig.compact().unwrap();
    assert!(alike[1..].iter().all(|url| rig.status(url).unwrap().url == url.as_bytes()));
    assert!(alike[1..].iter().all(|url| state(&rig, url) == UrlState::Pending));
    assert_eq!([state(&rig, &alike[0]), state(&rig, &others[0])], [UrlState::New; 2]);
}

#[test]
fn a_lifted_rule_takes_up_no_link_that_a_client_refused_in_its_words() {
    let rig = Rig::new(Options::new());
    rig.change_rules(&[Rule::MaxDepth(0)], &[]).unwrap();
    rig.push("seed").unwrap();
    let page = Completion::new().refused(&["a"], "block list").refused(&["b"], "max-pages 9");
    rig.complete_with(rig.next(), page.links(&["c"])).unwrap();
    rig.change_rules(&[Rule::MaxDepth(1)], &[]).unwrap();
    assert_eq!(rig.drain(), ["c"]);
    assert_eq!(rig.status("a").unwrap().reason.unwrap(), "client: block list");
}
