//! Whatever the lines of an export, the import refuses them and creates nothing, or makes a sound
//! store, whose own export can be imported.

use std::sync::Arc;

use seenlog::internals::{Background, Environment, SimDisk, verify_with};
use seenlog::{Error, Options};

use crate::input::Input;

const HEADERS: [&str; 4] = [
    r#""normalize":{"version":1,"strip_params":["utm_*"]},"visit_tag":"8000000000000001""#,
    r#""expire_after_ms":3600000"#,
    r#""fleet":{"seed":"0000000000000007","buckets":3,"capacity":1000}"#,
    r#""bitmap":{"capacity":10,"error_rate":0.01,"lane_words":1,"keys":1}"#,
];

const LINES: [&str; 15] = [
    r#"{"defaults":{"delay_ms":5,"quota":9,"paused":true}}"#,
    r#"{"host":{"name":"a","done":3,"per_host":2,"outage":{"sign":"unreachable","seconds":4}}}"#,
    r#"{"rule":{"kind":"block","glob":"*.pdf","refused":2}}"#,
    r#"{"rule":{"kind":"max-depth","limit":3}}"#,
    r#"{"value":{"name":"v","value":{"base64":"AP8="}}}"#,
    r#"{"patterns":{"base64":"AwE="}}"#,
    r#"{"key":{"digest":"00000000000000000000000000000001"}}"#,
    r#"{"key":{"digest":"00000000000000000000000000000002","seen_ms":9999999999999}}"#,
    r#"{"fingerprint":{"bucket":2,"bits":"00000000000000ff"}}"#,
    r#"{"bits":{"lane":3,"first_word":0,"words":"abcd"}}"#,
    r#"{"entry":{"url":"http://a/1","list":"pending","turn":7,"id":2,"lane":1073741825,"key":"00000000000000000000000000000001","payload":"p"}}"#,
    r#"{"entry":{"url":"http://a/2","list":"revisits","turn":9,"key":"00000000000000000000000000000002","interval_ms":5,"not_before_ms":5,"group":"g"}}"#,
    r#"{"history":{"url":"http://a/1","state":"pending","time_ms":5,"key":"00000000000000000000000000000001"}}"#,
    r#"{"history":{"url":"http://a/3","state":"done","time_ms":5,"unsettled":true,"links":[["00000000000000000000000000000001",1]]}}"#,
    r#"{"history":{"url":"http://b/","state":"refused","time_ms":5,"reason":"scope","via":"http://a/3"}}"#,
];

pub fn check(data: &[u8]) {
    let disk = Arc::new(SimDisk::new());
    let environment = Environment { disk, background: Background::Manual, ..<_>::default() };
    let options = Options::new().memory(1 << 20).environment(environment);
    let imported = options.import("/store", &lines(Input(data))[..]);
    let store = match (imported, options.clone().create(false).open("/store")) {
        (Ok(_), opened) => opened.unwrap(),
        (Err(Error::Invalid { .. } | Error::NewerFormat { .. }), Err(Error::NotFound { .. })) => {
            return;
        }
        other => panic!("{other:?}"),
    };
    assert!(verify_with("/store".as_ref(), options.setup()).unwrap().is_sound());
    let mut exported = Vec::new();
    store.export(&mut exported).unwrap();
    options.import("/copy", &exported[..]).unwrap();
    if let Ok(leases) = store.lease_many(9) {
        store.complete_all(leases).unwrap();
    }
}

/// Sound lines in any order, some of them spoilt, and a last one that counts them.
fn lines(mut input: Input) -> Vec<u8> {
    let common =
        r#""version":1,"key_scheme":"url","order":"fifo","group_by":"host","history":true"#;
    let own = HEADERS[usize::from(input.byte()) % HEADERS.len()];
    // A spoilt capacity would only ask for much memory.
    let is_fixed = own.contains("bitmap");
    let (mut line, mut lines) = (format!(r#"{{"seenlog":{{{common},{own}}}}}"#), Vec::new());
    while lines.is_empty() || !input.is_empty() {
        let (mut bytes, changes) = (line.into_bytes(), (input.byte() % 8).saturating_sub(5));
        if !(is_fixed && lines.is_empty()) {
            (0..changes).for_each(|_| input.mutate(&mut bytes));
        }
        lines.push(bytes);
        line = LINES[usize::from(input.byte()) % LINES.len()].into();
    }
    lines.push(format!(r#"{{"end":{{"lines":{}}}}}"#, lines.len()).into());
    lines.join(&b'\n')
}
