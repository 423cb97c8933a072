//! Lets asyncio await the futures of `seenlog::aio`.
//!
//! A thread that takes the GIL back from a busy event loop waits some milliseconds for it. So the
//! store's threads never do: one more thread wakes the tasks, as many at a time as are ready.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::{iter, thread};

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::backend::Reply;
use crate::{logging, signals};

/// Makes a call's result into Python's, on the event loop.
type Finish = Box<dyn FnOnce(Python<'_>) -> Reply>;

/// Takes the asyncio futures that are to be woken.
#[derive(Clone)]
pub struct Bell(mpsc::Sender<Py<PyAny>>);

impl Bell {
    /// `wake` is called with a list of them, on a thread that ends with the bell's last clone.
    pub fn new(wake: Py<PyAny>) -> PyResult<Self> {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().name("seenlog-bell".into()).spawn(move || {
            for first in &receiver {
                Python::try_attach(|py| {
                    let futures: Vec<_> = iter::once(first).chain(receiver.try_iter()).collect();
                    // It fails once the event loop is closed, when no task is left to wake.
                    let _ = wake.call1(py, (futures,));
                });
            }
        })?;
        Ok(Self(sender))
    }

    pub fn pending<F: Future + Send + 'static>(
        &self,
        py: Python<'_>,
        call: F,
        finish: impl FnOnce(Python<'_>, F::Output) -> Reply + Send + 'static,
    ) -> Reply {
        let call = async move {
            let output = call.await;
            Box::new(move |py: Python<'_>| finish(py, output)) as Finish
        };
        let pending = Pending { call: Mutex::new(Some(Box::pin(call))), bell: self.clone() };
        Ok(Py::new(py, pending)?.into_any())
    }
}

struct Alarm(Bell, Mutex<Option<Py<PyAny>>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        if let Some(future) = self.1.lock().take() {
            let _ = self.0.0.send(future);
        }
    }
}

/// A call that has begun.
#[pyclass(module = "seenlog._native", frozen)]
pub struct Pending {
    call: Mutex<Option<Pin<Box<dyn Future<Output = Finish> + Send>>>>,
    bell: Bell,
}

#[pymethods]
impl Pending {
    /// The call's result in a tuple. Or `None`, and `future` is woken when it is time to ask again.
    fn poll(&self, py: Python<'_>, future: Py<PyAny>) -> PyResult<Option<(Py<PyAny>,)>> {
        let waker = Waker::from(Arc::new(Alarm(self.bell.clone(), Some(future).into())));
        let mut context = Context::from_waker(&waker);
        let polled = self.call.lock().as_mut().map(|call| call.as_mut().poll(&mut context));
        let Some(Poll::Ready(finish)) = polled else { return Ok(None) };
        signals::halt_with_gil(py);
        logging::deliver(py);
        finish(py).map(|result| Some((result,)))
    }

    /// Gives up the result. Leases that it held are pending again.
    fn cancel(&self) {
        self.call.lock().take();
    }
}
