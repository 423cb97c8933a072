//! What became of each URL, and acting on it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use seenlog::{Completion, Error, Lease, Options, Push, Revisit, Rule, Store, UrlState};

use crate::place::*;

const DAY: Duration = Duration::from_secs(86_400);

fn state(store: &Store, url: &str) -> UrlState {
    store.status(url).unwrap().state
}

fn visit(store: &Store, url: &str, completion: Completion) -> Vec<bool> {
    store.complete_with(lease_of(store, url), completion).unwrap()
}

/// The target takes the page's place, and its depth.
fn redirect(store: &Store, url: &str, target: &str) {
    let page = lease_of(store, url);
    let links = [Push::new(target).depth(page.depth())];
    store.complete_with(page, Completion::new().links(&links).replaced()).unwrap();
}

/// `/` links to `/a` and `/l`, and a long way round through `/a` has queued `/hub` at the limit.
fn hub_at_the_limit(place: &Place) -> Store {
    let store = place.open(Options::new());
    store.change_rules(&[Rule::MaxDepth(3)], &[]).unwrap();
    store.push("/").unwrap();
    visit(&store, "/", Completion::new().links(&["/a", "/l"]));
    visit(&store, "/a", Completion::new().links(&["/r"]));
    redirect(&store, "/r", "/moved");
    visit(&store, "/moved", Completion::new().links(&["/hub"]));
    assert_eq!(status(&store, "/hub"), "/hub pending 3 0 /moved - -");
    store
}

fn assert_only_the_leaf_is_left(store: &Store) {
    assert_eq!(status(store, "/hub"), "/hub done 2 0 /l - -");
    assert_eq!(status(store, "/leaf"), "/leaf pending 3 0 /hub - -");
    assert_eq!(drain(store), ["/leaf"]);
}

/// For each page, its links and how much deeper each is.
fn random_site(seed: u64, pages: usize) -> Vec<Vec<(usize, u32)>> {
    let mut chance = fastrand::Rng::with_seed(seed);
    let mut link = |page: usize| {
        let target =
            if chance.bool() { (page + chance.usize(1..4)) % pages } else { chance.usize(..pages) };
        (target, u32::from(chance.u8(..8) > 0))
    };
    (0..pages).map(|page| vec![link(page), link(page), link(page)]).collect()
}

fn shortest_depths(site: &[Vec<(usize, u32)>], most: u32) -> BTreeMap<usize, u32> {
    let (mut depths, mut open) = (BTreeMap::new(), VecDeque::from([(0, 0)]));
    while let Some((page, depth)) = open.pop_front() {
        if depth <= most && depths.get(&page).is_none_or(|&known| depth < known) {
            depths.insert(page, depth);
            open.extend(site[page].iter().map(|&(link, step)| (link, depth + step)));
        }
    }
    depths
}

