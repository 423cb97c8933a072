//! A web of many hosts on loopback, with its name server. Linux only.
//!
//! Host 7 is `h7.web.test` at 127.1.0.7, and has the pages `/p/0` and up. The server prints its two
//! ports, and then a line of counts for each line that it reads. It ends with its input.

mod dns;
mod hosts;
mod http;
mod pages;
mod stamped;

use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::{TcpSocket, UdpSocket};

use hosts::Log;
use pages::Pages;

#[derive(Parser)]
pub struct Settings {
    #[arg(long)]
    hosts: u32,
    /// Of each host
    #[arg(long)]
    pages: u32,
    /// A folder of real pages, of which those near --size are the bodies
    #[arg(long)]
    bodies: PathBuf,
    #[arg(long, default_value_t = 20_000)]
    size: usize,
    /// Every page is a file of so many bytes instead, which do not compress
    #[arg(long)]
    file_size: Option<usize>,
    /// How long a host takes to answer
    #[arg(long, default_value_t = 300)]
    delay_ms: u32,
    /// That is only the mean: some hosts take a tenth of it, and some four times as long
    #[arg(long)]
    spread: bool,
    /// A tenth of the hosts have no name, close each connection, or hang
    #[arg(long)]
    dead: bool,
    /// A PEM file with a certificate and its key. Links then have names, and not addresses
    #[arg(long)]
    tls: Option<PathBuf>,
    /// A request that follows its host's last by less is counted as too soon
    #[arg(long, default_value_t = 990)]
    patience_ms: u64,
}

pub struct Web {
    settings: Settings,
    pages: Pages,
    log: Log,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let settings = Settings::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _inside = runtime.enter();
    let socket = TcpSocket::new_v4()?;
    // Every address of loopback, and no other.
    socket.bind_device(Some(b"lo"))?;
    socket.bind((Ipv4Addr::UNSPECIFIED, 0).into())?;
    // Each connection inherits it.
    setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
    let listener = socket.listen(65_535)?;
    let names = runtime.block_on(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let (port, dns_port) = (listener.local_addr()?.port(), names.local_addr()?.port());

    let tls = settings.tls.as_deref().map(http::acceptor).transpose()?;
    let patience = Duration::from_millis(settings.patience_ms);
    let log = Log::new(settings.hosts, settings.pages, patience);
    let web: &Web =
        Box::leak(Box::new(Web { pages: Pages::read(&settings, port)?, settings, log }));
    println!("{port} {dns_port}");
    std::thread::spawn(|| {
        io::stdin().lines().for_each(|_| println!("{}", web.log.counts()));
        std::process::exit(0);
    });
    runtime.spawn(dns::serve(names, web));
    Ok(runtime.block_on(http::serve(listener, tls, web))?)
}
