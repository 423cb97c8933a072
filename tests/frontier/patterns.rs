//! Patterns: the order that they give, the traps that they end, and the pages that they never hold.

use std::collections::BTreeSet;
use std::time::Duration;

use seenlog::{
    Completion, Fingerprint, Lease, Options, Order, Pattern, PatternChange, Push, Revisit, Store,
};

use crate::support::*;

const SITE: &str = "https://example.com";
const FRAME: &str = "A site with the same few words on every page";
/// Longer than any run of dull pages that is fetched.
const LONG: usize = 1200;

/// Its text, and the paths that it links to.
type Page = (String, Vec<String>);

fn prose(seed: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    (0..200).map(|letter| if letter % 6 == 5 { ' ' } else { random.lowercase() }).collect()
}

fn number_in(path: &str) -> usize {
    let mut numbers = path.split(|it: char| !it.is_ascii_digit());
    numbers.find_map(|digits| digits.parse().ok()).unwrap_or(0)
}

fn finish(store: &Store, lease: Lease, site: &impl Fn(&str) -> Page) -> String {
    let path = url_of(&lease)[SITE.len()..].to_owned();
    let (text, links) = site(&path);
    let links: Vec<_> = links.iter().map(|path| format!("{SITE}{path}")).collect();
    let text = format!("{FRAME}\n{text}");
    store.complete_with(lease, Completion::new().links(&links).text(&text)).unwrap();
    path
}

/// Fetches at most so many pages, and returns their paths.
fn crawl(store: &Store, most: usize, site: impl Fn(&str) -> Page) -> Vec<String> {
    store.push(format!("{SITE}/")).unwrap();
    let leases = std::iter::from_fn(|| store.lease().unwrap()).take(most);
    leases.map(|lease| finish(store, lease, &site)).collect()
}

fn pattern(store: &Store, name: &str) -> Pattern {
    let name = format!("example.com{name}");
    store.patterns().unwrap().into_iter().find(|it| it.name == name).expect(&name)
}

fn posts_among(paths: &[String]) -> usize {
    let posts = paths.iter().filter(|path| path.starts_with("/posts/"));
    posts.map(|path| number_in(path)).collect::<BTreeSet<_>>().len()
}

/// A hundred posts in a tree. Each has three useless views, which it links to first.
fn blog(path: &str) -> Page {
    let number = number_in(path);
    if path.starts_with("/view") {
        return (String::new(), Vec::new());
    }
    let views =
        ["edit", "print", "share"].map(|action| format!("/view?id={number}&action={action}"));
    let posts = (2 * number + 1..=2 * number + 2).filter(|&next| next <= 100);
    (prose(number), views.into_iter().chain(posts.map(|next| format!("/posts/{next}"))).collect())
}

/// The blog, with a trap at this path.
fn beside_blog(entrance: &str, trap: impl Fn(&str) -> Page) -> impl Fn(&str) -> Page {
    move |path| match path {
        "/" => (prose(0), vec![entrance.into(), "/posts/1".into(), "/posts/2".into()]),
        _ if path.starts_with("/trap") => trap(path),
        _ => blog(path),
    }
}

fn calendar(path: &str) -> Page {
    let year = number_in(path);
    (format!("1 March {year}\nNo events"), vec![format!("/trap/{}", year + 1)])
}

#[track_caller]
fn assert_is_drained_with_held(rig: &Rig) -> u64 {
    assert!(rig.lease_within(1, Duration::ZERO).unwrap().is_none());
    let (stats, patterns) = (rig.stats().unwrap(), rig.patterns().unwrap());
    assert_eq!(stats.held, stats.pending);
    assert_eq!(stats.held, patterns.iter().map(|pattern| pattern.held).sum::<u64>());
    assert_eq!(stats.held, listed(rig.pending()).len() as u64);
    stats.held
}

#[test]
fn real_pages_go_first_unless_an_order_was_chosen_and_all_are_fetched_in_the_end() {
    let by_yield = crawl(&Rig::new(Options::new()), 1000, blog);
    assert_eq!(posts_among(&by_yield[..110]), 100);

    for order in [Order::Fifo, Order::Lifo] {
        let [mut chosen, plain] = [(); 2].map(|()| Rig::new(Options::new().order(order)));
        plain.push(format!("{SITE}/")).unwrap();
        let mut expected = Vec::new();
        while let Some(lease) = plain.lease().unwrap() {
            expected.push(url_of(&lease)[SITE.len()..].to_owned());
            let links = blog(expected.last().unwrap()).1;
            let links: Vec<_> = links.iter().map(|path| format!("{SITE}{path}")).collect();
            plain.complete(lease, &links).unwrap();
        }
        assert!(plain.patterns().unwrap().is_empty());
        let start = crawl(&chosen, 50, blog);
        chosen.kill();
        assert_eq!([start, crawl(&chosen, 1000, blog)].concat(), expected);
        assert_eq!(BTreeSet::from_iter(&by_yield), BTreeSet::from_iter(&expected));
    }
}

