//! `seenlog dedup` on a fleet, beside one `SADD` round trip a URL.
//!
//! Every URL is new, which is the fleet's slowest case: each is asked about, and then marked.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use seenlog::{Digest, Options};

use crate::server::{Cluster, Server, volatile};

/// A round trip costs the same however many came before, so a sample will do.
const SAMPLE_URLS: u64 = 200_000;

fn url(n: u64) -> String {
    format!("https://host{}.example/articles/{n}/a-title-of-the-usual-length.html", n % 50_021)
}

struct Figures {
    urls_a_second: f64,
    bytes_a_url: f64,
}

/// Times `work`, and weighs what it leaves on the servers.
fn measure(servers: &[Server], urls: u64, work: impl FnOnce()) -> Figures {
    let used_bytes = || servers.iter().map(Server::used_memory_bytes).sum::<u64>() as f64;
    let (before_bytes, started) = (used_bytes(), Instant::now());
    work();
    let urls_a_second = urls as f64 / started.elapsed().as_secs_f64();
    Figures { urls_a_second, bytes_a_url: (used_bytes() - before_bytes) / urls as f64 }
}

fn round_trips(server_args: &[&str], urls: u64) -> Figures {
    let servers = [Server::start(server_args)];
    let mut connection = servers[0].connect();
    measure(&servers, urls, || {
        for n in 0..urls {
            let digest = Digest::of(url(n)).to_bytes();
            redis::cmd("SADD").arg("seen").arg(&digest[..]).exec(&mut connection).unwrap();
        }
    })
}

fn dedup(servers: &[Server], address: &str, input: &Path, urls: u64) -> Figures {
    let address = &volatile(address);
    let figures = measure(servers, urls, || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_seenlog"));
        command.args(["dedup", address, "--capacity", &urls.to_string()]).arg(input);
        let output = command.stdout(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    });
    assert_eq!(Options::new().open(address).unwrap().stats().unwrap().keys, urls);
    figures
}

fn report(name: &str, figures: &Figures, baseline: &Figures) {
    let Figures { urls_a_second, bytes_a_url } = figures;
    let ratio = urls_a_second / baseline.urls_a_second;
    println!("  {name:<28} {urls_a_second:>8.0} URLs/s {ratio:>5.1}x {bytes_a_url:>6.1} B a URL");
}

pub fn run(urls: u64) {
    let input = tempfile::NamedTempFile::new().unwrap();
    let mut lines = BufWriter::new(File::create(&input).unwrap());
    (0..urls).for_each(|n| writeln!(lines, "{}", url(n)).unwrap());
    lines.flush().unwrap();

    for appendonly in ["no", "yes"] {
        println!("{urls} distinct URLs, appendonly {appendonly}");
        let args = ["--appendonly", appendonly];
        let baseline = round_trips(&args, urls.min(SAMPLE_URLS));
        report("one SADD round trip a URL", &baseline, &baseline);

        let single = [Server::start(&args)];
        report(
            "dedup, one server",
            &dedup(&single, &single[0].address(), input.path(), urls),
            &baseline,
        );
        drop(single);

        let cluster = Cluster::start(&args);
        let figures = dedup(&cluster.nodes, &cluster.address(), input.path(), urls);
        report("dedup, three-node Cluster", &figures, &baseline);
    }
}
