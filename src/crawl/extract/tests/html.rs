use super::*;

fn pages(page: impl AsRef<[u8]>) -> String {
    links(HTML, page, PAGES)
}

fn all(page: impl AsRef<[u8]>) -> String {
    links(HTML, page, ALL)
}

#[test]
fn broken_markup_is_read_as_a_browser_reads_it() {
    let page = "<A HREF=one><p><a title='>' href = ' t\nwo#x ' href=no><a href=\"3?a=1&amp;b&copy=2\"
        <!-- --><!-- <a href=no> --><script>'<a href=no>'</script><textarea><a href=no></textarea>
        <noscript><a href=../four></noscript><a href=mailto:a@b><a href='javascript:go()'>
        <a href=//u:p@other.example\\five><iframe src=six></iframe><img src=no><a href=one><a href='no";
    let expected =
        "/dir/one /dir/two /dir/3?a=1&b&copy=2 /four http://other.example/five /dir/six(Frame)";
    assert_eq!(pages(page), expected);
}

#[test]
fn the_first_base_holds_for_the_whole_page() {
    assert_eq!(
        pages("<a href=a><base target=x><base href=/b/><base href=/c/><a href=d>"),
        "/b/a /b/d"
    );
}

#[test]
fn foreign_content_hides_no_link_and_makes_none_up() {
    for before in [
        "<svg><title/></svg>",
        "<svg><style/></svg>",
        "<svg><script/><textarea></svg>",
        "<svg><title>unclosed</svg>",
        "<math><style></math>",
        "<svg><![CDATA[ > <a href=/no> ]]></svg>",
        "<svg><iframe src=/no></iframe><base href=//no/><link rel=next href=/no></svg>",
        "<svg><foreignObject><xmp><a href=/no></xmp></foreignObject><title/></svg>",
        "<math><mi><xmp><a href=/no></xmp></mi><a href=/no></math>",
        "<math><annotation-xml encoding=text/html><xmp><a href=/no></xmp></annotation-xml></math>",
        "<svg/><title><a href=/no></title>",
        "<svg><g><p><title><a href=/no></title>",
        "<svg><font size=1><title><a href=/no></title>",
        "<div><svg><g></div><title><a href=/no></title>",
        "<table><td><svg><desc></td><title><a href=/no></title>",
        "<div><svg></span><title/></svg>",
        "<title/><a href=/no></title>",
        "<![CDATA[ >",
    ] {
        assert_eq!(all(format!("{before}<a href=/a>")), "/a", "{before}");
    }
    assert_eq!(all("<g>".repeat(999) + "<svg><title/></svg><a href=/a>"), "/a");
}

#[test]
fn a_template_counts_only_as_a_shadow_root() {
    let page =
        "<template><base href=/no/><template></template><img src={{no}}><style>a{b:url(no)}</style>
        </template><template shadowrootmode=open><a href=a></template><a href=b>";
    assert_eq!(all(page), "/dir/a /dir/b");
    assert_eq!(all("<frameset><frame src=/a><noframes><a href=/b></noframes>"), "/a(Frame) /b");
}

#[test]
fn xhtml_and_svg_are_read_as_xml() {
    let page = r#"<?xml version="1.0"?><?xml-stylesheet href="/1"?><html><script src="/2"/><title/>
        <style><![CDATA[ a>b{c:url(/3)} ]]></style><script><![CDATA[ > <a href="/no"> ]]></script>
        <template/><s:image l:href="/4"/><a href="/5?a&amp;b">&nbsp;</a></html>"#;
    for head in ["content-type: application/xhtml+xml", "content-type: text/xml", ""] {
        assert_eq!(links(head, page, ALL), "/1 /2 /3 /4 /5?a&b", "{head}");
    }
    let image = r##"<svg><a xlink:href="/a"><use href="#own"/><image href="/b"/></a></svg>"##;
    assert_eq!(links("content-type: image/svg+xml", image, ALL), "/a /b");
    assert_eq!(links("content-type: text/xml", "<data><a href='/no'/></data>", ALL), "");
}

#[test]
fn a_refresh_is_a_link_however_it_is_written() {
    for content in ["0;url=/a", "5 , URL = '/a' x", "0.5; /a", " 1 url=/a"] {
        let page = format!("<meta http-equiv=REFRESH content=\"{content}\">");
        assert_eq!(pages(page), "/a(Refresh)", "{content}");
    }
    assert_eq!(
        pages("<meta http-equiv=refresh content=30><meta http-equiv=refresh content=/a>"),
        ""
    );
    assert_eq!(links("refresh: 0; url=é", "<base href=/no/>", PAGES), "/dir/%C3%A9(Refresh)");
}

#[test]
fn nofollow_holds_if_it_is_meant_for_this_crawler() {
    for (name, content, expected) in [
        ("ROBOTS", "noindex,NoFollow", ""),
        ("seenlog", "none", ""),
        ("otherbot", "nofollow", "/a"),
        ("robots", "noindex, max-image-preview: none", "/a"),
    ] {
        assert_eq!(pages(format!("<a href=/a><meta name={name} content='{content}'>")), expected);
    }
    for (tag, expected) in
        [("otherbot: nofollow", "/a"), ("SeenLog: none", ""), ("max-snippet: 5, nofollow", "")]
    {
        assert_eq!(links(&format!("x-robots-tag: {tag}"), "<a href=/a>", ALL), expected, "{tag}");
    }
}

