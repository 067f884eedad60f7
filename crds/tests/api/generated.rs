//! The files that come from the types. With `REGENERATE` set, these tests write them instead of comparing.

use std::path::Path;
use std::{env, fs};

use kube::{CustomResourceExt, ResourceExt};
use weir_api::StreamJob;

use crate::reference;

const COMMAND: &str = "REGENERATE=1 cargo test -p weir-api";

fn assert_current(file: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
    if env::var_os("REGENERATE").is_some() {
        fs::write(&path, expected).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == expected, "{file} is stale; run `{COMMAND}`");
}

/// The CRD is a template because Helm never upgrades what is in a chart's `crds` folder.
#[test]
fn the_crd_is_current() {
    let mut crd = StreamJob::crd();
    // Deleting the CRD would delete every job.
    crd.annotations_mut().insert("helm.sh/resource-policy".into(), "keep".into());
    let yaml = serde_saphyr::to_string(&crd).unwrap();
    assert!(!yaml.contains("{{"), "Helm would read part of the CRD as a template action");
    assert_current("charts/weir/templates/crd.yaml", &format!("# Generated from crds/src by `{COMMAND}`.\n{yaml}"));
}

#[test]
fn the_reference_is_current() {
    let page = reference::page(&serde_json::to_value(StreamJob::crd()).unwrap());
    assert_current("docs/reference.md", &format!("<!-- Generated from crds/src by `{COMMAND}`. -->\n\n{page}"));
}