#[test]
fn a_trap_ends_by_itself_with_every_real_page() {
    let stacked =
        |path: &str| (path.into(), ["a", "b", "c"].map(|it| format!("{path}{it}/")).into());
    let filters = |path: &str| {
        let choices = "abcdefgh".chars().filter(|name| !path.contains(&format!("{name}=")));
        let links =
            choices.flat_map(|name| ["x", "y", "z"].map(|it| format!("{path}&{name}={it}")));
        ("No results".into(), links.collect())
    };
    let sessions = |path: &str| {
        let (text, links) = blog(path.split('?').next().unwrap());
        let posts = links.into_iter().filter(|link| link.starts_with("/posts"));
        let visit = format!(
            "?visit={}",
            prose(path.bytes().fold(7, |sum, it| sum % (1 << 40) * 257 + usize::from(it)))
                .replace(' ', "")
        );
        (text, posts.chain(["/posts/1".into(), "/".into()]).map(|link| link + &visit).collect())
    };
    let sites: [&dyn Fn(&str) -> Page; 4] = [
        &beside_blog("/trap/2031", calendar),
        &beside_blog("/trap/", stacked),
        &beside_blog("/trap?q=1", filters),
        &sessions,
    ];
    for (number, site) in sites.into_iter().enumerate() {
        let rig = Rig::tuned(Options::new(), small());
        let fetched = crawl(&rig, 2000, site);
        assert_eq!(posts_among(&fetched[..200]), 100, "site {number}");
        assert!(assert_is_drained_with_held(&rig) > 0, "site {number}");
    }
}

#[test]
fn no_page_of_an_honest_site_is_held() {
    let next = |path: &str| vec![format!("/posts/{}", LONG.min(number_in(path) + 1))];
    let one_line = |path: &str| (format!("It costs {}", 5000 + number_in(path) * 7), next(path));
    let only_its_number = |path: &str| match path {
        "/" => ("All".into(), (1..=LONG).map(|number| format!("/posts/{number}")).collect()),
        _ => (format!("Item {}", number_in(path)), Vec::new()),
    };
    // One page of the listing in 400 leads to posts.
    let dull_listing = |path: &str| match number_in(path) {
        number if path.starts_with("/posts") => (prose(number), Vec::new()),
        page => {
            let posts =
                (page.saturating_sub(399)..=page).take_while(|_| page % 400 == 0 && page > 0);
            let next = format!("/list?page={}", LONG.min(page + 1));
            (String::new(), posts.map(|number| format!("/posts/{number}")).chain([next]).collect())
        }
    };
    // A trap uses up the host's patience while a hundred topics show nothing.
    let forum = |path: &str| match (path, number_in(path)) {
        ("/", _) => {
            let topics = (1..=LONG).map(|number| format!("/posts/?topic={number}&board=a&page=b"));
            ((0..5).map(prose).collect(), topics.chain(["/trap/2031".into()]).collect())
        }
        _ if path.starts_with("/trap") => calendar(path),
        (_, topic) => {
            (if (3..100).contains(&topic) { "Deleted".into() } else { prose(topic) }, Vec::new())
        }
    };
    let sites: [&dyn Fn(&str) -> Page; 4] = [&one_line, &only_its_number, &dull_listing, &forum];
    for (number, site) in sites.into_iter().enumerate() {
        let rig = Rig::new(Options::new());
        assert_eq!(posts_among(&crawl(&rig, 3 * LONG, site)), LONG, "site {number}");
    }
}

#[test]
fn no_page_is_held_for_being_a_picture_a_file_unwanted_links_alone_or_without_text() {
    let prints: [fn(&str, usize) -> Option<Fingerprint>; 5] = [
        |url, number| Some(Fingerprint::of_text(url, FRAME).with_media(format!("/{number}.jpg"))),
        |_, number| Some(Fingerprint::of_bytes(number.to_le_bytes())),
        |url, number| Some(Fingerprint::of_text(url, &prose(number)).unwanted()),
        |url, _| Some(Fingerprint::of_text(url, "link\nlink")),
        |url, number| (number == 1).then(|| Fingerprint::of_text(url, FRAME)),
    ];
    for (kind, print) in prints.into_iter().enumerate() {
        let rig = Rig::new(Options::new());
        rig.push(format!("{SITE}/1")).unwrap();
        while let Some(lease) = rig.lease().unwrap() {
            let (url, number) = (url_of(&lease), number_in(&url_of(&lease)));
            let children = (2 * number..2 * number + 2).filter(|&child| child <= LONG);
            let links: Vec<_> = children.map(|child| format!("{SITE}/{child}")).collect();
            let (print, page) = (print(&url, number), Completion::new().links(&links));
            rig.complete_with(lease, print.iter().fold(page, Completion::fingerprint)).unwrap();
        }
        assert_eq!(rig.stats().unwrap().done, LONG as u64, "kind {kind}");
    }
}