#[test]
fn nofollow_spares_requisites_and_names_what_it_left_out() {
    let page = "<meta name=robots content=nofollow><a href=/a><a href=/b><img src=/b>";
    assert_eq!(all(page), "/b");
    assert_eq!(read(HTML, page, ALL).unwrap().nofollow, [page_url().join("/a").unwrap()]);
    assert_eq!(links(HTML, page, Reading { obeys_nofollow: false, ..ALL }), "/a /b");
}

#[test]
fn requisites_come_from_tags_and_styles() {
    let page = br#"<link rel="Shortcut Icon" href=/1><link rel=preconnect href=/no><script src=/2></script>
        <img src=/3 srcset="/4,a 1x,/5, /6 2x"><p style="background:URL( '/7' )">
        <style>@import "/8"; /* url(/no) */ a { content: "url(/no)"; src: url(/9) url(data:,x) }</style>"#;
    assert_eq!(all(page), "/1 /2 /3 /4,a /5 /6 /7 /8 /9");
    assert_eq!(pages(page), "");
    for (page, expected) in [
        ("<svg><use xlink:href=/1#i /><image href=/2 xlink:href=/no /><use href=#no />", "/1 /2"),
        ("<svg><style>a{b:url(/1)}</style><feImage href=/2 />", "/1 /2"),
        ("<link rel=preload imagesrcset='/1 1x, /2 2x'>", "/1 /2"),
        ("<img data-src=/1 data-srcset='/2 9w'><p data-src=no srcset=no>", "/1 /2"),
        ("<img srcset='/1 f(no, no) 1x, /2 (no,no'>", "/1 /2"),
        ("<input type=IMAGE src=/1><input src=/no><img src=''><image src=/2>", "/1 /2"),
        ("<object data=/1.svg></object><embed src=/2.html>", "/1.svg /2.html(Frame)"),
    ] {
        assert_eq!(all(page), expected, "{page}");
    }
}

#[test]
fn a_srcdoc_is_a_page_under_the_base_of_its_parent() {
    let page = r#"<iframe srcdoc="<base href=c/><img src=1>"></iframe>
        <iframe srcdoc="<a href=&quot;2?a&amp;amp;b&quot;><meta name=robots content=none>"></iframe>
        <base href=/b/><a href=0>"#;
    assert_eq!(all(page), "/b/0 /b/c/1 /b/2?a&b");
}

#[test]
fn a_url_comes_once_with_its_strongest_kind() {
    let page = "<a href=/a><a href=/b><iframe src=../a#x></iframe><link rel=sitemap href=/./b>";
    assert_eq!(pages(page), "/a(Frame) /b(Sitemap)");
    assert_eq!(pages("<link rel=sitemap href=/map.html><a href='/a #b'>"), "/map.html /a%20");
}

#[test]
fn too_many_links_or_too_long_ones_are_refused() {
    let anchors = |count| (0..count).map(|n| format!("<a href={n}>")).collect::<String>();
    assert_eq!(read(HTML, anchors(250_000), ALL).unwrap().links.len(), 250_000);
    assert_eq!(read(HTML, anchors(250_001), ALL), Err(Unreadable::TooLarge));
    let page = format!("<base href=/{}/>{}", "x".repeat(30_000), anchors(3000));
    assert_eq!(read(HTML, page, ALL), Err(Unreadable::TooLarge));
}

#[test]
fn a_page_shows_its_text_and_media_and_a_shell_its_scripts() {
    let page = "<title>T &amp; U</title><style>p{}</style><script>data</script>\n <p>one <b>two</b>\
                <template>no</template><svg><script>more</script></svg><iframe src=f>no</iframe>\
                <img src=blank data-src=../a.png><i style='background:url(b)'>caf&eacute;";
    let shown = read(HTML, page, PAGES).unwrap().shown.unwrap();
    assert_eq!(shown.text(), "T & U\none \ntwo\ncafé\ndatamore");
    assert_eq!(shown.media, ["f", "../a.png", "background:url(b)"]);
    let shown = read(HTML, format!("{page}{}", " word".repeat(100)), PAGES).unwrap().shown;
    assert!(shown.unwrap().text().ends_with("word"));
}

#[test]
fn noindex_and_the_canonical_link_are_the_pages_own() {
    let found = read(HTML, "<link rel=canonical href=x#y><meta name=robots content=NoIndex>", ALL);
    let Found { canonical, is_noindex, links, .. } = found.unwrap();
    assert_eq!((canonical.unwrap().path(), is_noindex, links.len()), ("/dir/x", true, 1));
    assert!(read("x-robots-tag: seenlog: none", "", ALL).unwrap().is_noindex);
    let inner = "<iframe srcdoc='<link rel=canonical href=x><meta name=robots content=none>'>";
    let Found { canonical, is_noindex, .. } = read(HTML, inner, ALL).unwrap();
    assert_eq!((canonical, is_noindex), (None, false));
}
