//! Any bytes as a page, a sitemap or a feed: each link is a clean web URL, and comes once. Cutting a
//! sitemap short makes up no link, and any text can be quoted in a page without hiding a link.

use std::collections::HashSet;

use seenlog::internals::extract;

use crate::input::Input;

const PAGE: &str = "http://site.example/dir/page";

const TYPES: [&str; 4] = ["text/html", "application/xhtml+xml", "text/html;charset=sjis", "*/*"];
const SAMPLES: [&str; 6] = [
    "",
    "<meta charset=koi8-r><base href=/b/><svg><title/><use xlink:href=u /><![CDATA[]]></svg>\
     <template></template><iframe srcdoc='<img srcset=\"a 1x,b (,)\">'></iframe><a href=?&euro;>",
    "<?xml version='1.0' encoding='gbk'?><?xml-stylesheet href='s'?><html><script src='s'/>\
     <style>a{b:url(c)}</style><meta http-equiv='refresh' content='0;url=r'/></html>",
    "<urlset><url><loc>/a?b&amp;c</loc></url><url><loc><![CDATA[/d]]></loc></url></urlset>",
    "<feed xml:base='/x/'><entry><link href='a'/></entry><entry><link href='b'/></entry></feed>",
    "http://site.example/a\nhttps://site.example/b\n",
];

/// The links, which must be fit for the queue. `None` if the content is refused.
pub(crate) fn read(
    content_type: &str,
    content: &[u8],
    is_sitemap: bool,
    is_cut: bool,
) -> Option<Vec<(String, bool)>> {
    let links = extract::links(PAGE, content_type.as_bytes(), content, is_sitemap, is_cut)?;
    let mut seen = HashSet::new();
    for (url, _) in &links {
        let rest = url.strip_prefix("http://").or(url.strip_prefix("https://")).expect(url);
        assert!(!rest.split('/').next().unwrap().contains('@'), "{url}");
        assert!(url.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#'), "{url}");
        assert!(seen.insert(url), "{url}");
    }
    Some(links)
}

/// One of the samples with a few changes, and the rest of the input after it.
pub(crate) fn spoil(samples: &[&str], input: &mut Input) -> Vec<u8> {
    let mut content = samples[input.below(samples.len())].as_bytes().to_vec();
    for _ in 0..input.byte() % 8 {
        input.mutate(&mut content);
    }
    [&content, input.0].concat()
}

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let (content_type, cut) = (TYPES[input.below(TYPES.len())], input.below(1 << 16));
    let content = spoil(&SAMPLES, input);
    read(content_type, &content, false, false);

    // The encoding of other text may be guessed differently from its start.
    if let Some(whole) = read("text/xml", &content, true, false).filter(|_| content.is_ascii()) {
        let start = read("text/xml", &content[..cut % (content.len() + 1)], true, true).unwrap();
        assert!(start.iter().all(|(url, _)| whole.iter().any(|link| link.0 == *url)), "{start:?}");
    }

    let text = String::from_utf8_lossy(&content);
    let page = format!(
        "<p title='{}'><textarea>{}</textarea><svg><![CDATA[{}]]></svg><a href=/end>",
        text.replace('\'', "&apos;"),
        text.replace("</", "<\\/"),
        text.replace("]]>", "]] >"),
    );
    let links = read("text/html;charset=utf-8", page.as_bytes(), false, false);
    assert_eq!(links.unwrap(), [("http://site.example/end".into(), false)]);
}
