/// What a power cut does to all that was not synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerCut {
    /// Nothing lands.
    LoseAll,
    /// Changes to folders land, and those to files do not.
    KeepNames,
    /// Changes to files land, and those to folders do not.
    KeepContents,
    /// This seed decides for each sector, each file's length and each change to a folder.
    /// A sector lands, is dropped, is torn, or is filled with zeros or noise.
    Random(u64),
}
