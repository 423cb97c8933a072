//! Lists that come with no flag, and the damage that pasting and spreadsheets do to them.

use crate::support::*;

const BOTH: &str = "https://a.example/\nhttps://b.example/y\n";

/// Each gives `BOTH`.
const PLAIN_SHAPES: [&str; 19] = [
    "name,url\nA,https://a.example/\n\"B, Inc\",https://b.example/y\n",
    "url,topic\nhttps://a.example/,news\nhttps://b.example/y,sport\n",
    "page|topic\nhttps://a.example/|news\nhttps://b.example/y|sport\n",
    "Our sites;;\n;;\nName;Adresse;Owner\nA;https://a.example/;me\nB;https://b.example/y;\n",
    "sep=;\r\n#;URL\r\n1;https://a.example/\r\n2;https://b.example/y\r\n",
    "1,https://a.example/\n2,https://b.example/y\n",
    "https://a.example/,news\nhttps://b.example/y,sport\n",
    "https://a.example/\tnews\nhttps://b.example/y\n",
    "https://a.example/;news;1\nhttps://b.example/y;;\n",
    "\"https://a.example/\",\n\"https://b.example/y\"\n",
    "URL\nhttps://a.example/\nhttps://b.example/y\n",
    "{\"id\":1,\"page\":{\"to\":\"https://a.example/\"}}\n{\"page\":{\"to\":\"https://b.example/y\"}}",
    "[\n{\"url\": \"https://a.example/\"},\n{\"url\": \"https://b.example/y\"}\n]",
    "[\"https://a.example/\", \"https://b.example/y\"]",
    "<?xml version=\"1.0\"?>\n<urlset>\n<url><loc>https://a.example/</loc></url>\n\
     <url><loc>https://b.example/y</loc></url>\n</urlset>\n",
    "# Ours, and theirs\nhttps://a.example/ # daily\n#closed\n; too\nhttps://b.example/y\n",
    "https://a.example/\u{200b}\n\u{202a}https://b.example/y\u{200e} # pasted\n",
    "https://a.example/\n,,\nhttps://b.example/y;;\n",
    "https://a.example/;\nhttps://b.example/y;\n",
];

#[track_caller]
fn assert_queues(list: impl AsRef<[u8]>, flags: &str, expected: &str) {
    let (sandbox, list) = (Sandbox::new(), list.as_ref());
    sandbox.write("list", list);
    let ran = sandbox.run(&format!("push s list --durability process {flags}"));
    let queued = sandbox.run("pending s").stdout() + &ran.stderr();
    assert_eq!(queued, expected, "{}", String::from_utf8_lossy(list));
    ran.succeeds();
}

#[test]
fn a_list_whose_urls_are_plain_to_see_needs_no_flag() {
    for list in PLAIN_SHAPES {
        assert_queues(list, "", BOTH);
        assert_queues(list, "--urls", BOTH);
    }
    assert_queues("rank,domain\n1,a.example/\n2,b.example/y\n", "--urls", BOTH);
    assert_queues("name,url\nA,\n", "", "");
    let long = urls(0..5000);
    assert_queues(format!("{long}# the end\n"), "", &long);
}

#[test]
fn plain_keys_and_urls_with_punctuation_stay_as_they_are() {
    for list in [
        "job-17\n1,2\n3.5\nreport.pdf\n#17\ntwo words\nsite-a\n",
        "a.example\nb.example\n",
        "home\nhttps://a.example/#top\njob-17\n",
        "https://a.example/?a=1,2\nhttps://a.example/@1.5,2.5\n",
        "https://a.example/0,,12,00.html\nhttps://a.example/0,,13,00.html\n",
        "https://a.example/;jsessionid=1\nhttps://a.example/;jsessionid=2\n",
        "https://a.example/?to=b.example,https://c.example/\n",
        "https://a.example/?q=a b,c.example\nhttps://a.example/?ids=1,2,\n",
    ] {
        assert_queues(list, "", list);
    }
    assert_queues("# Jobs\njob-17\n", "", "job-17\n");
}

