//! The embedded log as `weir run --input` uses it.

use std::time::Duration;

use weir_embedded::Embedded;
use weir_engine::{Event, Store};
use weir_format::Values;

use crate::workload::WORKLOADS;

#[test]
fn a_file_keeps_only_the_records_that_are_not_yet_read() {
    let log = Embedded::new(WORKLOADS[0].job(1), true);
    let (task, mut member, mut values) = (log.add_partition(0), log.join(), Values::default());
    values.push(b"{}");
    log.append(task, values, 0);
    assert!(matches!(member.poll(Duration::ZERO, &[true]).unwrap()[..], [Event::Assigned(_)]));
    member.read(task, 0).unwrap();

    assert!(member.poll(Duration::ZERO, &[false]).unwrap().is_empty());
    assert_eq!((log.held(task), log.is_read()), (1, false));
    assert!(matches!(
        member.poll(Duration::ZERO, &[true]).unwrap()[..],
        [Event::Records { .. }, Event::Reached { .. }]
    ));
    assert_eq!((log.held(task), log.is_read()), (0, true));
    assert!(log.bounds(0, &[0]).unwrap()[0].end > 1, "a file that is read so far would turn idle");
}
