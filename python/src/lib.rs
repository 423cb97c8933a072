//! The extension module `seenlog._native`. Its types are declared in `_native.pyi`.

mod answers;
mod appender;
mod backend;
mod bitmap;
mod command;
mod crash;
mod done;
mod entry;
mod errors;
mod freed;
mod handle;
mod importing;
mod key;
mod leasing;
mod listing;
mod logging;
mod options;
mod output;
mod patterns;
mod pending;
mod seen;
mod signals;
mod status;
mod steering;
mod store;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    logging::install();
    signals::install();
    crash::install(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command::run_command, module)?)?;
    module.add_function(wrap_pyfunction!(importing::import_store, module)?)?;
    module.add_function(wrap_pyfunction!(store::is_fleet, module)?)?;
    module.add_class::<appender::Appender>()?;
    module.add_class::<bitmap::IntBitmap>()?;
    module.add_class::<bitmap::Md5Bitmap>()?;
    module.add_class::<entry::Entry>()?;
    module.add_class::<entry::Lease>()?;
    module.add_class::<entry::Push>()?;
    module.add_class::<steering::AdaptiveRevisit>()?;
    module.add_class::<patterns::Fingerprint>()?;
    module.add_class::<output::OutputFile>()?;
    module.add_class::<store::Store>()
}
