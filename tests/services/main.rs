//! Weir's programs on real services: `make test-kafka` and `make test-cluster`.

mod stateful;

/// `weir run` as plain processes, on a broker on loopback.
mod kafka {
    mod dead_letters;
    mod recovery;
    mod snapshots;
    mod state;
    mod time;
    mod topics;
}

/// The chart, the operator and its pods, in the local cluster.
mod cluster {
    mod exactly_once;
    mod snapshots;
    mod spec;
    mod status;
}
