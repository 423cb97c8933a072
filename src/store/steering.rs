//! The calls that steer a crawl: hosts, rules and values.

use super::handle::Store;
use super::host_order::in_listing_order;
use crate::error::Result;
use crate::model::{Entries, Fields, Host, HostChange, Keying, Rule, WriteBatch, unpage};

/// # Hosts, rules and values
///
/// They are in the same journal as the queue, and as durable.
///
/// ```
/// use seenlog::{HostChange, Rule, Store};
///
/// # let folder = tempfile::tempdir()?;
/// let store = Store::open(folder.path())?;
/// store.set_host("example.com", HostChange::new().quota(1))?;
/// store.change_rules(&[Rule::Block("*/calendar/*".into())], &[])?;
/// assert!(!store.push("https://example.com/calendar/2031")?);
///
/// store.push("https://example.com/a")?;
/// store.push("https://example.com/b")?;
/// while let Some(lease) = store.lease_blocking()? {
///     store.complete(lease, &[])?;
/// }
/// let host = store.host("example.com")?;
/// assert_eq!((host.done, host.pending), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Store {
    /// One host, by any spelling of its name, by one of its URLs, or by the group of its entries.
    /// One that the store does not know has no entries and no settings. The name `*` gives the
    /// store's defaults, with the counts of the whole crawl.
    pub fn host(&self, name: impl AsRef<[u8]>) -> Result<Host> {
        self.driver().host(name.as_ref())
    }

    /// Changes a host, whether or not it has entries yet, and returns it as it then is. The name `*`
    /// changes the defaults of every host, and pauses or resumes the whole crawl.
    pub fn set_host(&self, name: impl AsRef<[u8]>, change: HostChange) -> Result<Host> {
        self.write(Vec::new(), &WriteBatch::of_host(name.as_ref(), change))?;
        self.host(name)
    }

    /// Every host that has had an entry or a setting: most pending first, and then by name.
    ///
    /// They are read before it returns, some thousands at a time, so changes go on meanwhile. Very
    /// many are sorted through temporary files.
    pub fn hosts(&self) -> Result<Entries<Host>> {
        in_listing_order(self.hosts_in_no_order())
    }

    pub(crate) fn hosts_in_no_order(&self) -> impl Iterator<Item = Result<Host>> {
        unpage(|from| self.driver().hosts(from))
    }

    /// The standing rules, each with how many pushes it has refused. A URL that no allow rule
    /// matches counts under the first of them.
    pub fn rules(&self) -> Result<Vec<(Rule, u64)>> {
        Ok(self.driver().rules()?.iter().map(|(rule, refused)| (rule.clone(), refused)).collect())
    }

    /// Removes some rules and then adds others, in one atomic step. A limit takes the place of any
    /// other of its kind, and removing one removes its kind whatever the number.
    ///
    /// Rules hold for entries that are already pending too. Those stay pending, and are not leased
    /// until the rules let them in. The links that a lifted rule had refused are taken up from the
    /// [history](Self::status). A store holds at most 10,000 rules, and a glob 1,024 bytes.
    pub fn change_rules(&self, add: &[Rule], remove: &[Rule]) -> Result<()> {
        self.change_rules_and_take_up(add, remove)
    }

    /// The rule that refuses a URL at this depth, if one does.
    pub fn refusing_rule(&self, url: impl AsRef<[u8]>, depth: u32) -> Result<Option<Rule>> {
        let entry = Fields { url: url.as_ref(), depth, ..Fields::default() };
        Ok(self.driver().rules()?.refusal(Keying(self.normalization()), &entry).cloned())
    }

    /// The value of this name, if there is one.
    pub fn value(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.driver().value(name)
    }

    /// The values whose names have this prefix, by name. They are read as they are asked for, so a
    /// change that is made meanwhile may show.
    pub fn values(&self, prefix: &str) -> impl Iterator<Item = Result<(String, Vec<u8>)>> {
        unpage(|after| self.driver().values(prefix, after))
    }

    /// Keeps a value, such as a crawler's own state. To change one together with a page being
    /// done, use [`Completion::value`](crate::Completion::value).
    ///
    /// A name takes at most 256 bytes, and a value 1 MiB. A store holds any number of them.
    pub fn set_value(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.write(Vec::new(), &WriteBatch::of_value(name, Some(bytes.as_ref()))).map(drop)
    }

    /// Removes a value, if there is one of this name.
    pub fn remove_value(&self, name: &str) -> Result<()> {
        self.write(Vec::new(), &WriteBatch::of_value(name, None)).map(drop)
    }
}
