//! A loopback proxy in front of a test's server, which loses replies or holds up requests when told to.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use super::server::Server;

type Hook = Box<dyn Fn() + Send + Sync>;

#[derive(Default)]
struct Orders {
    /// How many more scripts or look-ups to let through before the one whose reply is lost.
    scripts_until_loss: Mutex<Option<usize>>,
    /// Whether that loss starts an outage.
    then_cut: AtomicBool,
    is_cut: AtomicBool,
    is_closed: AtomicBool,
    hook: OnceLock<(String, Hook)>,
}

pub struct Proxy {
    port: u16,
    orders: Arc<Orders>,
}

impl Proxy {
    pub fn start(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), orders: Arc::default() };
        let (orders, server_port) = (Arc::clone(&proxy.orders), server.port);
        std::thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !orders.is_closed.load(SeqCst)) {
                let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
                relay(client.unwrap(), server, &orders);
            }
        });
        proxy
    }

    pub fn address(&self, retry_for_seconds: u32) -> String {
        format!("redis://127.0.0.1:{}/0?retry_for={retry_for_seconds}#test", self.port)
    }

    /// After `skip` scripts or look-ups, the next one runs on the server and its caller is hung up on.
    pub fn lose_reply(&self, skip: usize) {
        *self.orders.scripts_until_loss.lock().unwrap() = Some(skip);
    }

    /// As [`Self::lose_reply`], and nothing passes afterwards.
    pub fn cut_after(&self, skip: usize) {
        self.orders.then_cut.store(true, SeqCst);
        self.lose_reply(skip);
    }

    /// Runs `hook` before each request that has this argument reaches the server.
    pub fn before(&self, argument: &str, hook: impl Fn() + Send + Sync + 'static) {
        assert!(self.orders.hook.set((format!("\n{argument}\r"), Box::new(hook))).is_ok());
    }

    /// Runs `hook` once, before the script that follows `skip` others reaches the server.
    pub fn before_script(&self, skip: usize, hook: impl FnOnce() + Send + 'static) {
        let state = Mutex::new((0, Some(hook)));
        self.before("EVALSHA", move || {
            let (scripts, hook) = &mut *state.lock().unwrap();
            hook.take_if(|_| *scripts == skip).into_iter().for_each(|hook| hook());
            *scripts += 1;
        });
    }

    pub fn cut(&self) {
        self.orders.is_cut.store(true, SeqCst);
    }

    pub fn has_lost_the_reply(&self) -> bool {
        self.orders.scripts_until_loss.lock().unwrap().is_none()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.orders.is_closed.store(true, SeqCst);
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(client: TcpStream, server: TcpStream, orders: &Arc<Orders>) {
    let doomed = Arc::new(AtomicBool::new(false));
    let (orders, doom) = (Arc::clone(orders), Arc::clone(&doomed));
    pump(&client, &server, move |request| {
        if orders.is_cut.load(SeqCst) {
            return false;
        }
        if let Some((argument, hook)) = orders.hook.get()
            && request.windows(argument.len()).any(|word| word == argument.as_bytes())
        {
            hook();
        }
        let mut countdown = orders.scripts_until_loss.lock().unwrap();
        if let Some(left) = *countdown
            && request.windows(7).any(|word| word == b"EVALSHA" || word == b"SMISMEM")
        {
            *countdown = left.checked_sub(1);
            doom.store(left == 0, SeqCst);
        }
        if doom.load(SeqCst) && orders.then_cut.load(SeqCst) {
            orders.is_cut.store(true, SeqCst);
        }
        true
    });
    pump(&server, &client, move |_| !doomed.load(SeqCst));
}

/// Copies bytes for as long as `passes` agrees, and then hangs up on both ends.
fn pump(from: &TcpStream, to: &TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && passes(&buffer[..count])
            && to.write_all(&buffer[..count]).is_ok()
        {}
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}
