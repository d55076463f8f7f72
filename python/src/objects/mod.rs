//! Values as Python's objects, both ways.

mod incoming;
mod outgoing;

pub use incoming::{params_of, value_of};
pub use outgoing::row_of;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// The classes and constants that have no place in PyO3, or none under the stable ABI.
struct Classes {
    datetime: Py<PyAny>,
    date: Py<PyAny>,
    time: Py<PyAny>,
    timedelta: Py<PyAny>,
    utc: Py<PyAny>,
    epoch: Py<PyAny>,
    first_day: Py<PyAny>,
    uuid: Py<PyAny>,
    decimal: Py<PyAny>,
    addresses: [Py<PyAny>; 2],
    duration: Py<PyAny>,
}

fn classes(py: Python<'_>) -> PyResult<&'static Classes> {
    static CLASSES: PyOnceLock<Classes> = PyOnceLock::new();
    CLASSES.get_or_try_init(py, || {
        let find = |module, name| py.import(module)?.getattr(name).map(Bound::unbind);
        let (datetime, date) = (find("datetime", "datetime")?, find("datetime", "date")?);
        let utc = find("datetime", "UTC")?;
        Ok(Classes {
            epoch: datetime.call1(py, (1970, 1, 1, 0, 0, 0, 0, &utc))?,
            first_day: date.call1(py, (1970, 1, 1))?,
            time: find("datetime", "time")?,
            timedelta: find("datetime", "timedelta")?,
            uuid: find("uuid", "UUID")?,
            decimal: find("decimal", "Decimal")?,
            addresses: [find("ipaddress", "IPv4Address")?, find("ipaddress", "IPv6Address")?],
            duration: find("widerow.values", "Duration")?,
            datetime,
            date,
            utc,
        })
    })
}
