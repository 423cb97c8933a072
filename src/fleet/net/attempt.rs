//! One try at the requests of an exchange that have no reply yet.

use redis::Value;

use super::connection::{Connection, GREETING_TIMEOUT, REPLY_TIMEOUT};
use super::request::Request;
use super::request_error::{IS_A_CLUSTER, RequestError};
use super::router::Router;
use super::routes::redirect_target;
use crate::fleet::address::Node;

/// What is known of one request of an exchange.
#[derive(Default)]
pub(super) struct Progress {
    pub value: Option<Value>,
    pub resent: bool,
}

/// Sends each unanswered request once, and then reads the replies. Returns the worst trouble.
pub(super) fn try_unanswered(
    router: &Router,
    requests: &[Request],
    progress: &mut [Progress],
    is_hasty: bool,
) -> Result<(), RequestError> {
    router.follow_sentinels();
    let mut shares: Vec<(Node, Vec<usize>)> = Vec::new();
    for index in (0..requests.len()).filter(|&index| progress[index].value.is_none()) {
        let owner = router.owner_of(requests[index].slot)?;
        match shares.iter_mut().find(|(node, _)| *node == owner) {
            Some((_, share)) => share.push(index),
            None => shares.push((owner, vec![index])),
        }
    }

    let timeout = if is_hasty { GREETING_TIMEOUT } else { REPLY_TIMEOUT };
    let mut sent = Vec::new();
    for (node, share) in shares {
        let link = router.link_to(&node, timeout).map(|mut link| {
            let outcome = share.iter().try_for_each(|&index| link.send(&requests[index].packed));
            (link, outcome)
        });
        sent.push((node, share, link));
    }

    let mut attempt = Attempt { router, requests, progress, is_hasty, troubles: Vec::new() };
    for (node, share, link) in sent {
        if let Err(trouble) = link.and_then(|(link, sent)| attempt.collect(link, sent, &share)) {
            router.pool.note_silence(&node);
            attempt.troubles.push(trouble);
        }
    }
    if attempt.troubles.iter().any(|trouble| matches!(trouble, RequestError::Passing(_))) {
        // If no node answers this either, the next attempt will say so.
        let _ = router.learn_routes();
    }
    RequestError::gravest(attempt.troubles).map_or(Ok(()), Err)
}

struct Attempt<'a> {
    router: &'a Router,
    requests: &'a [Request],
    progress: &'a mut [Progress],
    is_hasty: bool,
    troubles: Vec<RequestError>,
}

impl Attempt<'_> {
    /// Reads the replies to one server's share. An error means that the link is of no more use.
    fn collect(
        &mut self,
        mut link: Connection,
        sent: Result<(), RequestError>,
        share: &[usize],
    ) -> Result<(), RequestError> {
        let mut is_sound = true;
        for (done, &index) in share.iter().enumerate() {
            let read = |()| self.requests[index].commands().map(|_| link.receive()).collect();
            let replies = sent.clone().and_then(read).inspect_err(|_| {
                // Under Sentinel, the replies that did come can no longer be confirmed.
                self.take_back(&share[if self.router.confirms() { 0 } else { done }..]);
            })?;
            match self.accept(&link.node, index, replies) {
                Ok(value) => self.progress[index].value = Some(value),
                Err(trouble) => {
                    is_sound &= !matches!(trouble, RequestError::Passing(_));
                    self.troubles.push(trouble);
                }
            }
        }
        if share.iter().any(|&index| self.progress[index].value.is_some()) {
            self.router.confirm(&mut link, self.is_hasty).inspect_err(|_| self.take_back(share))?;
        }
        // After a restart or a failover, a server has neither our scripts nor perhaps its role. A
        // new connection sees to both.
        if is_sound {
            self.router.pool.keep(link)
        } else {
            self.router.pool.disconnect(&link.node)
        }
        Ok(())
    }

    /// Has requests sent again, though they may have run.
    fn take_back(&mut self, share: &[usize]) {
        for &index in share {
            self.progress[index] = Progress { value: None, resent: true };
        }
    }

    fn accept(
        &mut self,
        node: &Node,
        index: usize,
        mut replies: Vec<Value>,
    ) -> Result<Value, RequestError> {
        if !self.router.pool.address.cluster && replies.iter().any(|reply| is_error(reply, "MOVED"))
        {
            return Err(RequestError::Lasting(IS_A_CLUSTER.to_owned()));
        }
        let target = replies.iter().find_map(|reply| match reply {
            Value::ServerError(error) if error.code() == "ASK" => {
                redirect_target(error.details()?, node)
            }
            _ => None,
        });
        if let Some(target) = target {
            // Whatever is wrong with the target, the owner will serve the slot or name a new owner.
            self.follow(&self.router.with_known_name(target), index, &mut replies)
                .map_err(|_| RequestError::moving(node))?;
        }
        for reply in &replies {
            if let Value::ServerError(error) = reply {
                self.progress[index].resent |= RequestError::cut_a_script_short(error);
                return Err(RequestError::of_refusal(node, error));
            }
        }
        Ok(self.requests[index].join(replies))
    }

    /// Puts each command that was answered with `ASK` to the node that is importing its slot.
    fn follow(
        &mut self,
        target: &Node,
        index: usize,
        replies: &mut [Value],
    ) -> Result<(), RequestError> {
        let asked = replies.iter_mut().zip(self.requests[index].commands());
        let asked: Vec<_> = asked.filter(|(reply, _)| is_error(reply, "ASK")).collect();
        let asking = redis::cmd("ASKING").get_packed_command();
        let packed: Vec<_> = asked.iter().flat_map(|&(_, command)| [&asking, command]).collect();

        let mut link = self.router.link_to(target, REPLY_TIMEOUT)?;
        let was_resent = std::mem::replace(&mut self.progress[index].resent, true);
        link.send(&packed.concat())?;
        for (reply, _) in asked {
            link.receive()?;
            *reply = link.receive()?;
        }
        self.progress[index].resent = was_resent;
        // A target that is not importing yet, or has lost our scripts, gets a new link next time.
        if replies.iter().any(|reply| is_error(reply, "MOVED") || is_error(reply, "NOSCRIPT")) {
            return Err(RequestError::moving(target));
        }
        self.router.pool.keep(link);
        Ok(())
    }
}

fn is_error(reply: &Value, code: &str) -> bool {
    matches!(reply, Value::ServerError(error) if error.code() == code)
}