#[test]
fn links_that_are_pushed_before_their_page_is_done_are_judged_too() {
    let rig = Rig::new(Options::new());
    let site = |path: &str| match path {
        "/" => (prose(0), vec!["/list".into(), "/trap/2031".into()]),
        "/list" => (prose(1), (1..=LONG).map(|number| format!("/posts/{number}")).collect()),
        _ if path.starts_with("/trap") => calendar(path),
        _ => (format!("Item {}", number_in(path)), Vec::new()),
    };
    let pushing = |path: &str| {
        let ((text, links), page) = (site(path), format!("{SITE}{path}"));
        let links: Vec<_> = links.iter().map(|path| format!("{SITE}{path}")).collect();
        rig.push_many(&Vec::from_iter(links.iter().map(|link| Push::new(link).via(&page))))
            .unwrap();
        (text, Vec::new())
    };
    assert_eq!(posts_among(&crawl(&rig, 3 * LONG, pushing)), LONG);
    assert_eq!(assert_is_drained_with_held(&rig), 1);
}

#[test]
fn a_site_is_crawled_whole_again_once_its_keys_expire() {
    let rig = Rig::new(Options::new().expire_after(DAY));
    let chain = |path: &str| {
        (prose(number_in(path)), vec![format!("/posts/{}", LONG.min(number_in(path) + 1))])
    };
    for _ in 0..2 {
        assert_eq!(posts_among(&crawl(&rig, 2 * LONG, chain)), LONG);
        rig.clock.advance(2 * DAY);
    }
}

#[test]
fn held_entries_outlast_a_kill_and_a_checkpoint_and_can_be_let_go() {
    let (mut rig, site) =
        (Rig::tuned(Options::new(), small()), beside_blog("/trap/2031", calendar));
    let mut fetched = 0;
    for round in 0..10 {
        fetched += crawl(&rig, 200, &site).len();
        let before = rig.patterns().unwrap();
        if round % 2 == 0 {
            rig.catch_up();
        }
        rig.kill();
        assert_eq!(rig.patterns().unwrap(), before);
    }
    assert_eq!(fetched, crawl(&Rig::new(Options::new()), 2000, &site).len());
    assert_eq!(assert_is_drained_with_held(&rig), 1);

    // What is pinned or raised passes the hold.
    let held = listed(rig.pending()).remove(0);
    rig.push(format!("{SITE}/trap/1")).unwrap();
    let lease = rig.next();
    let links = [format!("{SITE}/trap/9000"), format!("{SITE}/trap/4")];
    let links = [Push::new(&links[0]), Push::new(&links[1]).pinned(true)];
    rig.complete_with(lease, Completion::new().links(&links).text(FRAME)).unwrap();
    assert_eq!(rig.drain(), [format!("{SITE}/trap/4")]);
    rig.set_priority(&held, 1).unwrap();
    assert_eq!(rig.drain(), [held]);

    for name in ["example.com/trap/#", "*"] {
        rig.set_pattern(name, PatternChange::Release).unwrap();
        rig.kill();
        assert_eq!(crawl(&rig, 50, &site).len(), 50);
        rig.set_pattern(name, PatternChange::Reset).unwrap();
        assert_eq!(assert_is_drained_with_held(&rig), 1);
    }
}

#[test]
fn a_pattern_can_be_put_first_capped_or_blocked() {
    let (rig, edit) = (Rig::new(Options::new()), "/view?action=edit&id");
    crawl(&rig, 30, blog);
    let (name, done) = (format!("example.com{edit}"), pattern(&rig, edit).done);
    rig.set_pattern(&name, PatternChange::First).unwrap();
    rig.set_pattern(&name, PatternChange::Cap(done + 3)).unwrap();
    let mut leases = rig.lease_many(4).unwrap();
    let are_edits =
        |leases: &[Lease]| Vec::from_iter(leases.iter().map(|it| url_of(it).ends_with("edit")));
    assert_eq!(are_edits(&leases), [true, true, true, false]);
    drop(leases.remove(0));
    leases.extend(rig.lease_many(2).unwrap());
    assert_eq!(are_edits(&leases[3..]), [true, false]);
    leases.into_iter().for_each(|lease| _ = finish(&rig, lease, &blog));

    let print = pattern(&rig, "/view?action=print&id");
    rig.change_rules(&[print.rule.clone().unwrap()], &[]).unwrap();
    let rest = crawl(&rig, 1000, blog);
    assert!(rest.iter().all(|path| path.starts_with("/posts") || path.ends_with("share")));
    assert_eq!(pattern(&rig, "/view?action=share&id").done, 101);
    assert_eq!(pattern(&rig, edit).held, 101 - done - 3);
    assert_eq!(rig.refusing_rule(&print.example, 0).unwrap(), print.rule);
    assert!(rig.set_pattern("example.com/none", PatternChange::First).is_err());
}

