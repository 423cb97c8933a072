//! What `work` does by default about outages, the links of strangers, and passwords.

use crate::support::*;
use crate::work::{listed, pushed, work};

fn run(sandbox: &Sandbox, flags: &str, script: &str) -> Ran {
    Ran(work(sandbox, flags, script).output().unwrap())
}

fn lines(sandbox: &Sandbox) -> usize {
    sandbox.read("log").lines().count()
}

#[test]
fn an_outage_parks_nothing_and_the_run_finishes_by_itself() {
    let sandbox = pushed(&urls(0..100));
    let script = "echo $0 >> log; case $(wc -l < log) in *10|*11|*12|*13|*14|*15) [ -e back ] || exit 7;; *16) touch back;; esac";
    run(&sandbox, "", script).exits(0, &["example.com is failing, so this costs no attempt"]);
    assert_eq!((lines(&sandbox), &sandbox.stats("s")["done"]), (106, &100.into()));
}

#[test]
fn a_broken_script_ends_the_run_and_the_same_line_goes_on_once_it_is_mended() {
    for pages in [1, 200] {
        let (sandbox, script) = (pushed(&urls(0..pages)), "echo $0 >> log; [ -e mended ]");
        run(&sandbox, "", script).exits(1, &["example.com has served no page", "pending"]);
        assert!(lines(&sandbox) < 10 && listed(&sandbox, "failed").is_empty());
        sandbox.write("mended", "");
        run(&sandbox, "", script).succeeds();
        assert_eq!(sandbox.stats("s")["done"], pages);
    }
}

#[test]
fn a_worker_can_say_that_a_host_is_unreachable() {
    let sandbox = pushed(&urls(0..1));
    let script = r#"while read -r line; do echo '{"unreachable": "no route"}'; done"#;
    run(&sandbox, "--json --max-outage 0 --attempts 1", script)
        .exits(1, &["served no page (no route)"]);
    assert_eq!(listed(&sandbox, "pending"), ["https://example.com/ 0 no route"]);
}

#[test]
fn the_links_of_a_web_page_are_resolved_and_lead_only_to_the_web() {
    let links =
        "/about ../up //b.example/ file:///etc/passwd javascript:x() mailto:a@b FTP://c/ HTTP://D/";
    let plain = format!(
        "echo $0 >> log; case $0 in */page) printf '%s\\n' '{}';; esac",
        links.replace(' ', "' '")
    );
    let json = format!(
        r#"while read -r line; do echo "$line" | cut -d'"' -f4 >> log; case $line in *'/page"'*) echo '{}';; *) echo {{}};; esac; done"#,
        serde_json::json!({"links": links.split(' ').collect::<Vec<_>>()})
    );
    for (flags, script) in [("", plain), ("--json", json)] {
        let sandbox = pushed("https://a.example/x/y/page");
        run(&sandbox, flags, &script).succeeds();
        let expected = "https://a.example/x/y/page https://a.example/about https://a.example/x/up https://b.example/ http://d/";
        assert_eq!(sandbox.read("log").lines().collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn the_password_of_a_url_reaches_its_command_and_no_message() {
    let url = format!("https://bob:hunter2{}@a.example/", "x".repeat(300));
    let sandbox = pushed(&url);
    let script = r#"while read -r line; do echo "$line" > log; echo "$line" | sed 's/.*"url":\("[^"]*"\).*/{"error":\1}/'; done"#;
    let mut shown = run(&sandbox, "--json --attempts 1", script).stderr();
    assert!(sandbox.read("log").contains(&url));
    let explain = format!("explain s {url}");
    for command in ["failed s", "failed s --json", "top s --interval 1ms", &explain] {
        let printed = sandbox.run(command).stdout();
        assert!(printed.contains("bob:***@a.example"), "{command}: {printed}");
        shown += &printed;
    }
    assert!(!shown.contains("hunter2"), "{shown}");
}
