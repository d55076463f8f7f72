//! Tests of the public API. They share one binary, so that the suite links once.
