//! Writes a job's objects to the cluster.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use crate::build::{OPERATOR, Objects};
use crate::decide::Plan;
use crate::diagnose::Trouble;

/// The inner error is a refusal, which the job's author must hear of. The outer one may pass by itself.
pub async fn apply(client: &Client, plan: &Plan, objects: &Objects) -> kube::Result<Result<(), Trouble>> {
    match write(client, plan, objects).await {
        // Validation, quotas, admission policies and webhooks, and the limit on a request's size.
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 413 | 422) => {
            Ok(Err(Trouble::new("ApplyRefused", format!("Kubernetes refuses the job: {}", status.message))))
        }
        written => written.map(Ok),
    }
}

async fn write(client: &Client, plan: &Plan, objects: &Objects) -> kube::Result<()> {
    let namespace = plan.job.namespace().unwrap_or_default();
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
    let deployments = Api::<Deployment>::namespaced(client.clone(), &namespace);
    let force = PatchParams::apply(OPERATOR).force();
    // First, so that a run of refused specs piles nothing up against a quota.
    for name in &plan.superseded {
        config_maps.delete(name, &DeleteParams::default()).await?;
    }
    if !plan.manifest_exists {
        config_maps.patch(&plan.manifest.name, &force, &Patch::Apply(&objects.manifest)).await?;
    }
    if !plan.postponed {
        deployments.patch(&objects.deployment.name_any(), &force, &Patch::Apply(&objects.deployment)).await?;
    }
    Ok(())
}
