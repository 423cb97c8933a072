//! `--field` and `--urls` in each command. The readers' own tests hold the finer cases.

use crate::support::Sandbox;

const BOTH: &str = "https://a.example/\nhttps://b.example/?x=1,2\n";
const HEADER: &str = "name,URL\n";
const ROWS: [&str; 2] = ["\"A\nand Co\",https://a.example/\n", "B,\"https://b.example/?x=1,2\"\n"];
const SITEMAP: &str = "<?xml version=\"1.0\"?>\n<urlset>\n<url><loc>https://a.example/</loc></url>\n\
                       <url><loc>https://b.example/?x=1,2</loc></url>\n</urlset>\n";

fn table() -> String {
    [HEADER, ROWS[0], ROWS[1], "again,https://a.example/\n"].concat()
}

/// Each kind of list, with the flags that make it give `BOTH`.
fn kinds() -> [(String, &'static str); 7] {
    let records = [
        r#"{"page":{"url":"https://a.example/"}}"#,
        r#"{"page":{"url":"https://b.example/?x=1,2"}}"#,
    ];
    [
        (table(), "--field url"),
        (
            "Ours;\n;\nn;Url \n1;https://a.example/\n2;https://b.example/?x=1,2\n".into(),
            "--field url",
        ),
        (records.join("\n"), "--field page.url"),
        (format!("[{}]", records.join(",\n")), "--field page.url"),
        ("# Ours\nhttps://a.example/ # daily\nhttps://b.example/?x=1,2\n".into(), "--urls"),
        ("a.example/\nb.example/?x=1,2\n".into(), "--urls"),
        (SITEMAP.into(), "--urls"),
    ]
}

#[test]
fn every_kind_of_list_is_pushed_and_forgotten_by_its_urls() {
    for (list, flags) in kinds() {
        let sandbox = Sandbox::new();
        sandbox.write("list", &list);
        sandbox.run(&format!("push s list {flags}")).succeeds();
        assert_eq!(sandbox.run("pending s").succeeds(), BOTH);
        sandbox.pipe(&list, &format!("forget s {flags}")).succeeds();
        assert_eq!(sandbox.pipe(BOTH, "check s --new").succeeds(), BOTH);
    }
}

#[cfg(unix)]
#[test]
fn seeds_take_the_flags_and_the_output_of_a_command_does_not() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "1,a.example/\n2,\"b.example/?x=1,2\"\n");
    sandbox.write("fetch", "echo \"$1\" >> fetched; echo job-1");
    sandbox.run("work s --seeds list --field 2 --urls -- sh fetch").succeeds();
    let mut fetched = Vec::from_iter(sandbox.read("fetched").lines().map(String::from));
    fetched.sort();
    // As a seed, `job-1` would lack the column. As output, it is a relative link.
    let pages = ["a.example/", "a.example/job-1", "b.example/?x=1,2", "b.example/job-1"];
    assert_eq!(fetched, pages.map(|page| format!("https://{page}")));
    sandbox.run("work t --seeds list -- true").exits(1, &["is a table", "--field"]);
    sandbox.run("work s --urls -- true").exits(2, &["--seeds"]);
}

#[test]
fn dedup_and_check_filter_a_table() {
    let sandbox = Sandbox::new();
    sandbox.write("list", format!("Our sites\n{}", table()));
    sandbox.pipe("https://b.example/?x=1,2", "dedup s").succeeds();
    assert_eq!(sandbox.run("check s list --field url").succeeds(), [HEADER, ROWS[1]].concat());
    assert_eq!(sandbox.run("dedup s list list --field url").succeeds(), [HEADER, ROWS[0]].concat());
    assert_eq!(sandbox.run("check s list --new --field url").succeeds(), HEADER);
    assert_eq!(sandbox.pipe(HEADER, "dedup s --field url").succeeds(), HEADER);
    assert_eq!(sandbox.pipe("c.example # new", "dedup s --urls").succeeds(), "https://c.example\n");
}

#[test]
fn a_table_that_is_appended_to_keeps_its_one_header() {
    let sandbox = Sandbox::new();
    for row in ROWS {
        sandbox.write("list", [HEADER, row].concat());
        let mut dedup = sandbox.command("dedup s list --field url");
        assert!(dedup.stdout(sandbox.append_to("new")).status().unwrap().success());
    }
    assert_eq!(sandbox.read("new"), [HEADER, ROWS[0], ROWS[1]].concat());
}

#[cfg(unix)]
#[test]
fn a_row_that_was_printed_in_part_is_not_marked() {
    let sandbox = Sandbox::new();
    let row = |n| format!("{n:04},\"{}\"\n", "a line\n".repeat(500));
    sandbox.write("list", format!("id,text\n{}", String::from_iter((0..1000).map(row))));
    let mut dedup = sandbox.command_after("ulimit -f 2048", "dedup s list --field id");
    assert_eq!(dedup.stdout(sandbox.append_to("new")).output().unwrap().status.code(), Some(1));
    let whole_rows = sandbox.read("new").matches("\n\"\n").count();
    assert!((100..1000).contains(&whole_rows));
    assert_eq!(sandbox.stats("s")["keys"], whole_rows);
}

#[test]
fn a_bad_line_stops_the_list_or_is_skipped_and_counted() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "https://a.example/\nhtp://x.example/\n/x\nhttps://b.example/?x=1,2\n");
    sandbox.run("push s list --urls").exits(1, &["list: line 2", "htp", "--skip-invalid"]);
    assert_eq!(sandbox.run("pending s").succeeds(), "https://a.example/\n");
    let words = ["line 2", "line 3", "list: skipped 2 invalid lines"];
    sandbox.run("push s list --urls --skip-invalid").exits(0, &words);
    assert_eq!(sandbox.run("pending s").succeeds(), BOTH);
}

#[test]
fn an_unsuitable_list_is_refused_before_a_store_is_created() {
    let sandbox = Sandbox::new();
    sandbox.write("table", table());
    sandbox.write("index", "<sitemapindex><sitemap><loc>https://a.example/1.xml</loc></sitemap>");
    sandbox
        .run("push s table --field link --skip-invalid")
        .exits(1, &["table", "\"name\", \"URL\""]);
    sandbox.run("push s index --urls --skip-invalid").exits(1, &["index", "sitemap index"]);
    sandbox.run("push s table --field 0").exits(2, &["counted from 1"]);
    sandbox.run("push s table --field url --raw").exits(2, &["--raw", "--field"]);
    assert!(!sandbox.path("s").exists());
}

#[test]
fn a_message_quotes_no_control_character() {
    let refused = Sandbox::new().pipe("\x1b[2J\n", "push s --urls");
    refused.exits(1, &[r"\x1b[2J"]);
    assert!(!refused.stderr().contains('\x1b'));
}
