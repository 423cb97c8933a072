//! Real servers on loopback, each stopped by its process id when it is dropped.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use redis::{ConnectionLike, FromRedisValue};
use tempfile::TempDir;

const START_LIMIT: Duration = Duration::from_secs(60);

/// Stand for ports in a server's arguments, since these are chosen anew if one turns out taken.
pub const PORT: &str = "<port>";
pub const SPARE_PORT: &str = "<spare port>";
/// A Cluster node talks to the others this far above its port. Redis 6.2 allows no other choice.
const BUS_OFFSET: u16 = 10_000;

/// A port below those that the system hands out, and whose bus port is free too.
pub fn free_port() -> u16 {
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..20_000));
    ports.find(|&port| is_free(port) && is_free(port + BUS_OFFSET)).unwrap()
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < START_LIMIT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The same address, for servers that may be set to lose data.
pub fn volatile(address: &str) -> String {
    address.replace('#', "?volatile=true#")
}

/// Loads a fixture's dump. A server takes a line of text as a command, and in a Cluster all but one
/// node refuse it.
pub fn load(dump: &Path, nodes: &[Server]) {
    let mut connections = Vec::from_iter(nodes.iter().map(Server::connect));
    for line in std::fs::read_to_string(dump).unwrap().lines() {
        let command = format!("{line}\r\n");
        let replies = connections.iter_mut().map(|to| to.req_packed_command(command.as_bytes()));
        let added = replies.filter(|reply| matches!(reply, Ok(redis::Value::Int(1))));
        assert_eq!(added.count(), 1, "{line}");
    }
}

pub struct Server {
    pub port: u16,
    pub spare_port: u16,
    args: Vec<String>,
    folder: TempDir,
    process: Option<Child>,
}

impl Server {
    /// Starts a server that keeps an append-only file, unless `args` say otherwise.
    pub fn start(args: &[&str]) -> Self {
        let usual = ["--bind", "127.0.0.1", "--port", PORT, "--save", "", "--appendonly", "yes"];
        Self::start_in(tempfile::tempdir().unwrap(), &[&usual, args].concat())
    }

