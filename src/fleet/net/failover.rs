//! Keeps a change from counting as made until it would survive a planned failover by Sentinel.
//!
//! A Sentinel promotes a replica without a word to the primary, which goes on taking changes for ten
//! seconds and then drops them. So a change counts once every replica has it. If one does not, the
//! Sentinels are asked why.

use std::time::{Duration, Instant};

use redis::Value;

use super::RETRY_UNDER_SENTINEL;
use super::connection::{Connection, REPLY_TIMEOUT};
use super::pool::Pool;
use super::request_error::RequestError;
use super::sentinels::Sentinels;

/// How long the replicas are given before the Sentinels are asked, and asked again.
const WAIT_MS: u64 = 100;
const PAUSE_WHILE_SWITCHING: Duration = Duration::from_millis(20);

/// Waits until all that was sent down `link` is safe. After an error, it must be sent again.
///
/// A hasty caller waits for nothing, and only learns whether it spoke to the wrong server.
pub(super) fn confirm(
    sentinels: &Sentinels,
    pool: &Pool,
    link: &mut Connection,
    is_hasty: bool,
) -> Result<(), RequestError> {
    let started = Instant::now();
    let limit = pool.address.query.retry_for.unwrap_or(RETRY_UNDER_SENTINEL).max(REPLY_TIMEOUT);
    let mut view = sentinels.last_view().map_or_else(|| sentinels.insist(pool), Ok)?;
    loop {
        let (node, copies) = (link.node.clone(), count_copies(link, view.followers)?);
        // With no replica known, the first may have been found and promoted since.
        if view.primary == node && copies >= view.replicas.max(1) {
            return Ok(());
        }
        // Sentinels that are all down promote nobody.
        view = sentinels.look(pool).unwrap_or(view);
        if view.primary != node {
            return Err(RequestError::Passing(format!("{node} is no longer the primary")));
        }
        if is_hasty || (!view.is_switching && copies >= view.followers) {
            return Ok(());
        }
        if started.elapsed() >= limit {
            let cause = match view.is_switching {
                true => "the Sentinels have not finished a failover",
                false => "a replica lags behind",
            };
            return Err(RequestError::Lasting(format!(
                "a change on {node} is still not safe after {} s, because {cause}: check the \
                 replicas, and run this again",
                limit.as_secs()
            )));
        }
        if view.is_switching {
            std::thread::sleep(PAUSE_WHILE_SWITCHING);
        }
    }
}

/// How many replicas have all that was sent down `link`.
fn count_copies(link: &mut Connection, wanted: usize) -> Result<usize, RequestError> {
    link.send(&redis::cmd("WAIT").arg(wanted).arg(WAIT_MS).get_packed_command())?;
    let reply = link.receive()?;
    let node = &link.node;
    // The first is for a wait that was under way when the server became a replica.
    let is_demoted = |error: &redis::ServerError| {
        error.code() == "UNBLOCKED" || error.details().is_some_and(|text| text.contains("replica"))
    };
    match reply {
        Value::ServerError(error) if is_demoted(&error) => {
            Err(RequestError::Passing(format!("{node} is no longer the primary")))
        }
        Value::ServerError(error) => Err(RequestError::of_refusal(node, &error)),
        reply => Ok(redis::from_redis_value(reply).unwrap_or_default()),
    }
}