contract! {
    fn each_state_is_told_and_listed(place) {
        let (store, start) = (place.open(Options::new()), SystemTime::now() - Duration::from_secs(1));
        store.change_rules(&[Rule::Block("trap*".into())], &[]).unwrap();
        insert(&store, &["marked"]);
        store.push("seed").unwrap();
        let links = ["bad", "flaky", "gone", "later", "out", "trap"];
        let page = Completion::new().links(&links).refused(&["away", "seed"], "scope");
        visit(&store, "seed", page.result("200"));
        store.park(lease_of(&store, "bad"), "broken").unwrap();
        store.fail(lease_of(&store, "flaky"), "503").unwrap();
        store.drop_matching(|entry| entry.url() == b"gone").unwrap();
        store.push(Push::new("put-off").after(DAY)).unwrap();
        let out = lease_of(&store, "out");
        assert_eq!(out.via(), Some(&b"seed"[..]));

        let expected = [
            "away refused 1 0 seed scope -",
            "bad failed 1 1 seed broken -",
            "flaky pending 1 1 seed 503 -",
            "gone dropped 1 0 seed - -",
            "later pending 1 0 seed - -",
            "out leased 1 0 seed - -",
            "put-off pending 0 0 - - -",
            "seed done 0 0 - - 200",
            "trap refused 1 0 seed block trap* -",
        ];
        assert_eq!(history(&store), expected);
        for (line, url) in expected.map(|line| (line, line.split(' ').next().unwrap())) {
            assert_eq!(status(&store, url), line);
            let time = store.status(url).unwrap().time.unwrap();
            assert!(start < time && time <= SystemTime::now(), "{line}");
        }
        assert_eq!(status(&store, "marked"), "marked seen - 0 - - -");
        assert_eq!(status(&store, "other"), "other new - 0 - - -");
        assert_eq!(contains(&store, &["away", "trap", "gone"]), [false, false, true]);

        store.retry_failed().unwrap();
        assert_eq!(status(&store, "bad"), "bad pending 1 0 seed - -");
    }

    fn a_long_history_lists_each_url_once(place) {
        let (store, urls) = (place.open(Options::new()), urls(0..1500));
        push(&store, &urls);
        store.complete_all(lease_ready(&store, 700)).unwrap();
        let statuses = Vec::from_iter(store.history().unwrap().map(Result::unwrap));
        assert_eq!(statuses.iter().filter(|it| it.state == UrlState::Done).count(), 700);
        assert_eq!(sorted(statuses.iter().map(|it| text(&it.url)).collect()), sorted(urls));
    }

    fn a_refused_link_keeps_its_first_referrer_unless_a_firmer_reason_comes(place) {
        let store = place.open(Options::new());
        store.change_rules(&[Rule::Block("link".into())], &[]).unwrap();
        push(&store, &["1", "2", "3", "4", "5", "6"]);
        let refuse = |page, reason| {
            visit(&store, page, Completion::new().refused(&["link"], reason));
            status(&store, "link")
        };
        assert_eq!(refuse("1", "nofollow"), "link refused 1 0 1 nofollow -");
        assert_eq!(refuse("2", "scope"), "link refused 1 0 2 scope -");
        assert_eq!(refuse("3", "type"), "link refused 1 0 2 scope -");
        assert_eq!(refuse("4", "nofollow"), "link refused 1 0 2 scope -");
        visit(&store, "5", Completion::new().links(&["link"]));
        assert_eq!(refuse("6", "scope"), "link refused 1 0 5 block link -");
        assert_eq!(store.rules().unwrap()[0].1, 1);

        assert_eq!(insert(&store, &["link"]), [true]);
        assert_eq!((state(&store, "link"), history(&store).len()), (UrlState::Seen, 6));
    }

    fn a_lifted_rule_takes_up_its_links_as_they_were_pushed(place) {
        let store = place.open(Options::new());
        let [first, second] = ["a*", "*b"].map(|glob| [Rule::Block(glob.into())]);
        store.change_rules(&first, &[]).unwrap();
        store.push("seed").unwrap();
        let links = [Push::new("a").key("key").priority(7).payload("load").group("g"), Push::new("ab")];
        visit(&store, "seed", Completion::new().links(&links).refused(&["away"], "scope"));
        store.change_rules(&second, &first).unwrap();
        assert_eq!(status(&store, "ab"), "ab refused 1 0 seed block *b -");

        let link = lease(&store);
        assert_eq!((link.url(), link.priority(), link.payload()), (&b"a"[..], 7, &b"load"[..]));
        assert_eq!((&*link.group(), link.depth(), link.via()), (&b"g"[..], 1, Some(&b"seed"[..])));
        assert_eq!(contains(&store, &["key", "a"]), [true, false]);
        store.complete(link, &[]).unwrap();
        assert!(is_drained(&store));

        let is_out_of_scope = |it: &seenlog::Status| it.reason.as_deref() == Some("scope");
        assert_eq!(store.push_again(UrlState::Refused, is_out_of_scope).unwrap(), 1);
        assert_eq!(drain(&store), ["away"]);
    }

    fn a_greater_depth_takes_up_the_links_that_were_too_deep(place) {
        let store = place.open(Options::new());
        store.change_rules(&[Rule::MaxDepth(0)], &[]).unwrap();
        store.push("0").unwrap();
        visit(&store, "0", Completion::new().links(&["1"]));
        assert!(is_drained(&store));
        store.change_rules(&[Rule::MaxDepth(1)], &[]).unwrap();
        visit(&store, "1", Completion::new().links(&["0", "2"]));
        assert_eq!(status(&store, "2"), "2 refused 2 0 1 max-depth 1 -");
        assert!(is_drained(&store));
    }

    fn a_refused_link_is_taken_up_with_a_payload_of_any_size(place) {
        let (store, payload) = (place.open(Options::new()), vec![7; 300 << 10]);
        let rules = [Rule::Block("blocked".into())];
        store.change_rules(&rules, &[]).unwrap();
        store.push("seed").unwrap();
        let [blocked, away] = ["blocked", "away"].map(|url| [Push::new(url).payload(&payload)]);
        visit(&store, "seed", Completion::new().links(&blocked).refused(&away, "scope"));
        compact(&store);
        store.change_rules(&[], &rules).unwrap();
        assert_eq!(store.push_again(UrlState::Refused, |_| true).unwrap(), 1);
        let leases = lease_ready(&store, 9);
        assert_eq!(sorted(urls_of(&leases)), ["away", "blocked"]);
        assert!(leases.iter().all(|lease| lease.payload() == payload));
    }

    fn done_pages_are_pushed_again_with_their_payloads(place) {
        let store = place.open(Options::new());
        let (long, too_long) = (vec![1; 16 << 10], vec![2; (16 << 10) + 1]);
        let pages = [("missing", &long[..]), ("large", &too_long), ("fine", b"")];
        store.push_many(&pages.map(|(url, payload)| Push::new(url).payload(payload).depth(4))).unwrap();
        let first_visit = lease_of(&store, "missing").visit_id();
        for (url, result) in [("missing", "404"), ("large", "404"), ("fine", "200")] {
            visit(&store, url, Completion::new().result(result));
        }
        let queued = store.push_again(UrlState::Done, |it| it.result.as_deref() == Some(b"404"));
        assert_eq!((queued.unwrap(), listed(store.pending())), (1, vec!["missing".into()]));
        assert_eq!(status(&store, "missing"), "missing pending 4 0 - - -");
        let again = lease(&store);
        assert!(again.payload() == long && again.visit_id() != first_visit);
        store.complete_with(again, Completion::new().result("200")).unwrap();
        assert_eq!(status(&store, "missing"), "missing done 4 0 - - 200");
    }

    fn a_page_is_done_until_its_revisit_is_due_even_if_that_is_dropped(place) {
        let store = place.open(Options::new());
        push(&store, &["daily", "soon", "moved"]);
        visit(&store, "daily", Completion::new().revisit(Revisit::after(DAY)).result("1"));
        assert_eq!(status(&store, "daily"), "daily done 0 0 - - 1");
        assert_eq!(store.drop_matching(|entry| entry.url() == b"daily").unwrap(), 1);
        assert_eq!(status(&store, "daily"), "daily done 0 0 - - 1");

        let again = [Push::new("moved").force(true)];
        visit(&store, "moved", Completion::new().links(&again).replaced());
        assert_eq!(state(&store, "moved"), UrlState::Pending);
        visit(&store, "moved", Completion::new());

        let soon = Completion::new().revisit(Revisit::after(Duration::from_millis(1)));
        visit(&store, "soon", soon.result("1"));
        let revisit = store.follow(Duration::from_secs(60)).unwrap().unwrap();
        assert_eq!(status(&store, "soon"), "soon leased 0 0 - - -");
        store.complete_with(revisit, Completion::new().result("2")).unwrap();
        assert_eq!(status(&store, "soon"), "soon done 0 0 - - 2");
    }

    fn a_lease_that_has_ended_leaves_no_outcome(place) {
        let store = place.open(Options::new());
        store.push("page").unwrap();
        let late = lease(&store);
        store.drop_matching(|_| true).unwrap();
        store.complete_with(late, Completion::new().links(&["link"]).result("late")).unwrap();
        assert_eq!(history(&store), ["link pending 1 0 page - -", "page dropped 0 0 - - -"]);
    }

    fn a_page_keeps_its_links_if_it_is_asked_to(place) {
        let store = place.open(Options::new());
        store.push("seed").unwrap();
        let page = || Completion::new().links(&["a", "seed", "a"]).refused(&["away"], "scope");
        visit(&store, "seed", page());
        visit(&store, "a", page().keep_links());
        let links = |url| Vec::from_iter(store.status(url).unwrap().links());
        assert_eq!((links("seed"), links("a")), (vec![], digests(&store, &["a", "seed", "away"])));
    }

    fn a_shorter_path_reaches_a_page_that_is_pending(place) {
        let store = hub_at_the_limit(place);
        let before = lease_of(&store, "/hub");
        let names = (before.id(), before.visit_id());
        drop(before);
        visit(&store, "/l", Completion::new().links(&["/hub"]));
        let hub = lease(&store);
        assert_eq!((hub.depth(), hub.via(), (hub.id(), hub.visit_id())), (2, Some(&b"/l"[..]), names));
        assert_eq!(store.complete(hub, &["/leaf"]).unwrap(), [true]);
        assert_only_the_leaf_is_left(&store);
    }

    fn a_shorter_path_reaches_a_page_that_is_leased(place) {
        let store = hub_at_the_limit(place);
        let hub = lease_of(&store, "/hub");
        visit(&store, "/l", Completion::new().links(&["/hub"]));
        assert_eq!(store.complete(hub, &["/leaf"]).unwrap(), [true]);
        assert_only_the_leaf_is_left(&store);
    }

    fn a_shorter_path_reaches_a_page_that_is_done(place) {
        let store = hub_at_the_limit(place);
        assert_eq!(visit(&store, "/hub", Completion::new().links(&["/leaf"])), [false]);
        assert_eq!(status(&store, "/leaf"), "/leaf refused 4 0 /hub max-depth 3 -");
        assert_eq!(visit(&store, "/l", Completion::new().links(&["/hub"])), [false]);
        assert_only_the_leaf_is_left(&store);
    }

    fn a_shorter_path_reaches_a_page_of_the_same_call(place) {
        let store = hub_at_the_limit(place);
        let pages = [("/hub", &["/leaf"]), ("/l", &["/hub"])]
            .map(|(url, links)| (lease_of(&store, url), Completion::new().links(links)));
        assert_eq!(store.complete_all(pages.into()).unwrap(), [true, false]);
        assert_only_the_leaf_is_left(&store);
    }

    fn a_shorter_path_lets_go_a_page_that_a_lower_limit_held(place) {
        let store = hub_at_the_limit(place);
        store.change_rules(&[Rule::MaxDepth(2)], &[]).unwrap();
        visit(&store, "/l", Completion::new());
        assert!(is_drained(&store));
        assert!(!store.push("/hub").unwrap());
        assert_eq!(status(&store, "/hub"), "/hub pending 0 0 - - -");
        assert_eq!(drain(&store), ["/hub"]);
    }

    fn a_shorter_path_reaches_a_failed_page_and_a_revisit(place) {
        let (store, payload) = (place.open(Options::new()), vec![7; 2000]);
        let pages = ["failed", "daily"];
        store.push_many(&pages.map(|url| Push::new(url).depth(5).payload(&payload))).unwrap();
        store.park(lease_of(&store, "failed"), "404").unwrap();
        visit(&store, "daily", Completion::new().revisit(Revisit::after(DAY)));
        let entries = || {
            let all = store.failed().unwrap().chain(store.revisits().unwrap()).map(Result::unwrap);
            let of = |it: seenlog::Entry| (it.id(), it.visit_id(), it.not_before(), it.payload() == payload);
            Vec::from_iter(all.map(of))
        };
        let before = entries();
        store.push_many(&pages.map(|url| Push::new(url).depth(1))).unwrap();
        assert_eq!(history(&store), ["daily done 1 0 - - -", "failed failed 1 1 - 404 -"]);
        assert_eq!(entries(), before);

        store.push_many(&pages.map(|url| Push::new(url).force(true))).unwrap();
        visit(&store, "failed", Completion::new());
        visit(&store, "daily", Completion::new().revisit(Revisit::after(DAY)));
        assert_eq!((listed(store.failed()).len(), listed(store.revisits()).len()), (0, 1));
    }

    fn workers_that_go_depth_first_fetch_once_each_page_within_the_limit(place) {
        const MOST: u32 = 5;
        let (site, urls) = (random_site(3, 200), urls(0..200));
        let store = place.open(Options::new().order(seenlog::Order::Lifo));
        store.change_rules(&[Rule::MaxDepth(MOST)], &[]).unwrap();
        store.push(&urls[0]).unwrap();
        let fetched = Mutex::new(Vec::new());
        let fetch = |lease: Lease| {
            let page = urls.iter().position(|url| url.as_bytes() == lease.url()).unwrap();
            let link = |&(to, step): &(usize, u32)| Push::new(&urls[to]).depth(lease.depth() + step);
            let links = Vec::from_iter(site[page].iter().map(link));
            fetched.lock().unwrap().push(page);
            store.complete(lease, &links).unwrap();
        };
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while let Some(leases) = store.lease_within(2, PATIENCE).unwrap() {
                        leases.into_iter().for_each(fetch);
                    }
                });
            }
        });
        let (expected, mut fetched) = (shortest_depths(&site, MOST), fetched.into_inner().unwrap());
        fetched.sort_unstable();
        assert!((50..200).contains(&expected.len()), "{}", expected.len());
        assert_eq!(fetched, Vec::from_iter(expected.keys().copied()));
        for (page, depth) in expected {
            assert_eq!(store.status(&urls[page]).unwrap().depth, Some(depth), "{page}");
        }
    }

    fn a_priority_is_changed_without_a_second_entry(place) {
        for options in [Options::new(), Options::new().history(false)] {
            let (store, payload) = (place.another().open(options), vec![7; 2000]);
            let [out, waiting, first, last, other] =
                ["out", "waiting", "first", "last", "other"].map(|it| format!("https://a.example/{it}"));
            let pushes = [&out, &waiting, &first, &last].map(|it| Push::new(it).payload(&payload));
            store.push_many(&pushes).unwrap();
            store.defer(lease_of(&store, &waiting), DAY).unwrap();
            let (before, _out) = (lease_of(&store, &last), lease_of(&store, &out));
            let names = (before.id(), before.visit_id());
            drop(before);

            let change = |url: &String, priority| store.set_priority(url, priority).unwrap();
            assert!(change(&last, 3) && change(&last, 5) && change(&last, 5));
            assert!(change(&first, -1) && change(&waiting, 9));
            assert!(!change(&out, 9) && !change(&other, 9));
            assert_eq!(counts(&store), [3, 1, 0]);
            let leases = lease_ready(&store, 9);
            assert_eq!(urls_of(&leases), [&*last, &first]);
            assert_eq!((leases[0].id(), leases[0].visit_id()), names);
            assert!(leases[0].priority() == 5 && leases[0].payload() == payload);
            assert!(!store.keeps_history() || state(&store, &last) == UrlState::Leased);
            store.complete_all(leases).unwrap();
            assert!(!change(&last, 1));
        }
    }

    fn forgetting_a_key_erases_its_outcome_and_leaves_its_entry(place) {
        let store = place.open(Options::new());
        let urls = ["done", "dropped", "pending", "refused"];
        push(&store, &urls[..3]);
        visit(&store, "done", Completion::new().refused(&["refused"], "scope"));
        store.drop_matching(|entry| entry.url() == b"dropped").unwrap();
        store.forget_digests(&digests(&store, &urls)).unwrap();
        assert_eq!(history(&store), ["pending pending 0 0 - - -"]);
        assert_eq!(state(&store, "done"), UrlState::New);
        insert(&store, &["done"]);
        assert_eq!(state(&store, "done"), UrlState::Seen);
    }

    fn a_store_can_be_created_without_a_history(place) {
        let store = place.open(Options::new().history(false));
        store.push("page").unwrap();
        visit(&store, "page", Completion::new().links(&["link"]).refused(&["away"], "scope"));
        assert_eq!(lease(&store).via(), None);
        assert_eq!([state(&store, "page"), state(&store, "away")], [UrlState::Seen, UrlState::New]);
        assert!(matches!(store.history(), Err(Error::Unsupported { .. })));
        store.close().unwrap();
        assert!(!place.open(Options::new()).keeps_history());
        assert!(matches!(place.refusal(Options::new().history(true)), Error::Mismatch { .. }));
    }
}