#[test]
fn a_priority_goes_before_the_yield_and_a_deferred_entry_keeps_its_pattern() {
    let rig = Rig::new(Options::new());
    crawl(&rig, 30, blog);
    let (lease, urgent) = (rig.next(), format!("{SITE}/view?id=999&action=edit"));
    let links = [Push::new(&urgent).priority(1)];
    rig.complete_with(lease, Completion::new().links(&links).text(FRAME)).unwrap();
    let before = rig.patterns().unwrap();
    rig.defer(rig.next(), Duration::ZERO).unwrap();
    assert_eq!(rig.patterns().unwrap(), before);
    assert_eq!(url_of(&rig.next()), urgent);
}

#[test]
fn a_link_that_is_put_off_or_comes_from_a_revisit_keeps_to_its_patterns_cap() {
    let mut rig = Rig::new(Options::new());
    rig.push(format!("{SITE}/")).unwrap();
    let links = [1, 2].map(|number| format!("{SITE}/posts/{number}"));
    let (later, revisit) = ([Push::new(&links[0]).after(DAY)], Revisit::after(DAY));
    rig.complete_with(rig.next(), Completion::new().links(&later).text(FRAME).revisit(revisit))
        .unwrap();
    rig.set_pattern("example.com/posts/#", PatternChange::Cap(0)).unwrap();
    rig.kill();
    rig.clock.advance(2 * DAY);
    rig.complete(rig.next(), &links[1..]).unwrap();
    assert_eq!(assert_is_drained_with_held(&rig), 2);
}

#[test]
fn completing_tells_whether_the_text_is_new_through_a_kill() {
    let mut rig = Rig::new(Options::new());
    rig.push_all(&urls(0..4));
    let complete = |rig: &Rig, page| rig.complete_page(rig.next(), page).unwrap().has_new_text;
    let revisited = Completion::new().text(FRAME).revisit(Revisit::after(DAY));
    assert_eq!(complete(&rig, revisited), Some(true));
    rig.kill();
    assert_eq!(complete(&rig, Completion::new().text(FRAME)), Some(false));
    rig.compact().unwrap();
    rig.reopen();
    assert_eq!(complete(&rig, Completion::new().text(FRAME)), Some(false));
    assert_eq!(complete(&rig, Completion::new()), None);
    rig.clock.advance(2 * DAY);
    assert_eq!(complete(&rig, Completion::new().text("Other words")), Some(true));
}

#[test]
fn patterns_are_bounded_on_one_host_and_over_all() {
    let rig = Rig::new(Options::new());
    let word = |seed| prose(seed)[..5].to_owned();
    for host in 0..60 {
        rig.push(Push::new(&format!("https://{host}.test/")).priority(1)).unwrap();
        let links: Vec<_> = (0..300)
            .map(|n| format!("https://{host}.test/{}/x?{}", word(n), word(n + 1)))
            .collect();
        rig.complete_with(rig.next(), Completion::new().links(&links).text(&prose(host))).unwrap();
    }
    let patterns = rig.patterns().unwrap();
    assert_eq!(patterns.iter().filter(|pattern| pattern.host == "0.test").count(), 256);
    assert!(patterns.len() < 8500, "{}", patterns.len());
    // Hosts that are finished make room for others.
    let mut done = 0;
    while let Some(leases) = rig.lease_within(500, Duration::ZERO).unwrap() {
        done += leases.len();
        rig.complete_all(leases).unwrap();
    }
    assert_eq!(done, 60 * 300);
    crawl(&rig, 1, blog);
    assert_eq!(pattern(&rig, "/posts/#").pending, 2);
}

#[test]
fn pages_without_a_word_that_link_only_to_their_neighbours_are_not_held() {
    let rig = Rig::new(Options::new());
    rig.push(format!("{SITE}/")).unwrap();
    while let Some(lease) = rig.lease().unwrap() {
        let near = match number_in(&url_of(&lease)) {
            0 => 10..10 + 2 * LONG,
            page => page / 10 * 10..page / 10 * 10 + 10,
        };
        let links = Vec::from_iter(near.map(|page| format!("{SITE}/p/{page}")));
        rig.complete_with(lease, Completion::new().links(&links).text("")).unwrap();
    }
    assert_eq!(rig.stats().unwrap().done, 1 + 2 * LONG as u64);
}