    /// Starts a Sentinel that fails `primary` over on its own, under the name "main".
    pub fn start_sentinel(primary: &Self, settings: &str) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), primary.port);
        let watch = format!("sentinel monitor main 127.0.0.1 {port} 1");
        let haste =
            "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 4000";
        std::fs::write(folder.path().join("conf"), format!("{watch}\n{haste}\n{settings}\n"))
            .unwrap();
        Self::start_in(folder, &["conf", "--sentinel", "--bind", "127.0.0.1", "--port", PORT])
    }

    fn start_in(folder: TempDir, args: &[&str]) -> Self {
        let args = args.iter().map(|&arg| arg.to_owned()).collect();
        let mut server = Self { port: 0, spare_port: 0, args, folder, process: None };
        for _ in 0..5 {
            (server.port, server.spare_port) = (free_port(), free_port());
            if server.launch() {
                return server;
            }
        }
        panic!("the server does not start:\n{}", server.log());
    }

    /// Starts a server that can join a Cluster.
    pub fn start_node(args: &[&str]) -> Self {
        Self::start(&[&["--cluster-enabled", "yes"], args].concat())
    }

    pub fn meet(&self, other: &Self) {
        let has_tls = other.args.iter().any(|arg| arg == "--tls-cluster");
        let port = if has_tls { other.spare_port } else { other.port };
        self.ask::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port.to_string()]);
    }

    pub fn node_id(&self) -> String {
        self.ask(&["CLUSTER", "MYID"])
    }

    pub fn wait_until_replicating(&self) {
        wait_until("the replica has caught up", || {
            self.ask::<String>(&["INFO", "replication"]).contains("master_link_status:up")
        });
    }

    /// As SIGSTOP does: the server's port still takes connections, and nothing answers.
    #[cfg(unix)]
    pub fn freeze(&self) {
        let process = rustix::process::Pid::from_child(self.process.as_ref().unwrap());
        rustix::process::kill_process(process, rustix::process::Signal::STOP).unwrap();
    }

    #[cfg(unix)]
    pub fn thaw(&self) {
        let process = rustix::process::Pid::from_child(self.process.as_ref().unwrap());
        rustix::process::kill_process(process, rustix::process::Signal::CONT).unwrap();
    }

    fn launch(&mut self) -> bool {
        let program = std::env::var("SEENLOG_TEST_SERVER").unwrap_or("redis-server".to_owned());
        let args = self.args.iter().map(|arg| match arg.as_str() {
            PORT => self.port.to_string(),
            SPARE_PORT => self.spare_port.to_string(),
            _ => arg.clone(),
        });
        let log = std::fs::File::create(self.folder.path().join("log")).unwrap();
        let mut command = Command::new(&program);
        command.args(args).current_dir(&self.folder).stdin(Stdio::null()).stdout(log);
        self.process =
            Some(command.spawn().unwrap_or_else(|e| panic!("cannot run {program}: {e}")));
        wait_until("the server is up or has given up", || {
            let log = self.log();
            log.contains("Ready to accept") || log.contains("+monitor") || self.has_ended()
        });
        !self.has_ended()
    }

    fn has_ended(&mut self) -> bool {
        self.process.as_mut().is_none_or(|process| process.try_wait().unwrap().is_some())
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            process.wait().unwrap();
        }
    }

    /// Kills the server if it runs, and starts it on the same ports and files.
    pub fn restart(&mut self) {
        self.kill();
        wait_until("the server's port is free again", || self.launch());
    }

    pub fn address(&self) -> String {
        format!("redis://127.0.0.1:{}/0#test", self.port)
    }

    pub fn connect(&self) -> redis::Connection {
        redis::Client::open(("127.0.0.1", self.port)).unwrap().get_connection().unwrap()
    }

    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connect()).unwrap()
    }

    pub fn used_memory_bytes(&self) -> u64 {
        self.ask::<redis::InfoDict>(&["INFO", "memory"]).get("used_memory").unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Three primaries with a third of the slots each.
pub struct Cluster {
    pub nodes: Vec<Server>,
}

impl Cluster {
    pub fn start(args: &[&str]) -> Self {
        let nodes: Vec<_> = (0..3).map(|_| Server::start_node(args)).collect();
        for (index, node) in nodes.iter().enumerate() {
            let slots = Vec::from_iter(16384 * index / 3..16384 * (index + 1) / 3);
            redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots).exec(&mut node.connect()).unwrap();
            node.ask::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            nodes[..index].iter().for_each(|earlier| node.meet(earlier));
        }
        let is_up = |node: &Server| node.ask::<String>(&["CLUSTER", "INFO"]).contains("state:ok");
        wait_until("the Cluster has formed", || nodes.iter().all(is_up));
        Self { nodes }
    }

    /// Starts a replica of the first node, which every node knows of.
    pub fn start_replica(&self, args: &[&str]) -> Server {
        let (replica, primary_id) = (Server::start_node(args), self.nodes[0].node_id());
        let members = |node: &Server| node.ask::<String>(&["CLUSTER", "NODES"]);
        self.nodes.iter().for_each(|node| replica.meet(node));
        wait_until("the replica knows its primary", || members(&replica).contains(&primary_id));
        replica.ask::<()>(&["CLUSTER", "REPLICATE", &primary_id]);
        replica.wait_until_replicating();
        wait_until("all know the replica", || {
            self.nodes.iter().all(|n| members(n).contains("slave"))
        });
        replica
    }

    /// A Cluster takes seconds to form, so tests that run side by side share one.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap();
        let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start(&[])));
        *shared = Arc::downgrade(&cluster);
        cluster
    }

    pub fn address(&self) -> String {
        let nodes: Vec<_> = self.nodes.iter().map(|n| format!("127.0.0.1:{}", n.port)).collect();
        format!("redis+cluster://{}#test", nodes.join(","))
    }
}
