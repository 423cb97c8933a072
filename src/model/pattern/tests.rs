use super::outline::{LEVELS, Outline};
use super::*;

/// What a crawl that has met the earlier pages makes of each.
fn verdicts(pages: &[(&str, &str)]) -> Vec<Verdict> {
    let mut memory = TextMemory::default();
    pages.iter().map(|(path, text)| judge(&mut memory, path, text)).collect()
}

fn judge(memory: &mut TextMemory, path: &str, text: &str) -> Verdict {
    let (url, mut comparison) = (format!("http://a.test:8080{path}"), Comparison::default());
    let novelty = comparison.judge(memory, url.as_bytes(), &Fingerprint::of_text(&url, text));
    memory.add(&comparison.keys);
    novelty.verdict
}

#[test]
fn an_outline_keeps_what_a_programmer_chose_and_no_more() {
    for (path, closest, wider) in [
        ("", "", ""),
        ("/about", "*", "*"),
        ("/posts/2031/03/a-long-title.html", "posts/#/#/*.html", "posts/#/**"),
        ("/a/b/c/d/e", "a/b/c/**", "a/b/**"),
        ("/wiki/Talk:Rust", "wiki/Talk:*", "wiki/**"),
        (
            "/index.php?title=A&action=edit#top",
            "index.php?action=edit&title",
            "*.php?action=edit&title",
        ),
        ("/git/commit/?id=7;h=main;id=8", "git/commit/?h&id", "git/**?h&id"),
        ("/8f7a3c21d0/x.css?1927349", "*/x.css?*", "*/**?*"),
        ("/%27;rm/é?'=1", "*/*?*", "*/**?*"),
    ] {
        let url = format!("https://me:secret@A.test:8080{path}");
        let names = [0, 1].map(|level| Outline::of(url.as_bytes()).name(level, b"group"));
        assert_eq!(names, [closest, wider].map(|rest| format!("a.test/{rest}")));
    }
}

#[test]
fn dates_the_url_and_another_order_are_no_new_text() {
    for [first, second] in [
        [
            ("/c?t=1", "Tuesday, 4 March 2031\nNo events"),
            ("/c?t=90", "Sunday 9 May 2931\nNo events"),
        ],
        [("/c/203103", "März 2031\n29\n30\n1\n2"), ("/c/254103", "März 2541\n29\n30\n31\n1")],
        [("/c?d=2031-03-04", "2031年3月4日の予定"), ("/c?d=2055-11-28", "2055年11月28日の予定")],
        [("/a/", "Index of /a/"), ("/a/b%C3%A9/", "Index of /a/bé/")],
        [("/l?p=1", "No results\nPage 1\n2\n3"), ("/l?p=700", "No results\nPage 700\n701\n702")],
        [("/s?by=up", "Red hat\n5\nOld boot\n7"), ("/s?by=down", "Old boot\n7\nRed hat\n5")],
    ] {
        assert_eq!(verdicts(&[first, second]), [Verdict::New, Verdict::Alike], "{second:?}");
    }
}

#[test]
fn one_word_or_number_is_new_text_in_a_page_of_any_length() {
    let long: String = (0..20_000).map(|line| format!("line {line} of many\n")).collect();
    for frame in ["", "Welcome to the shop", &long] {
        for [first, second] in [
            ["It costs 12.99", "It costs 13.99"],
            ["7\n51\n3\n88", "7\n51\n88\n3"],
            ["今日は晴れです", "今日は曇りです"],
            ["GATTACAGATTACA", "GATTACAGATTACC"],
            ["Trains at 08:15", "Trains at 08:45"],
        ] {
            let texts = [first, second].map(|line| format!("{frame}\n{line}"));
            let pages = [("/100", &*texts[0]), ("/200", &texts[1]), ("/300", &texts[1])];
            assert_eq!(verdicts(&pages), [Verdict::New, Verdict::New, Verdict::Repeat], "{second}");
        }
    }
}

#[test]
fn a_page_keeps_its_credit_when_a_less_plain_copy_or_itself_came_first() {
    let pages = ["/a?print=1", "/a", "/b", "/a"].map(|path| (path, "Some words"));
    assert_eq!(
        verdicts(&pages),
        [Verdict::New, Verdict::Plainer, Verdict::Repeat, Verdict::Revisited]
    );
}

