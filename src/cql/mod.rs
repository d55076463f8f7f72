//! The Cassandra Query Language.