#[test]
fn any_other_shape_is_refused_before_anything_is_queued() {
    for (list, cause) in [
        ("from,to\nhttps://a.example/,https://b.example/\n", "2 columns of URLs"),
        ("1,a.example\n2,b.example\n", "--urls for bare hosts"),
        ("{\"from\":\"https://a.example/\",\"to\":\"https://b.example/\"}\n", "\"from\", \"to\""),
        ("{\"items\":[{\"url\":\"https://a.example/\"}]}\n", "--field"),
        ("<sitemapindex><sitemap><loc>https://a.example/1.xml</loc></sitemap>\n", "sitemap index"),
        ("<!DOCTYPE html>\n<html>\n", "web page"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("good", BOTH);
        sandbox.write("list", list);
        sandbox.run("push s good list --skip-invalid").exits(1, &[cause, "--lines"]);
        assert!(!sandbox.path("s").exists());
        sandbox.pipe(list, "push s").exits(1, &[cause, "--lines"]);
        assert_eq!(sandbox.stats("s")["keys"], 0);

        assert_queues(list, "--lines", list);
        assert_eq!(sandbox.run("dedup t list").succeeds(), list);
    }
}

#[test]
fn a_row_far_down_a_list_of_lines_is_not_queued_whole() {
    let sandbox = Sandbox::new();
    let list = urls(0..20) + "A,https://a.example/\n";
    sandbox.pipe(list, "push s").exits(1, &["line 21", "row of a table"]);
    assert_eq!(sandbox.stats("s")["keys"], 20);
}

#[test]
fn a_slow_pipe_is_queued_as_it_comes_and_its_header_is_not() {
    for parts in [["job-17\n", "job-18\n"], ["name,url\n", "A,https://a.example/\n"]] {
        let sandbox = Sandbox::new();
        sandbox.run("push s").succeeds();
        let mut push = sandbox.start("push s");
        let mut expected = String::new();
        for part in parts {
            push.send(part);
            expected += part.trim_start_matches("name,url\n").trim_start_matches("A,");
            wait_for(|| (sandbox.run("pending s").stdout() == expected).then_some(()));
        }
    }
}

#[cfg(unix)]
#[test]
fn the_seeds_of_work_are_read_in_the_same_way() {
    let sandbox = Sandbox::new();
    sandbox.write("list", PLAIN_SHAPES[0]);
    sandbox.write("fetch", "echo \"$1\" >> fetched");
    sandbox.run("work s --seeds list -- sh fetch").succeeds();
    assert_eq!(sandbox.read("fetched"), BOTH);
    sandbox.run("work t --seeds list --lines -- sh fetch").succeeds();
    assert_eq!(sandbox.read("fetched"), [BOTH, PLAIN_SHAPES[0]].concat());
}

#[cfg(feature = "crawl")]
#[test]
fn the_seeds_of_crawl_are_read_in_the_same_way() {
    let sandbox = Sandbox::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = format!("http://{}", server.local_addr().unwrap());
    sandbox.write("list", format!("url,topic\n{site}/a,news\n{site}/b,sport\n"));
    sandbox.run("host s * --pause").exits(0, &[]);
    sandbox.run("crawl s --seeds list").exits(0, &[]);
    assert_eq!(sandbox.run("pending s").succeeds(), format!("{site}/a\n{site}/b\n"));
}

#[test]
fn pasted_marks_padding_and_a_header_are_no_part_of_a_column() {
    for (list, field) in [
        ("n,url\n1,https://a.example/\u{200b}\n2,\"\u{200e}https://b.example/y\u{200e}\"\n", "url"),
        ("{\"u\":\"https://a.example/\\u200b\"}\n{\"u\":\"https://b.example/y\"}", "u"),
        ("url\nhttps://a.example/\nhttps://b.example/y;;\n", "url"),
        ("n,url\n1,https://a.example/\n2,https://b.example/y;;\n", "url"),
        ("name,url\nA,https://a.example/\nB,https://b.example/y\n", "2"),
        ("Unsere Liste\nName;Seite\nA;https://a.example/\nB;https://b.example/y\n", "2"),
        ("url\nhttps://a.example/\nhttps://b.example/y\n", "1"),
    ] {
        assert_queues(list, &format!("--field {field}"), BOTH);
    }
    assert_queues("id,url\n17,https://a.example/\n", "--field 1", "17\n");
    assert_queues("1,alice\n2,bob.smith\n", "--field 2", "alice\nbob.smith\n");
    let table = "name,url\nA,https://a.example/\n";
    assert_eq!(Sandbox::new().pipe(table, "dedup s --field 2").succeeds(), table);
}

#[test]
fn a_shifted_row_or_a_url_in_another_encoding_is_refused_by_its_cause() {
    for (list, cause) in [
        (&b"name,url\nA, B,https://a.example/\n"[..], "has 3 cells, not 2"),
        (b"name,url,notes\nA, B,https://a.example/,\n", "has 4 cells, not 3"),
        (b"name,url\nA,https://a.example/?x=1,2\n", "has 3 cells, not 2"),
        (b"name,url\nA,https://a.example/caf\xe9\n", "not UTF-8"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.pipe(list, "push s --field url").exits(1, &["line 2", cause]);
        assert_eq!(sandbox.stats("s")["keys"], 0);
    }
    assert_queues(b"name,url\nCaf\xe9,https://a.example/\n", "--field url", "https://a.example/\n");
}