#[test]
fn a_page_that_shows_its_session_is_still_a_repeat_and_one_that_shows_its_number_is_not() {
    let uuids = ["1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed", "6ec0bd7f-11c0-43da-975e-2a8ad9ebae0b"];
    for (start, values, expected) in [
        ("/a?s=", ["8f7a3c21", "00c1d2e9"], Verdict::Repeat),
        ("/a/", uuids, Verdict::Repeat),
        ("/a?id=", ["10000001", "10000500"], Verdict::Alike),
        ("/a?id=", ["AB123456", "AB123999"], Verdict::Alike),
        ("/a/", ["SKU000123", "SKU000977"], Verdict::Alike),
    ] {
        let pages = values.map(|value| (format!("{start}{value}"), format!("This is {value}")));
        assert_eq!(verdicts(&pages.each_ref().map(|(path, text)| (&**path, &**text)))[1], expected);
    }
}

#[test]
fn tables_of_times_are_no_exact_repeats() {
    let [first, second] =
        [1, 2].map(|day| (10..30).map(|row| format!("06:{row}:0{day}\n")).collect::<String>());
    assert_eq!(verdicts(&[("/100", &first), ("/200", &second)])[1], Verdict::Alike);
}

#[test]
fn a_digest_changes_with_the_text_and_not_with_the_clock() {
    let digest = |text| Fingerprint::of_text("http://a.test/", text).digest();
    for (first, second, is_same) in [
        ("made at 2026-12-31 05:30:13 +0000", "made at 2027-01-01 00:00:02 +0000", true),
        ("as of 31 December 2026, at 05:30", "as of 1 January 2027, at 10:02", true),
        ("Fix it\n5 min.", "Fix it\n3 hours", true),
        ("posted 1 day ago, in about 0.005s", "posted 2 weeks ago, in about 0.12s", true),
        ("Opens on 4 March", "Opens on 5 March", false),
        ("Returns within 30 days", "Returns within 60 days", false),
        ("It is -5", "It is 5", false),
    ] {
        assert_eq!(digest(first) == digest(second), is_same, "{first}");
    }
}

#[test]
fn a_memory_that_is_full_keeps_its_size_and_still_knows_new_text() {
    let (mut memory, mut keys) = (TextMemory::default(), vec![0; 5 << 22]);
    let seeds = keys.as_chunks_mut::<8>().0.iter_mut().zip(0..);
    seeds.for_each(|(bytes, seed)| *bytes = words::mix(words::mix(0, seed), 1).to_le_bytes());
    memory.add(&keys);
    assert!(memory.stored_bytes() <= 9 << 20);
    let is_new = |n: &u32| judge(&mut memory, "/", &format!("It costs {n}")) == Verdict::New;
    assert!((100..1100).filter(is_new).count() >= 995);
}

#[test]
fn any_bytes_have_a_short_outline_and_a_fingerprint() {
    const PIECES: [&str; 16] =
        ["/", "?", "&", "=", ":", ".", "-", "%", "1", "2031", "th", "May", "é", "»", "語", "\n"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text: String = (0..random.usize(..40)).map(|_| PIECES[random.usize(..16)]).collect();
        let url = [b"http://a/", &text.as_bytes()[random.usize(..=text.len())..]].concat();
        assert!(
            LEVELS
                .map(|level| Outline::of(&url).name(level, b"a"))
                .all(|it| it.is_ascii() && it.len() < 500)
        );
        assert!(Fingerprint::of_text(&url, &text).hashes() <= text.len());
    }
}

#[test]
fn a_word_has_one_hash_however_it_is_read() {
    let hash = |text: String| {
        let mut found = Vec::new();
        words::split(text.as_bytes(), &mut found);
        found[0].hash
    };
    let mut all = std::collections::HashSet::new();
    for length in 1..40 {
        let word = &"azAZ".repeat(10)[..length];
        assert!(all.insert(hash(word.into())));
        for end in ["@", "[", "`", "{", "\n", " ", "\x01", "語"] {
            assert_eq!(hash(format!("{word}{end}{:20}", "")), hash(word.to_uppercase()));
        }
    }
}
