//! The promises about crashes and faulty disks, tested on a simulated disk.

mod checkpoints;
mod concurrent;
mod every_call;
mod faults;
mod forged;
mod full_disk;
mod harness;
#[cfg(feature = "export")]
mod import;
mod merging;
mod output;
mod paths;
mod reading;
mod recovery;
mod rig;
mod sim;
